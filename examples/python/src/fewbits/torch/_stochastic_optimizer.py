"""An optimizer that runs any class of torch.optim on bf16 parameters, in fp32, and rounds stochastically."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .._errors import UnsupportedError
from .._numbers import seed_number
from .._torch_memory import is_recording
from . import _stochastic_state
from ._interrupts import holding_interrupts
from ._loading import Uncast, finish_loading, take_state
from ._placements import is_in_mesh
from ._settings import IMPLEMENTATION
from ._state import Group, State, has_codes
from ._streams import is_zero
from ._update_rule import UpdateRule
from ._working_copy import WorkingCopy, check_parameter, working_dtype

# A group's keys that are not the class's settings.
_OWN_KEYS = ("params", "param_names", "seed")
_REPLAY = "a CUDA graph would replay one step's noise"


def _settings(group: Group) -> Group:
    return {name: value for name, value in group.items() if name not in _OWN_KEYS}


def _group_of_one(group: Group, index: int, tensor: Tensor) -> Group:
    """What the class is given, with `tensor` in place of the parameter at `index`."""
    names = {"param_names": [group["param_names"][index]]} if "param_names" in group else {}
    return {**_settings(group), **names, "params": [tensor]}


def _trial_group(group: Group, index: int) -> Group:
    """For the class's constructor to check. The group may have no parameters."""
    if not group["params"]:
        return {**_settings(group), "params": []}
    parameter = group["params"][index]
    stand_in = torch.empty(parameter.shape, dtype=working_dtype(parameter), device=parameter.device)
    return _group_of_one(group, index, torch.nn.Parameter(stand_in, parameter.requires_grad))


def _check_settings(group: Group) -> None:
    seed_number(group["seed"], "seed")
    if group.get("capturable"):
        raise UnsupportedError(f"fewbits: capturable cannot be True: {_REPLAY}")
    if group.get("differentiable"):
        raise UnsupportedError("fewbits: differentiable cannot be True: rounding has no gradient")


def _is_stepped(parameter: Tensor) -> bool:
    return parameter.grad is not None and is_in_mesh(parameter)


