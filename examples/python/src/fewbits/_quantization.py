"""Operations under a scheme, and measuring."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from . import _native
from ._dtypes import DTypeLike, find_dtype
from ._errors import UnsupportedError
from ._native import ErrorReport
from ._options import Options, native_options
from ._schemes import Grouping, Scheme
from ._tensors import Array, Tensor, as_tensor, operand, output, range_operand

if TYPE_CHECKING:
    from typing import Unpack


def _check_accumulating(out: object, options: Options) -> None:
    if options.get("accumulate") and out is None:
        raise UnsupportedError("fewbits: accumulate needs out, to add to")


def quantize(x: Array, dtype: DTypeLike, scheme: Scheme, *, out: Tensor = None, **options: Unpack[Options]) -> Tensor:
    """Codes of `dtype`, under given parameters."""
    out = output(x, dtype, out)
    _native.quantize(operand(x), operand(out, True), scheme._native(), native_options(options, x))
    return out


def dequantize(
    codes: Tensor, scheme: Scheme, dtype: DTypeLike = None, *, out: Array = None, **options: Unpack[Options]
) -> Array:
    """The codes' values, by default as fp32."""
    _check_accumulating(out, options)
    out = output(codes, dtype, out, "fp32")
    _native.dequantize(operand(codes), operand(out, True), scheme._native(), native_options(options, codes))
    return out


def fake_quantize(
    x: Array, dtype: DTypeLike, scheme: Scheme, *, out: Array = None, **options: Unpack[Options]
) -> Array:
    """Quantizes to `dtype` and dequantizes again, by default to the type of `x`."""
    out = output(x, None, out, as_tensor(x).dtype)
    code = find_dtype(dtype).number
    _native.fake_quantize(code, operand(x), operand(out, True), scheme._native(), native_options(options, x))
    return out


def requantize(
    codes: Tensor, source: Scheme, dtype: DTypeLike, target: Scheme, *, out: Tensor = None, **options: Unpack[Options]
) -> Tensor:
    """Takes integer codes under `source` to codes of `dtype` under `target`."""
    out = output(codes, dtype, out)
    schemes = source._native(), target._native()
    _native.requantize(operand(codes), operand(out, True), *schemes, native_options(options, codes))
    return out


def nvfp4_tensor_scale(x: Array, **options: Unpack[Options]) -> float:
    """The largest magnitude over 2688."""
    return _native.nvfp4_tensor_scale(operand(x), native_options(options, x))


def _ready_for(x: Array, scheme: Scheme, options: Options) -> Scheme:
    if scheme.family == "nvfp4" and scheme.tensor_scale is None:
        # Choosing then treats NaN and infinity as the options say.
        scale = nvfp4_tensor_scale(x, non_finite="skip", threads=options.get("threads"), isa=options.get("isa"))
        scheme = replace(scheme, tensor_scale=scale)
    return scheme._allocated(scheme.by.grid(as_tensor(x).shape), x)


def choose_qparams(x: Array, dtype: DTypeLike, scheme: Scheme, **options: Unpack[Options]) -> Scheme:
    """Chooses the parameters for codes of `dtype`. Returns the scheme with its own arrays filled, or with new ones."""
    scheme = _ready_for(x, scheme, options)
    _native.choose_qparams(find_dtype(dtype).number, operand(x), scheme._native(True), native_options(options, x))
    return scheme


def choose_qparams_from_ranges(ranges: Array, dtype: DTypeLike, scheme: Scheme, **options: Unpack[Options]) -> Scheme:
    """`choose_qparams`, from what `measure_ranges` gives."""
    given = range_operand(ranges)
    scheme = scheme._allocated(ranges.shape[:-1], ranges)
    _native.choose_qparams(find_dtype(dtype).number, given, scheme._native(True), native_options(options, ranges))
    return scheme


def quantize_dynamic(
    x: Array, dtype: DTypeLike, scheme: Scheme, *, out: Tensor = None, **options: Unpack[Options]
) -> tuple[Tensor, Scheme]:
    """`choose_qparams` and `quantize` together. Returns the codes and the chosen scheme."""
    out, scheme = output(x, dtype, out), _ready_for(x, scheme, options)
    _native.quantize_dynamic(operand(x), operand(out, True), scheme._native(True), native_options(options, x))
    return out, scheme


def measure_ranges(x: Array, by: Grouping, *, out: Array = None, **options: Unpack[Options]) -> Array:
    """Each group's least and greatest value, widened to hold 0, along a last axis of length 2."""
    _check_accumulating(out, options)
    out = output(x, None, out, "fp32", (*by.grid(as_tensor(x).shape), 2))
    _native.measure_ranges(operand(x), range_operand(out, True), by, native_options(options, x))
    return out


def merge_ranges(ranges: Array, into: Array, **options: Unpack[Options]) -> Array:
    """Widens each range of `into` to cover its partner, and returns `into`."""
    _native.merge_ranges(range_operand(ranges), range_operand(into, True), native_options(options, ranges))
    return into


def measure_error(
    exact: Array, approximate: Array, *, out: ErrorReport | None = None, **options: Unpack[Options]
) -> ErrorReport:
    """Compares two tensors of values, leaving out elements whose exact value is not finite."""
    _check_accumulating(out, options)
    report = out or ErrorReport()
    _native.measure_error(operand(exact), operand(approximate), report, native_options(options, exact))
    return report


def measure_quantization_error(
    x: Array, dtype: DTypeLike, scheme: Scheme, *, out: ErrorReport | None = None, **options: Unpack[Options]
) -> ErrorReport:
    """Compares `x` with its `fake_quantize` in fp32, without storing that, and counts the clipped elements."""
    _check_accumulating(out, options)
    report, code = out or ErrorReport(), find_dtype(dtype).number
    _native.measure_quantization_error(code, operand(x), report, scheme._native(), native_options(options, x))
    return report
