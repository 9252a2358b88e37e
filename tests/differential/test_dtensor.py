"""`find_shard` and `box_of` against the way PyTorch's placements split a tensor. It needs no process group."""

import itertools
import math

import fewbits
import numpy as np
import pytest
import torch
from torch.distributed.tensor import Shard
from torch.distributed.tensor._utils import _compute_local_shape_and_global_offset
from torch.distributed.tensor.placement_types import Replicate, _StridedShard

PEER = f"PyTorch {torch.__version__}"

REPLICATE = (0, 0)


def placement(dimension, factor):
    if factor == 0:
        return Replicate()
    return Shard(dimension) if factor == 1 else _StridedShard(dimension, split_factor=factor)


def split(whole, mesh, placements, coordinate):
    """What `distribute_tensor` leaves on one rank."""
    local = torch.from_numpy(whole)
    for ranks, pair, position in zip(mesh, placements, coordinate, strict=True):
        if pair != REPLICATE:
            local = placement(*pair)._split_tensor(local, ranks, with_padding=False)[0][position]
    return local.numpy()


def slices(offsets, shape):
    return tuple(slice(start, start + length) for start, length in zip(offsets, shape, strict=True))


def check_every_rank(same, shape, mesh, placements):
    whole = np.arange(math.prod(shape)).reshape(shape)
    our_placements = [fewbits.Placement("replicate") if pair == REPLICATE else ("shard", *pair) for pair in placements]
    for rank, coordinate in enumerate(np.ndindex(mesh)):
        theirs = split(whole, mesh, placements, coordinate)
        offsets, local_shape, boxes = fewbits.find_shard(shape, mesh, our_placements, rank)
        assert tuple(local_shape) == theirs.shape, (shape, mesh, placements, rank)
        ours = np.full(local_shape, -1)
        for box in boxes:
            ours[box.slices] = whole[slices(box.within.offsets, box.shape)]
        assert sum(math.prod(box.shape) for box in boxes) == ours.size
        same(ours, theirs)
        if all(factor <= 1 for _, factor in placements):
            objects = [placement(*pair) for pair in placements]
            assert tuple(offsets) == _compute_local_shape_and_global_offset(shape, mesh, list(coordinate), objects)[1]


def test_every_small_strided_shard(same):
    for length, ranks, factor in itertools.product(range(41), range(1, 7), range(1, 8)):
        check_every_rank(same, (length,), (ranks,), [(0, factor)])


@pytest.mark.parametrize("mesh", [(2, 2), (2, 3), (3, 2)], ids=str)
def test_every_small_pair_on_one_dimension(same, mesh):
    for length, first, second in itertools.product(range(26), range(1, 5), range(1, 4)):
        check_every_rank(same, (length,), mesh, [(0, first), (0, second)])


def test_random_meshes(inputs, same):
    for _ in range(400):
        shape, mesh = (tuple(inputs.rng.integers(1, top, inputs.pick((1, 2, 3))).tolist()) for top in (30, 5))
        sharded = [(dimension, factor) for dimension in range(len(shape)) for factor in (1, 1, 2, 3, 5)]
        check_every_rank(same, shape, mesh, [inputs.pick([REPLICATE, *sharded]) for _ in mesh])
