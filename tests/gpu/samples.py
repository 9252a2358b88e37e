"""Values and arrangements of tensors to try."""

import torch
from fewbits import Within

# As fp32 patterns: zero, subnormals, the ends of f16, squares that overflow, the largest, infinity and NaNs.
EDGES = [0, 1, 0x7FFFFF, 0x33000000, 0x33800001, 0x387FFFFF, 0x477FE001, 0x477FFFFF, 0x5F800000, 0x60000000]
EDGES += [0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FFFFFFF]


def ordinary(shape, seed):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def varied(shape, seed):
    """A mixture of ordinary numbers, ones in and under the range of f16, edges, and any patterns."""
    random = torch.Generator().manual_seed(seed)

    def integers(low, high):
        return torch.randint(low, high, shape, generator=random)

    edges = torch.tensor(EDGES)[integers(0, len(EDGES))] - 2**31 * integers(0, 2)
    special = torch.where(integers(0, 2) == 0, edges, integers(-(2**31), 2**31)).int().view(torch.float32)
    return torch.where(integers(0, 4) == 0, special, ordinary(shape, seed) * 2.0 ** integers(-40, 18).clamp(max=16))


def in_buffer(start):
    """As a gradient in a flat buffer is."""

    def place(x):
        return torch.ones(start + x.numel() + 300, dtype=x.dtype)[start : start + x.numel()].view(x.shape).copy_(x)

    return place


def transposed(x):
    return x.mT.contiguous().mT


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)


def with_gaps(x):
    whole = torch.ones([2 * size + 1 for size in x.shape], dtype=x.dtype)
    return whole[(slice(1, None, 2),) * x.ndim].copy_(x)


ALIGNED = in_buffer(16)

# By name: the layout that a kernel should take, the shape, how a tensor is put in memory, and the box.
ARRANGEMENTS = {
    "whole": ("vectors", (3, 360), ALIGNED, None),
    "two programs": ("vectors", (8192 + 8,), ALIGNED, None),
    "odd count": ("unaligned", (7, 151), ALIGNED, None),
    "odd address": ("unaligned", (3, 360), in_buffer(1), None),
    "no dimension": ("unaligned", (), ALIGNED, None),
    "rows of a shard": ("vectors", (3, 40), ALIGNED, Within((9, 40), (2, 0))),
    "columns of a shard": ("vectors", (2, 3, 264), ALIGNED, Within((5, 7, 528), (1, 4, 264))),
    "odd columns": ("unaligned", (5, 35), ALIGNED, Within((5, 48), (0, 8))),
    "inside a block": ("strided", (4, 131), ALIGNED, Within((9, 131), (5, 0))),
    "odd pitch": ("strided", (4, 40), ALIGNED, Within((9, 131), (0, 0))),
    "narrow": ("strided", (70, 8), ALIGNED, Within((70, 16), (0, 8))),
    "across 2**32": ("vectors", (64,), ALIGNED, Within((2**33,), (2**32 - 32,))),
    "across 2**35": ("vectors", (64,), ALIGNED, Within((2**36,), (2**35 - 32,))),
    "far": ("strided", (3, 20), ALIGNED, Within((2**30, 2**32), (2**30 - 3, 2**32 - 21))),
    "transposed": ("strided", (45, 5), transposed, None),
    "channels last": ("strided", (2, 33, 2, 2), channels_last, None),
    "gaps": ("strided", (3, 34), with_gaps, None),
    "four dimensions": ("strided", (2, 2, 2, 32), ALIGNED, Within((3, 3, 3, 40), (1, 0, 1, 8))),
}
