"""Adam's step in PyTorch's own operations, with the library's arithmetic, noise and rounding."""

from collections.abc import Callable, Iterator
from functools import cache

import torch
from torch import Tensor

from .. import _native
from .._options import Generator
from .._training import MOMENT_BLOCK
from . import _codes_on_any_device
from ._any_device import to_bf16, to_f16
from ._generators import Rows, draws_for, rows_of
from ._settings import host_factor
from ._updates import Part, Settings, Update

# Elements at a time, in whole blocks of 8-bit moments. Without a compiler, each takes about 100 bytes of temporaries.
PIECE = 2**23
_LARGEST_F16 = 65504.0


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


def _store(x: Tensor, out: Tensor, draws: Callable[[], Tensor], keeps_tiny: bool = False) -> None:
    patterns = torch.where(x.isnan(), 0x7FC00000, x.view(torch.int32))
    if out.dtype == torch.float32:
        out.copy_(patterns.view(torch.float32))
    else:
        out.copy_(to_f16(patterns, draws(), keeps_tiny) if out.dtype == torch.float16 else to_bf16(patterns, draws()))


def _step_piece(tensors: list[Tensor], rows: Rows, numbers: Tensor, decoupled: bool, generator: Generator) -> None:
    """A gradient, a parameter and two moments as matrices, and then the scales of 8-bit moments."""

    def draws_of(slot: int) -> Callable[[], Tensor]:
        return lambda: draws_for(rows, numbers[8 + 2 * slot : 10 + 2 * slot], generator)

    # As tensors on the device, because PyTorch divides by a plain number through its reciprocal.
    factor, rate, decay, weight1, weight2, correction1, root_correction2, eps = numbers[:8].int().view(torch.float32)
    largest_code = numbers[14].float()
    gradient, parameter, first, second, *scales = tensors
    g, p = gradient.float(), parameter.float()
    m, v = _codes_on_any_device.decode(tensors[2:], largest_code) if scales else (first.float(), second.float())
    g, p = (g * factor, p - decay * p) if decoupled else (g * factor + decay * p, p)
    m, v = _moments(m, v, g, weight1, weight2)
    _store(p - rate * (m / correction1) / (_sqrt(v) / root_correction2 + eps), parameter, draws_of(0))
    if scales:
        _codes_on_any_device.encode(m, v, draws_of(2)(), tensors[2:], largest_code)
        return
    if first.dtype == torch.float16:
        m = torch.where(m.isfinite(), m.clamp(-_LARGEST_F16, _LARGEST_F16), m)
    _store(m, first, draws_of(1))
    _store(v, second, draws_of(2), keeps_tiny=True)


@cache
def _compiled_step_piece() -> Callable[..., None]:
    return torch.compile(_step_piece, dynamic=True)


def _pieces(rows: Rows) -> Iterator[tuple[tuple[slice, slice], Rows]]:
    height = max(PIECE // max(rows.length, 1), 1)
    for top in range(0, len(rows.starts), height):
        for left in range(0, rows.length, PIECE):
            piece = Rows(rows.starts[top : top + height] + left, min(PIECE, rows.length - left), rows.start_on_blocks)
            yield (slice(top, top + height), slice(left, left + PIECE)), piece


def _rows_of(part: Part) -> Rows:
    """With 8-bit moments they are the part's own rows, in each of which the blocks start again."""
    shape = part.parameter.shape
    runs = rows_of(shape, part.within, part.parameter.device)
    if part.scales is None:
        return runs
    starts = runs.starts[:, None] + torch.arange(0, runs.length, shape[-1], device=runs.starts.device)
    return Rows(starts.flatten(), shape[-1], runs.start_on_blocks and shape[-1] % 8 == 0)


def _step_part(part: Part, numbers: Tensor, settings: Settings, compiled: bool) -> None:
    step_piece = _compiled_step_piece() if compiled else _step_piece
    tensors, rows = [x.detach() for x in part[:4]], _rows_of(part)
    matrices = [x.contiguous().view(len(rows.starts), rows.length) for x in tensors]
    for (lines, columns), piece in _pieces(rows):
        pieces = [x[lines, columns].detach() for x in matrices]
        if part.scales is not None:
            blocks = slice(columns.start // MOMENT_BLOCK, columns.stop // MOMENT_BLOCK)
            pieces.append(part.scales.flatten(0, -3)[lines, blocks].detach())
        step_piece(pieces, piece, numbers, settings.is_decoupled, settings.generator)
    for x, matrix in zip(tensors[1:], matrices[1:], strict=True):
        if not x.is_contiguous():
            x.copy_(matrix.view(x.shape))


def prepare_steps(
    updates: list[Update], settings: Settings, device: torch.device, compiled: bool
) -> Callable[[], None]:
    """As `gpu.prepare_steps`, but the counters and the settings are on the host."""
    shared = settings.is_decoupled, [*map(float, settings.hyperparameters)], host_factor(settings), settings.seed

    def take_steps() -> None:
        # Only now are the counts known, if a parameter is listed twice.
        listed = [_native.adam_numbers(*shared, int(update.counter) + 1, update.stream) for update in updates]
        # One copy, since a copy waits for the device.
        table = torch.tensor([[*each, _codes_on_any_device.LARGEST_CODE] for each in listed], device=device)
        for update, numbers in zip(updates, table, strict=True):
            for part in update.parts:
                _step_part(part, numbers, settings, compiled)
            update.counter.add_(1)

    return take_steps
