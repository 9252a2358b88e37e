"""In a kernel: floats and their patterns, and stochastic rounding. Integers do the work, so no device differs."""

import triton
import triton.language as tl

MAGNITUDE = tl.constexpr(0x7FFFFFFF)
INFINITY = tl.constexpr(0x7F800000)
QUIET_NAN = tl.constexpr(0x7FC00000)


@triton.jit
def bits(x: tl.tensor) -> tl.tensor:
    return x.to(tl.int32, bitcast=True)


@triton.jit
def from_bits(patterns: tl.tensor) -> tl.tensor:
    return patterns.to(tl.float32, bitcast=True)


@triton.jit
def is_finite(x: tl.tensor) -> tl.tensor:
    return tl.abs(x) < float("inf")


@triton.jit
def square_root(x: tl.tensor) -> tl.tensor:
    """Correctly rounded. On AMD's devices, Triton 3.6's `sqrt_rn` is wrong for the smallest numbers."""
    return tl.sqrt(x.to(tl.float64)).to(tl.float32) if tl.target_info.is_hip() else tl.sqrt_rn(x)


@triton.jit
def widened(x: tl.tensor) -> tl.tensor:
    """To fp32, exactly."""
    if x.dtype == tl.bfloat16:
        x = from_bits(x.to(tl.int16, bitcast=True).to(tl.int32) << 16)
    return x.to(tl.float32)


@triton.jit
def to_bf16(patterns: tl.tensor, draws: tl.tensor) -> tl.tensor:
    """From fp32 patterns whose NaNs have 16 low zeros. A draw under those bits makes its complement carry."""
    return (patterns + (draws ^ 0xFFFF) >> 16).to(tl.int16).to(tl.bfloat16, bitcast=True)


@triton.jit
def to_f16(patterns: tl.tensor, draws: tl.tensor, keeps_tiny: tl.constexpr) -> tl.tensor:
    """As `_any_device.to_f16`, in 32 bits."""
    size = (patterns & MAGNITUDE).to(tl.uint32)
    field = tl.minimum(size >> 23, 113).to(tl.uint32)
    units = tl.minimum(size, 143 << 23).to(tl.uint32) + (1 << 23) - (field << 23) << 4
    places = tl.minimum(114 - field, 30).to(tl.uint32)
    under_half = (tl.full((), 1, tl.uint32) << places - 1) - 1
    fixed_point = (units + under_half + (units >> places & 1) >> places).to(tl.int32)
    codes = tl.where(size > INFINITY, 0x7E00, fixed_point + (draws ^ 0xFFFF) >> 16) | patterns >> 31 << 15
    if keeps_tiny:
        codes = tl.where((codes == 0) & (patterns != 0), 1, codes)
    return codes.to(tl.int16).to(tl.float16, bitcast=True)
