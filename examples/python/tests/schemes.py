"""One scheme of every kind, for the tests of operators and of gradients."""

import fewbits as fb
import torch

# A code type, and a function that makes a scheme whose parameters are still to be chosen.
SCHEMES = {
    "tensor": ("uint8", lambda: fb.per_tensor("fp32", "uint8")),
    "channel": ("int8", lambda: fb.per_channel("bf16", axis=0)),
    "token": ("e4m3fn", lambda: fb.per_token()),
    "block": ("int4", lambda: fb.per_block("fp32", size=32)),
    "packed zero points": ("uint4", lambda: fb.per_block("f16", "uint4", size=3, axis=0)),
    "tile": ("int2", lambda: fb.per_tile(torch.float32, torch.int32, rows=4, columns=16)),
    "float zero points": ("uint4", lambda: fb.per_block("f16", "f16", size=32)),
    "offsets": ("uint4", lambda: fb.Scheme(fb.by_block(-1, 32), "f16", offsets="f16")),
    "code book": ("uint4", lambda: fb.Scheme(fb.by_block(-1, 64), code_book=fb.NF4)),
    "mxfp6": ("e2m3fn", lambda: fb.mx()),
    "mxint8": ("int8", lambda: fb.mx(rule="ceil")),
    "nvfp4": ("e2m1", lambda: fb.nvfp4()),
    "nvfp4 under a given scale": ("e2m1", lambda: fb.nvfp4(tensor_scale=0.01, rule="nvidia")),
}


def parts(result):
    """The tensors in a result, whether it is a tensor, a `Packed`, a scheme or a tuple of those."""
    if isinstance(result, tuple | list):
        return [part for each in result for part in parts(each)]
    if isinstance(result, fb.Scheme):
        tensor_scale = None if result.tensor_scale is None else torch.as_tensor(result.tensor_scale).reshape(1)
        return parts((result.scales, result.zero_points, result.offsets, tensor_scale))
    return [] if result is None else [result.data if isinstance(result, fb.Packed) else result]


def assert_same(ours, expected):
    """Types, shapes and bytes."""
    for x, y in zip(parts(ours), parts(expected), strict=True):
        assert (x.dtype, x.shape) == (y.dtype, y.shape)
        assert torch.equal(*(each.detach().contiguous().flatten().view(torch.uint8) for each in (x, y)))
