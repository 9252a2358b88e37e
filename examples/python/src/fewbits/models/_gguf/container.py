"""The GGUF container. The package gguf takes a second over a vocabulary, trusts counts, and cannot copy every key."""

from __future__ import annotations

import math
import mmap
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from gguf import GGML_QUANT_SIZES, GGUF_DEFAULT_ALIGNMENT, GGMLQuantizationType, GGUFValueType

from ..._errors import Error
from .._plan import Conversion, PlannedFile
from .._signatures import first_bytes
from .._tensors import MOST_ENTRIES, Entry, Shape

_MOST_KEYS = 65_536
_MOST_STRINGS = 1 << 21  # in all lists together
_MOST_HEADER_BYTES = 1 << 28
_MOST_ALIGNMENT = 1 << 20
_LONGEST_NAME = 63  # ggml's limits
_MOST_DIMENSIONS = 4

_STRING, _ARRAY = GGUFValueType.STRING, GGUFValueType.ARRAY
_NUMBERS = {
    GGUFValueType[name]: code
    for name, code in zip(
        ("UINT8", "INT8", "UINT16", "INT16", "UINT32", "INT32", "UINT64", "INT64", "FLOAT32", "FLOAT64", "BOOL"),
        "BbHhIiQqfd?",
        strict=True,
    )
}


class Field(NamedTuple):
    """A key's value. `data` are its bytes from its type on, which are copied as they are."""

    data: bytes
    value: Any  # of a list, only the first item; of a list of strings, nothing

    @classmethod
    def number(cls, kind: GGUFValueType, value: int) -> Field:
        return cls(struct.pack(f"<I{_NUMBERS[kind]}", kind, value), value)


@dataclass
class Header:
    fields: dict[bytes, Field]
    entries: dict[str, Entry]  # in the order of their bytes, with NumPy's order of dimensions


class Cursor:
    """Reads little-endian numbers and strings, and never past `end`."""

    def __init__(self, data: Any, end: int) -> None:
        self.data, self.end, self.position = data, end, 0

    def skip(self, count: int) -> int:
        start = self.position
        if not 0 <= count <= self.end - start:
            raise Error(f"it is truncated, or a count is wrong: {count} bytes at {start} pass its end or limit")
        self.position += count
        return start

    def number(self, code: str) -> Any:
        return struct.unpack_from(f"<{code}", self.data, self.skip(struct.calcsize(f"<{code}")))[0]

    def bytes(self, count: int) -> bytes:
        return self.data[self.skip(count) : self.position]


class _HeaderReader(Cursor):
    strings = 0

    def count(self, limit: int, what: str) -> int:
        if (count := self.number("Q")) > limit:
            raise Error(f"it has {count} {what}, over the limit of {limit}")
        return count

    def field(self) -> Field:
        start, kind, count = self.position, self.number("I"), None
        value: Any = None
        if kind == _ARRAY:
            kind, count = self.number("I"), self.number("Q")
        if kind == _STRING and count is None:
            value = self.bytes(self.number("Q"))
        elif kind == _STRING:
            self._skip_strings(count or 0)
        elif kind in _NUMBERS:
            code = _NUMBERS[kind]
            first = self.skip((1 if count is None else count) * struct.calcsize(f"<{code}"))
            value = None if count == 0 else struct.unpack_from(f"<{code}", self.data, first)[0]
        else:
            raise Error("a key is a list of lists" if kind == _ARRAY else f"a key has the unknown type {kind}")
        return Field(self.data[start : self.position], value)

    def _skip_strings(self, count: int) -> None:
        self.strings += count
        if self.strings > _MOST_STRINGS:
            raise Error(f"its lists have {self.strings} strings, over the limit of {_MOST_STRINGS}")
        length_at, position, last = struct.Struct("<Q").unpack_from, self.position, self.end - 8
        # Without `skip`, since a vocabulary has hundreds of thousands.
        for _ in range(count):
            position += 8 + (length_at(self.data, position)[0] if position <= last else 0)
            if position > self.end:
                break
        self.skip(position - self.position)

    def tensor(self) -> tuple[str, Entry]:
        name = self.bytes(self.count(_LONGEST_NAME, "bytes in a tensor's name")).decode(errors="surrogateescape")
        if not 1 <= (rank := self.number("I")) <= _MOST_DIMENSIONS:
            raise Error(f"tensor '{name}' has {rank} dimensions")
        shape = tuple(self.count(2**62, "elements along a dimension") for _ in range(rank))[::-1]
        if (kind := self.number("I")) not in GGML_QUANT_SIZES:
            raise Error(f"tensor '{name}' has the type {kind}, which the package gguf does not know")
        if shape[-1] % GGML_QUANT_SIZES[kind][0]:
            raise Error(f"the rows of tensor '{name}' are not whole blocks")
        entry = gguf_entry(GGMLQuantizationType(kind).name, shape)
        return name, Entry(entry.dtype, shape, entry.nbytes, None, self.number("Q"))


