"""Values that have not been computed, and that only move or repeat elements. A node never changes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import torch
from torch import Tensor

from ..._options import Within
from .boxes import Box, Region, hull, is_covered, overlap, relative, row_major, shape_of, slices, volume, whole

if TYPE_CHECKING:
    from .draws import Source

Request: TypeAlias = "tuple[Node, Box]"


class Context(NamedTuple):
    """What values depend on, beside their nodes."""

    seed: int = 0
    # Where this rank's elements lie, for what was drawn after sharding.
    shards: Mapping[Source, Within] = {}
    # What `Unwritten` reads as.
    filler: int = 0


def have_same_bits(a: Tensor, b: Tensor) -> bool:
    return torch.equal(*(x.clone(memory_format=torch.contiguous_format).view(-1).view(torch.uint8) for x in (a, b)))


class Node:
    """A tensor, of which any box can be computed."""

    source: Source | None = None

    def __init__(self, shape: Sequence[int], dtype: torch.dtype, inputs: Sequence[Node] = ()) -> None:
        self.shape, self.dtype, self.inputs = tuple(shape), dtype, tuple(inputs)
        self.may_be_random: bool = self.source is not None or any(each.may_be_random for each in inputs)

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    def needs(self, box: Box) -> list[Request]:
        """The boxes of other nodes that `box` is computed from."""
        return [(each, box) for each in self.inputs]

    def compute(self, box: Box, parts: list[Any], context: Context) -> Any:
        """From the values of `needs`, which it must not change. The result may share their memory."""
        raise NotImplementedError

    def passes_on(self, box: Box) -> Request | None:
        """A box of another node that has the same elements in the same order, if there is one."""
        return None


class Fill(Node):
    def __init__(self, shape: Sequence[int], dtype: torch.dtype, value: Any) -> None:
        super().__init__(shape, dtype)
        self.element = torch.empty((), dtype=dtype, device="cpu").fill_(value)

    def compute(self, box: Box, parts: list[Any], context: Context) -> Tensor:
        return self.element.expand(shape_of(box))


class Unwritten(Node):
    """What `torch.empty` gives."""

    def compute(self, box: Box, parts: list[Any], context: Context) -> Tensor:
        return torch.full(shape_of(box), context.filler, dtype=self.dtype, device="cpu")


class Constant(Node):
    """Data on the CPU that nobody else holds."""

    def __init__(self, values: Tensor) -> None:
        super().__init__(values.shape, values.dtype)
        self.values = values

    def compute(self, box: Box, parts: list[Any], context: Context) -> Tensor:
        return self.values[slices(box)]


class Cast(Node):
    def compute(self, box: Box, parts: list[Any], context: Context) -> Tensor:
        return parts[0].to(self.dtype)


class View(Node):
    def __init__(self, base: Node, region: Region) -> None:
        super().__init__(region.shape, base.dtype, [base])
        self.base, self.region = base, region

    def needs(self, box: Box) -> list[Request]:
        return [(self.base, self.region.part(box).bounds(self.base.shape)[0])]

    def compute(self, box: Box, parts: list[Any], context: Context) -> Tensor:
        held, (shape, strides, offset) = parts[0].contiguous(), self.region.part(box).bounds(self.base.shape)[1]
        return held.as_strided(shape, strides, held.storage_offset() + offset)

    def passes_on(self, box: Box) -> Request | None:
        bounds, inner = self.region.part(box).bounds(self.base.shape)
        return (self.base, bounds) if volume(bounds) == volume(box) and inner.is_row_major() else None


class Patch(Node):
    """`earlier`, with `value` in one of its boxes. A loop of writes makes a long chain of these."""

    def __init__(self, earlier: Node, box: Box, value: Node) -> None:
        super().__init__(earlier.shape, earlier.dtype, [earlier, value])
        self.earlier, self.box, self.value = earlier, box, value
        self.background: Node = earlier.background if isinstance(earlier, Patch) else earlier
        self.hull: Box = hull(earlier.hull, box) if isinstance(earlier, Patch) else box

    def _visible(self, box: Box) -> Iterator[tuple[Patch, Box]]:
        """The patches that show in `box`, and where, from the latest."""
        patch: Node = self
        while isinstance(patch, Patch) and volume(overlap(patch.hull, box)):
            if volume(part := overlap(patch.box, box)):
                yield patch, part
                if part == box:
                    return
            patch = patch.earlier

    def needs(self, box: Box) -> list[Request]:
        visible = list(self._visible(box))
        values = [(patch.value, relative(part, patch.box)) for patch, part in visible]
        return values if is_covered(box, [part for _, part in visible]) else [*values, (self.background, box)]

    def compute(self, box: Box, parts: list[Any], context: Context) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        out = torch.empty(shape_of(box), dtype=self.dtype, device="cpu")
        places = [*(part for _, part in self._visible(box)), box]
        for place, values in reversed(list(zip(places, parts, strict=False))):
            out[slices(relative(place, box))] = values
        return out

    def passes_on(self, box: Box) -> Request | None:
        needs = self.needs(box)
        return needs[0] if len(needs) == 1 else None


class Scatter(Node):
    """`earlier`, with `value` in a region that is not a box, such as every other row."""

    def __init__(self, earlier: Node, region: Region, value: Node) -> None:
        super().__init__(earlier.shape, earlier.dtype, [earlier, value])
        self.earlier, self.region, self.value = earlier, region, value

    def needs(self, box: Box) -> list[Request]:
        part = self.region.box_around(row_major(self.shape).part(box).span())
        return [(self.earlier, box), *([(self.value, part)] if volume(part) else [])]

    def compute(self, box: Box, parts: list[Any], context: Context) -> Tensor:
        wanted = row_major(self.shape).part(box)
        places = [wanted, *(self.region.part(part) for _, part in self.needs(box)[1:])]
        start = min(place.offset for place in places)
        flat = torch.empty(max(place.span().stop for place in places) - start, dtype=self.dtype, device="cpu")
        views = [flat.as_strided(shape, strides, offset - start) for shape, strides, offset in places]
        for view, values in zip(views, parts, strict=True):
            view.copy_(values)
        return views[0]


def viewed(base: Node, region: Region) -> Node:
    is_same = region.shape == base.shape and region.offset == 0 and region.is_row_major()
    return base if is_same else View(base, region)


def patched(earlier: Node, box: Box, value: Node) -> Node:
    if box == whole(earlier.shape):
        return value
    return Patch(earlier, box, value) if volume(box) else earlier


def converted(node: Node, shape: Sequence[int], dtype: torch.dtype) -> Node:
    """As `copy_` takes it to a tensor of this shape and type."""
    own = row_major(node.shape)
    strides = [0] * len(shape) + [stride * (n != 1) for n, stride in zip(own.shape, own.strides, strict=True)]
    cast = node if node.dtype == dtype else Cast(node.shape, dtype, [node])
    return viewed(cast, Region(tuple(shape), tuple(strides[len(node.shape) :])))


def ancestors(node: Node, smaller_than: float = math.inf) -> Iterator[Node]:
    """`node` and all that it is made from, by way of nodes with fewer elements than `smaller_than`."""
    seen, waiting = {node}, [node]
    while waiting:
        if (found := waiting.pop()).numel < smaller_than:
            yield found
            waiting += (new := set(found.inputs) - seen)
            seen |= new
