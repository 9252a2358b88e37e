"""Against PyTorch: ATen's kernels, and the Python quantized_decomposed operators."""

import ml_dtypes as ml
import numpy as np
import pytest
import torch
from groups import TOKENS, WHOLE, Groups, Kind, Scheme
from torch_adapter import (
    array,
    code_arguments,
    decomposed,
    positive_axis,
    scalar_parameters,
    tensor,
    tensor_parameters,
    torch_dtype,
)

PEER = f"PyTorch {torch.__version__}"

QUANTIZED = {np.dtype(np.int8): torch.qint8, np.dtype(np.uint8): torch.quint8, np.dtype(np.int32): torch.qint32}
BYTES = (np.int8, np.uint8)
CODES = (*BYTES, np.int16, np.uint16, np.int32)
VALUES = (np.float32, ml.bfloat16, np.float16)
FLOAT8 = (ml.float8_e4m3fn, ml.float8_e5m2, ml.float8_e4m3fnuz, ml.float8_e5m2fnuz)


@pytest.mark.parametrize("target", [ml.bfloat16, np.float16, *FLOAT8])
def test_to_float(fb, inputs, same, target):
    for shape in inputs.shapes():
        x = inputs.floats(shape, np.float32, target)
        same(fb.convert(x, target), array(tensor(x).to(torch_dtype(target))), x)


def test_to_e8m0(fb, inputs, same):
    """For zero, negative and subnormal input see test_peer_faults.py."""
    for shape in inputs.shapes():
        x = np.maximum(np.abs(inputs.floats(shape, np.float32, ml.float8_e8m0fnu)), np.float32(2.0**-126))
        same(fb.convert(x, ml.float8_e8m0fnu), array(tensor(x).to(torch.float8_e8m0fnu)), x)


@pytest.mark.parametrize(("wide", "narrow"), [(np.int64, np.int32), (np.uint64, np.uint32), (np.float64, np.float32)])
def test_to_32_bits(fb, inputs, same, wide, narrow):
    for shape in inputs.shapes():
        x = inputs.floats(shape, wide, narrow)
        same(fb.narrow_unchecked(x, narrow), array(tensor(x).to(torch_dtype(narrow))), x)


@pytest.mark.parametrize("kind", [Kind.TENSOR, Kind.CHANNEL], ids=lambda kind: kind.name)
def test_quantized_tensors(fb, inputs, same, kind):
    for case in inputs.cases(kind, list(QUANTIZED)):
        dtype = QUANTIZED[case.codes.dtype]
        if kind == Kind.TENSOR and dtype == torch.qint8:
            case = inputs.with_fp64_scales(case)
        if kind == Kind.TENSOR:
            theirs = torch.quantize_per_tensor(tensor(case.x), *scalar_parameters(case), dtype)
        else:
            parameters = tensor_parameters(case, np.float64)
            theirs = torch.quantize_per_channel(tensor(case.x), *parameters, positive_axis(case), dtype)
        codes = fb.quantize(case.x, case.codes.dtype, case.scheme)
        same(codes, array(theirs.int_repr()), case.x)
        same(fb.dequantize(codes, np.float32, case.scheme), array(theirs.dequantize()), codes)