def block_values(dtype: str) -> int:
    return GGML_QUANT_SIZES[GGMLQuantizationType[dtype]][0]


def gguf_entry(dtype: str, shape: Shape) -> Entry:
    values, size = GGML_QUANT_SIZES[GGMLQuantizationType[dtype]]
    return Entry(dtype, shape, math.prod(shape) // values * size)


def _alignment(fields: dict[bytes, Field]) -> int:
    found = fields.get(b"general.alignment", Field.number(GGUFValueType.UINT32, GGUF_DEFAULT_ALIGNMENT))
    is_number = found.data[:4] == struct.pack("<I", GGUFValueType.UINT32)
    if not (is_number and found.value.bit_count() == 1 and found.value <= _MOST_ALIGNMENT):
        raise Error(f"its alignment is not a power of two up to {_MOST_ALIGNMENT}")
    return found.value


def _padded(size: int, alignment: int) -> int:
    return size + -size % alignment


def read_gguf(path: Path) -> Header:
    """Refuses what ggml does, and bytes that belong to no tensor."""
    if not first_bytes(path).startswith(b"GGUF"):
        raise Error(f"'{path}' is not a GGUF file")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            return _parse(_HeaderReader(data, min(len(data), _MOST_HEADER_BYTES)), path)
        except Error as cause:
            raise Error(f"cannot read '{path}': {cause}") from cause


def _parse(reader: _HeaderReader, path: Path) -> Header:
    reader.skip(4)
    if (version := reader.number("I")) not in (2, 3):
        is_big_endian = version in (2 << 24, 3 << 24)
        raise Error(
            "it is big-endian: convert it with gguf-convert-endian" if is_big_endian else f"it has version {version}"
        )
    tensors, keys = reader.count(MOST_ENTRIES, "tensors"), reader.count(_MOST_KEYS, "keys")
    fields = {reader.bytes(reader.number("Q")): reader.field() for _ in range(keys)}
    listed = dict(reader.tensor() for _ in range(tensors))
    if (len(fields), len(listed)) != (keys, tensors):
        raise Error("a key or a tensor's name is there twice")
    alignment, size = _alignment(fields), len(reader.data)
    start, end, entries = _padded(reader.position, alignment), 0, {}
    for name, entry in listed.items():
        if entry.offset != end:
            raise Error(f"tensor '{name}' starts at {entry.offset}, not at {end}, where the one before it ends")
        if start + end + entry.nbytes > size:
            raise Error(f"it is truncated: tensor '{name}' ends at byte {start + end + entry.nbytes} of {size}")
        entries[name] = Entry(entry.dtype, entry.shape, entry.nbytes, path, start + end)
        end = _padded(end + entry.nbytes, alignment)
    if size > start + end:
        raise Error(f"its last {size - start - end} bytes belong to no tensor")
    return Header(fields, entries)


def _string(text: bytes) -> bytes:
    return struct.pack("<Q", len(text)) + text


def lay_out(
    name: str, conversions: list[Conversion], fields: dict[bytes, Field], shapes: Iterable[Shape]
) -> PlannedFile:
    """Gives the conversions their offsets. `shapes` are the ones to write for them."""
    alignment, end = _alignment(fields), 0
    parts = [struct.pack("<4sIQQ", b"GGUF", 3, len(conversions), len(fields))]
    parts += [_string(key) + field.data for key, field in fields.items()]
    for each, shape in zip(conversions, shapes, strict=True):
        entry, each.offsets = each.entries["codes"], {"codes": end}
        parts.append(_string(each.source.name.encode(errors="surrogateescape")))
        parts.append(
            struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], GGMLQuantizationType[entry.dtype], end)
        )
        end = _padded(end + entry.nbytes, alignment)
    header = b"".join(parts)
    return PlannedFile(name, header.ljust(_padded(len(header), alignment), b"\0"), end, conversions)
