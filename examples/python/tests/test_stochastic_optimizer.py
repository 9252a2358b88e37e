"""StochasticOptimizer's results: the class's own step in fp32, then our rounding, with noise that never repeats."""

import gc
import weakref

import fewbits.torch
import pytest
import torch
from common import assert_same_bits, flat, gradient_for, model, on_any_device, parameters_of, train, weights
from fewbits import _native
from fewbits.torch import StochasticOptimizer, fp32_to_bf16_sr, make_key
from torch import optim

EVERY_CLASS = [each for each in vars(optim).values() if isinstance(each, type) and optim.Optimizer in each.__mro__[1:]]
RULES = [
    *((kind, {}) for kind in EVERY_CLASS if kind is not optim.LBFGS),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.1, "weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "foreach": True}),  # writes to the gradient
    (optim.SGD, {"momentum": 0.9, "maximize": True, "fused": True}),
    (optim.Muon, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}),
    (optim.Adafactor, {"weight_decay": 0.1, "foreach": True}),
    (optim.Adagrad, {"initial_accumulator_value": 0.1, "lr_decay": 0.1}),
    (optim.AdamW, {"amsgrad": True, "fused": True}),
    (optim.RMSprop, {"centered": True, "momentum": 0.5}),
    (optim.ASGD, {"t0": 1}),
]
every_rule = pytest.mark.parametrize(
    ("kind", "settings"), RULES, ids=["-".join([kind.__name__, *settings]) for kind, settings in RULES]
)


def parameters_for(kind, dtype):
    shapes = [(33, 70), (5, 1), (1, 1), (576,), (3, 4, 5), (1,), ()]
    dimensions = {optim.Muon: [2], optim.SparseAdam: [1, 2, 3]}.get(kind, range(4))
    return [torch.nn.Parameter(weights(*shape).to(dtype)) for shape in shapes if len(shape) in dimensions]


def set_gradients(ours, theirs, step, is_sparse):
    for parameter, twin in zip(ours, theirs, strict=True):
        gradient = gradient_for(torch.empty(parameter.shape), step).to(parameter.dtype)
        parameter.grad = gradient.relu().to_sparse() if is_sparse else gradient
        twin.grad = parameter.grad.to(twin.dtype, copy=True)


def round_in_place(parameter, state, seed, stream, step):
    """Returns the names of the entries that it rounded."""
    names = sorted(name for name, x in state.items() if torch.is_tensor(x) and x.numel() == parameter.numel() > 1)
    seed, stream = _native.noise_of_step(seed, stream, step)
    for slot, x in enumerate([parameter.data, *(state[name] for name in names)]):
        x.copy_(fp32_to_bf16_sr(x, make_key(seed, stream + slot)))
    return names


def assert_same_entries(ours, expected, rounded=()):
    assert set(ours) - set(expected) == {"noise_stream", "noise_step"}
    for name, value in expected.items():
        torch.testing.assert_close(ours[name], value.bfloat16() if name in rounded else value, rtol=0, atol=0)


@every_rule
def test_a_step_is_the_classs_in_fp32_and_then_our_rounding(kind, settings):
    parameters = parameters_for(kind, torch.bfloat16)
    twins = [torch.nn.Parameter(each.detach().float()) for each in parameters]
    ours, plain = StochasticOptimizer(parameters, kind, seed=5, lr=0.02, **settings), kind(twins, lr=0.02, **settings)
    for step in range(1, 5):
        set_gradients(parameters, twins, step, kind is optim.SparseAdam)
        gradients = flat(each.grad.to_dense() for each in parameters)
        ours.step()
        plain.step()
        assert_same_bits(flat(each.grad.to_dense() for each in parameters), gradients)
        for parameter, twin in zip(parameters, twins, strict=True):
            state = ours.state[parameter]
            rounded = round_in_place(twin, plain.state[twin], 5, state["noise_stream"], step)
            assert_same_bits(parameter.detach(), twin.detach().bfloat16())
            assert_same_entries(state, plain.state[twin], rounded)
    assert not torch.equal(flat(parameters), flat(parameters_for(kind, torch.bfloat16)))


