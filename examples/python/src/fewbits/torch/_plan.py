"""Gathers the steps of an optimizer's parameters into batches, and takes all of them or none."""

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from enum import IntEnum, auto
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from .. import _native
from .._errors import UnsupportedError
from .._options import thread_count
from .._torch_memory import is_wrapper
from . import _any_device, gpu
from ._batches import DeviceBatch, NativeBatch
from ._codes import CODES
from ._interrupts import holding_interrupts
from ._parts import check_alike, needs_copy, placed_gradient, update_of
from ._placements import copy_like, local_of, placed_like
from ._settings import Scaling, settings_of
from ._state import Group, State, has_codes

Batch: TypeAlias = NativeBatch | DeviceBatch


class Route(IntEnum):
    """What computes a parameter's step."""

    LIBRARY = auto()
    TRITON = auto()
    PYTORCH = auto()


def route_of(parameter: Tensor) -> Route:
    if gpu.serves(parameter) and not is_wrapper(torch, local_of(parameter)):
        return Route.TRITON
    return Route.PYTORCH if _any_device.serves(parameter) else Route.LIBRARY


def _take(batches: list[Batch], afterwards: list[Callable[[], None]]) -> None:
    """The library counts the steps too, in one call, so that no exception comes between a step and its count."""
    exported = [batch.exported() for batch in batches if isinstance(batch, NativeBatch)]
    others = [batch.prepare() for batch in batches if isinstance(batch, DeviceBatch)] + afterwards
    with holding_interrupts() if others else nullcontext():
        _native.adam_steps(exported, {"threads": thread_count(torch)})
        for take in others:
            take()


def _step_through_copy(new_batch: Callable[[], Batch], gradient: Tensor, parameter: Tensor, state: State) -> None:
    gradient, copy = (copy_like(state[CODES[0]], x, x.dtype) for x in (gradient, parameter))
    batch = new_batch()  # Here, since it holds on to the copies.
    batch.add(update_of(gradient, copy, state))
    _take([batch], [])
    parameter.copy_(placed_like(parameter, copy))


class GroupPlan:
    """The batches of one group in one step. `launchers` are the group's own, and keep their tables between steps."""

    def __init__(
        self, group: Group, defaults: Group, scaling: Scaling, launchers: dict[Hashable, gpu.AdamLauncher]
    ) -> None:
        self.group, self.defaults, self._scaling, self._launchers = group, defaults, scaling, launchers
        self.parameters: list[Tensor] = []
        self.batches: dict[Hashable, Batch] = {}
        # These run one at a time, so that there is only one parameter's copy.
        self.through_copies: list[Callable[[], None]] = []
        self._times_listed: dict[int, int] = {}

    def _new_batch(self, key: Hashable, route: Route, device: torch.device) -> Batch:
        settings = settings_of(self.group, self.defaults, self._scaling, device if route is Route.TRITON else None)
        if route is Route.LIBRARY:
            return NativeBatch(settings)
        if route is Route.TRITON:
            if key not in self._launchers:
                self._launchers[key] = gpu.AdamLauncher()
            return DeviceBatch(settings, device, self._launchers[key])
        if gpu.is_capturing(device):
            raise UnsupportedError("fewbits: without Triton, a graph would replay one step's number and noise")
        return DeviceBatch(settings, device, compiled=self.group["compiled"])

    def has(self, parameter: Tensor) -> bool:
        return id(parameter) in self._times_listed

    def add(self, route: Route, gradient: Tensor, parameter: Tensor, state: State) -> None:
        """A parameter that is added twice takes two steps, as in PyTorch."""
        repeat = self._times_listed[id(parameter)] = self._times_listed.get(id(parameter), 0) + 1
        self.parameters.append(parameter)
        # The binding checks the ordinary tensors that it is given.
        is_ordinary = not has_codes(state) and not isinstance(parameter, DTensor)
        if not is_ordinary or route is not Route.LIBRARY:
            check_alike(gradient, parameter, state)
            gradient = placed_gradient(gradient, parameter)
            if has_codes(state) and needs_copy(gradient, parameter, state):
                alone = partial(self._new_batch, (id(parameter), repeat), route, parameter.device)
                alone()  # which checks the settings before anything moves
                self.through_copies.append(partial(_step_through_copy, alone, gradient, parameter, state))
                return
        key = route, None if route is Route.LIBRARY else parameter.device, repeat
        if (batch := self.batches.get(key)) is None:
            batch = self.batches[key] = self._new_batch(key, route, parameter.device)
        if is_ordinary and isinstance(batch, NativeBatch):
            batch.add_ordinary(gradient, parameter, state)
        else:
            batch.add(update_of(gradient, parameter, state))


def take_steps(plans: list[GroupPlan]) -> None:
    """Checks all of them before it changes anything."""
    torch.autograd.graph.increment_version([parameter for plan in plans for parameter in plan.parameters])
    batches = [batch for plan in plans for batch in plan.batches.values()]
    _take(batches, [step for plan in plans for step in plan.through_copies])