class StochasticOptimizer(torch.optim.Optimizer):
    """Runs `optimizer_class` on bf16 parameters, in fp32 one parameter at a time, and keeps no fp32 copy.

    The parameter, and each tensor of its shape in its state, are rounded stochastically to bf16. The rest of the state
    stays exact. Parameters in fp32, fp64 or a complex type get the class's own result, and f16 is refused.

    The noise depends only on `seed`, the stream in a parameter's state, its step, and an element's place in the whole
    parameter. So equal gradients give equal weights on any mesh, under any division among optimizers, and after
    resuming. `seed` can be set for a group. The other keywords go to the class, whose keys the groups have.

    The class must step each parameter by itself, from its group's settings and the parameter's own state.
    """

    # torch.amp.GradScaler then sets `grad_scale` and `found_inf`, and leaves the gradients as they are.
    _step_supports_amp_scaling = True

    def __init__(
        self, params: Iterable[Any], optimizer_class: type[torch.optim.Optimizer], *, seed: int = 0, **keywords: Any
    ) -> None:
        self._rule = UpdateRule(optimizer_class, keywords)
        super().__init__(params, {"seed": seed_number(seed, "seed")})
        # The constructor checks the keywords at every step, and a scheduler may take the groups' tensor lr under 0.
        self._rule = UpdateRule(optimizer_class, tree_map_only(Tensor, torch.clone, keywords))

    def add_param_group(self, param_group: Group) -> None:
        """Also has the class's constructor check each parameter, and fill in the settings that the group lacks."""
        super().add_param_group(param_group)
        group = self.param_groups.pop()  # until it has passed
        for index in range(max(len(group["params"]), 1)):
            instance = self._rule.instance(_trial_group(group, index))
        group.update(_settings(instance.param_groups[0]))
        _check_settings(group)
        self.defaults.update(instance.defaults | self.defaults)
        self.param_groups.append(group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Also takes the plain class's state, and tensors that are whole or on another mesh."""
        with self.register_load_state_dict_pre_hook(StochasticOptimizer._ready_to_load):  # after the user's hooks
            super().load_state_dict(state_dict)

    def _ready_to_load(self, saved: dict[str, Any]) -> dict[str, Any]:
        if [len(each["params"]) for each in saved["param_groups"]] != [len(own["params"]) for own in self.param_groups]:
            return saved  # for PyTorch to refuse
        groups, unclaimed, states = [], dict(saved["state"]), {}
        for own, given in zip(self.param_groups, saved["param_groups"], strict=True):
            kept = {name: own[name] for name in IMPLEMENTATION if name in own}
            group = self._rule.loaded_settings({"seed": own["seed"]} | given | kept, _trial_group(own, 0))
            _check_settings(group)
            groups.append(group)
            for key, parameter in zip(given["params"], own["params"], strict=True):
                state = take_state(unclaimed, key)
                if has_codes(state):
                    raise UnsupportedError("fewbits: only fewbits' own Adam and AdamW can load 8-bit moments")
                if state:
                    _stochastic_state.check_was_read(state, parameter)
                    states[key] = {
                        name: Uncast(_stochastic_state.loaded_entry(name, value, parameter, group))
                        for name, value in state.items()
                    }
        return saved | {"state": unclaimed | states, "param_groups": groups}

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_rule": self._rule}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:
            for parameter in group["params"]:
                if own := self.state.get(parameter):
                    finish_loading(own)
                    _stochastic_state.note_stream_of(parameter, own)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Takes a step, and returns what `closure` does. The gradients stay as they are.

        After Ctrl-C, all parameters have stepped, or none. If the class raises an exception, the parameters before
        the one at fault have stepped, and that one and the rest are as they were, with their states.
        """
        return self._step(closure)

    # Not on `step` itself, from which `torch.compile(optimizer.step)` would strip it, and `self` with it.
    @torch.compiler.disable
    @torch.no_grad()
    def _step(self, closure: Callable[[], Any] | None) -> Any:
        if is_recording(torch):
            raise UnsupportedError("fewbits: a step cannot be traced or faked, since each has its own noise")
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            raise UnsupportedError(f"fewbits: {_REPLAY}; step outside the capture")
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        if getattr(self, "found_inf", False):
            return loss
        places = self._checked_places()
        take = self._make_placeholder if self._is_asked_for_placeholders(places) else self._step_parameter
        with holding_interrupts():
            for group, index in places:
                take(group, index)
        return loss

    def _checked_places(self) -> list[tuple[Group, int]]:
        """The group and the index of each parameter to step."""
        for group in self.param_groups:
            _check_settings(group)
        places = [(group, index) for group in self.param_groups for index in range(len(group["params"]))]
        for place, (group, index) in enumerate(places):
            if _is_stepped(parameter := group["params"][index]):
                check_parameter(parameter, place)
        return [(group, index) for group, index in places if _is_stepped(group["params"][index])]

    def _is_asked_for_placeholders(self, places: list[tuple[Group, int]]) -> bool:
        """torch.distributed.checkpoint makes states by a first step in which every lr and every gradient is 0.

        It must not count, or ASGD and Rprop would keep that lr. One zero gradient is no sign: a warm-up's first step
        has some under LoRA.
        """
        if any(self.state.values()) or any(group.get("lr", 0) != 0 for group in self.param_groups):
            return False
        # Each is a collective of its own mesh, so no rank may stop early.
        are_zero = [is_zero(group["params"][index].grad) for group, index in places]
        return all(are_zero)

    def _computed(self, group: Group, index: int, entries: State) -> tuple[Tensor, State]:
        """The parameter's next values and the class's next entries, before rounding. Nothing is changed."""
        working = WorkingCopy(group["params"][index], is_whole=not self._rule.is_elementwise)
        if (scale := getattr(self, "grad_scale", None)) is not None:
            gradient: Any = working.parameter.grad
            gradient.mul_(scale.double().reciprocal().float().to(gradient.device))  # as GradScaler would
        entries = self._rule.step(_group_of_one(group, index, working.parameter), working.widened(entries))
        return working.placed(working.parameter), working.placed_state(entries)

    def _make_placeholder(self, group: Group, index: int) -> None:
        parameter = group["params"][index]
        self.state[parameter] = _stochastic_state.placeholder(parameter, self._computed(group, index, {})[1])

    def _step_parameter(self, group: Group, index: int) -> None:
        parameter = group["params"][index]
        state = self.state.get(parameter, {})
        computed = self._computed(group, index, _stochastic_state.entries_of_class(state))
        values, stepped = _stochastic_state.rounded(parameter, state, seed_number(group["seed"], "seed"), *computed)
        parameter.copy_(values)
        self.state[parameter] = state  # The same dict as before, which a user may hold.
        state.clear()
        state.update(stepped)
        _stochastic_state.note_stream_of(parameter, state)
