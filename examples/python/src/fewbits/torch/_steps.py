"""Gathers the steps of an optimizer's parameters into batches, and takes all of them or none."""

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from enum import Enum, auto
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
from ._parts import check_alike, needs_copy
from ._placements import copy_like, local_of, placed_like
from ._state import State, has_codes
from ._updates import Settings

Batch: TypeAlias = NativeBatch | DeviceBatch


class Route(Enum):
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


def _step_through_copy(batch: Batch, gradient: Tensor, parameter: Tensor, state: State) -> None:
    copies = [copy_like(state[CODES[0]], x, x.dtype) for x in (gradient, parameter)]
    batch.add(copies[0], copies[1], state)
    _take([batch], [])
    parameter.copy_(placed_like(parameter, copies[1]))


class Step:
    """One call of `Optimizer.step`. `launchers` are the optimizer's own, and keep their tables between calls."""

    def __init__(self, launchers: dict[Hashable, gpu.AdamLauncher]) -> None:
        self._launchers = launchers
        self._parameters: list[Tensor] = []
        self._batches: dict[Hashable, Batch] = {}
        # These run one at a time, so that there is only one parameter's copy.
        self._through_copies: list[Callable[[], None]] = []
        self._times_listed: dict[int, int] = {}

    def start_group(self, number: int, settings_for: Callable[[torch.device | None], Settings], compiled: bool) -> None:
        """For the parameters that follow. `settings_for(None)` has only numbers on the host."""
        self._group, self._settings_for, self._is_compiled = number, settings_for, compiled

    def _new_batch(self, key: Hashable, route: Route, device: torch.device) -> Batch:
        if route is Route.LIBRARY:
            return NativeBatch(self._settings_for(None))
        if route is Route.TRITON:
            if key not in self._launchers:
                self._launchers[key] = gpu.AdamLauncher()
            return DeviceBatch(self._settings_for(device), device, self._launchers[key])
        if gpu.is_capturing(device):
            raise UnsupportedError("fewbits: without Triton, a graph would replay one step's number and noise")
        return DeviceBatch(self._settings_for(None), device, compiled=self._is_compiled)

    def has(self, state: State) -> bool:
        return id(state) in self._times_listed

    def add(self, route: Route, parameter: Tensor, state: State) -> None:
        """A parameter that is listed twice takes two steps, as in PyTorch."""
        repeat = self._times_listed[id(state)] = self._times_listed.get(id(state), 0) + 1
        self._parameters.append(parameter)
        gradient, device = parameter.grad, parameter.device
        assert gradient is not None
        if isinstance(parameter, DTensor):
            check_alike(gradient, parameter, state)
            if parameter.device_mesh.get_coordinate() is not None:
                gradient = placed_like(parameter, gradient)
        if has_codes(state) and needs_copy(gradient, parameter, state):
            check_alike(gradient, parameter, state)
            alone = self._new_batch((id(parameter), repeat), route, device)
            self._through_copies.append(partial(_step_through_copy, alone, gradient, parameter, state))
            return
        key = self._group, route, device, repeat
        if (batch := self._batches.get(key)) is None:
            batch = self._batches[key] = self._new_batch(key, route, device)
        batch.add(gradient, parameter, state)

    def take(self) -> None:
        torch.autograd.graph.increment_version(self._parameters)
        _take(list(self._batches.values()), self._through_copies)
