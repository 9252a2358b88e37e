"""The parameters of a group that one kind of code steps together: the library, Triton, or PyTorch's operations."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._options import Within
from .._torch_memory import are_ordinary, plain_tensor, plain_tensors
from . import gpu
from ._settings import host_factor
from ._state import State
from ._updates import Settings, Update


class NativeBatch:
    """It keeps columns, which can be checked and exported without a loop in Python.

    A model may have thousands of parameters that take a microsecond each to step.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings, self._factor = settings, host_factor(settings)
        # For each parameter.
        self.counters: list[Tensor] = []
        self.updates: list[tuple[int, list[Within | None], bool]] = []  # the stream, the boxes, if it has codes
        # For each part: a gradient; and a parameter, its two moments and their scales, if they have any.
        self.gradients: list[Any] = []
        self.written: list[Tensor] = []

    def add(self, update: Update) -> None:
        counter, stream, parts = update
        self.counters.append(counter)
        self.updates.append((stream, [part.within for part in parts], any(part.scales is not None for part in parts)))
        self.gradients += [part.gradient for part in parts]
        self.written += [x for part in parts for x in part[1:5] if x is not None]

    def add_ordinary(self, gradient: Tensor, parameter: Tensor, state: State) -> None:
        """A quicker way, for a parameter that is whole and has no codes."""
        self.counters.append(state["step"])
        self.updates.append((state["stream"] % 2**64, [None], False))
        self.gradients.append(gradient)
        self.written += parameter, state["exp_avg"], state["exp_avg_sq"]

    def exported(self) -> tuple[Any, ...]:
        """As `_native.adam_steps` reads it."""
        given = self.settings
        shared = given.is_decoupled, given.hyperparameters, self._factor, given.seed, given.generator
        columns = self.counters, plain_tensors(torch, self.gradients, False), plain_tensors(torch, self.written, True)
        return *shared, self.updates, *(list(map(torch.to_dlpack, column)) for column in columns)


def _in_plain_memory(update: Update) -> Update:
    """The kernels take addresses, and so must refuse what the library would."""
    for x in (x for part in update.parts for x in part[1:5] if x is not None):
        plain_tensor(torch, x, is_written=True, is_for_cpu=False)
    gradients = (plain_tensor(torch, part.gradient, is_written=False, is_for_cpu=False) for part in update.parts)
    return update._replace(parts=[part._replace(gradient=x) for part, x in zip(update.parts, gradients, strict=True)])


def prepare_triton(updates: list[Update], settings: Settings) -> Callable[[], None]:
    tensors = [x for update in updates for part in update.parts for x in part[:5] if x is not None]
    return gpu.prepare_steps(updates if are_ordinary(torch, tensors) else [*map(_in_plain_memory, updates)], settings)


class DeviceBatch:
    """For one device. `prepare` does whatever can fail, and returns the function that takes the steps."""

    def __init__(self, settings: Settings, prepare: Callable[[list[Update], Settings], Callable[[], None]]) -> None:
        self._settings, self._prepare = settings, prepare
        self._updates: list[Update] = []

    def add(self, update: Update) -> None:
        self._updates.append(update)

    def prepared(self) -> Callable[[], None]:
        return self._prepare(self._updates, self._settings)
