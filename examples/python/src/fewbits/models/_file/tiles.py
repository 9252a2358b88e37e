"""What most tools store: codes whose value is (code - zero point) * scale, with a scale for each tile of a matrix."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._dtypes import find_dtype
from ..._quantization import dequantize
from ..._schemes import per_block
from ..._tensors import Array
from .._encodings import unpadded_rows
from .._names import leaf_of, module_of
from .._tensors import ARRAY_TYPES, FLOATS, FP8, Entry, Shape, Tensor, divide_up
from .bundles import Bundle

Tile = tuple[int, int]

E8M0 = "U8", "F8_E8M0"
_USUAL_SIDE = 128


class Tiling(NamedTuple):
    """The codes are matrices of `matrix_rows`, one after another. Each tile of `rows` and `columns` has a scale."""

    matrix_rows: int
    rows: int
    columns: int


def find_tiling(shape: Shape, scales: Entry, declared: Collection[Tile]) -> Tiling | None:
    """How `scales` cover values of `shape`, by a tile that a config `declared` or by proof from the shapes; or None."""
    rows, columns = (1, *shape)[-2:]
    if len(shape) >= 2 and scales.shape[:-2] == shape[:-2]:
        inside = {(min(down, rows), min(across, columns)) for down, across in declared}
        fitting = [
            tile for tile in inside if (divide_up(rows, tile[0]), divide_up(columns, tile[1])) == scales.shape[-2:]
        ]
        if fitting:
            return Tiling(rows, *fitting[0]) if len(fitting) == 1 else None
    grid = scales.shape
    while grid and grid[-1] == 1:
        grid = grid[:-1]
    # One scale for the tensor, or for each index of its first dimensions.
    if len(grid) < len(shape) and grid == shape[: len(grid)]:
        all_rows = math.prod(shape[:-1])
        return Tiling(all_rows, all_rows // math.prod(grid), columns)
    if len(scales.shape) != len(shape) or scales.shape[:-2] != shape[:-2]:
        return None
    down, across = (1, *scales.shape)[-2:]
    if scales.dtype in E8M0 and (down, across) == (rows, divide_up(columns, 32)):
        # In the swizzled order of GPUs, such scales have the same shape.
        return None if down % 128 == 0 and across % 4 == 0 else Tiling(rows, 1, 32)
    # Tiles are square, or one row or column.
    lengths = [(length, count) for length, count in ((rows, down), (columns, across)) if count != length]
    side = _proven_side(lengths)
    return None if side is None else Tiling(rows, 1 if down == rows else side, 1 if across == columns else side)


def _proven_side(lengths: list[tuple[int, int]]) -> int | None:
    """The one likely side that cuts each length into its count of tiles. Several do, if the last tile may be short."""
    cut = [(length, count) for length, count in lengths if count > 1]
    least = max((divide_up(length, count) for length, count in lengths), default=1)
    if not cut:
        return least
    most = min((length - 1) // (count - 1) for length, count in cut)
    even = [least] if all(length == count * least for length, count in cut) else []
    if least > most:
        return None
    if even == [_USUAL_SIDE]:
        return _USUAL_SIDE
    likely = {*even, *range(divide_up(least, 16) * 16, most + 1, 16)[:2]}
    return likely.pop() if len(likely) == 1 else None


def scale_values(stored: Array) -> Array:
    """As fp32. Bytes hold e8m0."""
    with np.errstate(all="ignore"):  # decoding refuses what is not finite
        return (stored.view("float8_e8m0fnu") if stored.dtype == np.uint8 else stored).astype(np.float32)


@dataclass(frozen=True)
class ScaledCodes:
    """A `Tensor`'s decoder. A band is a row of tiles; `zero_points` gives those of so many bands, from a first on."""

    code: str
    codes: Entry
    scales: Entry
    shape: Shape
    tiling: Tiling
    zero_points: Callable[[int, int], Array] | None = None
    factor: float = 1
    divisor: float = 1

    def __call__(self, first: int, count: int) -> Array:
        (matrix_rows, tile_rows, tile_columns), columns = self.tiling, self.shape[-1]
        matrix, row = np.divmod(np.arange(first, first + count), matrix_rows)
        bands = matrix * divide_up(matrix_rows, tile_rows) + row // tile_rows
        start, length, across = int(bands[0]), int(bands[-1] - bands[0]) + 1, divide_up(columns, tile_columns)
        scales = scale_values(self.scales.values(start * across, length * across)).reshape(length, across)
        with np.errstate(all="ignore"):
            scales = (scales * np.float32(self.factor) / np.float32(self.divisor))[bands - start]
        zero_points = self.zero_points(start, length).astype(np.int32)[bands - start] if self.zero_points else None
        codes = unpadded_rows(self.codes.rows(first, count, math.prod(self.shape[:-1])), self.code, columns)
        return dequantize(codes, per_block(scales, zero_points, size=tile_columns), threads=1)


def decoded_tensor(found: Bundle, storage: str, decode: ScaledCodes) -> Tensor:
    return Tensor(found.name, decode.shape, storage, found.parts, decode, decode.shape[-1])


def read_scaled_fp8(found: Bundle, declared: Collection[Tile]) -> Tensor | None:
    """DeepSeek's, compressed-tensors', ModelOpt's and ComfyUI's fp8. Despite its name, `_scale_inv` multiplies too."""
    codes = found.codes
    if codes.dtype not in FP8 or len(found.parameters) != 1:
        return None
    ((name, scales),) = found.parameters.items()
    names = [f"{found.name}_scale", f"{found.name}_scale_inv"]
    if leaf_of(found.name) == "weight":
        names += [f"{module_of(found.name)}scale_weight", f"{module_of(found.name)}scale"]
    if (
        name not in names
        or scales.dtype not in (*FLOATS, *E8M0)
        or not (codes.shape and codes.nbytes and scales.nbytes)
    ):
        return None
    if (tiling := find_tiling(codes.shape, scales, declared)) is None:
        return None
    code = find_dtype(ARRAY_TYPES[codes.dtype]).name
    return decoded_tensor(found, codes.dtype, ScaledCodes(code, codes, scales, codes.shape, tiling))
