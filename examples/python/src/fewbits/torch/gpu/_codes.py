"""In a kernel: 8-bit moments, a tile at a time. No minimum or maximum here can meet a NaN."""

import triton
import triton.language as tl

from ._floats import MAGNITUDE, bits, from_bits, is_finite

_LARGEST = tl.constexpr(0x7F7FFFFF)
_LEAST_RATIO, _LARGEST_RATIO = tl.constexpr(127 - 40 << 23), tl.constexpr(127 + 40 << 23)


@triton.jit
def _gap(low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return (high - low) // 255 + 1


@triton.jit
def _level(codes: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.minimum(low + codes * _gap(low, high), high)


@triton.jit
def _rough_root(patterns: tl.tensor) -> tl.tensor:
    return from_bits((patterns >> 1) + (127 << 22))


@triton.jit
def _nearest(x: tl.tensor) -> tl.tensor:
    """For sizes under 2**22. The sum with 1.5 * 2**23 has no fraction."""
    return bits(x + 12582912.0) - 0x4B400000


@triton.jit
def _unsigned_minimum(patterns: tl.tensor, limit: tl.tensor) -> tl.tensor:
    return tl.where(patterns < 0, limit, tl.minimum(patterns, limit))


@triton.jit
def load_scales(pointers: tl.tensor, has_block: tl.tensor) -> tl.tuple:
    """Three columns of fp32 patterns, from a pointer for each block."""
    low, high, ratio = tl.load(pointers, has_block), tl.load(pointers + 1, has_block), tl.load(pointers + 2, has_block)
    return low[:, None], high[:, None], ratio[:, None]


@triton.jit
def store_scales(pointers: tl.tensor, scales: tl.tuple, has_block: tl.tensor) -> None:
    tl.debug_barrier()  # Many threads read a block's scales, and one writes them.
    k = tl.arange(0, 4)[None, :]
    together = tl.where(k == 0, scales[0], tl.where(k == 1, scales[1], scales[2]))
    tl.store(pointers[:, None] + k, together, has_block[:, None] & (k < 3))


@triton.jit
def decoded(first: tl.tensor, second: tl.tensor, scales: tl.tuple) -> tl.tuple:
    """The two moments. The scales may be any patterns."""
    high = _unsigned_minimum(scales[1], _LARGEST)
    low = _unsigned_minimum(scales[0], high)
    ratio = from_bits(_unsigned_minimum(scales[2], _LARGEST_RATIO))
    level = _level(second.to(tl.int32), low, high)
    return first.to(tl.float32) * tl.div_rn(ratio, 127.0) * _rough_root(level), from_bits(level)


@triton.jit
def encoded(m: tl.tensor, v: tl.tensor, dither: tl.tensor, has_element: tl.tensor) -> tl.tuple:
    """The arguments of `decoded`."""
    counts = has_element & is_finite(m) & (bits(v).to(tl.uint32) <= _LARGEST)
    m, patterns = tl.where(counts, m, 0.0), tl.where(counts, bits(v), 0)
    high = tl.max(patterns, 1, keep_dims=True)
    least = tl.min(tl.where(has_element, patterns, _LARGEST), 1, keep_dims=True)
    low = tl.minimum(tl.maximum(tl.maximum(least, high - (32 << 23)), 1), high)
    steps = tl.maximum(patterns - low, 0).to(tl.float32) * tl.div_rn(16384.0, _gap(low, high).to(tl.float32))
    second = tl.minimum(_nearest(steps) + (dither >> 2) >> 14, 255)
    ratios = tl.minimum(tl.maximum(tl.div_rn(m, _rough_root(_level(second, low, high))), -(2.0**40)), 2.0**40)
    ratio = tl.maximum(tl.max(bits(ratios) & MAGNITUDE, 1, keep_dims=True), _LEAST_RATIO)
    first = _nearest(ratios * tl.div_rn(32512.0, from_bits(ratio))) + (dither & 255) >> 8
    return first.to(tl.int8), second.to(tl.uint8), (low, high, ratio)
