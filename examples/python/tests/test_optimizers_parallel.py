"""One run under each of PyTorch's ways to train in parallel, over gloo between processes whose seeds differ."""

import copy

import pytest
import torch
import torch.distributed as dist
from common import assert_same_bits, flat, gradient_for
from fewbits.torch import AdamW
from meshes import spawn
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_state_dict,
    set_model_state_dict,
    set_optimizer_state_dict,
)
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

SETTINGS = {"lr": 1e-3, "seed": 11, "moment_dtype": (torch.bfloat16, torch.float32), "moment_bits": 8}


def network():
    """Its sizes do not divide among the ranks, and its two norms start alike. Its second matrix has 8-bit moments."""
    layers = [torch.nn.Linear(19, 67), torch.nn.LayerNorm(67), torch.nn.Linear(67, 67), torch.nn.LayerNorm(67)]
    for k, parameter in enumerate(p for layer in layers[::2] for p in layer.parameters()):
        parameter.data.copy_(gradient_for(parameter, 100 + k) / 4)
    return torch.nn.Sequential(*layers).bfloat16()


def trained(module, optimizers, steps):
    """Every rank has the same batch, and the mean of two or four equal gradients is exact."""
    for step in steps:
        batch = gradient_for(torch.empty(8, 19, dtype=torch.bfloat16), step)
        (module(batch).float() - 1).square().mean().backward()
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    return flat(p.full_tensor() if hasattr(p, "full_tensor") else p for p in module.parameters())


def alone(module):
    return module, [AdamW(module.parameters(), **SETTINGS)]


def one_for_each_parameter(module):
    return module, [AdamW([parameter], **SETTINGS) for parameter in module.parameters()]


def ddp(module):
    return alone(DistributedDataParallel(module))


def fsdp2(module):
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    fully_shard(module[0], mesh=mesh)
    return alone(fully_shard(module, mesh=mesh))


def zero(module, **keywords):
    module = DistributedDataParallel(module)
    return module, [ZeroRedundancyOptimizer(module.parameters(), AdamW, **keywords, **SETTINGS)]


def zero_in_buckets(module):
    return zero(module, parameters_as_bucket_view=True)


def check_resuming_from_zero(expected):
    module, (optimizer,) = zero(network())
    trained(module, [optimizer], range(3))
    optimizer.consolidate_state_dict()
    saved = [optimizer.state_dict() if dist.get_rank() == 0 else None]
    dist.broadcast_object_list(saved)
    for wrap in alone, zero:
        twin, (resumed,) = wrap(copy.deepcopy(module.module))
        resumed.load_state_dict(copy.deepcopy(saved[0]))
        assert_same_bits(trained(twin, [resumed], range(3, 6)), expected)


def check_resuming_from_a_whole_state(expected):
    module, (optimizer,) = fsdp2(network())
    trained(module, [optimizer], range(3))
    weights, state = get_state_dict(module, optimizer, options=StateDictOptions(full_state_dict=True, cpu_offload=True))
    twin, (resumed,) = fsdp2(network())
    options = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    set_model_state_dict(twin, weights, options=options)
    set_optimizer_state_dict(twin, resumed, state, options=options)
    assert_same_bits(trained(twin, [resumed], range(3, 6)), expected)


def run_rank(ranks, expected):
    for wrap in alone, one_for_each_parameter, ddp, fsdp2, zero, zero_in_buckets:
        assert_same_bits(trained(*wrap(network()), range(6)), expected)
    check_resuming_from_zero(expected)
    check_resuming_from_a_whole_state(expected)


@pytest.mark.parametrize("ranks", [2, pytest.param(4, marks=pytest.mark.slow)])
def test_the_run_is_that_of_one_optimizer(ranks, tmp_path):
    expected = trained(*alone(network()), range(6))
    assert (expected != flat(network().parameters())).float().mean() > 0.5
    spawn(run_rank, ranks, tmp_path, expected)
