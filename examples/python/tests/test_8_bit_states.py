"""Saving and loading 8-bit moments, and changing to and from them, in one process."""

import copy
import io
from functools import partial

import pytest
import torch
import torch.distributed.checkpoint as checkpoint
from common import Run, assert_same_state, flat, large_model, parameters_of, train
from fewbits.torch import AdamW, StochasticOptimizer
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_state_dict

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def bytes_a_parameter(optimizer):
    tensors = [x for state in optimizer.state.values() for x in state.values() if isinstance(x, torch.Tensor)]
    return sum(x.nbytes for x in tensors) / len(flat(parameters_of(optimizer)))


def assert_goes_on_alike(resumed, original):
    """The next steps are within 5% of each other. Lost or swapped moments would be off by about 100%."""
    before = flat(parameters_of(original))
    ours, expected = (train(optimizer, range(20, 22)) - before for optimizer in (resumed, original))
    assert (ours - expected).norm() < 0.05 * expected.norm()


def test_resuming_gives_the_same_bits():
    optimizer = AdamW(large_model(), lr=0.01, seed=3, moment_bits=8, moment_dtype=torch.float32)
    train(optimizer, range(3))
    file = io.BytesIO()
    torch.save((parameters_of(optimizer), optimizer.state_dict()), file)
    parameters, state = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    resumed, twin = AdamW(parameters, moment_bits=8), copy.deepcopy(optimizer)
    before = repr(state)
    resumed.load_state_dict(state)
    for each in optimizer, resumed, twin:
        train(each, range(3, 6))
    assert_same_state(resumed, optimizer)
    assert_same_state(twin, optimizer)
    assert repr(state) == before


def eight_bits(parameters):
    return AdamW(parameters, moment_bits=8)


def sixteen_bits(parameters):
    return AdamW(parameters, moment_bits=16)


@pytest.mark.parametrize(
    "old, new, size",
    [
        (torch.optim.AdamW, eight_bits, 2.1),
        (sixteen_bits, eight_bits, 2.1),
        (eight_bits, sixteen_bits, 4),
        (eight_bits, AdamW, 8),
        (lambda parameters: AdamW(parameters, moment_dtype=torch.float32), sixteen_bits, 4),
    ],
)
def test_a_loaded_state_takes_the_optimizers_own_bits_at_once(old, new, size):
    original = old(large_model(torch.float32))
    train(original, range(20))
    resumed = new(copy.deepcopy(parameters_of(original)))
    resumed.load_state_dict(original.state_dict())
    assert bytes_a_parameter(resumed) == pytest.approx(size, abs=0.1)
    assert_goes_on_alike(resumed, original)


@pytest.mark.parametrize("old, new, size", [(16, 8, 2.1), (8, 16, 4)])
@pytest.mark.parametrize("is_reloaded", [False, True])
def test_a_group_may_change_its_bits_between_steps(old, new, size, is_reloaded):
    original = AdamW(large_model(torch.float32), moment_bits=old)
    train(original, range(20))
    changed = copy.deepcopy(original)
    changed.param_groups[0]["moment_bits"] = new
    if is_reloaded:  # as Accelerate does
        changed.load_state_dict(changed.state_dict())
    assert_goes_on_alike(changed, original)
    assert bytes_a_parameter(changed) == pytest.approx(size, abs=0.1)


def test_pytorchs_adam_does_not_take_codes_for_moments_and_we_refuse_codes_that_it_has_cast():
    ours, theirs = eight_bits(large_model()), torch.optim.AdamW(large_model())
    train(ours, [0])
    theirs.load_state_dict(ours.state_dict())
    with pytest.raises(KeyError, match="exp_avg"):
        train(theirs, [1])
    with pytest.raises(ValueError, match="exp_avg_codes is torch.bfloat16"):
        ours.load_state_dict(theirs.state_dict())


@pytest.mark.parametrize("options", [None, StateDictOptions(flatten_optimizer_state_dict=True)], ids=["nested", "flat"])
@pytest.mark.parametrize("steps", [0, 3])
def test_a_distributed_checkpoint_is_read_straight_into_codes(steps, options, tmp_path):
    run, other = (Run(parameters=large_model(), options=options, moment_bits=8, seed=seed) for seed in (3, 0))
    train(run.optimizer, range(steps))
    run.optimizer.zero_grad()
    checkpoint.save(run.state(), checkpoint_id=tmp_path)
    other.state()
    assert bytes_a_parameter(other.optimizer) < 2.3
    train(other.resume(tmp_path), range(3, 6))
    train(run.optimizer, range(3, 6))
    assert_same_state(other.optimizer, run.optimizer)


@pytest.mark.parametrize(
    "old, new, advice",
    [
        (torch.optim.AdamW, eight_bits, "without moment_bits"),
        (AdamW, eight_bits, "without moment_bits"),
        (eight_bits, AdamW, "with moment_bits=8"),
        (torch.optim.RMSprop, AdamW, "no exp_avg_sq"),
        (eight_bits, partial(StochasticOptimizer, optimizer_class=torch.optim.AdamW), "no exp_avg"),
    ],
)
def test_a_partial_load_that_passes_over_the_moments_is_refused(old, new, advice, tmp_path):
    run = Run(old, parameters=large_model())
    train(run.optimizer, range(3))
    checkpoint.save(run.state(), checkpoint_id=tmp_path)
    with pytest.raises(ValueError, match=advice):
        Run(new, parameters=large_model()).resume(tmp_path, is_partial=True)


@pytest.mark.parametrize("kind", [eight_bits, partial(AdamW, maximize=True)])
def test_moments_that_are_truly_zero_are_not_taken_for_unread_ones(kind, tmp_path):
    run = Run(kind, parameters=large_model())
    train(run.optimizer, range(3), scale=0)
    checkpoint.save(run.state(), checkpoint_id=tmp_path)
    assert_same_state(Run(kind, parameters=large_model()).resume(tmp_path), run.optimizer)


@pytest.mark.parametrize("old, new", [(AdamW, eight_bits), (eight_bits, AdamW)])
def test_a_full_state_dict_loads_across_bits(old, new):
    options = StateDictOptions(full_state_dict=True)
    run, other = (Run(kind, parameters=large_model(torch.float32), options=options) for kind in (old, new))
    train(run.optimizer, range(20))
    state = copy.deepcopy(run.state())
    set_state_dict(
        other.module,
        other.optimizer,
        model_state_dict=state["model"],
        optim_state_dict=state["optimizer"],
        options=options,
    )
    assert_goes_on_alike(other.optimizer, run.optimizer)
