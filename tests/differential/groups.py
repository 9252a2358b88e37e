"""Which elements share a scale: the geometry of fewbits' schemes."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np


class Kind(IntEnum):
    TENSOR = 0
    CHANNEL = 1
    TOKEN = 2
    BLOCK = 3
    TILE = 4


@dataclass(frozen=True)
class Groups:
    kind: Kind
    axis: int = -1
    size: int = 1  # of a block, or the columns of a tile
    rows: int = 1  # of a tile

    def extents(self, shape):
        """The shape of one whole group."""
        extents = list(shape) if self.kind in (Kind.TENSOR, Kind.CHANNEL) else [1] * len(shape)
        match self.kind:
            case Kind.CHANNEL:
                extents[self.axis] = 1
            case Kind.TOKEN:
                extents[-1] = shape[-1]
            case Kind.BLOCK:
                extents[self.axis] = self.size
            case Kind.TILE:
                extents[-2:] = self.rows, self.size
        return tuple(extents)

    def grid(self, shape):
        """The number of groups along each dimension."""
        return tuple(-(-length // extent) for length, extent in zip(shape, self.extents(shape), strict=True))

    def broadcast(self, per_group, shape):
        """Repeats each group's value over its elements."""
        for axis, (length, extent) in enumerate(zip(shape, self.extents(shape), strict=True)):
            if 1 < extent < length:
                per_group = per_group.take(np.arange(length) // extent, axis)
        return np.broadcast_to(per_group, shape)


WHOLE = Groups(Kind.TENSOR)
TOKENS = Groups(Kind.TOKEN)


@dataclass(frozen=True)
class Scheme:
    """Groups with their parameters, each array shaped like the grid."""

    groups: Groups
    scales: np.ndarray
    zero_points: np.ndarray | None = None
