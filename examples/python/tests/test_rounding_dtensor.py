"""fp32_to_bf16_sr on DTensors, over gloo between local processes."""

from itertools import product
from pathlib import Path
from unittest import mock

import fewbits.torch
import pytest
import torch
import torch.distributed as dist
from common import assert_same_bits, on_any_device, weights
from fewbits.torch import fp32_to_bf16_sr, make_key
from meshes import LINE, LONE_STRIDED, SHAPE, SQUARE, spawn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Placement, Shard, distribute_tensor


def check_placements(mesh: DeviceMesh, placements: list[Placement]) -> None:
    whole = weights(*SHAPE)
    x = distribute_tensor(whole, mesh, placements, src_data_rank=None)
    torch.compiler.reset()
    fewbits.torch.manual_seed(5)
    compiled = torch.compile(fp32_to_bf16_sr, fullgraph=True)
    for stream, (is_forced, function) in enumerate(product([False, True], [fp32_to_bf16_sr, compiled, compiled])):
        with on_any_device(is_forced):
            y = function(x)
        assert isinstance(y, DTensor) and y.device_mesh == mesh and y.placements == x.placements
        expected = fp32_to_bf16_sr(whole, make_key(5, stream))
        assert_same_bits(y.to_local(), distribute_tensor(expected, mesh, placements, src_data_rank=None).to_local())
        if placements != LONE_STRIDED:
            assert_same_bits(y.full_tensor(), expected)
    if dist.get_rank() == 0:
        print(f"\n  mesh {tuple(mesh.shape)}, {placements}: one process's bits, eager and compiled", end="", flush=True)


def check_refusals(mesh: DeviceMesh) -> None:
    with pytest.raises(ValueError, match="partial"):
        fp32_to_bf16_sr(DTensor.from_local(weights(4), mesh, [Partial()]))
    with pytest.raises(ValueError, match="shape"):
        fp32_to_bf16_sr(DTensor.from_local(weights(3), mesh, [Shard(0)], shape=torch.Size([40]), stride=(1,)))


def check_process_outside_the_mesh() -> None:
    whole, mesh = weights(*SHAPE), DeviceMesh("cpu", [1, 3])
    y = fp32_to_bf16_sr(distribute_tensor(whole, mesh, [Shard(1)], src_data_rank=None), make_key(5))
    if mesh.get_coordinate() is None:
        assert y.to_local().numel() == 0
    else:
        assert_same_bits(y.full_tensor(), fp32_to_bf16_sr(whole, make_key(5)))


def train(start: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
    from torchao.optim import _AdamW

    fewbits.torch.manual_seed(5)
    parameter = torch.nn.Parameter(start.clone())
    optimizer = _AdamW([parameter], bf16_stochastic_round=True)
    with mock.patch("torchao.optim.adam._fp32_to_bf16_sr", fp32_to_bf16_sr):
        for _ in range(3):
            parameter.grad = gradient
            optimizer.step()
    return parameter.detach()


def check_inside_torchao(mesh: DeviceMesh) -> None:
    start, gradient = weights(2, 8, 128).bfloat16()
    expected = train(start, gradient)
    assert not torch.equal(expected, start)
    sharded = [distribute_tensor(t, mesh, [Shard(1)], src_data_rank=None) for t in (start, gradient)]
    assert_same_bits(train(*sharded).full_tensor(), expected)


def run_rank(ranks: int) -> None:
    line = init_device_mesh("cpu", (ranks,))
    for placements in LINE:
        check_placements(line, placements)
    for is_forced in (False, True):
        with on_any_device(is_forced):
            check_refusals(line)
    if ranks == 2:
        check_inside_torchao(line)
    else:
        square = init_device_mesh("cpu", (2, 2))
        for placements in SQUARE:
            check_placements(square, placements)
        check_process_outside_the_mesh()


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 4])
def test_any_placement_gives_the_single_process_result(ranks: int, tmp_path: Path) -> None:
    spawn(run_rank, ranks, tmp_path)
