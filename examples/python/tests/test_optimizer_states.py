"""Saving and loading an optimizer's state, in one process."""

import copy
import io
from collections import defaultdict
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as checkpoint
from common import Run, assert_same_bits, flat, gradient_for, model, on_any_device, parameters_of, train
from fewbits.torch import Adam, AdamW
from torch.distributed.checkpoint.state_dict import StateDictOptions

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")

COMPAT = Path(__file__).resolve().parents[3] / "tests/compat"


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


def groups_of(parameters):
    return [{"params": parameters[:2]}, {"params": parameters[2:]}]


def all_that_changes(optimizer):
    parameters = parameters_of(optimizer)
    return [x for p in parameters for x in (p, optimizer.state[p]["exp_avg"], optimizer.state[p]["exp_avg_sq"])]


@pytest.mark.parametrize("is_forced", [False, True])
@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("kind", [Adam, AdamW])
def test_a_state_of_version_0_2_resumes_bit_for_bit(kind, is_saved_again, is_forced):
    """That version saved it after steps 0 to 2, which the second parameter sat out, and went on to `expected`."""
    saved = torch.load(COMPAT / "optimizer_states_0_2.pt", weights_only=True)[kind.__name__]
    parameters = [torch.nn.Parameter(x) for x in saved["parameters"]]
    optimizer = kind(groups_of(parameters))
    optimizer.load_state_dict(saved["optimizer"])
    if is_saved_again:
        state, optimizer = optimizer.state_dict(), kind(groups_of(parameters))
        optimizer.load_state_dict(state)
    with on_any_device(is_forced):
        train(optimizer, range(3, 6))
    for ours, expected in zip(all_that_changes(optimizer), saved["expected"], strict=True):
        assert_same_bits(ours.detach(), expected, expected.dtype)


def test_an_optimizer_that_version_0_2_pickled_resumes_bit_for_bit():
    saved = torch.load(COMPAT / "optimizer_states_0_2.pt", weights_only=True)["AdamW"]
    parameters, old = [torch.nn.Parameter(x) for x in saved["parameters"]], saved["optimizer"]
    groups = [group | {"params": [parameters[k] for k in group["params"]]} for group in old["param_groups"]]
    defaults = {key: value for key, value in groups[0].items() if key != "params"}
    states = defaultdict(dict, {parameters[k]: state for k, state in old["state"].items()})
    optimizer = AdamW.__new__(AdamW)
    optimizer.__setstate__({"defaults": defaults, "state": states, "param_groups": groups})
    train(optimizer, range(3, 6))
    for ours, expected in zip(all_that_changes(optimizer), saved["expected"], strict=True):
        assert_same_bits(ours.detach(), expected, expected.dtype)
    optimizer.add_param_group({"params": model()})


def by_name(optimizer, saved):
    """A hook that gives each parameter the state that was saved under its name."""
    (old,), (new,) = saved["param_groups"], optimizer.state_dict()["param_groups"]
    states = {name: saved["state"].get(key) for name, key in zip(old["param_names"], old["params"], strict=True)}
    found = {key: states[name] for name, key in zip(new["param_names"], new["params"], strict=True) if name in states}
    return {"state": found, "param_groups": [old | {"params": new["params"], "param_names": new["param_names"]}]}


@pytest.mark.parametrize("names", ["cab", "cdab", "b"])
def test_a_hook_may_reorder_add_and_drop_parameters(names):
    parameters = {name: torch.nn.Parameter(gradient_for(model()[1], ord(name))) for name in "abcd"}
    optimizer = AdamW([(name, parameters[name]) for name in "abc"], moment_dtype=torch.float32)
    for name, parameter in parameters.items():
        parameter.grad = gradient_for(parameter, 2 * ord(name))
    optimizer.step()
    copies = copy.deepcopy(parameters)
    resumed = AdamW([(name, copies[name]) for name in names])
    resumed.register_load_state_dict_pre_hook(by_name)
    resumed.load_state_dict(optimizer.state_dict())
    train(optimizer, range(3))
    train(resumed, range(3))
    for name in set(names) - {"d"}:
        assert_same_bits(copies[name].detach(), parameters[name].detach())
        assert_same_bits(
            resumed.state[copies[name]]["exp_avg"], optimizer.state[parameters[name]]["exp_avg"], torch.float32
        )


