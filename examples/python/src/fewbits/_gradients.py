"""Joins a result to autograd's graph, so that a gradient is never silently lost."""

from typing import Any

import torch
from torch import Tensor

from ._errors import UnsupportedError


def no_gradient(name: str) -> UnsupportedError:
    return UnsupportedError(
        f"fewbits: {name} has no gradient. To train through quantization, call fewbits.torch.fake_quantize. Otherwise "
        "detach its inputs or its result y; w + (y - w).detach() passes the gradient of y straight through to w"
    )


@torch.library.custom_op("fewbits::refused_gradient", mutates_args=())
def refused_gradient(gradient: Tensor, name: str) -> Tensor:
    """Raises when a backward pass of the operation `name` runs, and not when one is compiled.

    A compiled pass gets zeros for a result that the loss does not use. They lose nothing, and give a 0.
    """
    if gradient.float().any():
        raise no_gradient(name)
    return gradient.new_zeros((), dtype=torch.float32)


@refused_gradient.register_fake
def _refused_gradient_without_data(gradient: Tensor, name: str) -> Tensor:
    return gradient.new_empty((), dtype=torch.float32)


class _Overwritten(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, out: Tensor, name: str, *sources: Tensor) -> Tensor:
        context.mark_dirty(out)
        context.operation, context.has_sources = name, bool(sources)
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        if context.has_sources:
            raise no_gradient(context.operation)
        return torch.zeros_like(gradient), None  # for the values that were overwritten


def overwritten(out: Tensor, name: str, sources: list[Tensor]) -> Tensor:
    """`out`, which the operation `name` has just written. A parameter is written as under `torch.no_grad`."""
    base = out if out._base is None else out._base
    if (base.is_leaf and base.requires_grad) or not out.is_floating_point():
        return out
    # Otherwise a buffer that is used again would keep the history of every call.
    if base is out and not any(x is out for x in sources):
        out.detach_()
    return _Overwritten.apply(out, name, *sources)
