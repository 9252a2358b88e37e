"""`moment_bits=8` in one process: the size of its steps, its bytes, and its paths."""

import fewbits
import numpy as np
import pytest
import torch
from common import assert_same_bits, assert_same_state, flat, gradient_for, large_model, on_any_device, train, weights
from fewbits.torch import Adam, AdamW

CODES = "exp_avg_codes", "exp_avg_sq_codes", "moment_scales"


def step_sizes(make_optimizer, gradients):
    """The root mean square of each element's last 500 steps."""
    parameter = torch.nn.Parameter(torch.zeros(gradients.shape[1:]))
    optimizer, squares = make_optimizer([parameter], lr=1.0, weight_decay=0), torch.zeros(parameter.shape)
    for step, gradient in enumerate(gradients):
        parameter.grad = gradient
        parameter.data.zero_()
        optimizer.step()
        squares += parameter.detach().square() * (step >= len(gradients) - 500)
    return squares.sqrt()


def test_steps_keep_their_size_under_stress():
    """Each case has 16 rows of its own, and so its own blocks."""
    cases = "outliers of 100", "outliers of 10,000", "once in 300 steps", "a fall of 100"
    gradients = weights(2000, len(cases), 16, 256) / 1000
    gradients[:, 0, :, ::32] *= 100
    gradients[:, 1, :, ::32] *= 10_000
    gradients[:, 2] *= ((torch.arange(2000)[:, None] + 19 * torch.arange(16)) % 300 == 0)[..., None]
    gradients[1000:, 3] /= 100
    ordinary = torch.arange(256) % 32 != 0
    ours = step_sizes(lambda *given, **settings: AdamW(*given, moment_bits=8, **settings), gradients)[..., ordinary]
    exact = step_sizes(torch.optim.AdamW, gradients)[..., ordinary]
    ratios = dict(zip(cases, (ours.norm(dim=(1, 2)) / exact.norm(dim=(1, 2))).tolist(), strict=True))
    assert ratios == pytest.approx(dict.fromkeys(cases, 1), abs=0.03)
    # Nor does the mean hide single elements that freeze or run away.
    assert (ours / exact).min() > 1 / 3 and (ours / exact).max() < 3


def test_an_element_whose_gradients_have_stopped_comes_to_rest():
    parameter = torch.nn.Parameter(torch.zeros(16, 256))
    optimizer = AdamW([parameter], lr=1, weight_decay=0, moment_bits=8)
    for step in range(300):
        parameter.grad = gradient_for(parameter, step) * (torch.arange(256) % 2 if step >= 20 else 1)
        before = parameter.detach().clone()
        optimizer.step()
    assert torch.equal(parameter[:, ::2], before[:, ::2]) and not torch.equal(parameter, before)


@pytest.mark.parametrize("value", [6e4, 1e30, float("inf"), float("nan")])
def test_a_gradient_that_is_large_overflows_or_is_not_finite_spares_its_neighbours(value):
    parameter = torch.nn.Parameter(torch.zeros(16, 256))
    optimizer = AdamW([parameter], moment_bits=8)
    parameter.grad = torch.ones(16, 256)
    parameter.grad[0, 0] = value
    optimizer.step()
    parameter.grad[0, 0] = 1
    for _ in range(9):
        optimizer.step()
    assert parameter[0, 0].isfinite() == np.isfinite(value)
    assert parameter.flatten()[1:].tolist() == pytest.approx([-0.01] * 4095, rel=0.05)


@pytest.mark.parametrize(
    "shape, scales",
    [
        ((16, 256), (16, 1, 3)),
        ((64, 64), (64, 1, 3)),
        ((9, 576), (9, 3, 3)),
        ((2, 8, 300), (2, 8, 2, 3)),
        ((16, 64, 3, 3), (16, 3, 3)),
        ((4096,), None),
        ((15, 256), None),
        ((1024, 63), None),
        ((), None),
    ],
)
def test_which_parameters_have_codes(shape, scales):
    parameter = torch.nn.Parameter(weights(*shape))
    optimizer = AdamW([parameter], moment_bits=8)
    train(optimizer, [0])
    found = {name: (x.dtype, x.shape) for name, x in optimizer.state[parameter].items() if "_" in name}
    codes = dict(zip(CODES, [(torch.int8, shape), (torch.uint8, shape), (torch.float32, scales)], strict=True))
    assert found == (codes if scales else dict.fromkeys(["exp_avg", "exp_avg_sq"], (torch.bfloat16, shape)))


def test_a_step_is_adam_step_with_the_stream_of_the_state():
    parameter = large_model()[0]
    gradient, expected = gradient_for(parameter, 0), parameter.detach().clone()
    first, second, scales = fewbits.quantize_moments(torch.zeros(parameter.shape), torch.zeros(parameter.shape))
    optimizer = AdamW([parameter], weight_decay=0, seed=5, moment_bits=8)
    for step in 1, 2, 3:
        train(optimizer, [0])
        dice = 5, optimizer.state[parameter]["stream"]
        fewbits.adam_step(gradient, expected, first, second, scales=scales, step=step, stochastic=dice)
    assert_same_bits(parameter.detach(), expected)
    assert all(map(torch.equal, (first, second, scales), map(optimizer.state[parameter].get, CODES)))


