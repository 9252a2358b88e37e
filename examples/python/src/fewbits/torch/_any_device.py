"""The library's stochastic rounding in PyTorch's own integer operations, for tensors that its kernels cannot reach."""

import torch
from torch import Tensor

# The tests set it, to take this path on the CPU too.
is_forced = False

_MAGNITUDE = 0x7FFFFFFF
_INFINITY = 0x7F800000


def serves(x: Tensor) -> bool:
    return is_forced or not x.is_cpu


def to_bf16(patterns: Tensor, draws: Tensor) -> Tensor:
    """From fp32 patterns. A draw's complement carries out of the low 16 bits exactly when the draw is under them."""
    is_nan = patterns & _MAGNITUDE > _INFINITY
    carried = torch.where(is_nan, patterns & ~0xFFFF | 0x00400000, patterns) + (draws ^ 0xFFFF)
    return (carried >> 16).short().view(torch.bfloat16)


def to_f16(patterns: Tensor, draws: Tensor, keeps_tiny: bool = False) -> Tensor:
    """From fp32 patterns whose NaN is the quiet one. With `keeps_tiny`, only 0 gives 0."""
    size = (patterns & _MAGNITUDE).long()
    # 113 is the exponent field of f16's least normal number, and 143 that of its infinity. Each field under 113 loses
    # one more place, which leaves a code and 16 bits of fraction.
    field = (size >> 23).clamp(max=113)
    units = size.clamp(max=143 << 23) - (field - 1 << 23) << 4
    places = (114 - field).clamp(max=40)
    fixed_point = units + ((torch.ones_like(places) << places - 1) - 1) + (units >> places & 1) >> places
    codes = torch.where(size > _INFINITY, 0x7E00, fixed_point + (draws ^ 0xFFFF) >> 16) | patterns >> 31 << 15
    if keeps_tiny:
        codes = torch.where((codes == 0) & (patterns != 0), 1, codes)
    return codes.short().view(torch.float16)
