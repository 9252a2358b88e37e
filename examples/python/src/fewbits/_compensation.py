"""Error-compensated rounding of a matrix of weights (GPTQ)."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._calls import run, uncompiled
from ._dtypes import DTypeLike, find_dtype
from ._options import Options, native_options
from ._schemes import Scheme
from ._tensors import Array, Operand, Packed, Tensor, allocate, as_tensor, operand, output, torch_of

if TYPE_CHECKING:
    from typing import Unpack

_SLAB_ROWS = 64  # a thread takes at least so many


def _sweep_operands(x: Array, factor: Array, order: Array, options: dict[str, Any]) -> tuple[Operand, ...]:
    """The factor, the order as int32, and a new workspace."""
    shape = as_tensor(x).shape
    rows, columns = shape if len(shape) == 2 else (0, 0)  # the library refuses other ranks
    if order is None:
        order = np.arange(columns, dtype=np.int32)
    elif find_dtype(as_tensor(order).dtype).name == "int64":
        # Clipping keeps an entry that is no column from wrapping into one.
        order, torch = order.clip(-1, columns), torch_of(order)
        order = order.to(torch.int32) if torch else order.astype(np.int32)
    # The binding refuses a count that is no positive integer.
    wanted = options["threads"] if isinstance(options["threads"], Integral) else 1
    threads = max(1, min(int(wanted), -(-int(rows) // _SLAB_ROWS)))
    workspace = allocate((_native.compensation_workspace_size(int(columns), threads),), "uint8", x)
    return operand(factor), operand(order), operand(workspace, True)


@uncompiled
def quantize_compensated(
    x: Array,
    dtype: DTypeLike,
    scheme: Scheme,
    factor: Array,
    order: Array = None,
    *,
    out: Tensor = None,
    **options: Unpack[Options],
) -> Tensor:
    """`quantize` for a matrix of weights, in which later columns make up for the errors of earlier ones.

    Step j rounds column `order[j]`, by default column j. `factor` is fp32 and upper triangular, with
    `H[order][:, order] == factor @ factor.T` for the second moments H of the layer's inputs.
    """
    out, rest = output(x, dtype, out), native_options(options, x)
    sweep = _sweep_operands(x, factor, order, rest)
    run(_native.quantize_compensated, operand(x), operand(out, True), scheme._native(), *sweep, rest)
    return out


@uncompiled
def encode_compensated(
    x: Array,
    dtype: DTypeLike,
    factor: Array,
    order: Array = None,
    *,
    out: Packed | None = None,
    **options: Unpack[Options],
) -> Packed:
    """ggml's blocks with the scales that `encode` gives them, and the codes of `quantize_compensated`.

    `importance` is in the order of the columns, not of the steps.
    """
    blocks, rest = output(x, dtype, out), native_options(options, x)
    run(_native.encode_compensated, operand(x), operand(blocks, True), *_sweep_operands(x, factor, order, rest), rest)
    return blocks
