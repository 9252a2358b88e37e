"""Finds the model that a user names, tells its kind, and opens it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from ._file.source import File
from ._folder.hub import download, is_hub_name
from ._folder.source import Folder
from ._gguf.source import Gguf
from ._options import Container, Options
from ._signatures import is_gguf

ModelName = str | os.PathLike[str]
Source = File | Folder | Gguf


def is_on_hub(model: ModelName) -> bool:
    return isinstance(model, str) and not os.path.lexists(model) and is_hub_name(model)


def container_of(model: ModelName) -> Container:
    if is_on_hub(model) or Path(model).is_dir():
        return "folder"
    return "gguf" if is_gguf(Path(model)) else "file"


def local_path(model: ModelName, revision: str | None = None, more: Sequence[str] = ()) -> Path:
    return download(str(model), revision, more) if is_on_hub(model) else Path(model)


def open_model(model: ModelName, options: Options) -> Source:
    kinds: dict[Container, type[Source]] = {"file": File, "folder": Folder, "gguf": Gguf}
    return kinds[container_of(model)](local_path(model, options.revision, options.copy), options)
