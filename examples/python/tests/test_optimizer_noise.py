"""An optimizer's noise never repeats, and depends on nothing that differs between ranks."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from common import assert_same_bits, flat, gradient_for, model, on_any_device, train
from fewbits.torch import AdamW


def falling(weights, lr=2e-5):
    """Each step should lower each weight by `lr`, which for 2e-5 is a 390th of bf16's gap."""
    parameter = torch.nn.Parameter(weights)
    parameter.grad = torch.ones_like(parameter)
    return parameter, lambda parameter, **keywords: AdamW([parameter], lr=lr, weight_decay=0, **keywords)


def made_again(parameter, optimizer, make):
    return parameter, make(parameter)


def made_again_with_a_seed(parameter, optimizer, make):
    return parameter, make(parameter, seed=7)


def on_a_new_tensor(parameter, optimizer, make):
    parameter, _ = falling(parameter.detach().clone())
    return parameter, make(parameter)


def cleared(parameter, optimizer, make):
    optimizer.state.clear()
    return parameter, optimizer


def zeroed(parameter, optimizer, make):
    for name in "step", "exp_avg", "exp_avg_sq":
        optimizer.state[parameter][name].zero_()
    return parameter, optimizer


def loaded_empty(parameter, optimizer, make):
    optimizer.load_state_dict(make(parameter).state_dict())
    return parameter, optimizer


@pytest.mark.parametrize(
    "restart", [made_again, made_again_with_a_seed, on_a_new_tensor, cleared, zeroed, loaded_empty]
)
def test_every_weight_falls_when_each_round_starts_anew(restart):
    parameter, make = falling(torch.full((4096,), 1.5, dtype=torch.bfloat16))
    optimizer = make(parameter)
    for _ in range(200):
        for _ in range(20):
            optimizer.step()
        parameter, optimizer = restart(parameter, optimizer, make)
    # Each weight takes about ten steps of 1/128, with a deviation of 0.025.
    assert parameter.float().mean().item() == pytest.approx(1.42, abs=0.003)
    assert parameter.min() > 1.28 and (parameter == 1.5).sum() < 4


def test_a_weight_that_did_not_move_gets_new_noise():
    parameter, make = falling(torch.full((1,), 1.5, dtype=torch.bfloat16), lr=2e-4)
    for _ in range(1000):
        make(parameter).step()
    assert parameter.item() == pytest.approx(1.3, abs=0.12)


def test_the_same_start_on_the_same_tensor_gets_new_noise():
    parameters = model()
    first = train(AdamW(parameters), [0])
    for parameter, start in zip(parameters, model(), strict=True):
        parameter.data.copy_(start)
    assert not torch.equal(train(AdamW(parameters), [0]), first)


def test_a_run_that_is_resumed_between_two_rounds_goes_on_as_it_would_have():
    parameters = model()
    train(AdamW(parameters, lr=0.1), range(3))
    resumed = [torch.nn.Parameter(each.detach().clone()) for each in parameters]
    assert_same_bits(train(AdamW(resumed), range(3)), train(AdamW(parameters), range(3)))


def after_a_round(weights):
    parameter, make = falling(weights, lr=4e-4)
    make(parameter).step()
    return parameter.detach()


def test_a_round_in_a_new_process_moves_other_weights(tmp_path):
    first = after_a_round(torch.full((4096,), 1.5, dtype=torch.bfloat16))
    torch.save(first, file := tmp_path / "weights.pt")
    program = (
        "import sys, torch, test_optimizer_noise as t; f = sys.argv[1]; torch.save(t.after_a_round(torch.load(f)), f)"
    )
    subprocess.run([sys.executable, "-c", program, file], cwd=Path(__file__).parent, check=True)
    moved, moved_again = first != 1.5, torch.load(file) != first
    assert moved_again.sum() > 150 and (moved & moved_again).sum() < 30


@pytest.mark.parametrize("is_forced", [False, True])
def test_neither_the_order_nor_pytorchs_seed_nor_the_division_among_optimizers_matters(is_forced):
    expected = train(AdamW(model()), range(3))
    torch.manual_seed(99)
    backwards, apart = model(), model()
    optimizers = [AdamW([{"params": [each]} for each in reversed(backwards)]), *(AdamW([each]) for each in apart)]
    with on_any_device(is_forced):
        for optimizer in optimizers:
            train(optimizer, range(3))
    assert_same_bits(flat(backwards), expected)
    assert_same_bits(flat(apart), expected)


def test_parameters_that_differ_only_in_one_element_or_in_size_or_in_seed_have_their_own_noise():
    def moved(size, last, seed=0):
        parameter = torch.nn.Parameter(torch.tensor([0.0] * (size - 1) + [last], dtype=torch.bfloat16))
        parameter.grad = gradient_for(parameter, 0)
        AdamW([parameter], seed=seed).step()
        return tuple(parameter[:100].tolist())

    assert len({moved(200, 0), moved(200, 1), moved(201, 0), moved(200, 0, seed=1)}) == 4
