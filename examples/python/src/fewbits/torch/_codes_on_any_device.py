"""The library's 8-bit moments in PyTorch's own operations. docs/reference/numerics.md has the formulas.

`codes` are two matrices, and scales of [rows, blocks, 3]. `largest_code` is `LARGEST_CODE` as a tensor on their device.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._training import MOMENT_BLOCK

LARGEST_CODE = 127

_LARGEST_FP32 = 0x7F7FFFFF
_OCTAVE = 1 << 23
_LARGEST_RATIO = 40  # as a power of two, whose reciprocal is the least


def _in_blocks(x: Tensor, padding: float = 0) -> Tensor:
    return torch.nn.functional.pad(x, (0, -x.shape[1] % MOMENT_BLOCK), value=padding).unflatten(1, (-1, MOMENT_BLOCK))


def _in_rows(blocks: Tensor, like: Tensor) -> Tensor:
    return blocks.flatten(1)[:, : like.shape[1]]


def _as_float(patterns: Tensor) -> Tensor:
    return patterns.int().view(torch.float32)


def _gap(low: Tensor, high: Tensor) -> Tensor:
    return (high - low) // 255 + 1


def _second_pattern(code: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return torch.minimum(low + code * _gap(low, high), high)


def _root(patterns: Tensor) -> Tensor:
    return _as_float((patterns >> 1) + 127 * _OCTAVE // 2)


def decode(codes: Sequence[Tensor], largest_code: Tensor) -> tuple[Tensor, Tensor]:
    first, second, scales = codes
    low, high, ratio = (scales.contiguous().view(torch.int32).long() & 0xFFFFFFFF).split(1, -1)
    high = high.clamp(max=_LARGEST_FP32)
    patterns = _second_pattern(_in_blocks(second.int()), torch.minimum(low, high), high)
    unit = _as_float(ratio.clamp(max=(127 + _LARGEST_RATIO) * _OCTAVE)) / largest_code
    return _in_rows(_in_blocks(first.float()) * unit * _root(patterns), first), _in_rows(_as_float(patterns), first)


def encode(m: Tensor, v: Tensor, draws: Tensor, codes: Sequence[Tensor], largest_code: Tensor) -> None:
    patterns = v.view(torch.int32)
    is_kept = m.isfinite() & (patterns >= 0) & (patterns <= _LARGEST_FP32)
    m, patterns, dither = torch.where(is_kept, m, 0.0), torch.where(is_kept, patterns, 0), _in_blocks(draws ^ 0xFFFF)

    high = _in_blocks(patterns).amax(-1, keepdim=True).long()
    low = _in_blocks(patterns, _LARGEST_FP32).amin(-1, keepdim=True)
    low = torch.minimum(torch.maximum(low, high - 32 * _OCTAVE).clamp(min=1), high)
    fixed_point = (_in_blocks(patterns) - low).clamp(min=0).float() * (2**14 / _gap(low, high).float())
    second = (fixed_point.round().int() + (dither >> 2) >> 14).clamp(max=255)

    ratios = (_in_blocks(m) / _root(_second_pattern(second, low, high))).clamp(-(2**_LARGEST_RATIO), 2**_LARGEST_RATIO)
    largest = ratios.abs().amax(-1, keepdim=True).clamp(min=2**-_LARGEST_RATIO)
    first = (ratios * (256 * largest_code / largest)).round().int() + (dither & 255) >> 8

    codes[0].copy_(_in_rows(first, m))
    codes[1].copy_(_in_rows(second, m))
    codes[2].copy_(torch.cat([_as_float(low), _as_float(high), largest], -1))
