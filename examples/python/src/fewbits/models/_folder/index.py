"""Which files hold a model's weights: one, or the shards that an index names."""

from __future__ import annotations

import os
from pathlib import Path, PurePosixPath

from ..._errors import Error
from .._json import file_text, read_object
from .._names import matches
from .._tensors import MOST_ENTRIES

INDEX = "model.safetensors.index.json"
SINGLE = "model.safetensors"

_MOST_BYTES = 64_000_000
_MOST_FILES = 10_000


def name_inside_folder(written: object, subject: str) -> str:
    """A file's name as another file gives it, tidied. Only the text is judged."""
    if not (isinstance(written, str) and written.isprintable() and written):
        raise Error(f"{subject} has a file name that no file can have: {written!r}")
    path = PurePosixPath(written.replace("\\", "/"))
    if path.is_absolute() or written[1:2] == ":" or ".." in path.parts:
        raise Error(f"{subject} names '{written}', which is outside its folder")
    return str(path)


def read_index(path: Path) -> dict[str, str]:
    """The file of each entry."""
    listed = read_object(path, _MOST_BYTES).get("weight_map")
    if not isinstance(listed, dict) or not listed or not all(isinstance(file, str) for file in listed.values()):
        raise Error(f"'{path}' has no 'weight_map' from tensors to files")
    if len(listed) > MOST_ENTRIES or len(files := set(listed.values())) > _MOST_FILES:
        raise Error(f"'{path}' names more than {MOST_ENTRIES} tensors or {_MOST_FILES} files")
    tidied = {file: name_inside_folder(file, f"'{path}'") for file in files}
    return {name: tidied[file] for name, file in listed.items()}


def has_index(folder: Path) -> bool:
    """As in Transformers, a single file comes before an index. A broken link counts, so that the error names it."""
    return not os.path.lexists(folder / SINGLE) and os.path.lexists(folder / INDEX)


def only_weight_file(folder: Path) -> str:
    """For a folder without an index."""
    names = [SINGLE] if os.path.lexists(folder / SINGLE) else [path.name for path in folder.glob("[!.]*.safetensors")]
    if not names:
        raise Error(f"'{folder}' has no .safetensors file: save the model as safetensors first, with save_pretrained")
    if len(names) > 1 or matches(names[0], "*[0-9]-of-[0-9]*"):
        raise Error(f"'{folder}' has no {INDEX} to say which files hold the model")
    return names[0]


def weight_file_name(number: int, count: int) -> str:
    return SINGLE if count == 1 else f"model-{number + 1:05}-of-{count:05}.safetensors"


def index_text(file_of: dict[str, str], total_size: int) -> bytes:
    return file_text({"weight_map": file_of, "metadata": {"total_size": total_size}}, sort_keys=False)
