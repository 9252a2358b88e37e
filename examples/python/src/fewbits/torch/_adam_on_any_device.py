"""Adam's step in PyTorch's own operations, with the library's arithmetic, noise and rounding."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeAlias

import torch
from torch import Tensor

from .. import _native
from .._options import Generator, Within
from ._any_device import to_bf16, to_f16
from ._generators import Rows, draws_for, rows_of

# Elements at a time. Without a compiler, each takes about 100 bytes of temporaries.
PIECE = 2**23
_LARGEST_F16 = 65504.0

# A parameter's counter, new count, stream and parts. A part is a gradient, a parameter and two moments, with their box.
Update: TypeAlias = tuple[Tensor, int, int, list[tuple[list[Tensor], Within | None]]]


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


def _moments(m: Tensor, v: Tensor, g: Tensor, weight1: Tensor, weight2: Tensor) -> tuple[Tensor, Tensor]:
    """Where a finite gradient leaves `v` NaN or infinite, the weight comes before the square, and infinity stays."""
    usual = _interpolated(v, g * g, weight2)
    overflowed = g.isfinite() & ~usual.isfinite()
    v = torch.where(overflowed, torch.where(v.isposinf(), v, (1 - weight2) * v + weight2 * g * g), usual)
    return torch.where(overflowed & v.isposinf(), 0.0, _interpolated(m, g, weight1)), v


def _step_piece(tensors: list[Tensor], rows: Rows, numbers: Tensor, decoupled: bool, generator: Generator) -> None:
    # As tensors on the device, because PyTorch divides by a plain number through its reciprocal.
    factor, rate, decay, weight1, weight2, correction1, root_correction2, eps = numbers[:8].int().view(torch.float32)
    g, p, m, v = (x.float() for x in tensors)
    g, p = (g * factor, p - decay * p) if decoupled else (g * factor + decay * p, p)
    m, v = _moments(m, v, g, weight1, weight2)
    p = p - rate * (m / correction1) / (_sqrt(v) / root_correction2 + eps)
    if tensors[2].dtype == torch.float16:
        m = torch.where(m.isfinite(), m.clamp(-_LARGEST_F16, _LARGEST_F16), m)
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


def _step_part(
    tensors: list[Tensor], within: Within | None, numbers: Tensor, decoupled: bool, generator: Generator, compiled: bool
) -> None:
    step_piece = _compiled_step_piece() if compiled else _step_piece
    shape = tensors[1].shape
    rows = rows_of(shape, within, tensors[1].device)
    matrices = [x.contiguous().view(len(rows.starts), rows.length) for x in tensors]
    for place, piece in _pieces(rows):
        step_piece([x[place].detach() for x in matrices], piece, numbers, decoupled, generator)
    for x, matrix in zip(tensors[1:], matrices[1:], strict=True):
        if not x.is_contiguous():
            x.copy_(matrix.view(shape))


def adam_steps(
    updates: list[Update],
    decoupled: bool,
    hyperparameters: Sequence[float],
    factor: float,
    seed: int,
    generator: Generator,
    compiled: bool,
) -> None:
    """`_native.adam_steps` for one batch."""
    listed = [_native.adam_numbers(decoupled, hyperparameters, factor, seed, *update[1:3]) for update in updates]
    # One copy to each device, since a copy waits for it.
    devices = {tensors[1].device for *_, parts in updates for tensors, _ in parts}
    tables = {device: torch.tensor(listed, dtype=torch.int64, device=device) for device in devices}
    for k, (counter, step, _, parts) in enumerate(updates):
        for tensors, within in parts:
            _step_part(tensors, within, tables[tensors[1].device][k], decoupled, generator, compiled)
        counter.fill_(step)
