"""Takes the steps of an optimizer's parameters, all of them or none, by the library's kernel or on their own device."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from .. import _native
from .._errors import Error, UnsupportedError
from .._options import Generator, Within, thread_count
from .._torch_memory import plain_tensor, plain_tensors
from . import _adam_on_any_device, _any_device
from ._adam_on_any_device import Update
from ._interrupts import holding_interrupts
from ._placements import boxes_of, describe, placed_like
from ._settings import TRAINED
from ._state import MOMENTS, State


def check_parameter(parameter: Tensor, place: int) -> None:
    """Before its values are first read, to choose a stream."""
    gradient: Any = parameter.grad
    if parameter.dtype not in TRAINED or gradient.dtype not in TRAINED or gradient.layout != torch.strided:
        raise UnsupportedError(
            f"fewbits: parameter {place} is {parameter.dtype} with a gradient of {gradient.dtype} and layout "
            f"{gradient.layout}; both must be fp32, bf16 or f16, and dense"
        )
    if not _any_device.serves(parameter):
        plain_tensor(torch, parameter.to_local() if isinstance(parameter, DTensor) else parameter, True)


def _check_alike(tensors: Sequence[Tensor]) -> None:
    """A gradient, a parameter and two moments. The binding checks those that it is given."""
    parameter = tensors[1]
    if any(x.dtype not in TRAINED for x in tensors):
        raise UnsupportedError("fewbits: parameters, gradients and moments are fp32, bf16 or f16")
    if any(x.shape != parameter.shape for x in tensors):
        raise Error(f"fewbits: a gradient or a moment differs in shape from its parameter of {tuple(parameter.shape)}")


def _sharded_parts(parameter: DTensor, state: State) -> list[tuple[list[Tensor], Within | None]]:
    """One for each box that this rank holds."""
    _check_alike([parameter.grad, parameter, *(state[name] for name in MOMENTS)])
    coordinate = parameter.device_mesh.get_coordinate()
    if coordinate is None:
        return []
    boxes = boxes_of(parameter.to_local().shape, parameter.shape, *describe(parameter, coordinate))
    for name in MOMENTS:
        state[name] = placed_like(parameter, state[name])
    tensors = [placed_like(parameter, parameter.grad), parameter, *(state[name] for name in MOMENTS)]
    # A collective may still be under way.
    local = [each.wait() if hasattr(each, "wait") else each for each in map(DTensor.to_local, tensors)]
    return [([x[box.slices] for x in local], box.within) for box in boxes]


class Batch:
    """The parameters of one group that take one path.

    They are kept in columns, which can be checked and exported without a loop in Python. A model may have thousands of
    parameters that take a microsecond each to step.
    """

    def __init__(self, settings: tuple[bool, list[float], float, int, Generator], is_compiled: bool = False) -> None:
        # Whether decay is decoupled, the hyperparameters, the gradients' factor, the seed and the generator.
        self.settings, self.is_compiled = settings, is_compiled
        # For each parameter.
        self.parameters: list[Tensor] = []
        self.counters: list[Tensor] = []
        self.updates: list[tuple[int, int, list[Within | None]]] = []  # the new count, the stream, each part's box
        # For each part: a gradient, and a parameter with its two moments.
        self.gradients: list[Any] = []
        self.written: list[Tensor] = []

    def add(self, parameter: Tensor, state: State, step: int) -> None:
        boxes: list[Within | None] = [None]
        if isinstance(parameter, DTensor):
            parts = _sharded_parts(parameter, state)
            boxes = [box for _, box in parts]
            self.gradients += [tensors[0] for tensors, _ in parts]
            self.written += [x for tensors, _ in parts for x in tensors[1:]]
        else:
            self.gradients.append(parameter.grad)
            self.written += parameter, state["exp_avg"], state["exp_avg_sq"]
        self.parameters.append(parameter)
        self.counters.append(state["step"])
        self.updates.append((step, state["stream"] % 2**64, boxes))

    def exported(self) -> tuple[Any, ...]:
        """As `_native.adam_steps` reads it."""
        columns = self.counters, plain_tensors(torch, self.gradients, False), plain_tensors(torch, self.written, True)
        return *self.settings, self.updates, *(list(map(torch.to_dlpack, column)) for column in columns)

    def on_device(self) -> list[Update]:
        parts = zip(self.gradients, *(self.written[k::3] for k in range(3)), strict=True)
        return [
            (counter, step, stream, [(_detached(next(parts)), box) for box in boxes])
            for counter, (step, stream, boxes) in zip(self.counters, self.updates, strict=True)
        ]


def _detached(tensors: Sequence[Tensor]) -> list[Tensor]:
    _check_alike(tensors)
    if any(x.device != tensors[1].device for x in tensors):
        raise Error("fewbits: a gradient or a moment is on another device than its parameter")
    if tensors[1].is_cuda and torch.cuda.is_current_stream_capturing():
        raise UnsupportedError("fewbits: a graph would replay one step's number and noise; step outside the capture")
    return [x.detach() for x in tensors]


def take_steps(native: list[Batch], others: list[Batch]) -> None:
    """The library counts the steps too, in one call, so that no exception comes between a step and its count."""
    exported, updates = [batch.exported() for batch in native], [batch.on_device() for batch in others]
    torch.autograd.graph.increment_version([parameter for batch in native + others for parameter in batch.parameters])
    with holding_interrupts() if others else nullcontext():
        _native.adam_steps(exported, {"threads": thread_count(torch)})
        for batch, own in zip(others, updates, strict=True):
            _adam_on_any_device.adam_steps(own, *batch.settings, batch.is_compiled)
