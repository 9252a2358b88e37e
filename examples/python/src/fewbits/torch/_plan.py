"""Gathers the steps of an optimizer's parameters into batches, and takes all of them or none."""

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from enum import IntEnum, auto
from functools import cached_property, partial
from typing import TypeAlias

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from .. import _native
from .._errors import UnsupportedError
from .._options import thread_count
from .._torch_memory import is_wrapper
from . import _adam_on_any_device, _any_device, gpu
from ._batches import DeviceBatch, NativeBatch, prepare_triton
from ._codes import CODES
from ._interrupts import holding_interrupts
from ._parts import check_alike, needs_copy, placed_gradient, update_of
from ._placements import copy_like, local_of, placed_like
from ._settings import Scaling, check_moment_bits, device_settings, host_settings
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
    others = [batch.prepared() for batch in batches if isinstance(batch, DeviceBatch)] + afterwards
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
    """The batches of one group in one step."""

    def __init__(self, group: Group, defaults: Group, scaling: Scaling) -> None:
        check_moment_bits(group)  # which a user may have set
        self.group, self.defaults, self._scaling = group, defaults, scaling
        self.parameters: list[Tensor] = []
        self.batches: dict[Hashable, Batch] = {}
        # These run one at a time, so that there is only one parameter's copy.
        self.through_copies: list[Callable[[], None]] = []
        self._turns: dict[int, int] = {}

    def _new_batch(self, route: Route, device: torch.device) -> Batch:
        if route is Route.TRITON:
            return DeviceBatch(device_settings(self.group, self.defaults, self._scaling, device), prepare_triton)
        if gpu.is_capturing(device):
            raise UnsupportedError("fewbits: without Triton, a graph would replay one step's number and noise")
        settings = host_settings(self.group, self.defaults, self._scaling)
        if route is Route.LIBRARY:
            return NativeBatch(settings)
        prepare = partial(_adam_on_any_device.prepare_steps, device=device, compiled=self.group["compiled"])
        return DeviceBatch(settings, prepare)

    def _batch_for(self, route: Route, parameter: Tensor) -> Batch:
        """A device runs a batch's steps in no order, so a parameter that is listed again goes in a later one."""
        turn = self._turns[id(parameter)] = self._turns.get(id(parameter), 0) + 1
        key = route, parameter.device, turn
        if key not in self.batches:
            self.batches[key] = self._new_batch(route, parameter.device)
        return self.batches[key]

    @cached_property
    def _ordinary(self) -> NativeBatch:
        batch = self.batches["ordinary"] = NativeBatch(host_settings(self.group, self.defaults, self._scaling))
        return batch

    def add(self, route: Route, gradient: Tensor, parameter: Tensor, state: State) -> None:
        """A parameter that is added twice takes two steps, as in PyTorch."""
        self.parameters.append(parameter)
        if route is Route.LIBRARY and not has_codes(state) and not isinstance(parameter, DTensor):
            self._ordinary.add_ordinary(gradient, parameter, state)  # The binding checks these.
            return
        check_alike(gradient, parameter, state)
        gradient = placed_gradient(gradient, parameter)
        if has_codes(state) and needs_copy(gradient, parameter, state):
            alone = partial(self._new_batch, route, parameter.device)
            alone()  # which checks the settings before anything moves
            self.through_copies.append(partial(_step_through_copy, alone, gradient, parameter, state))
        else:
            self._batch_for(route, parameter).add(update_of(gradient, parameter, state))


def take_steps(plans: list[GroupPlan]) -> None:
    """Checks all of them before it changes anything."""
    torch.autograd.graph.increment_version([parameter for plan in plans for parameter in plan.parameters])
    batches = [batch for plan in plans for batch in plan.batches.values()]
    _take(batches, [step for plan in plans for step in plan.through_copies])
