"""Joins a result to autograd's graph, so that a gradient is never silently lost."""

from typing import Any

import torch
from torch import Tensor

from ._errors import UnsupportedError


class _Overwritten(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, out: Tensor, lacking: str | None, *sources: Tensor) -> Tensor:
        context.mark_dirty(out)
        context.lacking, context.sources = lacking, [(x.shape, x.dtype) for x in sources]
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if context.lacking and context.sources:
            raise UnsupportedError(
                f"fewbits: {context.lacking} has no gradient. Detach its inputs; "
                "w + (y - w).detach() passes the gradient of y straight through to w"
            )
        of_old_values = torch.zeros_like(gradient) if context.needs_input_grad[0] else None
        return of_old_values, None, *(gradient.to(dtype).reshape(shape) for shape, dtype in context.sources)


def overwritten(out: Tensor, sources: list[Tensor], lacking: str | None) -> Tensor:
    """`out`, which was just written from `sources`: as by a cast, or by the operation `lacking` a gradient.

    A parameter is written as under `torch.no_grad`.
    """
    base = out if out._base is None else out._base
    if (base.is_leaf and base.requires_grad) or not out.is_floating_point():
        return out
    # Otherwise a buffer that is used again would keep the history of every call.
    if base is out and not any(x is out for x in sources):
        out.detach_()
    return _Overwritten.apply(out, lacking, *sources)