def test_moments_come_back_from_codes_within_half_a_code():
    second = np.linspace(1, 2, 600, dtype=np.float32, endpoint=False).reshape(2, 300)
    first = np.cos(np.arange(600, dtype=np.float32)).reshape(2, 300)
    codes = fewbits.quantize_moments(first, second)
    assert [(x.dtype, x.shape) for x in codes] == [("int8", (2, 300)), ("uint8", (2, 300)), ("float32", (2, 2, 3))]
    found = fewbits.dequantize_moments(*codes)
    np.testing.assert_allclose(found[0], first, atol=0.7 / 127, rtol=0)
    np.testing.assert_allclose(found[1], second, atol=0.51 * 256 / 600 / 255, rtol=0)
    with pytest.raises(TypeError, match="stochastic"):
        fewbits.adam_step(first, first.copy(), *codes[:2], scales=codes[2], step=1)


def test_strides_and_threads_change_nothing():
    def run(threads, laid_out):
        parameters = [torch.nn.Parameter(laid_out(weights(*shape).bfloat16())) for shape in [(256, 96, 3, 3)] * 2]
        optimizer, before = AdamW(parameters, moment_bits=8), torch.get_num_threads()
        torch.set_num_threads(threads)
        for step in range(2):
            parameters[0].grad = gradient_for(parameters[0], step)
            parameters[1].grad = laid_out(gradient_for(parameters[1], 2 + step))
            optimizer.step()
        torch.set_num_threads(before)
        return optimizer

    expected = run(1, torch.Tensor.contiguous)
    assert_same_state(run(3, torch.Tensor.contiguous), expected)
    assert_same_state(run(1, lambda x: x.contiguous(memory_format=torch.channels_last)), expected)


def awkward_gradient(parameter, step):
    """Sizes over 100 octaves, with rows of zeros, and a few that overflow."""
    gradient = gradient_for(parameter, step).float()
    gradient *= torch.exp2(gradient_for(parameter, 100).float() * 16)
    gradient.view(-1)[: parameter.numel() // 4] = 0
    gradient.view(-1)[-1500::500] = [1e30, torch.inf, torch.nan][step]
    return gradient.to(parameter.dtype)


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "kind, dtype, settings",
    [
        (AdamW, torch.bfloat16, {}),
        (Adam, torch.float32, {"betas": (0.9, 0.0), "eps": 0, "generator": "ars7"}),
        (Adam, torch.float16, {"weight_decay": 0.1, "generator": "philox7"}),
    ],
)
def test_pytorchs_operations_give_the_native_bits(kind, dtype, settings, compiled, monkeypatch):
    def run(is_forced):
        parameters = large_model(dtype)[: 1 if compiled else None]
        optimizer = kind(parameters, moment_bits=8, compiled=compiled, **settings)
        for step in range(3):
            for parameter in parameters:
                parameter.grad = awkward_gradient(parameter, step)
            with on_any_device(is_forced):
                optimizer.step()
        return optimizer

    torch.compiler.reset()
    if not compiled:
        monkeypatch.setattr("fewbits.torch._adam_on_any_device.PIECE", 512)
    assert_same_state(run(True), run(False))


def test_bad_settings_are_named():
    for words, settings in (
        ("moment_bits is 8, 16 or None, not 4", {"moment_bits": 4}),
        ("use moment_bits=8", {"moment_dtype": torch.int8}),
        ("contradicts", {"moment_bits": 16, "moment_dtype": torch.float32}),
    ):
        with pytest.raises((TypeError, ValueError), match=words):
            AdamW(large_model(), **settings)
    optimizer = AdamW(large_model(), moment_bits=8)
    train(optimizer, [0])
    optimizer.param_groups[0]["moment_bits"] = "8"
    with pytest.raises(ValueError, match="not '8'"):
        optimizer.step()


@pytest.mark.parametrize(
    "words, spoilt",
    [("shape", lambda x: x[:5]), ("float64", torch.Tensor.double), ("strides", lambda x: x.mT.contiguous().mT)],
)
def test_codes_that_went_bad_stop_a_step_before_anything_moves(words, spoilt):
    parameters = large_model()
    optimizer = AdamW([{"params": [each]} for each in reversed(parameters)], lr=1, moment_bits=8)
    train(optimizer, [0])
    before, state = flat(parameters), optimizer.state[parameters[0]]
    state["moment_scales"] = spoilt(state["moment_scales"])
    with pytest.raises(ValueError, match=words):
        optimizer.step()
    assert torch.equal(flat(parameters), before) and all(state["step"] == 1 for state in optimizer.state.values())
