"""Updates in place, and the random numbers behind them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from . import _native
from ._calls import run, uncompiled
from ._dtypes import DTypeLike
from ._errors import UnsupportedError
from ._numbers import adam_numbers, seed_number
from ._options import Options, native_options
from ._tensors import Array, allocate, as_tensor, operand, output
from .init import Initializer

if TYPE_CHECKING:
    from typing import Unpack

# The 8-bit moments that share their scales.
MOMENT_BLOCK = 256


@uncompiled
def add_scaled(x: Array, y: Array, a: float, **options: Unpack[Options]) -> Array:
    """`y += a * x` with one rounding of the sum, and returns `y`. `stochastic` and `step` go together."""
    run(_native.add_scaled, operand(x), operand(y, True), float(a), native_options(options, y))
    return y


@uncompiled
def adam_step(
    gradients: Array,
    parameters: Array,
    first_moments: Array,
    second_moments: Array,
    *,
    scales: Array = None,
    lr: float = 1e-3,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    decoupled: bool = False,
    **options: Unpack[Options],
) -> None:
    """One step of Adam in place, or of AdamW if `decoupled`. It needs `step`, from 1. The moments start as zeros.

    With `scales`, the moments are 8-bit codes, as `quantize_moments` makes them, and it needs `stochastic` too.
    """
    state = [parameters, first_moments, second_moments] + ([] if scales is None else [scales])
    tensors = (operand(gradients), *(operand(each, True) for each in state))
    numbers = adam_numbers(lr, betas, eps, weight_decay)
    run(_native.adam_step, tensors, bool(decoupled), numbers, native_options(options, parameters))


def moment_scales_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Each block along the last axis has three."""
    return (*shape[:-1], -(-math.prod(shape[-1:]) // MOMENT_BLOCK), 3)


@uncompiled
def quantize_moments(first: Array, second: Array, **options: Unpack[Options]) -> tuple[Array, Array, Array]:
    """Adam's fp32 moments as the nearest int8 and uint8 codes, and their fp32 scales, for `adam_step`.

    An element whose second moment is negative, or that has a moment which is not finite, counts as two zeros.
    """
    shape = as_tensor(first).shape
    made = (
        allocate(shape, "int8", first),
        allocate(shape, "uint8", first),
        allocate(moment_scales_shape(shape), "fp32", first),
    )
    codes = [operand(each, True) for each in made]
    run(_native.quantize_moments, operand(first), operand(second), codes, native_options(options, first))
    return made


@uncompiled
def dequantize_moments(first: Array, second: Array, scales: Array, **options: Unpack[Options]) -> tuple[Array, Array]:
    """The two fp32 moments that 8-bit codes stand for."""
    codes = [operand(each) for each in (first, second, scales)]
    made = output(first, "fp32", None), output(first, "fp32", None)
    run(_native.dequantize_moments, codes, *(operand(each, True) for each in made), native_options(options, first))
    return made


@uncompiled
def draws(shape: Sequence[int] | None = None, *, out: Array = None, **options: Unpack[Options]) -> Array:
    """The uint16 numbers that `stochastic` gives the elements of a tensor. A new one is NumPy's."""
    if (shape is None) == (out is None):
        raise UnsupportedError("fewbits: this call needs either a shape or out")
    out = output(None, "uint16", out, shape=shape)
    run(_native.draws, operand(out, True), native_options(options, out))
    return out


@uncompiled
def materialize(
    shape: Sequence[int],
    initializer: Initializer,
    dtype: DTypeLike = None,
    *,
    seed: int | None = None,
    stream: int = 0,
    out: Array = None,
    **options: Unpack[Options],
) -> Array:
    """A tensor of `shape`, by default NumPy's fp32; or under `within` the part of it that `out` is.

    An element's bits do not depend on the part. Give each tensor its own `stream`, such as `stream_of` its name.
    """
    if seed is None and initializer.kind != "constant":
        raise UnsupportedError("fewbits: a random initializer needs a seed")
    if options.get("within") is not None and out is None:
        raise UnsupportedError("fewbits: within needs out, which has the part's shape")
    seed, stream = seed_number(0 if seed is None else seed, "seed"), seed_number(stream, "stream")
    out = output(None, dtype, out, "fp32", shape)
    numbers = (*initializer.numbers, 0, 0, 0)[:4]
    run(
        _native.materialize,
        shape,
        initializer.kind,
        numbers,
        seed,
        stream,
        operand(out, True),
        native_options(options, out),
    )
    return out


def stream_of(name: str) -> int:
    """A stream for the parameter called `name`: the 64-bit FNV-1a hash of its UTF-8."""
    return _native.stream_of(name)
