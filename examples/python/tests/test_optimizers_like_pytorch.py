"""What PyTorch's own tests (test/test_optim.py) ask of an optimizer. Its AdamW takes each too, as a control."""

import copy
import inspect
import io
import pickle

import fewbits.torch
import pytest
import torch
from common import flat, gradient_for, model, parameters_of, train
from torch.optim import lr_scheduler
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook


@pytest.fixture(params=[fewbits.torch.Adam, fewbits.torch.AdamW, torch.optim.AdamW], ids=["Adam", "AdamW", "control"])
def kind(request):
    return request.param


@pytest.mark.parametrize("name", ["Adam", "AdamW"])
def test_the_arguments_begin_with_pytorchs(name):
    def arguments(module):
        listed = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in listed]

    theirs = arguments(torch.optim)
    assert arguments(fewbits.torch)[: len(theirs)] == theirs


@pytest.mark.parametrize("name", ["Adam", "AdamW"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"weight_decay": 0.1, "maximize": True},
        {"lr": torch.tensor(0.01), "betas": (torch.tensor(0.8), torch.tensor(0.9))},
        {"lr": torch.tensor([0.01]), "eps": 0.1},
        {"lr": 0, "betas": (0.0, 0.0)},
    ],
    ids=str,
)
def test_fp32_gives_pytorchs_weights_and_state(name, settings):
    ours, theirs = (getattr(module, name)(model(torch.float32), **settings) for module in (fewbits.torch, torch.optim))
    torch.testing.assert_close(train(ours, range(7)), train(theirs, range(7)))
    for own, expected in zip(ours.state.values(), theirs.state.values(), strict=True):
        torch.testing.assert_close({key: own[key] for key in expected}, expected)


@pytest.mark.parametrize(
    "error, arguments",
    [
        (ValueError, lambda p: {"params": []}),
        (TypeError, lambda p: {"params": p}),
        (TypeError, lambda p: {"params": [1.0]}),
        (ValueError, lambda p: {"params": [p * 2]}),
        (ValueError, lambda p: {"params": [{"params": [p]}, {"params": [p]}]}),
        (ValueError, lambda p: {"params": [("name", p), model()[1]]}),
        (ValueError, lambda p: {"params": [p], "lr": -0.1}),
        (ValueError, lambda p: {"params": [p], "lr": torch.ones(2)}),
        (ValueError, lambda p: {"params": [p], "betas": (1.0, 0.0)}),
        (ValueError, lambda p: {"params": [p], "eps": -1e-8}),
        (ValueError, lambda p: {"params": [p], "weight_decay": -1}),
    ],
)
def test_errors(kind, error, arguments):
    with pytest.raises(error):
        kind(**arguments(model()[0]))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("maximize", [False, True])
def test_the_loss_goes_the_right_way_under_chained_schedulers(kind, dtype, maximize):
    # Not contiguous, and one parameter has no part in the loss.
    weight = torch.nn.Parameter(model(dtype)[0].detach()[:, ::2])
    optimizer = kind([{"params": [weight], "lr": 0.05}, {"params": model(dtype)}], maximize=maximize)
    schedulers = lr_scheduler.StepLR(optimizer, 5, 0.9), lr_scheduler.ReduceLROnPlateau(optimizer)

    def closure():
        optimizer.zero_grad()
        loss = weight.float().square().mean()
        loss.backward()
        return loss.item()

    first = closure()
    for _ in range(20):
        loss = optimizer.step(closure)
        schedulers[0].step()
        schedulers[1].step(loss)
    assert loss > 1.5 * first if maximize else loss < first / 2


def test_a_step_changes_nothing_without_gradients_or_with_zero_ones(kind):
    optimizer = kind([*model(), torch.nn.Parameter(torch.empty(0, 3))], weight_decay=0)
    optimizer.step()
    assert not optimizer.state
    assert torch.equal(train(optimizer, range(2), scale=0), flat(model()))
    assert all(state["step"] == 2 for state in optimizer.state.values())


def test_a_step_leaves_the_gradients(kind):
    optimizer = kind(model(), maximize=True, weight_decay=0.1)
    train(optimizer, [0])
    for parameter in parameters_of(optimizer):
        assert torch.equal(parameter.grad, gradient_for(parameter, 0))


def test_a_group_can_be_added_later(kind):
    first, *rest = model(torch.float32)
    optimizer = kind([first], lr=0.1)
    train(optimizer, [0])
    optimizer.add_param_group({"params": rest, "lr": 0})
    train(optimizer, [1])
    assert [int(state["step"]) for state in optimizer.state.values()] == [2, 1, 1]
    assert torch.equal(flat(rest), flat(model(torch.float32)[1:])) and "Parameter Group 1" in repr(optimizer)


