"""In a kernel: finds the elements of a tile from a `Geometry`'s words. A tile is a matrix with a block in each row."""

from typing import NamedTuple

import triton
import triton.language as tl

from . import _geometry
from ._launching import THREADS, load_words

BLOCK = tl.constexpr(_geometry.BLOCK)
# So that a thread has 8 elements: 16 bytes of bf16, and one block of the generator.
BLOCKS_IN_TILE = tl.constexpr(8 * THREADS // _geometry.BLOCK)

_DENSE_RANK, _STRIDED_RANK = tl.constexpr(_geometry.DENSE_RANK), tl.constexpr(_geometry.STRIDED_RANK)
_FIRST_POSITION, _BLOCKS, _BLOCKS_IN_ROW, _SIZES = map(tl.constexpr, range(4))


class Tile(NamedTuple):
    """For each block, two numbers in vectors and two in columns; then a mask of the whole tile."""

    block: tl.tensor
    has_block: tl.tensor
    row: tl.tensor
    start: tl.tensor  # in the row
    has_element: tl.tensor


@triton.jit
def load_geometry(words: tl.tensor, tensors: tl.constexpr, layout: tl.constexpr) -> tl.tuple:
    count: tl.constexpr = _SIZES + (_STRIDED_RANK * (2 + tensors) if layout == "strided" else _DENSE_RANK * 2)
    return load_words(words, count)


@triton.jit
def tile_count(geometry: tl.tuple) -> tl.tensor:
    return ((geometry[_BLOCKS] + (BLOCKS_IN_TILE - 1)) // BLOCKS_IN_TILE).to(tl.int32)


@triton.jit
def locate(geometry: tl.tuple, number: tl.tensor, layout: tl.constexpr) -> Tile:
    block = (tl.arange(0, BLOCKS_IN_TILE) + number * BLOCKS_IN_TILE).to(tl.uint32)
    has_block = block < geometry[_BLOCKS].to(tl.uint32)
    blocks_in_row = geometry[_BLOCKS_IN_ROW].to(tl.uint32)
    row = block // blocks_in_row
    start = (block - row * blocks_in_row).to(tl.int64) * BLOCK
    length = tl.where(has_block, tl.minimum(geometry[_SIZES] - start, BLOCK).to(tl.int32), 0)
    if layout == "vectors":
        length = (length >> 3) * 8  # which it is, but the compiler must know
    return Tile(block, has_block, row[:, None], start[:, None], tl.arange(0, BLOCK)[None, :] < length[:, None])


@triton.jit
def _row_offset(geometry: tl.tuple, row: tl.tensor, rank: tl.constexpr, strides: tl.constexpr) -> tl.tensor:
    offset = tl.zeros(row.shape, tl.int64)
    for d in tl.static_range(1, rank - 1):
        size = geometry[_SIZES + d].to(tl.uint32)
        rest = row // size
        offset += (row - rest * size).to(tl.int64) * geometry[strides + d]
        row = rest
    return offset + row.to(tl.int64) * geometry[strides + rank - 1]


@triton.jit
def _strided_offsets(geometry: tl.tuple, tile: Tile, strides: tl.constexpr) -> tl.tensor:
    columns = tile.start + tl.arange(0, BLOCK)[None, :]
    return _row_offset(geometry, tile.row, _STRIDED_RANK, strides) + columns * geometry[strides]


@triton.jit
def positions_in(geometry: tl.tuple, tile: Tile, layout: tl.constexpr) -> tl.tensor:
    """In the stream: of each element if "strided", and otherwise of each block's first."""
    if layout == "strided":
        offsets = _strided_offsets(geometry, tile, _SIZES + _STRIDED_RANK)
    else:
        offsets = _row_offset(geometry, tile.row, _DENSE_RANK, _SIZES + _DENSE_RANK) + tile.start
    return geometry[_FIRST_POSITION] + offsets


@triton.jit
def pointers_in(
    geometry: tl.tuple, tile: Tile, tensor: tl.constexpr, address: tl.tensor, dtype: tl.constexpr, layout: tl.constexpr
) -> tl.tensor:
    """To the elements of the geometry's tensor number `tensor`, which starts at `address`."""
    base = address.to(tl.pointer_type(dtype))  # A hint would not stick to the result of a call.
    if layout == "strided":
        pointers = base + _strided_offsets(geometry, tile, _SIZES + _STRIDED_RANK * (2 + tensor))
    else:
        length = geometry[_SIZES]
        if layout == "vectors":
            base, length = tl.multiple_of(base, 16), (length >> 3) * 8
        pointers = base + (tile.row.to(tl.int64) * length + tile.start) + tl.arange(0, BLOCK)[None, :]
    return pointers
