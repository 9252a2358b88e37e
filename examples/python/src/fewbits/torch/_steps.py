"""Takes an optimizer's step: makes the states that are lacking, and plans the rest without waiting for a GPU."""

import torch
from torch import Tensor

from .._errors import UnsupportedError
from . import _state, gpu
from ._counters import DeviceCounters, count_on_host, counter
from ._parts import check_parameter
from ._plan import GroupPlan, Route, route_of, take_steps
from ._settings import Scaling, hyperparameters
from ._state import Group, State, has_codes, has_stream, takes_codes
from ._streams import is_zero, note_stream


class Stepper:
    """An optimizer's own. What it remembers between steps on a GPU is no part of the state."""

    def __init__(self) -> None:
        self._counters = DeviceCounters()

    def _is_running(self, route: Route, parameter: Tensor, state: State, group: Group) -> bool:
        """Whether its state can take a step as it is. This never waits for a device."""
        if not has_stream(state) or has_codes(state) != takes_codes(parameter, group):
            return False
        if route is Route.TRITON:
            return self._counters.is_running(state.get("step"), parameter)
        return count_on_host(state.get("step")) != 0

    def _runs_on_gpus_alone(self, optimizer: torch.optim.Optimizer) -> bool:
        """Then the kernels can skip a step whose gradients overflowed, and the host need not know."""
        return all(
            route_of(parameter) is Route.TRITON
            and self._is_running(Route.TRITON, parameter, optimizer.state.get(parameter, {}), group)
            for group in optimizer.param_groups
            for parameter in group["params"]
            if parameter.grad is not None
        )

    def _make_ready(self, route: Route, state: State, plan: GroupPlan, index: int, place: int) -> bool:
        """For the parameter at `index` of its group and `place` of its optimizer. False if it is to take no step."""
        parameter = plan.group["params"][index]
        _refuse_capture(parameter.device)
        check_parameter(parameter, place)
        if not state and hyperparameters(plan.group, plan.defaults)[0] == 0 and is_zero(parameter.grad):
            state.update(_state.placeholder(parameter, plan.group))
            return False
        _state.make_ready(state, plan.group, index, place)
        given = state["step"]
        state["step"] = self._counters.placed(given, parameter) if route is Route.TRITON else counter(int(given))
        return True

    def step(self, optimizer: torch.optim.Optimizer, scaling: Scaling) -> None:
        """Steps every parameter that has a gradient, unless the scaler found one that is not finite."""
        if scaling.found_inf is not None and not self._runs_on_gpus_alone(optimizer):
            _refuse_capture(scaling.found_inf.device)
            if scaling.found_inf:
                return
        plans, first = [], 0
        started: dict[Tensor, Route] = {}
        for group in optimizer.param_groups:
            plans.append(plan := GroupPlan(group, optimizer.defaults, scaling))
            for index, parameter in enumerate(group["params"]):
                if (gradient := parameter.grad) is None:
                    continue
                route, state = route_of(parameter), optimizer.state[parameter]
                if not self._is_running(route, parameter, state, group) and parameter not in started:
                    if not self._make_ready(route, state, plan, index, first + index):
                        continue
                    started[parameter] = route
                plan.add(route, gradient, parameter, state)
            first += len(group["params"])
        take_steps(plans)
        for parameter, route in started.items():
            state = optimizer.state[parameter]
            note_stream(parameter, state["stream"])
            if route is Route.TRITON:
                self._counters.note(state["step"], parameter)


def _refuse_capture(device: torch.device) -> None:
    """Before the host reads from `device`."""
    if gpu.is_capturing(device):
        raise UnsupportedError("fewbits: before a graph can capture a step, every parameter must have taken one")
