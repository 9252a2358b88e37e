"""Reads and writes the container, through PyPI's `gguf`."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
import numpy as np

from .._errors import Error

_ARRAY, _STRING = gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.STRING


class _Reader(gguf.GGUFReader):
    """The reader takes several slices for each of a vocabulary's tokens, and those of a memmap are slow."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, np.asarray(value) if name == "data" else value)

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        # Left alone, it would read on past the end for as long as a broken count says.
        if int(offset) + int(count) * np.dtype(dtype).itemsize > len(self.data):
            raise ValueError("it is truncated")
        return super()._get(offset, dtype, count, override_order)


def read_gguf(path: Path, advice: str) -> gguf.GGUFReader:
    """`advice` is for a file of another kind."""
    if path.is_dir():
        raise Error(f"'{path}' is a folder, not a GGUF file: {advice}")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise Error(f"'{path}' is not a GGUF file: {advice}")
    try:
        reader = _Reader(path)
    except (ValueError, KeyError, IndexError, OverflowError, RecursionError) as cause:
        raise Error(f"'{path}' is broken, or newer than the package gguf: {cause}") from cause
    if reader.endianess != gguf.GGUFEndian.LITTLE:
        raise Error(f"'{path}' is big-endian: convert it with gguf-convert-endian")
    return reader


def copy_metadata(reader: gguf.GGUFReader, writer: gguf.GGUFWriter, left_out: tuple[str, ...]) -> list[str]:
    """Copies the keys that start with none of `left_out`. Returns those of empty lists, which `gguf` cannot write."""
    empty = []
    writer.data_alignment = int(reader.alignment)
    writer.kv_data[0].clear()
    for key, field in reader.fields.items():
        if key.startswith(("GGUF.", *left_out)):
            continue
        if field.types == [_ARRAY]:
            empty.append(key)
        elif field.types.count(_ARRAY) > 1:
            raise Error(f"the key '{key}' is a list of lists, which the package gguf cannot copy")
        else:
            # A token need not be UTF-8.
            parts = (field.parts[index] for index in field.data)
            values = [part.tobytes() if field.types[-1] == _STRING else part.item() for part in parts]
            writer.add_key_value(key, values if field.types[0] == _ARRAY else values[0], *field.types)
    return empty


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if all goes well, and is otherwise removed."""
    target = Path(os.path.realpath(path))
    if target.exists() and not (target.is_file() and target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise Error(f"cannot write '{path}': it is read-only, or not a regular file")
    if not target.parent.is_dir():
        raise Error(f"cannot write '{path}': its folder does not exist")
    with tempfile.TemporaryDirectory(prefix=f"{target.name}.partial-", dir=target.parent) as folder:
        unfinished = Path(folder, target.name)
        yield unfinished
        with unfinished.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            unfinished.chmod(stat.S_IMODE(target.stat().st_mode))
        unfinished.replace(target)
