"""Fetches a model from the Hugging Face Hub into its cache."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

from ..._errors import Error
from .._extra import needs_extra
from .config import CONFIG
from .index import INDEX, SINGLE, has_index, read_index
from .other_files import DOCUMENTS, MODULE_FILES, NEEDED


def is_hub_name(text: str) -> bool:
    return re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", text) is not None and not text.endswith((".safetensors", ".gguf"))


def download(name: str, revision: str | None, more: Sequence[str] = ()) -> Path:
    """The folder, with the safetensors weights and the files that a model needs. Code is fetched, but not run."""
    with needs_extra(f"there is no file or folder '{name}', and the Hub"):
        from huggingface_hub import snapshot_download

    def fetch(patterns: list[str]) -> Path:
        try:
            return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
        except Exception as cause:  # the client's, its HTTP library's, or the system's
            reason = " ".join(str(cause).split())
            raise Error(
                f"there is no file or folder '{name}', and the Hub did not give such a model: {reason}"
            ) from cause

    parts = [f"[0-9]*_*/{file}" for file in MODULE_FILES]
    folder = fetch([CONFIG, SINGLE, INDEX, "*.py", *NEEDED, *DOCUMENTS, *parts, *more])
    if has_index(folder):
        return fetch([glob.escape(file) for file in set(read_index(folder / INDEX).values())])
    if not (folder / SINGLE).exists():
        raise Error(f"'{name}' on the Hub has no {SINGLE}: download its file, or save it again with save_pretrained")
    return folder
