"""The operators. Each computes with the package's function of its name, so it has that one's bits and errors.

None changes its arguments. One that chooses returns new arrays, of which the scheme's own give only type and shape.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from .. import _conversion, _quantization
from .._errors import UnsupportedError
from .._gradients import refused_gradient
from .._schemes import Scheme
from .._tensors import Packed, Tensor, allocate, as_tensor, is_tensor
from .._torch_memory import refuse_tangent
from .arguments import (
    CHOOSING,
    MACHINE,
    PACKED_INPUT,
    QUANTIZING,
    ROUNDING,
    SCHEME,
    UNDER_GIVEN_SCALES,
    Arguments,
    as_options,
    declared,
    take_scheme,
    take_tensor,
)

# Given `x` and the other arguments, it returns a tensor or a list of them.
Kernel = Callable[[Tensor, Arguments], Any]

# The required arguments of an operator that takes a scheme. `grouping` and its numbers are the fields of a `Grouping`.
UNDER_A_SCHEME = "Tensor x, str dtype, str grouping, int[] grouping_numbers"
# Keeps an operator out of the CUDA graphs that torch.compile makes, which could not follow its work on the CPU.
UNCAPTURED: dict[str, Any] = {"tags": [torch.Tag.cudagraph_unsafe]} if torch.__version__ >= "2.8" else {}


def data_of(x: Tensor) -> torch.Tensor:
    return x.data if isinstance(x, Packed) else x


class Operator:
    """Registers `fewbits::name`, and calls it with named arguments."""

    def __init__(
        self, name: str, required: str, optional: tuple[str, ...], result: str, compute: Kernel, fake: Kernel
    ) -> None:
        self.name = name
        optional = (*optional, *MACHINE)
        self.names = (*(each.split()[1] for each in required.split(", ")), *optional)
        schema = f"({required}, {declared(optional)}) -> {result}"
        kernel = self._by_position(compute)
        self.definition = torch.library.custom_op(
            f"fewbits::{name}", kernel, mutates_args=(), schema=schema, **UNCAPTURED
        )
        self.definition.register_fake(self._by_position(fake))

    def _by_position(self, kernel: Kernel) -> Callable[..., Any]:
        def call(*values: Any) -> Any:
            # The dispatcher leaves out the defaults at the end.
            arguments = {name: value for name, value in zip(self.names, values, strict=False) if value is not None}
            if not all(value.is_cpu for value in values if isinstance(value, torch.Tensor)):
                raise UnsupportedError("fewbits: a tensor must be dense and on the CPU")
            with torch.no_grad():
                result = kernel(take_tensor("x", arguments), arguments)
            return [data_of(each) for each in result] if isinstance(result, list) else data_of(result)

        return call

    def __call__(self, arguments: Arguments) -> Any:
        for name, value in arguments.items():
            if name not in self.names:
                option = {"key": "stochastic", "global_shape": "within"}.get(name, name)
                raise UnsupportedError(f"fewbits: this call cannot use {option}")
            if isinstance(value, torch.Tensor):
                refuse_tangent(torch, value)  # which PyTorch would take for 0
        return getattr(torch.ops.fewbits, self.name).default(**arguments)

    def refuse_gradients(self) -> None:
        """Has `backward` raise when it runs, if an input wants a gradient."""

        def keep_shapes(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            ctx.wanted = {k: (x.shape, x.dtype) for k, x in enumerate(inputs) if getattr(x, "requires_grad", False)}

        def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
            results: list[torch.Tensor | None] = [None] * len(ctx.needs_input_grad)
            for k, (shape, dtype) in ctx.wanted.items():
                results[k] = refused_gradient(gradient, self.name).to(dtype).expand(shape)
            return tuple(results)

        self.definition.register_autograd(backward, setup_context=keep_shapes)

    def detach_results(self) -> None:
        """Keeps codes and chosen scales out of autograd's graph, even if they are of a float type."""

        def mark(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            ctx.mark_non_differentiable(*(output if isinstance(output, list) else [output]))

        self.definition.register_autograd(lambda ctx, _: (None,) * len(ctx.needs_input_grad), setup_context=mark)


def _as_dtype(x: Tensor, arguments: Arguments) -> Tensor:
    return allocate(as_tensor(x).shape, arguments["dtype"], x)


def _convert(x: Tensor, arguments: Arguments) -> Tensor:
    return _conversion.convert(x, **as_options(arguments))


def _quantize(x: Tensor, arguments: Arguments) -> Tensor:
    scheme = take_scheme(arguments)
    return _quantization.quantize(x, scheme=scheme, **as_options(arguments))


def _dequantize(x: Tensor, arguments: Arguments) -> Tensor:
    scheme = take_scheme(arguments)
    if "added_to" in arguments:
        arguments.update(out=arguments.pop("added_to").clone(memory_format=torch.contiguous_format), accumulate=True)
    return _quantization.dequantize(x, scheme, **as_options(arguments))


def _fake_quantize(x: Tensor, arguments: Arguments) -> Tensor:
    scheme, out = take_scheme(arguments), allocate(x.shape, arguments.pop("result_dtype"), x)
    return _quantization.fake_quantize(x, scheme=scheme, out=out, **as_options(arguments))


def _take_scheme_to_fill(x: Tensor, arguments: Arguments) -> Scheme:
    """With a new array in place of each of its arrays and dtypes."""
    scheme = take_scheme(arguments)
    new = {name: allocate(own.shape, own.dtype, x) for name, own in scheme._parameters().items() if is_tensor(own)}
    return replace(scheme, **new)._allocated(scheme.by.grid(x.shape), x)


def _chosen_arrays(scheme: Scheme, x: Tensor) -> list[Tensor]:
    """The scales, and then the zero points, the offsets or the tensor scale, if those were chosen too."""
    arrays = list(scheme._parameters().values())
    if scheme._chooses_tensor_scale():
        arrays.append(x.new_full((1,), scheme.tensor_scale or 0, dtype=torch.float32))
    return arrays


def _choose_qparams(x: Tensor, arguments: Arguments) -> list[Tensor]:
    scheme = _take_scheme_to_fill(x, arguments)
    return _chosen_arrays(_quantization.choose_qparams(x, scheme=scheme, **as_options(arguments)), x)


def _choose_qparams_without_data(x: Tensor, arguments: Arguments) -> list[Tensor]:
    return _chosen_arrays(_take_scheme_to_fill(x, arguments), x)


def _quantize_dynamic(x: Tensor, arguments: Arguments) -> list[Tensor]:
    scheme = _take_scheme_to_fill(x, arguments)
    codes, chosen = _quantization.quantize_dynamic(x, scheme=scheme, **as_options(arguments))
    return [codes, *_chosen_arrays(chosen, x)]


def _quantize_dynamic_without_data(x: Tensor, arguments: Arguments) -> list[Tensor]:
    return [_as_dtype(x, arguments), *_choose_qparams_without_data(x, arguments)]


convert = Operator(
    "convert",
    "Tensor x, str dtype",
    (*PACKED_INPUT, "overflow", "non_finite", *ROUNDING),
    "Tensor",
    _convert,
    _as_dtype,
)
quantize = Operator(
    "quantize", UNDER_A_SCHEME, (*SCHEME, *QUANTIZING, *UNDER_GIVEN_SCALES), "Tensor", _quantize, _as_dtype
)
dequantize = Operator(
    "dequantize", UNDER_A_SCHEME, (*SCHEME, *PACKED_INPUT, "added_to"), "Tensor", _dequantize, _as_dtype
)
fake_quantize = Operator(
    "fake_quantize",
    f"{UNDER_A_SCHEME}, str result_dtype",
    (*SCHEME, *QUANTIZING, *UNDER_GIVEN_SCALES),
    "Tensor",
    _fake_quantize,
    lambda x, arguments: allocate(x.shape, arguments["result_dtype"], x),
)
choose_qparams = Operator(
    "choose_qparams",
    UNDER_A_SCHEME,
    (*SCHEME, *CHOOSING, "qrange", "non_finite"),
    "Tensor[]",
    _choose_qparams,
    _choose_qparams_without_data,
)
quantize_dynamic = Operator(
    "quantize_dynamic",
    UNDER_A_SCHEME,
    (*SCHEME, *CHOOSING, *QUANTIZING),
    "Tensor[]",
    _quantize_dynamic,
    _quantize_dynamic_without_data,
)

for _operator in convert, dequantize, fake_quantize:
    _operator.refuse_gradients()
for _operator in quantize, choose_qparams, quantize_dynamic:
    _operator.detach_results()
