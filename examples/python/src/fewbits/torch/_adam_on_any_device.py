"""Adam's step in PyTorch's own operations, with the library's arithmetic, noise and rounding."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .. import _native
from .._errors import Error
from .._options import Generator
from ._any_device import to_bf16, to_f16
from ._generators import Rows, draws_for, rows_of

# Elements at a time. Without a compiler, each takes about 100 bytes of temporaries.
PIECE = 2**23


def _fma(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """`a * b + c`, rounded once. Whether `lerp` or `addcmul` does that depends on the device."""
    if c.is_mps:  # which has no fp64
        return torch.addcmul(c, a, b)
    product, addend = a.double() * b.double(), c.double()
    total = product + addend
    addend_part = total - product
    error = (product - (total - addend_part)) + (addend - addend_part)
    patterns = total.view(torch.int64)
    # Rounding to odd keeps an inexact sum off fp32's ties.
    odd = patterns + ((patterns ^ error.view(torch.int64)) >> 63) | 1
    return torch.where(error.abs() > 0, odd, patterns).view(torch.float64).float()


def _sqrt(x: Tensor) -> Tensor:
    """Correctly rounded, which MKL's in fp32 is not."""
    return x.sqrt() if x.is_mps else x.double().sqrt().float()


def _interpolated(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    is_near = weight < 0.5
    return _fma(torch.where(is_near, weight, weight - 1), end - start, torch.where(is_near, start, end))


def _step_piece(tensors: list[Tensor], rows: Rows, numbers: Tensor, decoupled: bool, generator: Generator) -> None:
    # As tensors on the device, because PyTorch divides by a plain number through its reciprocal.
    factor, rate, decay, weight1, weight2, correction1, root_correction2, eps = numbers[:8].int().view(torch.float32)
    g, p, m, v = (x.float() for x in tensors)
    g, p = (g * factor, p - decay * p) if decoupled else (g * factor + decay * p, p)
    m, v = _interpolated(m, g, weight1), _interpolated(v, g * g, weight2)
    p = p - rate * (m / correction1) / (_sqrt(v) / root_correction2 + eps)
    for slot, (x, out) in enumerate(zip((p, m, v), tensors[1:], strict=True)):
        patterns = torch.where(x.isnan(), 0x7FC00000, x.view(torch.int32))
        if out.dtype == torch.float32:
            out.copy_(patterns.view(torch.float32))
            continue
        draws = draws_for(rows, numbers[8 + 2 * slot : 10 + 2 * slot], generator)
        out.copy_(to_f16(patterns, draws, slot == 2) if out.dtype == torch.float16 else to_bf16(patterns, draws))


@cache
def _compiled_step_piece() -> Callable[..., None]:
    return torch.compile(_step_piece, dynamic=True)


def _pieces(rows: Rows) -> Iterator[tuple[tuple[slice, slice], Rows]]:
    height = max(PIECE // max(rows.length, 1), 1)
    for top in range(0, len(rows.starts), height):
        for left in range(0, rows.length, PIECE):
            piece = Rows(rows.starts[top : top + height] + left, min(PIECE, rows.length - left), rows.start_on_blocks)
            yield (slice(top, top + height), slice(left, left + PIECE)), piece


def adam_steps(
    parts: list[Any], hyperparameters: Sequence[float], factor: float, group: dict[str, Any]
) -> tuple[int, Exception | None]:
    """`_native.adam_steps` for parts that hold tensors, except that an error leaves all of them as they were."""
    decoupled = bool(group["decoupled_weight_decay"])
    try:
        if any(x.shape != part[1].shape or x.device != part[1].device for part in parts for x in part[:4]):
            raise Error("fewbits: a gradient or a moment differs from its parameter in shape or device")
        listed = [_native.adam_numbers(decoupled, hyperparameters, factor, group["seed"], *part[4:6]) for part in parts]
    except Error as error:
        return 0, error
    # One copy to each device, since a copy waits for it.
    tables = {device: torch.tensor(listed, dtype=torch.int64, device=device) for device in {p[1].device for p in parts}}
    step_piece = _compiled_step_piece() if group["compiled"] else _step_piece
    for k, (*tensors, _, _, within) in enumerate(parts):
        shape, device = tensors[1].shape, tensors[1].device
        rows = rows_of(shape, within, device)
        matrices = [x.contiguous().view(len(rows.starts), rows.length) for x in tensors]
        for place, piece in _pieces(rows):
            step_piece([x[place].detach() for x in matrices], piece, tables[device][k], decoupled, group["generator"])
        for x, matrix in zip(tensors[1:], matrices[1:], strict=True):
            if not x.is_contiguous():
                x.copy_(matrix.view(shape))
    return len(parts), None
