"""How a grouping's parameters line up with the elements of a tensor."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..._schemes import Grouping


def extents(by: Grouping, rank: int) -> list[int | None]:
    """A group's length along each dimension, or None where it takes in the whole."""
    if by.kind in ("tensor", "channel"):
        return [1 if by.kind == "channel" and d == by.first % rank else None for d in range(rank)]
    if by.kind == "block":
        return [by.second if d == by.first % rank else 1 for d in range(rank)]
    last: list[int | None] = [None] if by.kind == "token" else [by.first, by.second]
    return [*[1] * (rank - len(last)), *last] if rank else []


def counts(by: Grouping, shape: Sequence[int]) -> list[int]:
    """The number of groups along each dimension."""
    lengths = extents(by, len(shape))
    return [1 if extent is None else (shape[d] + extent - 1) // extent for d, extent in enumerate(lengths)]


def _repeated(parameters: Tensor, d: int, extent: int, length: int) -> Tensor:
    """A short last group is joined on, since Inductor's CPU code gets it wrong if it is cut from a whole one."""
    whole = parameters.narrow(d, 0, length // extent).repeat_interleave(extent, d)
    if length % extent == 0:
        return whole
    return torch.cat([whole, parameters.narrow(d, -1, 1).repeat_interleave(length % extent, d)], d)


def spread(parameters: Tensor, by: Grouping, shape: Sequence[int]) -> Tensor:
    """An array with an entry for each group, as one that broadcasts to the elements."""
    result = parameters.reshape(counts(by, shape))
    for d, extent in enumerate(extents(by, len(shape))):
        if extent is not None and extent > 1:
            result = _repeated(result, d, extent, shape[d])
    return result
