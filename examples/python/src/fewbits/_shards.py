"""Which part of a tensor each rank of a mesh holds, by the rule of PyTorch's DTensor."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from . import _native
from ._options import Within


class Placement(NamedTuple):
    """What one dimension of a mesh does. With a `factor`, it shards each of so many pieces of `dimension`."""

    kind: Literal["replicate", "shard", "partial"]
    dimension: int = 0
    factor: int = 1


class Box(NamedTuple):
    """Elements of a shard that form a box in the global tensor too."""

    within: Within
    shape: tuple[int, ...]
    local_offsets: tuple[int, ...]

    @property
    def slices(self) -> tuple[slice, ...]:
        """Picks the box out of the rank's local tensor."""
        return tuple(slice(start, start + size) for start, size in zip(self.local_offsets, self.shape, strict=True))


class Shard(NamedTuple):
    """One rank's part. It has no box if it is empty, and more than one only if it is strided."""

    offsets: tuple[int, ...]
    shape: tuple[int, ...]
    boxes: tuple[Box, ...]


def find_shard(global_shape: Sequence[int], mesh: Sequence[int], placements: Sequence[Placement], rank: int) -> Shard:
    """What `rank` holds. There is a placement for each dimension of `mesh`, over which ranks are row-major."""
    offsets, shape, boxes = _native.find_shard(global_shape, mesh, placements, rank)
    return Shard(offsets, shape, tuple(Box(Within(tuple(global_shape), start), size, at) for start, size, at in boxes))
