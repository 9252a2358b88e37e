"""StochasticOptimizer among PyTorch's other parts, and what it refuses."""

import signal
from unittest import mock

import pytest
import torch
from common import assert_same_bits, flat, gradient_for, model, parameters_of, train
from fewbits.torch import StochasticOptimizer
from test_stochastic_optimizer import sgd, third_party
from torch import optim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook
from torch.testing._internal.two_tensor import TwoTensor


def with_gradients(optimizer):
    for parameter in parameters_of(optimizer):
        parameter.grad = gradient_for(parameter, 0)
    return optimizer


def test_groups_have_the_classs_keys_and_the_seed():
    def groups():
        return [{"params": [("a", model()[0])], "momentum": 0.5}, {"params": [("b", model()[0])]}]

    ours, plain = StochasticOptimizer(groups(), optim.Muon, lr=0.02), optim.Muon(groups(), lr=0.02)
    for optimizer in ours, plain:
        optimizer.add_param_group({"params": [("c", model()[0])], "lr": 0.1})
    assert isinstance(ours, optim.Optimizer) and ours.defaults == plain.defaults | {"seed": 0}
    assert ours.state_dict()["param_groups"] == [group | {"seed": 0} for group in plain.state_dict()["param_groups"]]


def test_a_group_may_be_empty_and_a_parameter_may_have_no_gradient():
    frozen = torch.nn.Parameter(torch.ones(3, dtype=torch.float16))
    optimizer = with_gradients(sgd([{"params": []}, {"params": model()}]))
    optimizer.add_param_group({"params": [frozen]})
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    assert_same_bits(flat(parameters_of(optimizer)[:3]), train(sgd(model()), [0]))
    assert frozen not in optimizer.state
    optimizer.zero_grad()
    assert all(each.grad is None for each in parameters_of(optimizer))


def test_the_class_checks_its_arguments_and_every_parameter():
    with pytest.raises(ValueError, match="Nesterov momentum requires"):
        sgd(model(), momentum=0, nesterov=True)
    with pytest.raises(TypeError, match="betas"):
        sgd(model(), betas=(0.9, 0.99))
    optimizer = StochasticOptimizer(model()[:1], optim.Muon)
    with pytest.raises(ValueError, match="Muon only supports 2D"):
        optimizer.add_param_group({"params": model()[:2]})
    assert len(optimizer.param_groups) == 1


@pytest.mark.parametrize(
    "schedule",
    [
        lambda optimizer: optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=8),
        lambda optimizer: optim.lr_scheduler.LinearLR(optimizer, 0.7, 0, 6),  # ends just under 0
    ],
)
@pytest.mark.parametrize(("kind", "lr"), [(optim.SGD, 0.1), (optim.NAdam, torch.tensor(0.1))])
def test_a_scheduler_acts_as_on_the_plain_class(kind, lr, schedule):
    def run(optimizer):
        scheduler = schedule(optimizer)
        for step in range(7):
            result = train(optimizer, [step])
            scheduler.step()
        return result

    expected = run(kind(model(torch.float32), lr=lr * 1))
    assert_same_bits(run(StochasticOptimizer(model(torch.float32), kind, lr=lr * 1)), expected, torch.float32)


def test_the_closure_and_each_hook_run_once():
    optimizer, calls = sgd(model()), []

    def closure():
        calls.append("closure")
        loss = sum(each.float().square().sum() for each in parameters_of(optimizer))
        loss.backward()
        return loss

    with (
        register_optimizer_step_pre_hook(lambda *_: calls.append("global before")),
        register_optimizer_step_post_hook(lambda *_: calls.append("global after")),
        optimizer.register_step_pre_hook(lambda *_: calls.append("before")),
        optimizer.register_step_post_hook(lambda *_: calls.append("after")),
    ):
        loss = optimizer.step(closure)
    assert calls == ["global before", "before", "closure", "after", "global after"]
    assert closure() < loss


def test_a_setting_that_the_constructor_writes_can_be_changed_later():
    class Preset(optim.SGD):
        def __init__(self, params):
            super().__init__(params, momentum=0.9)
            self.param_groups[0]["lr"] = 1

    optimizer = StochasticOptimizer(model(), Preset)
    assert optimizer.param_groups[0]["lr"] == 1
    optimizer.param_groups[0]["lr"] = 0.01
    assert_same_bits(train(optimizer, range(2)), train(sgd(model()), range(2)))


def test_a_hook_that_the_class_gives_itself_runs():
    class Clamped(optim.SGD):
        def __init__(self, params):
            super().__init__(params)
            self.register_step_post_hook(lambda own, *_: parameters_of(own)[0].data.clamp_(max=1))

    assert train(StochasticOptimizer(model(), Clamped), [0]).max() == 1


