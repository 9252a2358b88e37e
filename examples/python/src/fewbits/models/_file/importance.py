"""A safetensors file with a vector under each weight's name: how much the error of each column counts."""

from pathlib import Path

import numpy as np

from ..._errors import Error
from ..._tensors import Array
from .._tensors import FLOATS
from .container import read_safetensors

_MOST_PREFIXES = 16


def checked_importance(values: Array, name: str, path: Path) -> Array:
    with np.errstate(all="ignore"):
        values = values.astype(np.float32)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise Error(f"'{path}' has an importance for '{name}' that is negative, NaN or infinite")
    return values


class Importance:
    def __init__(self, path: Path) -> None:
        self._path, self._entries = path, read_safetensors(path)[0]
        # A loader puts one more word in front of a base model's names.
        self._prefixes = list(dict.fromkeys(["", *sorted(name[: name.find(".") + 1] for name in self._entries)]))

    def find(self, name: str, columns: int) -> Array | None:
        """The vector of a weight, or None if the file has none."""
        for prefix in self._prefixes[:_MOST_PREFIXES]:
            if (entry := self._entries.get(prefix + name)) is None:
                continue
            if entry.shape != (columns,) or entry.dtype not in FLOATS:
                raise Error(
                    f"'{self._path}' has {entry.dtype} {list(entry.shape)} for '{name}', which needs {columns} floats: "
                    "is it the importance of another model?"
                )
            return checked_importance(entry.values(), name, self._path)
        return None
