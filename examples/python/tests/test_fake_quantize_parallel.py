"""fewbits.torch.fake_quantize on DTensors and under FSDP2, over gloo between local processes."""

import copy
from functools import partial

import fewbits as fb
import pytest
import torch
from common import weights
from fewbits.torch import fake_quantize
from meshes import LONE_STRIDED, spawn
from schemes import SCHEMES, assert_same
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils.checkpoint import checkpoint

BLOCKS = fb.per_block(size=32)


def placed(x, mesh, placements):
    return distribute_tensor(x.detach(), mesh, placements, src_data_rank=None)


def whole(x):
    return x.full_tensor() if isinstance(x, DTensor) else x


def results(function, x, *others):
    """The values and each input's gradient, whole."""
    inputs = [each.detach().requires_grad_() for each in (x, *others)]
    y = function(*inputs)
    assert getattr(y, "placements", None) == getattr(x, "placements", None)
    (whole(y) * weights(*y.shape).flip(0)).sum().backward()
    return [whole(each) for each in (y, *(each.grad for each in inputs))]


def check_schemes(mesh, placements, shape):
    x = weights(*shape)
    for dtype, make in SCHEMES.values():
        for scheme in make(), fb.choose_qparams(x / 2, dtype, make()):
            stochastic = 5 if scheme.code_book is None else None
            call = partial(fake_quantize, dtype=dtype, scheme=scheme, stochastic=stochastic)
            assert_same(results(call, placed(x, mesh, placements)), results(call, x))


def check_learned_scales(mesh, placements):
    x = weights(8, 128)
    for by in fb.by_tensor(), fb.by_token(), fb.by_channel(1), fb.by_block(-1, 32):
        scales = fb.choose_qparams(x / 2, "int4", fb.Scheme(by)).scales

        def call(x, scales, by=by):
            return fake_quantize(x, "int4", fb.Scheme(by, scales))

        sharded = placed(scales, mesh, [Shard(0) if scales.ndim else Replicate()] * mesh.ndim)
        for given in scales, sharded:
            found = results(call, placed(x, mesh, placements), given)
            torch.testing.assert_close(found, results(call, x, scales), rtol=1e-5, atol=1e-4)


def check_compiled_scales(mesh, placements):
    def call(x, scales):
        return fake_quantize(x, "int4", fb.per_token(scales)) + fake_quantize(x, "e2m1", fb.nvfp4())

    x, scales = weights(8, 128), torch.linspace(0.1, 0.3, 8)
    found = results(torch.compile(call, backend="aot_eager", fullgraph=True), placed(x, mesh, placements), scales)
    torch.testing.assert_close(found, results(call, x, scales), rtol=1e-5, atol=1e-4)


def check_communication(line):
    x = placed(weights(8, 128), line, [Shard(1)])
    for scheme, count in (BLOCKS, 0), (fb.per_tensor(0.1), 0), (fb.per_channel(axis=1), 0), (fb.per_token(), 1):
        with CommDebugMode() as mode:
            fake_quantize(x, "int4", scheme, stochastic=1)
        assert mode.get_total_counts() == count


def check_default_noise(mesh, placements):
    """Every rank has another seed, and the first one's counts, also when the backward pass recomputes."""

    def squares(w):
        return fake_quantize(w, "int4", BLOCKS, stochastic=True).square()

    def recomputed(w):
        return checkpoint(squares, w, use_reentrant=False)

    torch.manual_seed(0)
    expected = results(squares, weights(8, 128))
    torch.compiler.reset()
    for function in recomputed, torch.compile(recomputed, backend="aot_eager", fullgraph=True):
        torch.manual_seed(torch.distributed.get_rank())
        assert_same(results(function, placed(weights(8, 128), mesh, placements)), expected)


def check_other_placements(line):
    x = weights(8, 128).round()
    y = fake_quantize(DTensor.from_local(x / 4, line, [Partial()]), "int4", BLOCKS)
    assert y.placements == (Replicate(),)
    assert_same(y.to_local(), fake_quantize(x, "int4", BLOCKS))
    searched = partial(fake_quantize, dtype="int4", scheme=BLOCKS, search_scales=True, importance=x[0].abs())
    assert_same(results(searched, placed(x, line, [Shard(1)])), results(searched, x))
    with pytest.raises(fb.UnsupportedError, match="strided"):
        fake_quantize(placed(weights(9, 131), line, LONE_STRIDED), "int4", BLOCKS)
    some = DeviceMesh("cpu", [1, 3])
    y = fake_quantize(placed(x, some, [Shard(0)]), "int4", BLOCKS, stochastic=True)
    assert y.to_local().numel() == (0 if some.get_coordinate() is None else 512)


class Linear(torch.nn.Linear):
    def forward(self, x):
        return torch.nn.functional.linear(x, fake_quantize(self.weight, "int4", BLOCKS, stochastic=7), self.bias)


def trained(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        model(weights(4, 64)).square().mean().backward()
        optimizer.step()
    return [whole(parameter) for parameter in model.parameters()]


def check_training(line, square):
    torch.manual_seed(0)
    model = torch.nn.Sequential(Linear(64, 64), torch.nn.Tanh(), Linear(64, 8))
    sharded, both = copy.deepcopy(model), copy.deepcopy(model)
    parallelize_module(both, square["tensor"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    for each, mesh in (sharded, line), (both, square["data"]):
        for module in each[0], each[2], each:
            fully_shard(module, mesh=mesh)
    expected = trained(model)
    torch.testing.assert_close(trained(sharded), expected)
    torch.testing.assert_close(trained(both), expected)


def run_rank(ranks):
    line, square = init_device_mesh("cpu", (ranks,)), init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    # Groups that the shards keep whole, groups that they cut, and an empty shard.
    check_schemes(square, [Shard(0), Shard(1)], (24, 128))
    check_schemes(square, [Shard(1), Shard(1)], (9, 131))
    check_schemes(line, [Shard(0)], (9, 131))
    check_learned_scales(square, [Shard(0), Shard(1)])
    check_learned_scales(square, [Replicate(), Shard(1)])
    check_compiled_scales(square, [Shard(0), Shard(1)])
    check_communication(line)
    check_default_noise(square, [Replicate(), Shard(1)])
    check_other_placements(line)
    check_training(line, square)


@pytest.mark.slow
def test_any_mesh_gives_the_single_process_result(tmp_path):
    spawn(run_rank, 4, tmp_path)
