"""Saving and loading StochasticOptimizer's state, in one process."""

import copy
import io
import pickle
from functools import partial

import fewbits.torch
import pytest
import test_trainer
import torch
import torch.distributed.checkpoint as checkpoint
from common import assert_same_bits, flat, gradient_for, model, parameters_of, train
from fewbits.torch import StochasticOptimizer
from test_optimizer_states import by_name
from test_stochastic_optimizer import RULES, parameters_for, sgd
from torch import optim
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")

DENSE_RULES = [(kind, settings) for kind, settings in RULES if kind is not optim.SparseAdam]
every_dense_rule = pytest.mark.parametrize(("kind", "settings"), DENSE_RULES)
some_rules = pytest.mark.parametrize(
    ("kind", "settings"),
    [(optim.SGD, {}), (optim.SGD, {"momentum": 0.9, "dampening": 0.5}), (optim.Muon, {}), (optim.Adafactor, {})],
)


def mixed(kind):
    """Three in bf16, of which one has a single element, and one in fp32."""
    narrow = parameters_for(kind, torch.bfloat16)
    return [*narrow[:2], narrow[-1], parameters_for(kind, torch.float32)[1]]


def assert_goes_on_alike(optimizer, other):
    assert_same_bits(train(optimizer, range(3, 5)), train(other, range(3, 5)), torch.float32)
    torch.testing.assert_close(optimizer.state_dict()["state"], other.state_dict()["state"], rtol=0, atol=0)


@every_dense_rule
def test_resuming_gives_the_same_bits(kind, settings):
    optimizer = StochasticOptimizer(mixed(kind), kind, lr=0.02, seed=3, **settings)
    train(optimizer, range(3))
    file = io.BytesIO()
    torch.save((parameters_of(optimizer), optimizer.state_dict()), file)
    file.seek(0)
    parameters, state = torch.load(file, weights_only=True)
    resumed = StochasticOptimizer(parameters, kind, **settings)
    resumed.load_state_dict(state)
    torch.testing.assert_close(resumed.state_dict()["state"], optimizer.state_dict()["state"], rtol=0, atol=0)
    assert_goes_on_alike(resumed, optimizer)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda optimizer: pickle.loads(pickle.dumps(optimizer))])
def test_a_copy_goes_on_alike(copied):
    optimizer = StochasticOptimizer(mixed(optim.Adagrad), optim.Adagrad, initial_accumulator_value=0.3)
    train(optimizer, range(3))
    twin = copied(optimizer)
    for each in optimizer, twin:
        each.add_param_group({"params": model()})
    assert_goes_on_alike(twin, optimizer)


def test_a_loaded_stream_is_not_chosen_again():
    optimizer, resumed = sgd(model()), sgd(model())
    first = train(optimizer, [0])
    resumed.load_state_dict(optimizer.state_dict())
    resumed.state.clear()
    assert not torch.equal(train(resumed, [0]), first)


@some_rules
def test_states_pass_to_and_from_the_plain_class(kind, settings):
    expected = train(kind(parameters_for(kind, torch.float32), lr=0.02, **settings), range(6))
    parameters = parameters_for(kind, torch.float32)
    previous = kind(parameters, lr=0.02, **settings)
    train(previous, range(2))
    for optimizer, steps in (StochasticOptimizer(parameters, kind), range(2, 4)), (kind(parameters), range(4, 6)):
        optimizer.load_state_dict(previous.state_dict())
        result, previous = train(optimizer, steps), optimizer
    assert_same_bits(result, expected, torch.float32)


def test_the_plain_classs_small_bf16_statistics_are_widened():
    plain, ours = optim.Adafactor(model()[:1]), StochasticOptimizer(model()[:1], optim.Adafactor)
    train(plain, range(2))
    ours.load_state_dict(plain.state_dict())
    expected = {name: x.float() for name, x in plain.state_dict()["state"][0].items()}
    torch.testing.assert_close(ours.state_dict()["state"][0], expected, rtol=0, atol=0)
    train(ours, [2])
    plain.load_state_dict(ours.state_dict())
    assert train(plain, [3]).isfinite().all() and plain.state_dict()["state"][0]["step"] == 4


def test_an_fp32_state_is_narrowed_and_not_shared():
    plain, ours = optim.Adafactor(model(torch.float32)), StochasticOptimizer(model(), optim.Adafactor)
    train(plain, range(2))
    ours.load_state_dict(plain.state_dict())
    expected = copy.deepcopy(plain.state_dict()["state"])
    expected[1]["variance"] = expected[1]["variance"].bfloat16()
    train(plain, [2])
    torch.testing.assert_close(ours.state_dict()["state"], expected, rtol=0, atol=0)


@pytest.mark.parametrize("make", [partial(optim.Adam, foreach=True, capturable=True), fewbits.torch.Adam])
def test_the_class_has_its_say_in_loaded_settings(make):
    optimizer = StochasticOptimizer(model(), optim.AdamW)
    optimizer.load_state_dict(make(model(), lr=0.5).state_dict())
    (group,) = optimizer.param_groups
    assert [group[name] for name in ("lr", "decoupled_weight_decay", "foreach", "capturable")] == [
        0.5,
        True,
        None,
        False,
    ]


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing():
    optimizer = sgd(model())
    train(optimizer, [0])
    with pytest.raises(ValueError, match="not a state of SGD: it has no momentum"):
        optimizer.load_state_dict(optim.Adam(model()).state_dict())
    with pytest.raises(ValueError, match="size"):
        optimizer.load_state_dict(sgd(model()[:2]).state_dict())
    assert_same_bits(train(optimizer, [1]), train(sgd(model()), range(2)))


