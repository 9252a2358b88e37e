"""The operator behind `fake_quantize`. It passes the whole gradient to `x`, so an exported graph does too."""

from typing import Any

import torch
from torch import Tensor

from ... import _quantization
from ..._errors import UnsupportedError
from ..._operators import arguments as names
from ..._operators.arguments import Arguments, as_options, take_scheme
from ..._operators.definitions import UNDER_A_SCHEME, Operator
from ..._tensors import is_tensor
from .._placements import boxes_of

# Those of `boxes_of`, for the local tensor of a DTensor.
POSITION = "whole_shape", "mesh_shape", "placements", "rank"


def _options(x: Tensor, arguments: Arguments) -> dict[str, Any]:
    position = [arguments.pop(name) for name in POSITION if name in arguments]
    options = as_options(arguments)
    boxes = boxes_of(x.shape, *position) if position else ()
    if boxes and "stochastic" in options:
        (box,) = boxes
        options["within"] = box.within
    return options


def _compute(x: Tensor, arguments: Arguments) -> Tensor:
    scheme = take_scheme(arguments)
    options = _options(x, arguments)
    if is_tensor(scheme.scales):
        return _quantization.fake_quantize(x, scheme=scheme, **options)
    codes, chosen = _quantization.quantize_dynamic(x, scheme=scheme, **options)
    return _quantization.dequantize(codes, chosen, x.dtype, isa=options.get("isa"), threads=options.get("threads"))


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    if any(ctx.needs_input_grad[1:]):
        raise UnsupportedError("fewbits: a scale has a gradient only if it required one when fake_quantize was traced")
    return gradient, *[None] * (len(ctx.needs_input_grad) - 1)


straight_through = Operator(
    "fake_quantize_straight_through",
    UNDER_A_SCHEME,
    (*names.SCHEME, *names.CHOOSING, *names.QUANTIZING, *names.UNDER_GIVEN_SCALES, *POSITION),
    "Tensor",
    _compute,
    lambda x, _: torch.empty_like(x, memory_format=torch.contiguous_format),
)
# With a setup_context, PyTorch would spend longer filling in defaults than the call takes on a small tensor.
straight_through.definition.register_autograd(_backward)
