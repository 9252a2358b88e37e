"""Quantizing and dequantizing with a straight-through gradient, for training."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from ..._dtypes import DTypeLike
from ..._errors import Error, UnsupportedError
from ..._schemes import Scheme, is_given
from ..._tensors import Packed
from .._placements import is_in_mesh
from . import sharding
from .gradients import wants_gradient, with_gradients


def _check(x: Tensor, scheme: Scheme) -> None:
    if not isinstance(x, Tensor):
        raise UnsupportedError(f"fewbits: expected a PyTorch tensor, not {type(x).__name__}")
    if not isinstance(scheme, Scheme):
        raise UnsupportedError(f"fewbits: expected a scheme, such as per_block(size=32), not {type(scheme).__name__}")
    if len({is_given(each) for each in scheme._parameters().values()}) > 1:
        raise Error("fewbits: a scheme's scales and zero points or offsets are both given, or both dtypes to choose")
    if wants_gradient(scheme.scales) and scheme.scales.dtype.itemsize == 1:
        raise UnsupportedError("fewbits: 8-bit scales cannot be learned, as their gradient is 8-bit too; detach them")
    if wants_gradient(scheme.code_book):
        raise UnsupportedError("fewbits: a code book has no gradient; detach it")
    if not is_given(scheme.scales) and wants_gradient(scheme.tensor_scale):
        raise UnsupportedError("fewbits: a tensor scale has a gradient only if the blocks' scales are given; detach it")


def _new_key(x: Tensor) -> Tensor:
    """From PyTorch's generator, since that is the one state which activation checkpointing restores."""
    key = torch.randint(2**63 - 1, (2,), dtype=torch.int64, device="cpu")
    return sharding.from_first_rank(key, x) if isinstance(x, DTensor) else key


def _to_cpu(x: Any) -> Any:
    if isinstance(x, Packed):
        return Packed(_to_cpu(x.data), x.dtype, x.shape)
    return x.cpu() if isinstance(x, Tensor) else x


def _through_cpu(
    x: Tensor, dtype: DTypeLike, scheme: Scheme, options: dict[str, Any], position: dict[str, Any]
) -> Tensor:
    scheme = replace(scheme, **{name: _to_cpu(each) for name, each in scheme._arrays().items()})
    options = {name: _to_cpu(value) for name, value in options.items()}
    return with_gradients(x.cpu(), dtype, scheme, options, position).to(x.device)


def fake_quantize(x: Tensor, dtype: DTypeLike, scheme: Scheme, **options: Any) -> Tensor:
    """The values of `x` after quantizing to `dtype` and dequantizing, in its own type, on its device and its mesh.

    Where the scheme has dtypes, each call chooses the parameters as `quantize_dynamic` does, and the whole gradient
    passes to `x`. Where it has arrays, those are only read: clipped elements get no gradient, and an array that
    requires one gets that of learned step size quantization.

    The options are those of `quantize_dynamic` or `quantize`. `stochastic` is a seed, a key, or True for new noise on
    every call, which comes from PyTorch's generator so that activation checkpointing repeats it.
    """
    _check(x, scheme)
    if not is_given(scheme.scales):
        scheme = scheme._to_choose()
    if x.is_meta or not is_in_mesh(x):
        return x.clone()  # there are no values here
    if isinstance(options.get("stochastic"), bool):
        options["stochastic"] = _new_key(x) if options["stochastic"] else None
    if not isinstance(x, DTensor):
        return _through_cpu(x, dtype, sharding.whole_scheme(scheme), options, {})
    part = sharding.Part(x, scheme, options)
    return part.joined(_through_cpu(part.values, dtype, part.scheme, part.options, part.position))
