"""Tensors as they lie in files, read a slab at a time so that memory stays small."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._errors import Error
from .._tensors import Array

Shape = tuple[int, ...]

# A model's names and shapes are held in memory, at about a kilobyte each.
MOST_ENTRIES = 300_000

# Types go by safetensors' names, which GGUF shares.
MODEL_FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
FLOATS = {"F64": "float64", **MODEL_FLOATS}
FP8 = {
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
}
INTEGERS = {
    f"{letter}{bits}": f"{sign}int{bits}" for letter, sign in (("I", ""), ("U", "u")) for bits in (8, 16, 32, 64)
}
ARRAY_TYPES = FLOATS | FP8 | INTEGERS | {"F8_E8M0": "float8_e8m0fnu", "BOOL": "bool", "C64": "complex64"}
BITS = {name: 8 * np.dtype(kind).itemsize for name, kind in ARRAY_TYPES.items()} | {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}

# What a tensor's mark means. Under these it stays as it is, whatever the format.
UNTOUCHED = {
    "quantized": "another tool's codes and their parameters, left untouched together",
    "scale": "a quantizer's parameter for activations or for a weight in another file, left untouched",
    "no scale": "fp8 codes with no scale in this file, left untouched; --plain-fp8 reads them as numbers",
}
MARKS = UNTOUCHED | {
    "decoded": "another tool's codes times their scales; a quantization_config for them no longer applies",
    "fp32": "fp32 in a 16-bit model, which usually needs its precision; --round-all converts it",
}


def divide_up(count: int, size: int) -> int:
    return -(-count // size)


@dataclass(frozen=True, slots=True)
class Entry:
    """One array of a file. One that is still to be written has no `path`."""

    dtype: str
    shape: Shape
    nbytes: int
    path: Path | None = None
    offset: int = 0

    @classmethod
    def of(cls, dtype: str, shape: Shape, path: Path | None = None, offset: int = 0) -> Entry:
        return cls(dtype, shape, math.prod(shape) * BITS[dtype] // 8, path, offset)

    def read(self, start: int = 0, count: int | None = None) -> Array:
        """Some of its bytes, or all. They are copied, since a mapped file that shrinks would crash the process."""
        assert self.path is not None
        data = np.empty(self.nbytes - start if count is None else count, np.uint8)
        with open(self.path, "rb") as file:
            file.seek(self.offset + start)
            if file.readinto(data) != data.size:
                raise Error(f"'{self.path}' became shorter while it was read")
        return data

    def values(self, first: int = 0, count: int | None = None) -> Array:
        """Some of its elements, or all, flat."""
        size = BITS[self.dtype] // 8
        return self.read(first * size, None if count is None else count * size).view(ARRAY_TYPES[self.dtype])

    def rows(self, first: int, count: int, out_of: int) -> Array:
        """Some rows of the array, taken as a matrix that has `out_of` of them."""
        columns = math.prod(self.shape) // out_of
        return self.values(first * columns, count * columns).reshape(count, columns)


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    """A tensor as its user sees it: a quantized one is one thing, though a file holds it as several entries."""

    name: str
    shape: Shape
    storage: str  # a type's or a format's name
    parts: dict[str, Entry]  # by role; each tensor has "codes", which for a plain one are its values
    # Gives so many rows of `unit` values, from a first one on.
    decode: Callable[[int, int], Array] | None = None
    unit: int = 1
    mark: str = ""  # a key of MARKS

    @classmethod
    def plain(cls, name: str, entry: Entry) -> Tensor:
        if math.prod(filter(None, entry.shape)) >= 2**56:  # an empty one, whose lengths the file's size does not bound
            raise Error(f"tensor '{name}' has the shape {list(entry.shape)}, which no array can have")
        return cls(name, entry.shape, entry.dtype, {"codes": entry})

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.parts.values())

    def values(self, first: int = 0, count: int | None = None) -> Array:
        """Flat, in its own type or decoded. `first` and `count` are multiples of `unit`."""
        count = self.size if count is None else count
        if self.decode is None:
            return self.parts["codes"].values(first, count)
        try:
            return self.decode(first // self.unit, count // self.unit).reshape(-1)
        except Error as cause:
            raise Error(f"cannot decode tensor '{self.name}': {str(cause).removeprefix('fewbits: ')}") from cause