@pytest.mark.parametrize("is_unscaled_first", [False, True])
def test_a_scaler_unscales_and_skips_an_overflow(is_unscaled_first):
    optimizer, scaler = sgd(model()), torch.amp.GradScaler("cpu", init_scale=1024)
    for step, factor in (0, 1), (9, torch.inf), (1, 1):
        optimizer.zero_grad()
        scaler.scale(
            factor * sum((p * gradient_for(p, step)).float().sum() for p in parameters_of(optimizer))
        ).backward()
        if is_unscaled_first:
            scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
    assert_same_bits(flat(parameters_of(optimizer)), train(sgd(model()), range(2)))


def test_a_compiled_function_may_step():
    optimizer = sgd(model())
    with mock.patch.object(optimizer, "step", torch.compile(optimizer.step, backend="eager")):
        assert_same_bits(train(optimizer, range(3)), train(sgd(model()), range(3)))


def test_autograd_notices_a_step():
    optimizer = with_gradients(sgd(model()))
    loss = parameters_of(optimizer)[0].square().sum()
    optimizer.step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_an_exception_leaves_each_parameter_stepped_or_as_it_was(dtype):
    def update(parameter, state):
        parameter.add_(state.setdefault("sum", torch.zeros_like(parameter)).add_(1))
        state.setdefault("calls", []).append(0)
        if parameter.ndim == 1 and len(state["calls"]) == 2:
            raise MemoryError

    optimizer = StochasticOptimizer(
        [torch.nn.Parameter(0 * each.detach()) for each in model(dtype)], third_party(update)
    )
    with pytest.raises(MemoryError):
        train(optimizer, range(2))
    for parameter, steps, value in zip(parameters_of(optimizer), (2, 1, 1), (3, 1, 1), strict=True):
        state = optimizer.state[parameter]
        assert (parameter == value).all() and (state["sum"] == steps).all()
        assert state["noise_step"] == len(state["calls"]) == steps
        assert state["sum"].dtype == (dtype if parameter.ndim else torch.float32)


def test_ctrl_c_takes_effect_after_the_step():
    class Interrupted(optim.SGD):
        def step(self, closure=None):
            signal.raise_signal(signal.SIGINT)
            super().step()

    optimizer, handler = sgd(model()), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        interrupted = StochasticOptimizer(model(), Interrupted, lr=0.01, momentum=0.9)
        with pytest.raises(KeyboardInterrupt):
            train(interrupted, [0])
    finally:
        signal.signal(signal.SIGINT, handler)
    assert_same_bits(flat(parameters_of(interrupted)), train(optimizer, [0]))


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (optim.LBFGS, {}, "LBFGS cannot step one parameter at a time: its step needs a closure"),
        (optim.SGD(model()), {}, "not a SGD object"),
        (torch.nn.Linear, {}, "not the class Linear"),
        (optim.Adam, {"capturable": True}, "replay one step's noise"),
        (optim.Adam, {"differentiable": True}, "no gradient"),
        (optim.SGD, {"seed": -1}, "seed takes an integer"),
        (optim.SGD, {"seed": True}, "no switch"),
    ],
)
def test_what_cannot_work_is_refused_at_once(kind, settings, message):
    with pytest.raises(ValueError, match=message):
        StochasticOptimizer(model(), kind, **settings)
    with pytest.raises(ValueError, match=message):
        StochasticOptimizer([{"params": model(), **settings}], kind)


@pytest.mark.parametrize(
    "count",
    [
        lambda own: setattr(own, "k", own.k + 1),
        lambda own: own.param_groups[0].update(k=1),
        lambda own: own.state.update(k=1),
        lambda own: own.tensor_k.add_(1),
    ],
)
def test_a_class_that_counts_outside_its_parameters_states_is_refused(count):
    class Counting(optim.SGD):
        def __init__(self, params):
            super().__init__(params, lr=1)
            self.k, self.tensor_k = 0, torch.zeros(())

        def step(self, closure=None):
            count(self)
            super().step()

    optimizer = StochasticOptimizer(model(), Counting)
    with pytest.raises(ValueError, match="k', which all parameters share"):
        train(optimizer, [0])
    assert_same_bits(flat(parameters_of(optimizer)), flat(model()))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (torch.ones(3, dtype=torch.float16), "parameter 3 is torch.float16"),
        (torch.ones(3).to_sparse(), "must be dense"),
        (TwoTensor(torch.ones(3), torch.ones(3)), "parameter 3 is a TwoTensor"),
    ],
    ids=["f16", "sparse", "wrapper"],
)
def test_a_parameter_that_cannot_be_stepped_stops_all(last, message):
    optimizer = with_gradients(sgd(model()))
    optimizer.add_param_group({"params": [last]})
    last.grad = last.clone()
    with pytest.raises(ValueError, match=message):
        optimizer.step()
    assert_same_bits(flat(parameters_of(optimizer)[:3]), flat(model()))


def test_a_step_is_neither_traced_nor_captured():
    optimizer = with_gradients(sgd(model()))
    with pytest.raises(ValueError, match="traced"):
        make_fx(lambda: optimizer.step())()
    capturing = mock.patch.multiple(torch.cuda, is_initialized=lambda: True, is_current_stream_capturing=lambda: True)
    with capturing, pytest.raises(ValueError, match="outside the capture"):
        optimizer.step()
    assert not optimizer.state