def test_a_hook_may_take_the_state_out_of_another_form():
    optimizer = AdamW(model(), moment_dtype=torch.float32)
    train(optimizer, range(2))
    resumed = AdamW(copy.deepcopy(parameters_of(optimizer)))
    resumed.register_load_state_dict_pre_hook(lambda _, saved: saved["wrapped"])
    resumed.load_state_dict({"wrapped": optimizer.state_dict()})
    assert_same_bits(train(resumed, [2]), train(optimizer, [2]))


def test_a_hook_after_loading_sees_the_state_and_has_the_last_word():
    optimizer, resumed = AdamW(model(), moment_dtype=torch.float32), AdamW(model())
    train(optimizer, range(2))
    resumed.register_load_state_dict_post_hook(lambda own: [state["exp_avg"].zero_() for state in own.state.values()])
    resumed.load_state_dict(optimizer.state_dict())
    assert not flat(state["exp_avg"] for state in resumed.state.values()).any()
    assert flat(state["exp_avg"] for state in optimizer.state.values()).all()


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing():
    optimizer, other = AdamW(model()), torch.optim.SGD(model(), momentum=0.9)
    train(optimizer, [0])
    train(other, [0])
    with pytest.raises(ValueError, match="not a state of Adam"):
        optimizer.load_state_dict(other.state_dict())
    with pytest.raises(ValueError, match="size"):
        optimizer.load_state_dict(AdamW(model()[:2]).state_dict())
    assert_same_bits(train(optimizer, [1]), train(AdamW(model()), range(2)))


@pytest.mark.parametrize("options", [None, StateDictOptions(flatten_optimizer_state_dict=True)], ids=["nested", "flat"])
@pytest.mark.parametrize("steps", [0, 3])
@pytest.mark.parametrize("moment_dtype", [None, torch.float32, (torch.float16, torch.float32)])
def test_a_distributed_checkpoint_brings_its_own_settings(moment_dtype, steps, options, tmp_path):
    settings = {"seed": 3, "generator": "ars7", "moment_dtype": moment_dtype}
    run = Run(options=options, **settings)
    train(run.optimizer, range(steps))
    run.optimizer.zero_grad()
    checkpoint.save(run.state(), checkpoint_id=tmp_path)
    expected = train(run.optimizer, range(3, 6))
    assert_same_bits(train(Run(options=options).resume(tmp_path), range(3, 6)), expected)


def test_a_distributed_checkpoint_may_hold_the_plain_state_dict(tmp_path):
    optimizer, resumed = Run().optimizer, Run().optimizer
    train(optimizer, range(3))
    train(resumed, [9])
    checkpoint.save({"weights": parameters_of(optimizer), "optimizer": optimizer.state_dict()}, checkpoint_id=tmp_path)
    state = {"weights": [each.detach() for each in parameters_of(resumed)], "optimizer": resumed.state_dict()}
    state["optimizer"]["state"] = {key: own | {"stream": 0} for key, own in state["optimizer"]["state"].items()}
    checkpoint.load(state, checkpoint_id=tmp_path)
    resumed.load_state_dict(state["optimizer"])
    assert_same_bits(train(resumed, range(3, 6)), train(optimizer, range(3, 6)))


def test_a_distributed_checkpoint_is_not_rounded_into_narrower_moments(tmp_path):
    run, other = Run(moment_dtype=torch.float32), Run()
    train(run.optimizer, range(3))
    train(other.optimizer, range(3))
    checkpoint.save(run.state(), checkpoint_id=tmp_path)
    with pytest.raises(ValueError, match="moment_dtype"):
        other.resume(tmp_path)


@pytest.mark.parametrize("kinds", [(torch.optim.AdamW, AdamW), (AdamW, torch.optim.AdamW)], ids=["from", "to"])
def test_a_distributed_checkpoint_passes_between_pytorchs_optimizer_and_ours(kinds, tmp_path):
    run = Run(kinds[0], torch.float32, lr=0.1)
    train(run.optimizer, range(3))
    checkpoint.save(run.state(), checkpoint_id=tmp_path)
    resumed = Run(kinds[1], torch.float32).resume(tmp_path, is_partial=True)
    torch.testing.assert_close(train(resumed, range(3, 6)), train(run.optimizer, range(3, 6)))


def test_a_distributed_checkpoint_of_version_0_2_resumes_bit_for_bit():
    """That version saved `Run(seed=3, moment_dtype=torch.float32)` after steps 0 to 2."""
    expected = torch.load(COMPAT / "optimizer_states_0_2.pt", weights_only=True)["after the distributed checkpoint"]
    assert_same_bits(train(Run().resume(COMPAT / "distributed_checkpoint_0_2", is_partial=True), range(3, 6)), expected)