@pytest.mark.parametrize("reduce_range", [False, True])
def test_quantize_per_tensor_dynamic(fb, inputs, same, reduce_range):
    for shape in inputs.shapes():
        x, code = inputs.activations(shape, WHOLE, lowest=-20), inputs.pick(BYTES)
        theirs = torch.quantize_per_tensor_dynamic(tensor(x), QUANTIZED[np.dtype(code)], reduce_range)
        qrange = (np.iinfo(code).min // 2, np.iinfo(code).max // 2) if reduce_range else None
        scheme = fb.choose_qparams(x, code, WHOLE, "executorch", qrange, scale_dtype=np.float64)
        same(fb.quantize(x, code, scheme), array(theirs.int_repr()), x)


@pytest.mark.parametrize("kind", [Kind.TENSOR, Kind.CHANNEL], ids=lambda kind: kind.name)
def test_fake_quantize(fb, inputs, same, kind):
    for case in inputs.cases(kind, BYTES, narrowed=True):
        if kind == Kind.TENSOR:
            theirs = torch.fake_quantize_per_tensor_affine(tensor(case.x), *scalar_parameters(case), *case.qrange)
        else:
            scales, zero_points = tensor_parameters(case, np.float32)
            theirs = torch.fake_quantize_per_channel_affine(
                tensor(case.x), scales, zero_points.int(), positive_axis(case), *case.qrange
            )
        same(fb.fake_quantize(case.x, case.codes.dtype, case.scheme, case.qrange), array(theirs), case.x)


@pytest.mark.parametrize("overload", ["default", "tensor", "tensor2"])
def test_decomposed_per_tensor(fb, inputs, same, overload):
    for case in inputs.cases(Kind.TENSOR, CODES, VALUES, narrowed=True):
        parameters = scalar_parameters(case) if overload == "default" else tensor_parameters(case, np.float32)
        qrange = map(torch.tensor, case.qrange) if overload == "tensor2" else case.qrange
        arguments = *parameters, *qrange, torch_dtype(case.codes.dtype)
        theirs = getattr(decomposed.quantize_per_tensor, overload)(tensor(case.x), *arguments)
        same(fb.quantize(case.x, case.codes.dtype, case.scheme, case.qrange), array(theirs), case.x)
        dequantize = getattr(decomposed.dequantize_per_tensor, overload)
        theirs = dequantize(tensor(case.codes), *arguments, out_dtype=torch_dtype(case.x.dtype))
        same(fb.dequantize(case.codes, case.x.dtype, case.scheme), array(theirs), case.codes)


def test_decomposed_per_channel(fb, inputs, same):
    for case in inputs.cases(Kind.CHANNEL, (*BYTES, np.int16, np.int32), VALUES, narrowed=True):
        arguments = *tensor_parameters(case, np.float32), positive_axis(case), *code_arguments(case)
        theirs = decomposed.quantize_per_channel(tensor(case.x), *arguments)
        same(fb.quantize(case.x, case.codes.dtype, case.scheme, case.qrange), array(theirs), case.x)
        theirs = decomposed.dequantize_per_channel(tensor(case.codes), *arguments, out_dtype=torch_dtype(case.x.dtype))
        same(fb.dequantize(case.codes, case.x.dtype, case.scheme), array(theirs), case.codes)


@pytest.mark.parametrize("kind", [Kind.TOKEN, Kind.BLOCK], ids=lambda kind: kind.name)
def test_decomposed_per_token_and_group(fb, inputs, same, kind):
    """These two add the zero point before rounding, so quantize is compared with zero points of 0."""
    for rows, columns in inputs.shapes(2, 2):
        size = inputs.pick((16, 32, 128))
        groups = TOKENS if kind == Kind.TOKEN else Groups(kind, -1, size)
        case = inputs.case((rows, -(-columns // size) * size), groups, np.int8, narrowed=True)
        scales, zero_points = tensor_parameters(case, np.float32, (rows, -1))
        if kind == Kind.TOKEN:
            quantize, dequantize, rest = decomposed.quantize_per_token, decomposed.dequantize_per_token, ()
        else:
            quantize, dequantize = decomposed.quantize_per_channel_group, decomposed.dequantize_per_channel_group
            rest = (size,)
        theirs = quantize(tensor(case.x), scales, zero_points * 0, *code_arguments(case), *rest)
        same(fb.quantize(case.x, np.int8, Scheme(groups, case.scheme.scales), case.qrange), array(theirs), case.x)
        theirs = dequantize(tensor(case.codes), scales, zero_points, *code_arguments(case), *rest, torch.float32)
        same(fb.dequantize(case.codes, np.float32, case.scheme), array(theirs), case.codes)


def test_choose_qparams_per_token(fb, inputs, same):
    for shape in inputs.shapes():
        x = inputs.activations(shape, TOKENS, lowest=-24)
        least = np.float32(1e-5) / np.float32(127)
        ours = fb.choose_qparams(x, np.int8, TOKENS, "symmetric", (-127, 127), least)
        same(ours.scales, array(decomposed.choose_qparams_per_token(tensor(x), torch.int8)[0]))


def test_choose_qparams_per_tensor(fb, inputs, same):
    for shape in inputs.shapes():
        x = inputs.activations(shape, WHOLE, lowest=-20)
        scale, zero_point = torch._choose_qparams_per_tensor(tensor(x), reduce_range=False)
        ours = fb.choose_qparams(x, np.uint8, WHOLE, "executorch", scale_dtype=np.float64)
        same(ours.scales, np.float64(scale))
        same(ours.zero_points, np.int32(zero_point))


@pytest.mark.parametrize("recipe", ["minmax", "symmetric"])
def test_decomposed_choose_qparams(fb, inputs, same, recipe):
    choose = decomposed.choose_qparams if recipe == "minmax" else decomposed.choose_qparams_symmetric
    for shape in inputs.shapes():
        x, code = inputs.activations(shape, WHOLE, lowest=-24), inputs.pick(BYTES)
        limits, eps = np.iinfo(code), 2.0**-23
        scale, zero_point = choose.tensor(tensor(x), limits.min, limits.max, eps, torch_dtype(code))
        ours = fb.choose_qparams(x, code, WHOLE, recipe, min_scale=eps)
        same(ours.scales, array(scale.float()))
        same(ours.zero_points, array(zero_point.int()))


def test_decomposed_choose_qparams_per_token_asymmetric(fb, inputs, same):
    """PyTorch may take the zero point from the upper end, which differs at a tie and under the least scale."""
    for shape in inputs.shapes():
        x = inputs.activations(shape, TOKENS)
        scales, zero_points = decomposed.choose_qparams_per_token_asymmetric(tensor(x), torch.int8)
        ours = fb.choose_qparams(x, np.int8, TOKENS, "minmax", min_scale=2.0**-23)
        same(ours.scales, array(scales.float()))
        unrounded_zero_point = -np.minimum(x.min(axis=-1, keepdims=True), 0) / ours.scales
        clear = (np.abs(unrounded_zero_point % 1 - 0.5) > 1e-4) & (ours.scales > 2.0**-23)
        same(ours.zero_points[clear], array(zero_points.int())[clear])


def test_decomposed_fake_quant_per_channel(fb, inputs, same):
    for case in inputs.cases(Kind.CHANNEL, BYTES, narrowed=True):
        arguments = *tensor_parameters(case, np.float32), positive_axis(case), *case.qrange
        theirs = decomposed.fake_quant_per_channel(tensor(case.x), *arguments)
        same(fb.fake_quantize(case.x, case.codes.dtype, case.scheme, case.qrange), array(theirs), case.x)


def test_float_zero_points(fb, inputs, same):
    for shape in inputs.shapes(min_rank=2):
        axis = int(inputs.rng.integers(len(shape)))
        scales, zero_points = inputs.magnitudes(shape[axis], -6, -2), 40 * inputs.normal(shape[axis]) + 100
        x = inputs.normal(shape)
        theirs = torch.quantize_per_channel(tensor(x), tensor(scales), tensor(zero_points), axis, torch.quint8)
        same(fb.quantize_under_float_zero_points(x, scales, zero_points, axis), array(theirs.int_repr()), x)
