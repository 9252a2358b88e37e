"""Runs an optimizer class on one tensor at a time, and refuses a class that would then compute something else."""

import inspect
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, optim
from torch.optim import Optimizer

from .._errors import Error, UnsupportedError
from ._state import Group, State

# Not their subclasses, which may add a norm.
_ELEMENTWISE = (
    *(optim.Adadelta, optim.Adagrad, optim.Adam, optim.Adamax, optim.AdamW, optim.ASGD),
    *(optim.NAdam, optim.RAdam, optim.RMSprop, optim.Rprop, optim.SGD),
)


def _needs_arguments(step: Any) -> bool:
    try:
        inspect.signature(step).bind(None)
    except TypeError:
        return True
    return False


def _writes_to(value: Any) -> int:
    return value._version if isinstance(value, Tensor) and not value.is_inference() else 0


def _shared_values(instance: Optimizer) -> dict[Any, tuple[Any, int]]:
    """What an instance holds outside its parameters' states, as far as it could count steps or sum over parameters."""
    attributes = {name: value for name, value in vars(instance).items() if type(value) in (int, float, Tensor)}
    entries = {key: value for key, value in instance.state.items() if not isinstance(key, Tensor)}
    shared = attributes | entries | instance.param_groups[0]
    return {name: (value, _writes_to(value)) for name, value in shared.items()}


def _step_without_global_hooks(instance: Optimizer) -> None:
    """PyTorch wraps `step` to run the hooks. The global ones run once, around the step of all parameters."""
    step: Any = type(instance).step
    has_own_hooks = instance._optimizer_step_pre_hooks or instance._optimizer_step_post_hooks
    if has_own_hooks or not getattr(step, "hooked", False):
        instance.step()
    else:
        step.__wrapped__(instance)


@dataclass(frozen=True)
class UpdateRule:
    """A class and the keywords for its constructor. Each use makes a new instance, so none keeps an fp32 tensor."""

    optimizer_class: type[Optimizer]
    keywords: dict[str, Any]

    def __post_init__(self) -> None:
        given = self.optimizer_class
        if not (isinstance(given, type) and issubclass(given, Optimizer)):
            kind = f"the class {given.__name__}" if isinstance(given, type) else f"a {type(given).__name__} object"
            raise UnsupportedError(f"fewbits: optimizer_class must be a subclass of torch.optim.Optimizer, not {kind}")
        if issubclass(given, optim.LBFGS) or _needs_arguments(given.step):
            raise self._refusal("its step needs a closure, to evaluate the whole model as it moves all parameters")

    def _refusal(self, reason: str) -> UnsupportedError:
        name = self.optimizer_class.__name__
        return UnsupportedError(f"fewbits: {name} cannot step one parameter at a time: {reason}")

    @property
    def is_elementwise(self) -> bool:
        """Whether stepping a shard gives that shard of the whole parameter's step."""
        return self.optimizer_class in _ELEMENTWISE or getattr(self.optimizer_class, "is_elementwise", False) is True

    def instance(self, group: Group) -> Optimizer:
        """The class checks the group, and completes a copy of it."""
        instance = self.optimizer_class([dict(group)], **self.keywords)
        if len(instance.param_groups) != 1:
            raise self._refusal("its constructor divides the parameters into groups of its own")
        return instance

    def loaded_settings(self, saved: Group, own: Group) -> Group:
        """`saved` as the class would load it in place of `own`: it may add settings that older releases lacked."""
        instance = self.instance(own)
        required = [name for name in instance.defaults if name in own]
        instance.__setstate__({"state": defaultdict(dict), "param_groups": [saved | {"params": []}]})
        if missing := [name for name in required if name not in instance.param_groups[0]]:
            raise Error(f"fewbits: this is not a state of {self.optimizer_class.__name__}: it has no {missing[0]}")
        return instance.param_groups[0] | {"params": saved["params"]}

    def step(self, group: Group, state: State) -> State:
        """Steps the group's only parameter in place, and returns its next state. An empty state is a first step's."""
        (parameter,) = group["params"]
        instance = self.instance(group)
        instance.param_groups[0].update(group)  # A constructor may have put back a first value.
        if state:
            instance.state[parameter] = state
        before = _shared_values(instance)
        with torch.no_grad():
            _step_without_global_hooks(instance)
        for name, (value, writes) in _shared_values(instance).items():
            if name not in before or value is not before[name][0] or writes != before[name][1]:
                raise self._refusal(f"its step changes {name!r}, which all parameters share")
        return instance.state.get(parameter, {})
