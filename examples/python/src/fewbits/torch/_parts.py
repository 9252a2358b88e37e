"""Checks a parameter's tensors, and cuts them into the boxes that a kernel takes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from .._errors import Error, UnsupportedError
from .._shards import Box
from .._torch_memory import plain_tensor
from ._codes import CODES, as_rows, check_codes, code_placements, row_dimension
from ._placements import boxes_of, describe, is_in_mesh, local_of, placed_like
from ._settings import TRAINED
from ._state import MOMENTS, State, has_codes
from ._updates import Part, Update


def check_parameter(parameter: Tensor, place: int) -> None:
    """Before its values are first read, to choose a stream."""
    gradient: Any = parameter.grad
    if parameter.dtype not in TRAINED or gradient.dtype not in TRAINED or gradient.layout != torch.strided:
        raise UnsupportedError(
            f"fewbits: parameter {place} is {parameter.dtype} with a gradient of {gradient.dtype} and layout "
            f"{gradient.layout}; both must be fp32, bf16 or f16, and dense"
        )
    if parameter.is_cpu:
        plain_tensor(torch, local_of(parameter), True)


def _check_layout_of_codes(codes: list[Tensor], parameter: Tensor) -> None:
    expected = code_placements(parameter) if isinstance(parameter, DTensor) else None
    for x in codes:
        if getattr(x, "placements", None) != expected or not local_of(x).is_contiguous():
            raise Error("fewbits: 8-bit moments have other strides or placements than they need; use load_state_dict")


def check_alike(gradient: Tensor, parameter: Tensor, state: State) -> None:
    """The types, shapes and devices that a kernel relies on."""
    shape, device = parameter.shape, parameter.device
    codes = [state[name] for name in CODES] if has_codes(state) else []
    floats = [gradient, parameter] if codes else [gradient, parameter, state["exp_avg"], state["exp_avg_sq"]]
    for x in floats:
        if x.dtype not in TRAINED:
            raise UnsupportedError("fewbits: parameters, gradients and moments are fp32, bf16 or f16")
        if x.shape != shape:
            raise Error(f"fewbits: a gradient or a moment differs in shape from its parameter of {tuple(shape)}")
    if any(x.device != device for x in floats + codes):
        raise Error("fewbits: a gradient or a moment is on another device than its parameter")
    if codes:
        check_codes(codes, shape)
        _check_layout_of_codes(codes, parameter)


def placed_gradient(gradient: Tensor, parameter: Tensor) -> Tensor:
    """Placed like its parameter, on the ranks of that one's mesh."""
    return placed_like(parameter, gradient) if isinstance(parameter, DTensor) and is_in_mesh(parameter) else gradient


def needs_copy(gradient: Tensor, parameter: Tensor, state: State) -> bool:
    """Whether the gradient or the parameter is laid out otherwise than its 8-bit moments."""
    if isinstance(parameter, DTensor) and state[CODES[0]].placements != parameter.placements:
        return True
    return not (local_of(gradient).is_contiguous() and local_of(parameter).is_contiguous())


def _box_of(whole: Part, box: Box) -> Part:
    gradient, parameter, first, second = (x[box.slices] for x in whole[:4])
    # 8-bit moments have several boxes only along the first dimension.
    scales = None if whole.scales is None else whole.scales[box.slices[0]]
    return Part(gradient, parameter, first, second, scales, box.within)


def _as_one_part(tensors: Sequence[Tensor], shape: torch.Size) -> Part:
    """From a gradient, a parameter and its state. The whole parameter has `shape`."""
    gradient, parameter, first, second, *scales = tensors
    if scales and len(shape) > 2:
        gradient, parameter, first, second = (x.flatten(row_dimension(shape)) for x in tensors[:4])
    return Part(gradient, parameter, first, second, scales[0] if scales else None, None)


def _sharded_parts(gradient: Tensor, parameter: DTensor, state: State) -> list[Part]:
    coordinate = parameter.device_mesh.get_coordinate()
    if coordinate is None:
        return []
    names, shape = (CODES, as_rows(parameter.shape)) if has_codes(state) else (MOMENTS, parameter.shape)
    for name in names:
        state[name] = placed_like(parameter, state[name])
    local = _as_one_part(
        [local_of(x) for x in (gradient, parameter, *(state[name] for name in names))], parameter.shape
    )
    return [_box_of(local, box) for box in boxes_of(local.parameter.shape, shape, *describe(parameter, coordinate))]


def update_of(gradient: Tensor, parameter: Tensor, state: State) -> Update:
    """With a part for each box that this rank holds. The gradient is placed, and neither tensor needs a copy."""
    if isinstance(parameter, DTensor):
        parts = _sharded_parts(gradient, parameter, state)
    else:
        names = CODES if has_codes(state) else MOMENTS
        parts = [_as_one_part([gradient, parameter, *map(state.__getitem__, names)], parameter.shape)]
    return Update(state["step"], state["stream"] % 2**64, parts)
