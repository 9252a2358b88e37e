"""Adam and AdamW in one process."""

import os
import signal
import threading

import fewbits
import pytest
import torch
from common import assert_same_bits, flat, model, on_any_device, train, weights
from fewbits.torch import Adam, AdamW


@pytest.mark.parametrize("ours, theirs", [(Adam, torch.optim.Adam), (AdamW, torch.optim.AdamW)])
def test_fp32_follows_pytorch_with_groups_and_a_scheduler(ours, theirs):
    def run(kind):
        first, *rest = model(torch.float32)
        groups = [{"params": [first], "weight_decay": 0.1}, {"params": rest, "betas": (0.8, 0.9), "maximize": True}]
        optimizer = kind(groups, lr=0.01)
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=20)
        for step in range(19):
            result = train(optimizer, [step])
            scheduler.step()
        return result

    torch.testing.assert_close(run(ours), run(theirs), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("generator", ["philox10", "ars7"])
def test_a_step_is_adam_step_with_the_stream_of_the_state(generator):
    parameters, gradient = model(), weights(576).flip(0).bfloat16()
    state = [parameters[1].detach().clone(), torch.zeros_like(gradient), torch.zeros_like(gradient)]
    optimizer = AdamW([{"params": parameters[:1]}, {"params": parameters[1:]}], seed=5, generator=generator)
    parameters[1].grad = gradient
    for step in (1, 2):
        optimizer.step()
        dice = 5, optimizer.state[parameters[1]]["stream"]
        fewbits.adam_step(
            gradient, *state, weight_decay=0.01, decoupled=True, step=step, stochastic=dice, generator=generator
        )
    assert_same_bits(parameters[1], state[0])
    assert parameters[0] not in optimizer.state


def test_small_steps_are_kept_where_pytorch_loses_them():
    def mean_after(kind):
        parameter = torch.nn.Parameter(torch.ones(4096, dtype=torch.bfloat16))
        optimizer = kind([parameter], lr=1e-3, weight_decay=0)
        parameter.grad = torch.ones_like(parameter)
        for _ in range(100):
            optimizer.step()
        return parameter.float().mean().item()

    assert mean_after(torch.optim.AdamW) == 1 and mean_after(AdamW) == pytest.approx(0.9, abs=0.003)


def test_a_factor_and_a_scaler_undo_a_loss_scale():
    expected = train(AdamW(model(), eps=1), range(2))
    assert_same_bits(train(AdamW(model(), eps=1), range(2), scale=256, gradient_factor=1 / 256), expected)

    def run(scaler, slopes):
        parameter = torch.nn.Parameter(torch.ones(100, dtype=torch.float16))
        optimizer = Adam([parameter], lr=0.1, eps=1)
        for slope in slopes:
            optimizer.zero_grad()
            scaler.scale(parameter.float().sum() * slope).backward()
            scaler.step(optimizer)
            scaler.update()
        return parameter

    scaled = run(torch.amp.GradScaler("cpu", init_scale=1024), [1, 1000, 2])
    assert torch.equal(scaled, run(torch.amp.GradScaler("cpu", enabled=False), [1, 2])) and (scaled < 1).all()


def test_layout_threads_and_a_closure_change_nothing():
    def run(threads, memory_format):
        parameter = torch.nn.Parameter(weights(8, 64, 16, 16).bfloat16().contiguous(memory_format=memory_format))

        def closure():
            (parameter.float() ** 3).sum().backward()
            return 7

        before = torch.get_num_threads()
        torch.set_num_threads(threads)
        assert AdamW([parameter], lr=torch.tensor(0.001)).step(closure) == 7
        torch.set_num_threads(before)
        return parameter.detach().contiguous()

    assert_same_bits(run(3, torch.channels_last), run(1, torch.contiguous_format))


def test_bad_arguments_are_named_and_change_nothing():
    for words, settings in (
        ("lr cannot be -1.0", {"lr": -1}),
        (r"betas\[1\] cannot be 1.0", {"betas": (0.9, 1)}),
        ("eps cannot be nan", {"eps": float("nan")}),
        ("weight_decay cannot be -0.5", {"weight_decay": -0.5}),
        ("'ars7'", {"generator": "aes"}),
        ("seed.*-1", {"seed": -1}),
        ("seed.*True", {"seed": True}),
    ):
        with pytest.raises(ValueError, match=words):
            AdamW(model(), **settings)
    with pytest.raises(TypeError, match="moments"):
        AdamW(model(), moment_dtype=torch.float64)
    good, bad = model()[0], model(torch.float64)[1]
    optimizer = AdamW([{"params": [good]}, {"params": [bad]}], lr=1)
    with pytest.raises(TypeError, match="parameter 1 is torch.float64"):
        train(optimizer, [0])
    assert torch.equal(good, model()[0]) and optimizer.state[good]["step"] == 0
    with pytest.raises(TypeError, match="amsgrad"):
        AdamW(model()).load_state_dict(torch.optim.AdamW(model(), amsgrad=True).state_dict())


@pytest.mark.parametrize("is_forced", [False, True])
@pytest.mark.parametrize(
    "words, spoilt",
    [("shape", lambda x: x[:5]), ("fp32, bf16 or f16", torch.Tensor.double), ("CPU|device", lambda x: x.to("meta"))],
)
def test_a_state_that_went_bad_after_a_step_stops_the_next_before_anything_moves(words, spoilt, is_forced):
    parameters = model()
    optimizer = AdamW([{"params": [each]} for each in parameters], lr=1)
    before = train(optimizer, [0])
    optimizer.state[parameters[1]]["exp_avg"] = spoilt(optimizer.state[parameters[1]]["exp_avg"])
    with on_any_device(is_forced), pytest.raises((TypeError, ValueError), match=words):
        optimizer.step()
    assert torch.equal(flat(parameters), before) and all(state["step"] == 1 for state in optimizer.state.values())


@pytest.mark.parametrize("kind", [Adam, AdamW])
def test_the_keywords_that_trainers_pass_change_nothing(kind):
    expected = train(kind(model()), range(2))
    for keywords in {"fused": True}, {"foreach": True}, {"foreach": False, "capturable": True, "amsgrad": False}:
        assert_same_bits(train(kind(model(), differentiable=False, **keywords), range(2)), expected)
    for lacking in "amsgrad", "differentiable":
        with pytest.raises(fewbits.UnsupportedError, match=lacking):
            kind(model(), **{lacking: True})


def test_a_schedule_may_end_just_under_zero():
    optimizer = AdamW(model())
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 0.7, 0, 6)
    for step in range(6):
        before = train(optimizer, [step])
        scheduler.step()
    assert optimizer.param_groups[0]["lr"] < 0
    assert_same_bits(train(optimizer, [6]), before)
    optimizer.param_groups[0]["lr"] = -0.001
    with pytest.raises(ValueError, match="lr cannot be -0.001"):
        optimizer.step()


