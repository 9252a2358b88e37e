"""Sees tensors of one shape as rows of blocks, and says where each element is in memory and in the random stream."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from ..._errors import Error, UnsupportedError
from ..._options import Within
from ..._training import MOMENT_BLOCK

# From the fastest. Under the first two, the rows follow each other in memory, and each starts on a block of the
# generator, which then serves 8 elements. Under "vectors" those 8 are also aligned in memory, and never cut short.
Layout: TypeAlias = Literal["vectors", "unaligned", "strided"]

BLOCK = MOMENT_BLOCK  # A tile has one block of 8-bit moments in each row.
DENSE_RANK, STRIDED_RANK = 3, 8
# A row takes as long as its whole blocks, so another dimension is better than one shorter than this.
_SHORT_ROW = 32


class Geometry(NamedTuple):
    """`words` are the first element's position, the number of blocks, that in a row, and then one number for each
    dimension, starting with the row: the sizes, the positions' strides and, if "strided", each tensor's strides.
    """

    layout: Layout
    blocks: int
    words: tuple[int, ...]


class _Dimension(NamedTuple):
    size: int
    strides: tuple[int, ...]  # of the positions, and then of each tensor


def _merged(dimensions: list[_Dimension]) -> list[_Dimension]:
    merged: list[_Dimension] = []
    for each in dimensions:
        if merged and each.strides == tuple(stride * merged[-1].size for stride in merged[-1].strides):
            merged[-1] = _Dimension(merged[-1].size * each.size, merged[-1].strides)
        elif each.size > 1:
            merged.append(each)
    return merged


def _check_distinct(dimensions: list[_Dimension]) -> None:
    for written in range(2, len(dimensions[0].strides)):
        last = 0
        for stride, size in sorted((each.strides[written], each.size) for each in dimensions if each.size > 1):
            if stride <= last:
                raise Error("fewbits: the elements of a tensor that is written overlap in memory")
            last += stride * (size - 1)


def _in_order(dimensions: list[_Dimension], keeps_rows: bool) -> list[_Dimension]:
    """As few as can be, with the row first. Unless it must stay, it is what the first written tensor holds together."""
    single = _Dimension(1, (1,) * len(dimensions[0].strides))
    if keeps_rows:
        return [dimensions[0] if dimensions[0].size > 1 else single, *_merged(dimensions[1:])]
    ordered = _merged(sorted(dimensions, key=lambda each: each.strides[2])) or [single]
    if ordered[0].size < _SHORT_ROW:
        ordered.sort(key=lambda each: -each.size)
    return ordered


def _layout(dimensions: list[_Dimension], first: int) -> Layout:
    row, *others = dimensions
    sizes = [each.size for each in dimensions]
    is_dense = all(set(each.strides[1:]) == {math.prod(sizes[:d])} for d, each in enumerate(dimensions))
    starts_on_blocks = row.strides[0] == 1 and math.gcd(first, *(each.strides[0] for each in others)) % 8 == 0
    if not is_dense or not starts_on_blocks or len(dimensions) > DENSE_RANK:
        return "strided"
    return "vectors" if row.size % 8 == 0 else "unaligned"


@lru_cache(maxsize=4096)
def _geometry(
    shape: tuple[int, ...], strides: tuple[tuple[int, ...], ...], within: Within | None, keeps_rows: bool
) -> Geometry:
    whole, offsets = within or (shape, (0,) * len(shape))
    pitches = [math.prod(whole[d + 1 :]) for d in range(len(whole))]
    first = sum(offset * pitch for offset, pitch in zip(offsets, pitches, strict=True))
    given = [_Dimension(size, tuple(own)) for size, *own in zip(shape, pitches, *strides, strict=True)][::-1]
    dimensions = _in_order(given or [_Dimension(1, (1,) * (1 + len(strides)))], keeps_rows)
    _check_distinct(dimensions)
    blocks_in_row = -(-dimensions[0].size // BLOCK)
    blocks = blocks_in_row * math.prod(each.size for each in dimensions[1:])
    if len(dimensions) > STRIDED_RANK or blocks >= 2**31:
        raise UnsupportedError(f"fewbits: a tensor's rank is over {STRIDED_RANK}, or it has 2**31 rows or blocks")
    layout = _layout(dimensions, first)
    rank, lists = (STRIDED_RANK, 1 + len(strides)) if layout == "strided" else (DENSE_RANK, 1)
    dimensions += [_Dimension(1, (0,) * lists)] * (rank - len(dimensions))
    listed = (each.strides[k] for k in range(lists) for each in dimensions)
    return Geometry(layout, blocks, (first, blocks, blocks_in_row, *(each.size for each in dimensions), *listed))


def geometry_of(
    shape: tuple[int, ...],
    strides: tuple[tuple[int, ...], ...],
    addresses: Sequence[int],
    within: Within | None,
    keeps_rows: bool = False,
) -> Geometry:
    """For tensors with elements, all but the first of which are written. `keeps_rows` keeps the last dimension."""
    geometry = _geometry(shape, strides, within and Within(*map(tuple, within)), keeps_rows)
    if geometry.layout == "vectors" and math.gcd(*addresses) % 16 != 0:
        return geometry._replace(layout="unaligned")
    return geometry