def check_own_result(kind, settings, dtype, is_sparse=False):
    parameters, twins = parameters_for(kind, dtype)[:-1], parameters_for(kind, dtype)[:-1]
    beside = parameters_for(kind, torch.bfloat16)[:1]
    ours, plain = StochasticOptimizer(beside + parameters, kind, **settings), kind(twins, **settings)
    for step in range(4):
        set_gradients(beside, parameters_for(kind, dtype)[:1], step, is_sparse)
        set_gradients(parameters, twins, step, is_sparse)
        ours.step()
        plain.step()
    for parameter, twin in zip(parameters, twins, strict=True):
        assert torch.equal(parameter, twin)
        assert_same_entries(ours.state[parameter], plain.state[twin])


@every_rule
def test_an_fp32_parameter_gets_the_classs_own_result(kind, settings):
    check_own_result(kind, settings, torch.float32, is_sparse=kind is optim.SparseAdam)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex64, torch.complex128])
def test_so_does_a_wider_or_complex_one(dtype):
    check_own_result(optim.NAdam, {}, dtype)


def test_a_sparse_momentum_stays_exact():
    check_own_result(optim.SGD, {"momentum": 0.9}, torch.float32, is_sparse=True)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (optim.SGD, {"lr": 1e-4, "momentum": 0.9, "nesterov": True}),
        (optim.Muon, {"lr": 5e-3, "weight_decay": 0}),
        (optim.Adafactor, {"lr": 5e-4}),
    ],
)
def test_small_updates_add_up_where_the_plain_class_stalls(kind, settings):
    def moved(dtype, make):
        parameter = torch.nn.Parameter(torch.full((48, 48), 1.5, dtype=dtype))
        parameter.grad = weights(48, 48).sign().to(dtype)
        optimizer = make([parameter])
        for _ in range(100):
            optimizer.step()
        return ((1.5 - parameter.float()) * parameter.grad).mean().item()

    expected = moved(torch.float32, lambda parameters: kind(parameters, **settings))
    assert moved(torch.bfloat16, lambda parameters: kind(parameters, **settings)) == 0
    ours = moved(torch.bfloat16, lambda parameters: StochasticOptimizer(parameters, kind, **settings))
    assert ours == pytest.approx(expected, rel=0.03) and expected > 0.03


def sgd(parameters, **settings):
    return StochasticOptimizer(parameters, optim.SGD, **{"lr": 0.01, "momentum": 0.9} | settings)


def made_again(optimizer):
    return sgd(parameters_of(optimizer), lr=2e-4, momentum=0)


def on_a_new_tensor(optimizer):
    return sgd([torch.nn.Parameter(parameters_of(optimizer)[0].detach().clone())], lr=2e-4, momentum=0)


def cleared(optimizer):
    optimizer.state.clear()
    return optimizer


def zeroed(optimizer):
    for state in optimizer.state.values():
        state["noise_step"] = 0
    return optimizer


@pytest.mark.parametrize("restart", [lambda optimizer: optimizer, made_again, on_a_new_tensor, cleared, zeroed])
def test_every_weight_falls_when_each_round_starts_anew(restart):
    optimizer = sgd([torch.nn.Parameter(torch.full((4096,), 1.5, dtype=torch.bfloat16))], lr=2e-4, momentum=0)
    for _ in range(100):
        (parameter,) = parameters_of(optimizer)
        parameter.grad = torch.ones_like(parameter)
        for _ in range(4):
            optimizer.step()
        optimizer = restart(optimizer)
    # Each weight takes about ten steps of 1/128, with a deviation of 0.025.
    assert parameter.float().mean().item() == pytest.approx(1.42, abs=0.003)
    assert parameter.min() > 1.28 and (parameter == 1.5).sum() < 4


def test_the_same_start_on_the_same_tensor_gets_new_noise():
    parameters = model()
    first = train(sgd(parameters), [0])
    for parameter, start in zip(parameters, model(), strict=True):
        parameter.data.copy_(start)
    assert not torch.equal(train(sgd(parameters), [0]), first)


