"""Local processes over gloo on loopback, and the placements to try on them."""

import os
import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.tensor import Replicate, Shard
from torch.distributed.tensor.placement_types import _StridedShard

# Uneven along both dimensions; over four ranks, nine rows leave the last one empty.
SHAPE = (9, 131)
# Several boxes on each rank. PyTorch can split a tensor this way, but cannot gather it.
LONE_STRIDED = [_StridedShard(1, split_factor=3)]
LINE = [[Shard(0)], [Shard(1)], [Replicate()], LONE_STRIDED]
SQUARE = [
    [Shard(0), Shard(1)],
    [Replicate(), Shard(1)],
    [Shard(0), Shard(0)],
    [_StridedShard(0, split_factor=2), Shard(0)],
]


def join_and_run(rank, ranks, store, function, arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    dist.init_process_group("gloo", store.as_uri(), timedelta(minutes=10), world_size=ranks, rank=rank)
    # Generators that disagree, which is what makes torchao's replicas drift apart.
    torch.manual_seed(rank)
    function(ranks, *arguments)
    dist.barrier()
    dist.destroy_process_group()


def spawn(function, ranks, folder, *arguments):
    """Calls `function(ranks, *arguments)` in each of `ranks` processes."""
    torch.multiprocessing.spawn(join_and_run, (ranks, folder / f"store{ranks}", function, arguments), nprocs=ranks)