def test_our_adams_8_bit_moments_are_refused():
    other = fewbits.torch.AdamW([torch.nn.Parameter(torch.ones(64, 256))], moment_bits=8)
    train(other, [0])
    with pytest.raises(ValueError, match="8-bit moments"):
        StochasticOptimizer(parameters_of(other), optim.AdamW).load_state_dict(other.state_dict())


def test_hooks_may_reorder_the_state_before_loading_and_see_it_after():
    parameters = {name: torch.nn.Parameter(gradient_for(model()[0], ord(name))) for name in "abc"}
    optimizer = StochasticOptimizer([(name, parameters[name]) for name in "ab"], optim.Adafactor)
    train(optimizer, range(2))
    copies, seen = copy.deepcopy(parameters), []
    resumed = StochasticOptimizer([(name, copies[name]) for name in "cba"], optim.Adafactor)
    resumed.register_load_state_dict_pre_hook(by_name)
    resumed.register_load_state_dict_post_hook(lambda own: seen.append(own.state[copies["a"]]["row_var"].dtype))
    resumed.load_state_dict(optimizer.state_dict())
    assert seen == [torch.float32]
    train(resumed, [2])
    assert_same_bits(train(optimizer, [2]), flat([copies["a"], copies["b"]]))


class Run:
    """What torch.distributed.checkpoint saves and loads."""

    def __init__(self, kind, settings, options=None, is_plain=False, parameters=None):
        self.module, self.options = torch.nn.ParameterList(parameters or mixed(kind)), options
        make = kind if is_plain else partial(StochasticOptimizer, optimizer_class=kind)
        self.optimizer = make(self.module.parameters(), **settings)

    def state(self):
        self.optimizer.zero_grad()
        states = get_state_dict(self.module, self.optimizer, options=self.options)
        return dict(zip(("model", "optimizer"), states, strict=True))

    def resume(self, folder, is_partial=False):
        state, planner = self.state(), checkpoint.DefaultLoadPlanner(allow_partial_load=is_partial)
        checkpoint.load(state, checkpoint_id=folder, planner=planner)
        states = {"model_state_dict": state["model"], "optim_state_dict": state["optimizer"]}
        set_state_dict(self.module, self.optimizer, **states, options=self.options)
        return self.optimizer


@every_dense_rule
def test_making_states_for_a_distributed_checkpoint_leaves_no_trace(kind, settings):
    settings = settings | ({} if kind is optim.Rprop else {"weight_decay": 0.1})
    asked, other = Run(kind, settings), Run(kind, settings)
    assert len(asked.state()["optimizer"]["state"]) == 4
    assert_same_bits(flat(asked.module), flat(other.module), torch.float32)
    assert_goes_on_alike(asked.optimizer, other.optimizer)


def test_the_first_step_of_a_warm_up_counts_even_where_a_gradient_is_zero():
    optimizer = StochasticOptimizer(model(), optim.Adam, lr=0)
    for k, parameter in enumerate(parameters_of(optimizer)):
        parameter.grad = torch.full_like(parameter, k)
    optimizer.step()
    assert [state["step"] for state in optimizer.state.values()] == [1, 1, 1]


@some_rules
@pytest.mark.parametrize("options", [None, StateDictOptions(flatten_optimizer_state_dict=True)], ids=["nested", "flat"])
@pytest.mark.parametrize("steps", [0, 3])
def test_a_distributed_checkpoint_resumes_with_the_same_bits(kind, settings, steps, options, tmp_path):
    saved, unsaved = (Run(kind, settings | {"seed": 3, "lr": 0.02}, options) for _ in range(2))
    for run in saved, unsaved:
        train(run.optimizer, range(steps))
    checkpoint.save(saved.state(), checkpoint_id=tmp_path)
    assert_goes_on_alike(Run(kind, settings, options).resume(tmp_path), unsaved.optimizer)


def test_a_distributed_checkpoint_may_hold_the_plain_state_dict(tmp_path):
    optimizer, resumed = sgd(mixed(optim.SGD)), sgd(mixed(optim.SGD))
    train(optimizer, range(3))
    train(resumed, [9])
    checkpoint.save({"weights": parameters_of(optimizer), "optimizer": optimizer.state_dict()}, checkpoint_id=tmp_path)
    state = {"weights": [each.detach() for each in parameters_of(resumed)], "optimizer": resumed.state_dict()}
    checkpoint.load(state, checkpoint_id=tmp_path)
    resumed.load_state_dict(state["optimizer"])
    assert_goes_on_alike(resumed, optimizer)


@pytest.mark.parametrize(("kind", "settings"), [(optim.SGD, {"momentum": 0.9}), (optim.Adafactor, {})])
@pytest.mark.parametrize("is_from_plain", [False, True])
def test_a_distributed_checkpoint_passes_between_the_plain_class_and_ours(kind, settings, is_from_plain, tmp_path):
    run = Run(kind, settings, is_plain=is_from_plain, parameters=model(torch.float32))
    train(run.optimizer, range(3))
    checkpoint.save(run.state(), checkpoint_id=tmp_path)
    resumed = Run(kind, settings, is_plain=not is_from_plain, parameters=model(torch.float32))
    result = train(resumed.resume(tmp_path, is_partial=is_from_plain), range(3, 6))
    assert_same_bits(result, train(run.optimizer, range(3, 6)), torch.float32)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_transformers_trainer_resumes_with_the_same_bits(tmp_path):
    make = partial(StochasticOptimizer, optimizer_class=optim.Adafactor, lr=1e-3)
    expected = test_trainer.run(make, tmp_path)
    assert_same_bits(test_trainer.run(make, tmp_path, resume_from_checkpoint=tmp_path / "checkpoint-3"), expected)
