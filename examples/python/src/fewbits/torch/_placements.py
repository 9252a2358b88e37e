"""A DTensor's position on its mesh, as the plain integers that an operator can take, and the boxes that it gives."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, distribute_tensor

from .._errors import Error
from .._shards import Box, Placement, Shard, find_shard

REPLICATED = -1
PARTIAL = -2


def describe(x: DTensor, coordinate: list[int]) -> tuple[list[int], list[int], int]:
    """The mesh's shape, a (dimension, split factor) pair for each of its dimensions, and the rank in the mesh."""
    mesh_shape, pairs, rank = [], [], 0
    for mesh_dimension, placement in enumerate(x.placements):
        mesh_shape.append(x.device_mesh.size(mesh_dimension))
        rank = rank * mesh_shape[-1] + coordinate[mesh_dimension]
        if placement.is_replicate():
            pairs += [REPLICATED, 1]
        elif placement.is_partial():
            pairs += [PARTIAL, 1]
        else:
            pairs += [placement.dim, getattr(placement, "split_factor", 1)]
    return mesh_shape, pairs, rank


def whole_of(x: Any) -> Any:
    """A DTensor gathered, which every rank of its mesh must ask for, and anything else as it is."""
    return x.full_tensor() if isinstance(x, DTensor) else x


def placed_like(parameter: Tensor, x: Tensor) -> Tensor:
    """`x` may be whole on every rank, or placed otherwise, as a gradient that is still a sum is."""
    if not isinstance(parameter, DTensor):
        return whole_of(x)
    mesh, placements = parameter.device_mesh, parameter.placements
    if isinstance(x, DTensor) and x.device_mesh == mesh:
        return x if x.placements == placements else x.redistribute(mesh, placements)
    return distribute_tensor(whole_of(x), mesh, placements, src_data_rank=None)


def copy_like(model: Tensor, x: Tensor, dtype: torch.dtype) -> Tensor:
    """With the device, placements and strides of `model`. A copy also decodes a wrapper, such as torchao's moments."""
    return torch.empty_like(model, dtype=dtype).copy_(placed_like(model, x.detach().to(model.device)))


def is_in_mesh(x: Tensor) -> bool:
    """False for a DTensor whose mesh leaves this rank out."""
    return not isinstance(x, DTensor) or x.device_mesh.get_coordinate() is not None


def on_every_rank(holds: bool, x: Tensor) -> bool:
    """Of the mesh of `x`, if it has one. Each of them must call this."""
    if not isinstance(x, DTensor):
        return holds
    lacks = DTensor.from_local(torch.tensor(int(not holds)), x.device_mesh, [Partial()] * x.device_mesh.ndim)
    return int(lacks.full_tensor()) == 0


def local_of(x: Tensor) -> Tensor:
    """What this rank holds, once any collective on it has ended."""
    if not isinstance(x, DTensor):
        return x
    local = x.to_local()
    return local.wait() if hasattr(local, "wait") else local


_find_shard_once = lru_cache(maxsize=1024)(find_shard)


def shard_of(global_shape: Sequence[int], mesh_shape: Sequence[int], pairs: Sequence[int], rank: int) -> Shard:
    others = {REPLICATED: Placement("replicate"), PARTIAL: Placement("partial")}
    placements = tuple(
        others.get(dimension, Placement("shard", dimension, factor))
        for dimension, factor in zip(pairs[::2], pairs[1::2], strict=True)
    )
    return _find_shard_once(tuple(global_shape), tuple(mesh_shape), placements, rank)


def boxes_of(
    local_shape: Sequence[int], global_shape: Sequence[int], mesh_shape: Sequence[int], pairs: Sequence[int], rank: int
) -> tuple[Box, ...]:
    shard = shard_of(global_shape, mesh_shape, pairs, rank)
    if shard.shape != tuple(local_shape):
        raise Error("fewbits: the local tensor lacks the shape that its placements give it")
    return shard.boxes
