"""Copies a parameter, its gradient and its state into the plain fp32 tensors that an optimizer class steps."""

import copy
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from .._errors import UnsupportedError
from .._torch_memory import is_wrapper
from ._placements import local_of, placed_like, whole_of
from ._state import State

_STEPPED = (torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128)


def _check_plain(x: Tensor, name: str) -> None:
    local = local_of(x)
    if is_wrapper(torch, local) and not hasattr(local, "wait"):  # A collective's result is waited for when it is read.
        kind = type(local).__name__
        raise UnsupportedError(f"fewbits: {name} is a {kind}; only plain tensors and DTensors can be stepped")


def check_parameter(parameter: Tensor, place: int) -> None:
    """For one that has a gradient, at `place` in its optimizer."""
    if parameter.dtype not in _STEPPED or parameter.layout != torch.strided:
        raise UnsupportedError(
            f"fewbits: parameter {place} is {parameter.dtype} with layout {parameter.layout}; it must be dense, and "
            "bf16, fp32, fp64, complex64 or complex128. For f16, use fewbits.torch.Adam or AdamW"
        )
    if isinstance(parameter, DTensor) and any(each.is_partial() for each in parameter.placements):
        raise UnsupportedError(f"fewbits: parameter {place} has a partial placement")
    gradient: Any = parameter.grad
    _check_plain(parameter, f"parameter {place}")
    _check_plain(gradient, f"the gradient of parameter {place}")


def working_dtype(parameter: Tensor) -> torch.dtype:
    return torch.float32 if parameter.dtype == torch.bfloat16 else parameter.dtype


def has_shape_of(parameter: Tensor, value: Any) -> bool:
    """Whether an entry of a state has an element for each of the parameter's. A scalar, such as `step`, never has."""
    return isinstance(value, Tensor) and value.layout == torch.strided and value.shape == parameter.shape != ()


class WorkingCopy:
    """Shares no memory with the parameter or its state, so a step that fails leaves both as they were.

    Of a DTensor it holds this rank's shard, or with `is_whole` all of it, which every rank of the mesh must gather
    together. The class never sees a DTensor: PyTorch's Adafactor would take a shard's norm for the whole one.
    """

    def __init__(self, parameter: Tensor, is_whole: bool) -> None:
        self._original, self._is_whole = parameter, is_whole
        values = self._plain(parameter.detach()).to(working_dtype(parameter), copy=True)
        self.parameter = torch.nn.Parameter(values, parameter.requires_grad)
        # Some classes read marks that a model puts on its parameters.
        vars(self.parameter).update({name: mark for name, mark in vars(parameter).items() if name[0] != "_"})
        self.parameter.grad = self._copied(parameter.grad, values.dtype)

    def _plain(self, x: Tensor) -> Tensor:
        return whole_of(x) if self._is_whole else local_of(placed_like(self._original, x))

    def _copied(self, x: Any, dtype: torch.dtype) -> Tensor:
        if not has_shape_of(self._original, x):
            return whole_of(x).to(dtype, copy=True)
        # With the parameter's strides, which fused kernels take for granted.
        return torch.empty_like(self.parameter, dtype=dtype).copy_(self._plain(x))

    def _widened(self, value: Any) -> Any:
        if value is self._original:
            return self.parameter.detach()
        if not isinstance(value, Tensor):
            return copy.deepcopy(value)
        is_narrow = value.dtype == self._original.dtype == torch.bfloat16
        return self._copied(value, torch.float32 if is_narrow else value.dtype)

    def widened(self, state: State) -> State:
        """A copy of the parameter's state, for the class to step."""
        return {name: self._widened(value) for name, value in state.items()}

    def placed(self, x: Tensor) -> Tensor:
        """A tensor of the working copy's shape, sharded as the parameter is. Nothing is communicated."""
        original, x = self._original, x.detach()
        if not isinstance(original, DTensor):
            return x
        # A shard is cloned, since a view would keep the whole tensor alive.
        local = local_of(placed_like(original, x)).clone() if self._is_whole else x
        mesh, placements = original.device_mesh, original.placements
        return DTensor.from_local(local, mesh, placements, shape=original.shape, stride=original.stride())

    def _placed_entry(self, name: Any, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        _check_plain(value, f"the state's {name!r}")
        if value.layout == torch.strided and value.device == self.parameter.device and value.is_set_to(self.parameter):
            return self._original
        # A small tensor is cloned, since it may be a view of a large one.
        return self.placed(value) if has_shape_of(self.parameter, value) else value.detach().clone()

    def placed_state(self, state: State) -> State:
        """The state that the class returned, sharded as the parameter is, and not yet rounded."""
        return {name: self._placed_entry(name, value) for name, value in state.items()}
