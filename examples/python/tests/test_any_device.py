"""The path for tensors that are not on the CPU, forced on ones that are, against the library's kernels."""

import itertools
from unittest import mock

import fewbits
import pytest
import torch
from common import assert_same_bits, on_any_device, weights
from fewbits.torch import Adam, AdamW, _any_device, _generators, fp32_to_bf16_sr, make_key

CPU = torch.device("cpu")
EAGER_AND_COMPILED = pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])


def any_floats(count, seed=2):
    patterns = torch.randint(-(2**31), 2**31, (count,), generator=torch.Generator().manual_seed(seed))
    edges = torch.tensor([0, 1, 0x477FE001, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FFFFFFF])
    return torch.cat([edges, edges - 2**31, patterns])[:count].int().view(torch.float32)


@pytest.mark.parametrize("generator", ["philox10", "philox7", "ars7"])
def test_a_box_gets_the_librarys_draws(generator):
    boxes = [
        ((70,), (70,), (0,)),
        ((9, 16), (3, 16), (2, 0)),
        ((9, 131), (4, 50), (5, 3)),
        ((9, 131), (4, 8), (0, 0)),
        ((5, 6, 7, 2), (2, 3, 4, 2), (3, 1, 2, 0)),
        ((2**30, 2**32), (3, 20), (2**30 - 3, 2**32 - 21)),
    ]
    for (whole, shape, offsets), dice in itertools.product(boxes, [(0, 0), (2**64 - 1, 2**63 + 5)]):
        within, expected = fewbits.Within(whole, offsets), torch.empty(shape, dtype=torch.uint16)
        fewbits.draws(out=expected, stochastic=dice, generator=generator, within=within)
        found = _generators.draws_for(_generators.rows_of(shape, within, CPU), make_key(*dice), generator)
        assert torch.equal(found.reshape(shape), expected.int())


@pytest.mark.parametrize("dtype, rounded", [(torch.bfloat16, _any_device.to_bf16), (torch.float16, _any_device.to_f16)])
def test_rounding_turns_at_the_same_draw(dtype, rounded):
    x = torch.cat([any_floats(50), weights(200) * torch.logspace(-14, 5, 200)])
    for part in x[~x.isnan()].split(10):
        draws = torch.arange(2**16, dtype=torch.int32).repeat(len(part), 1)
        values = part[:, None].expand_as(draws)
        expected = fewbits.convert(values, out=torch.empty(draws.shape, dtype=dtype), noise=draws.to(torch.uint16))
        assert_same_bits(rounded(values.view(torch.int32), draws), expected, dtype)


@EAGER_AND_COMPILED
def test_the_drop_in_gives_the_native_bits(compiled):
    x, key = any_floats(6 * 5 * 8 * 901).reshape(6, 5, 8, 901), make_key(2**64 - 5, 2**63)
    function = torch.compile(fp32_to_bf16_sr, fullgraph=True) if compiled else fp32_to_bf16_sr
    for given in x, x[:5, :3, :7].clone(), x.permute(2, 0, 3, 1), x[1:, :, ::3], x[0, 0, 0, 0], x[:0]:
        with on_any_device():
            found = function(given, key)
        assert_same_bits(found, fp32_to_bf16_sr(given, key))


@pytest.mark.slow
def test_the_compiler_sees_only_pytorchs_operations():
    from torch._inductor.utils import run_and_get_code

    torch.compiler.reset()
    with on_any_device():
        _, (code,) = run_and_get_code(torch.compile(fp32_to_bf16_sr, fullgraph=True), weights(50, 33), make_key(1))
    assert "torch.ops.fewbits" not in code and code.count("async_compile.cpp_pybinding") == 1


def trained(kind, dtype, values, **settings):
    """The parameters and moments after some steps, in all of which the second parameter is strided."""
    parameters = [values(33 * 70, 1).view(33, 70), values(45, 2).view(5, 9).t(), values(1, 3)[0], values(0, 4)]
    parameters = [torch.nn.Parameter(x.to(dtype)) for x in parameters]
    optimizer = kind(parameters, lr=0.01, weight_decay=0.1, seed=2**64 - 3, **settings)
    for step in range(3):
        for parameter in parameters:
            parameter.grad = values(parameter.numel(), 5 + step).flip(0).view(parameter.shape).to(dtype)
        optimizer.step(gradient_factor=0.3)
    return [
        x.detach() for p in parameters for x in (p, optimizer.state[p]["exp_avg"], optimizer.state[p]["exp_avg_sq"])
    ]


def spread(count, seed):
    return torch.randn(count, generator=torch.Generator().manual_seed(seed)) * torch.logspace(-7, 1, count)


@EAGER_AND_COMPILED
@pytest.mark.parametrize(
    "kind, dtype, settings",
    [
        (AdamW, torch.bfloat16, {}),
        (Adam, torch.float32, {"betas": (0.3, 0.5), "maximize": True}),
        (Adam, torch.float16, {"moment_dtype": (torch.float32, torch.float16), "generator": "philox7"}),
        (AdamW, torch.float32, {"moment_dtype": (torch.bfloat16, torch.float32), "generator": "ars7"}),
    ],
)
def test_a_step_gives_the_native_bits(kind, dtype, settings, compiled):
    torch.compiler.reset()
    for values in spread, any_floats:
        with on_any_device(), mock.patch("fewbits.torch._adam_on_any_device.PIECE", 1000):
            found = trained(kind, dtype, values, compiled=compiled, **settings)
        for ours, expected in zip(found, trained(kind, dtype, values, **settings), strict=True):
            assert_same_bits(ours, expected, expected.dtype)


def test_the_fused_step_of_a_moment_rounds_once():
    from fewbits.torch._adam_on_any_device import _fma

    # The exact sum is just under a tie of fp32, and rounds onto it in fp64.
    a, b, c = torch.tensor([1 + 2**-23, 2**-24 - 2**-47, 1 + 2**-23])
    assert _fma(a, b, c) == c != (a.double() * b.double() + c.double()).float()


def test_tensors_of_another_device_take_this_route():
    x = torch.empty(4, 9, device="meta")
    y = fp32_to_bf16_sr(x)
    assert (y.device, y.dtype, y.shape) == (x.device, torch.bfloat16, x.shape)
    here, there = torch.nn.Parameter(torch.ones(3)), torch.nn.Parameter(y)
    here.grad, there.grad = torch.ones(3), y.clone()
    optimizer = AdamW([there, here], generator="ars7")
    optimizer.step()
    assert optimizer.state[there]["exp_avg"].is_meta and (here < 1).all()
    assert optimizer.state[there]["step"] == optimizer.state[here]["step"] == 1


def test_bad_arguments_change_nothing():
    parameter = torch.nn.Parameter(torch.ones(8))
    parameter.grad = torch.ones(8)
    optimizer = AdamW([parameter])
    with on_any_device():
        with pytest.raises(ValueError, match="hyperparameter"):
            optimizer.step(gradient_factor=float("inf"))
        optimizer.state[parameter].update(step=0, exp_avg=torch.zeros(2, 4), exp_avg_sq=torch.zeros(8))
        with pytest.raises(ValueError, match="shape"):
            optimizer.step()
    assert (parameter == 1).all() and optimizer.state[parameter]["step"] == 0
