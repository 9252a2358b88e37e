"""Boxes of a tensor, and the boxes that strided views reach."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

# The indices along each dimension.
Box: TypeAlias = tuple[range, ...]


def whole(shape: Sequence[int]) -> Box:
    return tuple(map(range, shape))


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(map(len, box))


def volume(box: Box) -> int:
    return math.prod(map(len, box))


def overlap(a: Box, b: Box) -> Box:
    return tuple(range(max(x.start, y.start), min(x.stop, y.stop)) for x, y in zip(a, b, strict=True))


def hull(a: Box, b: Box) -> Box:
    return tuple(range(min(x.start, y.start), max(x.stop, y.stop)) for x, y in zip(a, b, strict=True))


def relative(inner: Box, outer: Box) -> Box:
    """`inner`, counted from the corner of `outer`."""
    return tuple(range(x.start - y.start, x.stop - y.start) for x, y in zip(inner, outer, strict=True))


def slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(x.start, x.stop) for x in box)


def is_covered(box: Box, parts: Sequence[Box]) -> bool:
    """Whether `parts`, which lie inside `box`, leave none of it. They are painted on the grid of their own edges."""
    if sum(map(volume, parts)) < volume(box):
        return False
    edges = [sorted({end for each in (box, *parts) for end in (each[d].start, each[d].stop)}) for d in range(len(box))]
    places = [{edge: k for k, edge in enumerate(each)} for each in edges]
    grid = np.zeros([len(each) - 1 for each in edges], bool)
    for part in parts:
        grid[tuple(slice(place[x.start], place[x.stop]) for place, x in zip(places, part, strict=True))] = True
    return bool(grid.all())


def slabs(box: Box, most: int) -> Iterator[Box]:
    """Cuts `box`, in row-major order, into boxes of at most so many elements."""
    if volume(box) <= most:
        yield box
        return
    rows = max(most // volume(box[1:]), 1)
    for first in range(0, len(box[0]), rows):
        yield from ((box[0][first : first + rows], *rest) for rest in slabs(box[1:], most))


def row_major_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[d + 1 :]) for d in range(len(shape)))


class Region(NamedTuple):
    """A view of the elements of a tensor in row-major order, by the arguments of `as_strided`."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    def part(self, box: Box) -> "Region":
        skipped = sum(x.start * stride for x, stride in zip(box, self.strides, strict=True))
        return Region(shape_of(box), self.strides, self.offset + skipped)

    def span(self) -> range:
        """From its first position to its last."""
        reach = sum((length - 1) * stride for length, stride in zip(self.shape, self.strides, strict=True))
        return range(self.offset, self.offset + reach + 1)

    def box_around(self, positions: range) -> Box:
        """A box of its indices that holds all that lie at `positions`. It is empty if it is plain that none do."""
        box = list(whole(self.shape))
        for d in self.memory_order():
            if self.strides[d] and volume(tuple(box)):
                first = self.part((*box[:d], range(1), *box[d + 1 :])).span()
                start = max(-((first[-1] - positions[0]) // self.strides[d]), 0)
                box[d] = box[d][start : max((positions[-1] - first[0]) // self.strides[d] + 1, 0)]
        return tuple(box)

    def memory_order(self) -> list[int]:
        """The dimensions, by falling stride."""
        return sorted(range(len(self.shape)), key=lambda d: -self.strides[d])

    def permuted(self, order: Sequence[int]) -> "Region":
        return Region(tuple(self.shape[d] for d in order), tuple(self.strides[d] for d in order), self.offset)

    def is_row_major(self) -> bool:
        pairs = zip(self.shape, self.strides, row_major_strides(self.shape), strict=True)
        return all(length == 1 or stride == expected for length, stride, expected in pairs)

    def is_dense(self) -> bool:
        """Whether it has neither gaps nor repeats."""
        return self.permuted(self.memory_order()).is_row_major()

    def bounds(self, base: Sequence[int]) -> tuple[Box, "Region"]:
        """A box of the shape `base` that holds this region, which is not empty, and the region in a copy of that box.

        Positions are numbers whose digits are the indices in `base`. A digit that may carry gets its whole range, so
        the carry means the same in the copy.
        """
        places = row_major_strides(base)

        def digits(position: int) -> list[int]:
            return [position // place % length for place, length in zip(places, base, strict=True)]

        start, steps = digits(self.offset), [digits(stride) for stride in self.strides]
        ranges: list[range] = []
        carry = 0
        for d in reversed(range(len(base))):
            last = start[d] + carry + sum(step[d] * (n - 1) for step, n in zip(steps, self.shape, strict=True))
            carry = last // base[d]
            ranges.insert(0, range(base[d]) if carry and d else range(start[d], min(last + 1, base[d])))
        box = tuple(ranges)
        copy_places = row_major_strides(shape_of(box))

        def position(indices: Sequence[int]) -> int:
            return sum(index * place for index, place in zip(indices, copy_places, strict=True))

        offset = position([index - x.start for index, x in zip(start, box, strict=True)])
        return box, Region(self.shape, tuple(map(position, steps)), offset)


def row_major(shape: Sequence[int]) -> Region:
    return Region(tuple(shape), row_major_strides(shape))
