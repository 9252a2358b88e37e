"""On a GPU, what has no kernel of ours: it takes PyTorch's operations, or goes through the CPU."""

import copy
from unittest import mock

import fewbits
import pytest
import torch
from device import DEVICE, assert_same, moved, needs_gpu, noting_plans
from fewbits.torch import Adam, AdamW, StochasticOptimizer, fake_quantize, fp32_to_bf16_sr, gpu, make_key
from samples import channels_last, ordinary, varied
from schemes import SCHEMES

pytestmark = needs_gpu

DEVICES = DEVICE, torch.device("cpu")


@pytest.fixture
def without_triton(monkeypatch):
    monkeypatch.setenv("FEWBITS_TRITON", "0")
    with mock.patch.object(gpu, "_has_kernels", gpu._has_kernels.__wrapped__), noting_plans() as plans:
        yield
    assert not plans


def trained(make, device, values=ordinary, dtype=torch.bfloat16, shapes=((16, 264), (7,), (8, 64, 3, 3))):
    """The parameters and their states' large tensors after three steps, with a resumption before each."""
    given = [ordinary(shape, k).to(device, dtype) for k, shape in enumerate(shapes)]
    parameters = [torch.nn.Parameter(channels_last(x) if x.ndim == 4 else x) for x in given]
    optimizer = make(parameters)
    for step in range(3):
        saved, optimizer = copy.deepcopy(optimizer.state_dict()), make(parameters)
        optimizer.load_state_dict(saved)
        for p in parameters:
            p.grad = torch.empty_like(p).copy_(values(p.shape, 10 + step).to(dtype))
        optimizer.step()
    states = [x for p in parameters for _, x in sorted(optimizer.state[p].items()) if torch.is_tensor(x) and x.ndim]
    assert all(x.device == device for x in states)
    return parameters + states


@pytest.mark.parametrize("values", [ordinary, varied])
@pytest.mark.parametrize(
    "kind, dtype, settings",
    [
        (AdamW, torch.bfloat16, {}),
        (AdamW, torch.float32, {}),
        (AdamW, torch.bfloat16, {"moment_bits": 8}),
        (Adam, torch.float16, {"moment_dtype": torch.float16, "weight_decay": 0.1, "generator": "ars7"}),
    ],
    ids=["bf16", "fp32", "8 bits", "f16"],
)
def test_adam_in_pytorchs_operations_gives_the_cpus_bits(without_triton, kind, dtype, settings, values):
    assert_same(*(trained(lambda p: kind(p, 2**-7, **settings), device, values, dtype) for device in DEVICES))


@pytest.mark.parametrize("bits", [16, 8])
def test_compiled_adam_is_close_to_the_cpus(without_triton, bits):
    """Inductor fuses and approximates, which now and then turns a rounding."""
    found, expected = (
        trained(lambda p: AdamW(p, 2**-7, moment_bits=bits, compiled=True), device, shapes=[(64, 512)])[0].cpu()
        for device in DEVICES
    )
    assert (found != expected).float().mean() < 0.01
    torch.testing.assert_close(found, expected, rtol=2**-6, atol=2**-10)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_rounding_in_pytorchs_operations_gives_the_cpus_bits(without_triton, is_compiled):
    x, key = varied((33, 131), 0), make_key(2**64 - 5, 2**63)
    function = torch.compile(fp32_to_bf16_sr, fullgraph=True) if is_compiled else fp32_to_bf16_sr
    assert_same([function(moved(x), key)], [fp32_to_bf16_sr(x, key)])


def test_any_optimizer_takes_the_cpus_noise():
    """With powers of two for settings, SGD's products are exact, and so the same whether they are fused or not."""

    def make(parameters):
        return StochasticOptimizer(parameters, torch.optim.SGD, lr=2**-9, momentum=0.5)

    assert_same(*(trained(make, device) for device in DEVICES))


@pytest.mark.parametrize(
    "name, settings",
    [("AdamW", {}), ("AdamW", {"fused": True}), ("RMSprop", {}), ("NAdam", {}), ("Adafactor", {}), ("Muon", {})],
    ids=str,
)
def test_any_optimizer_moves_as_on_the_cpu(name, settings):
    def make(parameters):
        return StochasticOptimizer(parameters, getattr(torch.optim, name), lr=0.02, **settings)

    start = ordinary((64, 96), 0).bfloat16().float()
    found, expected = (trained(make, device, shapes=[(64, 96)])[0].cpu() - start for device in DEVICES)
    # Muon multiplies matrices in bf16.
    assert (found - expected).norm() < (0.3 if name == "Muon" else 0.01) * expected.norm()


def value_and_gradients(function, device, *given):
    leaves = [x.to(device, copy=True).requires_grad_() for x in given]
    y = function(*leaves)
    y.backward(ordinary(y.shape, 9).to(y))
    assert y.device == device
    return [y, *(x.grad for x in leaves)]


@pytest.mark.parametrize("name", SCHEMES)
def test_fake_quantize_chooses_as_on_the_cpu(name):
    dtype, scheme = SCHEMES[name]

    def function(x):
        torch.manual_seed(0)
        return fake_quantize(x.T, dtype, scheme(), stochastic=name != "code book")

    assert_same(*(value_and_gradients(function, device, ordinary((128, 12), 0).bfloat16()) for device in DEVICES))


@pytest.mark.parametrize("is_compiled", [False, True])
def test_fake_quantize_learns_scales_as_on_the_cpu(is_compiled):
    def function(x, scales):
        return fake_quantize(x, "int4", fewbits.per_channel(scales, axis=0))

    function = torch.compile(function, fullgraph=True) if is_compiled else function
    x, scales = ordinary((12, 128), 0), torch.linspace(0.1, 0.4, 12)
    found, expected = (value_and_gradients(function, device, x, scales) for device in DEVICES)
    assert (expected[1] == 0).any()  # some are clipped
    assert_same(found[:2], expected[:2])
    torch.testing.assert_close(found[2].cpu(), expected[2])
