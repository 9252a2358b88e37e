"""Finds the model that a user names, and tells its kind."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ._folder.hub import download, is_hub_name
from ._options import Container
from ._signatures import is_gguf

ModelName = str | os.PathLike[str]


def is_on_hub(model: ModelName) -> bool:
    return isinstance(model, str) and not os.path.lexists(model) and is_hub_name(model)


def container_of(model: ModelName) -> Container:
    if is_on_hub(model) or Path(model).is_dir():
        return "folder"
    return "gguf" if is_gguf(Path(model)) else "file"


def local_path(model: ModelName, revision: str | None = None, more: Sequence[str] = ()) -> Path:
    return download(str(model), revision, more) if is_on_hub(model) else Path(model)