@pytest.mark.parametrize("is_forced", [False, True])
@pytest.mark.parametrize("dtype, slope", [(torch.float32, 3e19), (torch.bfloat16, 1e30), (torch.float16, 1e4)])
def test_one_huge_gradient_leaves_the_parameter_finite(dtype, slope, is_forced):
    parameter = torch.nn.Parameter(torch.ones(70, dtype=dtype))
    optimizer = AdamW([parameter], moment_dtype=dtype)
    for value in slope, 1, 1, 1:
        parameter.grad = torch.full_like(parameter, value)
        with on_any_device(is_forced):
            optimizer.step()
    assert ((parameter - 1).abs() < 0.05).all()


@pytest.fixture
def ctrl_c_raises():
    """A process that a shell starts in the background ignores the signal."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c_raises")
@pytest.mark.parametrize("is_forced, size", [(False, 2**20), (True, 2**12)])
def test_after_ctrl_c_every_parameter_has_moved_as_often_as_it_has_counted(is_forced, size):
    parameters = [torch.nn.Parameter(torch.zeros(size)) for _ in range(4)]
    optimizer = Adam([{"params": [each]} for each in parameters], lr=1)
    for parameter in parameters:
        parameter.grad = -torch.ones(size)
    with on_any_device(is_forced):
        optimizer.step()
        for attempt in range(10):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.002 + attempt / 1000, os.kill, (os.getpid(), signal.SIGINT)).start()
                for _ in range(10_000):
                    optimizer.step()
            counts = {int(optimizer.state[each]["step"]) for each in parameters}
            assert len(counts) == 1 and {round(each[k].item()) for each in parameters for k in (0, -1)} == counts