@pytest.mark.parametrize("is_forced", [False, True])
def test_neither_the_order_nor_another_generator_nor_the_division_among_optimizers_matters(is_forced):
    expected = train(sgd(model()), range(3))
    torch.manual_seed(99)
    fewbits.torch.manual_seed(99)
    generators = torch.get_rng_state(), fewbits.torch.get_state()
    backwards, apart = model(), model()
    with on_any_device(is_forced):
        for optimizer in sgd([{"params": [each]} for each in reversed(backwards)]), *(sgd([each]) for each in apart):
            train(optimizer, range(3))
    assert_same_bits(flat(backwards), expected)
    assert_same_bits(flat(apart), expected)
    assert all(map(torch.equal, (torch.get_rng_state(), fewbits.torch.get_state()), generators))


def test_a_group_has_its_own_seed():
    expected = train(sgd(model(), seed=2**64 - 1), range(2))
    assert_same_bits(train(sgd([{"params": model(), "seed": 2**64 - 1}]), range(2)), expected)
    assert not torch.equal(train(sgd(model()), range(2)), expected)


def third_party(update):
    """A class whose step calls `update(parameter, state)`."""

    class Rule(optim.Optimizer):
        def __init__(self, params):
            super().__init__(params, {})

        def step(self, closure=None):
            for parameter in parameters_of(self):
                update(parameter, self.state[parameter])

    return Rule


def test_each_tensor_has_its_own_noise_whatever_the_order_of_the_keys():
    def outputs(names):
        def halfway(parameter, state):
            parameter.fill_(1 + 2**-8)
            state.update({name: parameter.clone() for name in names})

        optimizer = StochasticOptimizer(model()[:1], third_party(halfway))
        result = train(optimizer, [0])
        (state,) = optimizer.state.values()
        return torch.stack([result, state["a"].flatten(), state["b"].flatten()])

    assert_same_bits(outputs("ab"), outputs("ba"))
    assert (outputs("ab").float().corrcoef() - torch.eye(3)).abs().max() < 0.1


def test_a_state_may_alias_the_parameter_or_the_gradient_and_hold_anything_else():
    def update(parameter, state):
        if not state:
            state.update(itself=parameter.data, before=parameter.grad, history=[], signs=parameter > 0)
        state["itself"].sub_(state["before"], alpha=parameter.rate)
        state["history"].append(parameter[0].clone())
        state["before"] = parameter.grad

    parameter = torch.nn.Parameter(torch.full((4,), 8.0, dtype=torch.bfloat16))
    parameter.grad, parameter.rate = torch.zeros_like(parameter), 0.5
    optimizer = StochasticOptimizer([parameter], third_party(update))
    for gradient in 1, 2, 4:
        parameter.grad.fill_(gradient)
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())
    state = optimizer.state[parameter]
    assert parameter.tolist() == [6] * 4 and state["history"] == [7.5, 7, 6]
    assert [state[name].dtype for name in ("itself", "before", "signs")] == [torch.bfloat16] * 2 + [torch.bool]


def test_only_one_parameter_is_in_fp32_at_a_time():
    storages, most = [], []

    def update(parameter, state):
        most.append(sum(each() is not None for each in storages))
        state.update(large=parameter + 1, view=parameter.view(-1)[:1])
        storages.extend(weakref.ref(x.untyped_storage()) for x in (parameter, parameter.grad, state["large"]))

    optimizer = StochasticOptimizer(model()[:2], third_party(update))
    gc.disable()
    try:
        train(optimizer, range(2))
        assert most == [0] * 4 and not any(each() is not None for each in storages)
    finally:
        gc.enable()


@pytest.mark.parametrize("fused", [False, True])
def test_strides_and_the_negative_bit_do_not_matter(fused):
    expected = train(sgd(model()[:1], fused=fused), range(2))
    parameter = torch.nn.Parameter(model()[0].detach().T.contiguous().T)
    optimizer = sgd([parameter], fused=fused)
    for step in range(2):
        parameter.grad = torch._neg_view(-gradient_for(parameter, step))
        optimizer.step()
    assert_same_bits(flat([parameter]), expected)