def test_a_parameter_that_is_listed_twice_takes_two_steps(kind):
    with pytest.warns(UserWarning, match="duplicate"):
        optimizer = kind(2 * model()[:1])
    assert torch.equal(train(optimizer, [0, 1]).chunk(2)[0], train(kind(model()[:1]), [0, 0, 1, 1]))


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def with_numbers_for_steps(state):
    return state | {"state": {key: own | {"step": own["step"].item()} for key, own in state["state"].items()}}


def without_newer_keys(state):
    newer = "maximize", "foreach", "fused", "capturable", "differentiable", "decoupled_weight_decay"
    groups = [{key: value for key, value in group.items() if key not in newer} for group in state["param_groups"]]
    return state | {"param_groups": groups}


@pytest.mark.parametrize("saved", [through_a_file, with_numbers_for_steps, without_newer_keys])
@pytest.mark.parametrize("is_named", [False, True])
def test_loading_resumes_and_leaves_what_it_was_given(kind, saved, is_named):
    optimizer = kind(list(zip("abc", model(), strict=True)) if is_named else model(), lr=0.01)
    train(optimizer, range(3))
    state = saved(copy.deepcopy(optimizer.state_dict()))
    resumed, before = kind(copy.deepcopy(parameters_of(optimizer))), repr(state)
    resumed.load_state_dict(state)
    assert repr(state) == before and ("param_names" in resumed.param_groups[0]) == is_named
    assert torch.equal(train(resumed, range(3, 6)), train(optimizer, range(3, 6)))


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["copy", "pickle"])
def test_a_copy_has_every_attribute_and_goes_on_alike(kind, twin_of):
    optimizer = kind(model())
    train(optimizer, range(2))
    twin = twin_of(optimizer)
    assert {name for name in vars(twin) if name[0] != "_"} == {name for name in vars(optimizer) if name[0] != "_"}
    assert torch.equal(train(twin, range(2, 4)), train(optimizer, range(2, 4)))


def test_hooks_run_once_and_in_order(kind):
    optimizer, calls = kind(model()), []

    def noting(name):
        return lambda *arguments: calls.append(name)

    for name in "step_pre", "step_post", "state_dict_pre", "state_dict_post", "load_state_dict_post":
        getattr(optimizer, f"register_{name}_hook")(noting(name))
    optimizer.register_load_state_dict_pre_hook(noting("second"))
    optimizer.register_load_state_dict_pre_hook(noting("first"), prepend=True)
    with register_optimizer_step_pre_hook(noting("before")), register_optimizer_step_post_hook(noting("after")):
        train(optimizer, [0])
    assert calls == ["before", "step_pre", "step_post", "after"]
    for _ in range(2):
        calls.clear()
        optimizer.load_state_dict(optimizer.state_dict())
        assert calls == ["state_dict_pre", "state_dict_post", "first", "second", "load_state_dict_post"]


@pytest.mark.parametrize("default, counted", [(torch.float64, torch.float64), (torch.bfloat16, torch.float32)])
def test_steps_are_counted_in_pytorchs_type(kind, default, counted):
    optimizer = kind(model())
    torch.set_default_dtype(default)
    try:
        train(optimizer, range(300))
    finally:
        torch.set_default_dtype(torch.float32)
    assert {(state["step"].dtype, state["step"].item()) for state in optimizer.state.values()} == {(counted, 300)}


def test_counting_goes_past_what_fp32_holds():
    optimizer = fewbits.torch.AdamW(model()[:1])
    train(optimizer, [0])
    (state,) = optimizer.state.values()
    state["step"].fill_(2**24 - 1)
    train(optimizer, range(4))
    assert state["step"].item() == 2**24 + 3


def test_a_step_may_be_taken_during_backward(kind):
    parameters = model()
    optimizers = {parameter: kind([parameter]) for parameter in parameters}
    for parameter in parameters:
        parameter.register_post_accumulate_grad_hook(lambda own: optimizers[own].step())
    sum((parameter * gradient_for(parameter, 0)).sum() for parameter in parameters).backward()
    assert torch.equal(flat(parameters), train(kind(model()), [0]))


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_compiled_step_gives_the_eager_bits(is_wrapped):
    optimizer = fewbits.torch.AdamW(model())
    step = torch.compile((lambda: optimizer.step()) if is_wrapped else optimizer.step, backend="aot_eager")
    for k in range(3):
        for parameter in parameters_of(optimizer):
            parameter.grad = gradient_for(parameter, k)
        step()
    assert torch.equal(flat(parameters_of(optimizer)), train(fewbits.torch.AdamW(model()), range(3)))
