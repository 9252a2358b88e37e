"""Adam and AdamW in one process."""

import copy
import io

import fewbits
import pytest
import torch
from common import assert_same_bits, weights
from fewbits.torch import Adam, AdamW


def model(dtype=torch.bfloat16):
    return [torch.nn.Parameter(weights(*shape).to(dtype)) for shape in ((33, 70), (576,), ())]


def train(optimizer, steps, scale=1.0, **options):
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for step in steps:
        for parameter in parameters:
            gradient = torch.randn(parameter.shape, generator=torch.Generator().manual_seed(step))
            parameter.grad = gradient.to(parameter.dtype) * scale
        optimizer.step(**options)
    return torch.cat([parameter.detach().flatten() for parameter in parameters])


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
def test_a_step_is_adam_step_with_the_parameters_place_as_its_stream(generator):
    parameters, gradient = model(), weights(576).flip(0).bfloat16()
    state = [parameters[1].detach().clone(), torch.zeros_like(gradient), torch.zeros_like(gradient)]
    optimizer = AdamW([{"params": parameters[:1]}, {"params": parameters[1:]}], seed=5, generator=generator)
    parameters[1].grad = gradient
    for step in (1, 2):
        optimizer.step()
        fewbits.adam_step(
            gradient, *state, weight_decay=0.01, decoupled=True, step=step, stochastic=(5, 1), generator=generator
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


@pytest.mark.parametrize("moment_dtype", [None, torch.float32, (torch.bfloat16, torch.float32)])
def test_resuming_gives_the_same_bits(moment_dtype):
    optimizer = AdamW(model(), lr=0.01, seed=3, generator="ars7", moment_dtype=moment_dtype)
    train(optimizer, range(3))
    file = io.BytesIO()
    torch.save((optimizer.param_groups[0]["params"], optimizer.state_dict()), file)
    file.seek(0)
    parameters, state = torch.load(file, weights_only=True)
    resumed, twin = AdamW(parameters), copy.deepcopy(optimizer)
    resumed.load_state_dict(state)
    expected = train(optimizer, range(3, 6))
    assert_same_bits(train(resumed, range(3, 6)), expected)
    assert_same_bits(train(twin, range(3, 6)), expected)


def test_states_pass_to_and_from_pytorchs_optimizer():
    expected = train(torch.optim.AdamW(model(torch.float32)), range(6))
    parameters = model(torch.float32)
    previous = torch.optim.AdamW(parameters)
    train(previous, range(2))
    for kind, steps in ((AdamW, range(2, 4)), (torch.optim.AdamW, range(4, 6))):
        optimizer = kind(parameters)
        optimizer.load_state_dict(previous.state_dict())
        result, previous = train(optimizer, steps), optimizer
    torch.testing.assert_close(result, expected)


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
    for words, settings in (("hyperparameter", {"lr": -1}), ("'ars7'", {"generator": "aes"}), ("seed", {"seed": -1})):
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
