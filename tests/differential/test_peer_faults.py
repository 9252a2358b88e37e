"""The smallest input for each known difference, with both answers. The other tests keep clear of these inputs.

A failure on the peer's side means that it has changed, and that docs/reference/operators.md should change too.
"""

import platform

import ml_dtypes as ml
import numpy as np
import onnx_adapter
import pytest
import torch
from executorch_adapter import requires_kernels
from groups import TOKENS, WHOLE, Groups, Kind, Scheme
from inputs import patterns
from torch_adapter import array, decomposed, tensor
from torchao.optim.quant_utils import _fp32_to_bf16_sr
from torchao.prototype.mx_formats import mx_tensor, nvfp4_tensor
from torchao.prototype.mx_formats.config import ScaleCalculationMode

# These follow from what the CPU makes of an out-of-range conversion from float to integer.
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="recorded on x86-64")


def floats(*values):
    return np.array(values, np.float32)


def unit_scale(zero_point, groups=WHOLE, grid=(1,)):
    return Scheme(groups, np.ones(grid, np.float32), np.full(grid, zero_point))


@x86_only
def test_aten_wraps_infinity(fb):
    x = floats(np.inf)
    assert torch.quantize_per_tensor(tensor(x), 1.0, 133, torch.quint8).int_repr().item() == 0
    assert fb.quantize(x, np.uint8, unit_scale(133)).item() == 255


@x86_only
@requires_kernels
def test_executorch_wraps_infinity(fb):
    x, out = floats(np.inf), torch.empty(1, dtype=torch.int8)
    assert decomposed.quantize_per_tensor.out(tensor(x), 1.0, 5, -128, 127, torch.int8, out=out).item() == -128
    assert fb.quantize(x, np.int8, unit_scale(5)).item() == 127


@x86_only
def test_peers_disagree_on_nan(fb):
    x = floats(np.nan)
    assert torch.quantize_per_tensor(tensor(x), 1.0, 5, torch.qint8).int_repr().item() == 127
    assert decomposed.quantize_per_tensor(tensor(x), 1.0, 5, -128, 127, torch.int8).item() == 0
    assert onnx_adapter.run("QuantizeLinear", [x, np.float32(1), np.int8(5)], [np.int8])[0].item() == -128
    assert fb.quantize(x, np.int8, unit_scale(5)).item() == 5


def test_pytorch_per_token_adds_the_zero_point_before_rounding(fb):
    x = floats([0.5])
    assert decomposed.quantize_per_token(tensor(x), torch.ones(1, 1), torch.ones(1, 1), -128, 127, torch.int8) == 2
    assert fb.quantize(x, np.int8, unit_scale(1, TOKENS, (1, 1))).item() == 1


def test_pytorch_symmetric_zero_point_ignores_the_range(fb):
    x = floats(-1, 2)
    assert decomposed.choose_qparams_symmetric.tensor(tensor(x), 0, 127, 1e-9, torch.uint8)[1].item() == 128
    assert fb.choose_qparams(x, np.uint8, WHOLE, "symmetric", (0, 127)).zero_points.item() == 64


@requires_kernels
def test_peers_add_the_zero_point_in_fp32(fb):
    x, arguments, out = floats(2**24 + 2), (1.0, 1, -(2**31), 2**31 - 1, torch.int32), torch.empty(1, dtype=torch.int32)
    assert torch.quantize_per_tensor(tensor(x), 1.0, 1, torch.qint32).int_repr().item() == 2**24 + 4
    assert decomposed.quantize_per_tensor(tensor(x), *arguments).item() == 2**24 + 4
    assert decomposed.quantize_per_tensor.out(tensor(x), *arguments, out=out).item() == 2**24 + 4
    assert fb.quantize(x, np.int32, unit_scale(1)).item() == 2**24 + 3


@requires_kernels
def test_executorch_dequantizes_channels_in_fp64_at_rank_1_only(fb):
    scheme = Scheme(Groups(Kind.CHANNEL, 0), floats(0.1), np.array([0]))
    arguments = tensor(scheme.scales, np.float64), tensor(scheme.zero_points), 0, -128, 127, torch.int8

    def theirs(*shape):
        codes, out = torch.full(shape, 3, dtype=torch.int8), torch.empty(shape, dtype=torch.float64)
        return decomposed.dequantize_per_channel.out(codes, *arguments, out_dtype=torch.float64, out=out).item()

    in_fp32, in_fp64 = float(3 * np.float32(0.1)), 3 * float(np.float32(0.1))
    assert theirs(1) == in_fp64 != in_fp32 == theirs(1, 1)
    assert fb.dequantize(np.array([3], np.int8), np.float64, scheme).item() == in_fp32


@x86_only
def test_pytorch_wraps_the_largest_int32(fb):
    x = floats(2**31)
    assert decomposed.quantize_per_tensor(tensor(x), 1.0, 0, -(2**31), 2**31 - 1, torch.int32).item() == -(2**31)
    assert fb.quantize(x, np.int32, unit_scale(0)).item() == 2**31 - 1


def test_pytorch_inverts_a_scale_in_fp64(fb):
    x, scheme = floats(0.075), Scheme(WHOLE, np.array([0.03]), np.array([0]))
    assert decomposed.quantize_per_tensor(tensor(x), 0.03, 0, -128, 127, torch.int8).item() == 2
    assert fb.quantize(x, np.int8, scheme).item() == 3


def test_pytorch_per_token_zero_point_under_the_least_scale(fb):
    x = floats([0, 0])
    assert decomposed.choose_qparams_per_token_asymmetric(tensor(x), torch.int8)[1].item() == 127
    assert fb.choose_qparams(x, np.int8, TOKENS, "minmax", min_scale=2.0**-23).zero_points.item() == -128


def test_pytorch_e8m0_has_no_nan_for_zero_and_negative_input(fb):
    x = floats(0, -1, 1.25 * 2.0**-127)
    assert array(tensor(x).to(torch.float8_e8m0fnu), np.uint8).tolist() == [0, 127, 1]
    assert patterns(fb.convert(x, ml.float8_e8m0fnu)).tolist() == [0xFF, 0xFF, 0]


def test_onnxruntime_dynamic_scale_leaves_the_normal_numbers(fb):
    def scales(x):
        theirs = onnx_adapter.run("DynamicQuantizeLinear", [x], [np.uint8, np.float32, np.uint8])[1]
        return theirs.item(), fb.quantize_dynamic(x, np.uint8, WHOLE, "minmax", divide=True)[1].scales.item()

    assert scales(floats(-3e38, 3e38)) == (np.inf, pytest.approx(6e38 / 255))
    assert scales(floats(0, 255 * 2.0**-140)) == (2.0**-140, 2.0**-126)


def test_onnx_adds_the_float4_zero_point_to_negative_zero(fb):
    x, code = floats(-0.0), ml.float4_e2m1fn
    assert patterns(onnx_adapter.evaluate("QuantizeLinear", [x, np.float32(1), code(0)], [code])[0]).item() == 0
    assert patterns(fb.quantize(x, code, unit_scale(0), divide=True)).item() == 0x8


def test_peers_round_fp64_twice(fb):
    x = np.array([1.003906251])
    assert patterns(array(tensor(x).bfloat16())).item() == 0x3F80
    assert patterns(onnx_adapter.cast(x, ml.bfloat16)).item() == 0x3F80
    assert patterns(fb.convert(x, ml.bfloat16)).item() == 0x3F81


def test_onnxruntime_truncates_fp16_input(fb):
    x = np.array([1.75], np.float16)
    assert onnx_adapter.run("QuantizeLinear", [x, np.float16(1), np.int8(0)], [np.int8])[0].item() == 1
    assert fb.quantize(x, np.int8, unit_scale(0), divide=True).item() == 2


def test_onnxruntime_2_bit_codes_along_the_last_axis(fb):
    x, scales, zero_points = floats([1, 1, 1, 1]), floats(1, 8, 8, 8), np.zeros(4, ml.int2)
    theirs = onnx_adapter.run("QuantizeLinear", [x, scales, zero_points], [ml.int2], axis=1)[0]
    assert theirs.tolist() == [[0, 0, 0, 0]]
    ours = fb.quantize(x, ml.int2, Scheme(Groups(Kind.CHANNEL, 1), scales, zero_points), divide=True)
    assert ours.tolist() == [[1, 0, 0, 0]]


def test_onnxruntime_float8_overflow_without_saturation(fb):
    assert onnx_adapter.cast(floats(480), ml.float8_e4m3fn, saturate=0).item() == 448
    assert np.isnan(fb.convert(floats(480), ml.float8_e4m3fn)).all()
    assert np.isnan(onnx_adapter.cast(floats(61440), ml.float8_e5m2, saturate=0)).all()
    assert fb.convert(floats(61440), ml.float8_e5m2).item() == np.inf


def test_onnx_rounds_e8m0_up_by_default(fb):
    x, target = floats(1.25), ml.float8_e8m0fnu
    assert onnx_adapter.evaluate("Cast", [x], [target], to=onnx_adapter.element_type(target))[0].item() == 2
    assert fb.convert(x, target).item() == 1


def test_ml_dtypes_turns_nan_into_negative_zero(fb):
    assert patterns(floats(np.nan).astype(ml.float4_e2m1fn)).item() == 0x8
    assert patterns(fb.convert(floats(np.nan), ml.float4_e2m1fn)).item() == 0


def test_torchao_stochastic_rounding_loses_nan(fb):
    x = np.full(64, 0x7FFFFFFF, np.uint32).view(np.float32)
    assert (_fp32_to_bf16_sr(tensor(x)) == 0).any()
    assert np.isnan(fb.round_stochastically(x, 0, 0)).all()


def mx_round_trips(fb, value, ceil):
    """For a block full of `value`: torchao's scale and result, then ours."""
    x, element = np.full((1, 32), value, np.float32), torch.float8_e4m3fn
    mode = ScaleCalculationMode.RCEIL if ceil else ScaleCalculationMode.FLOOR
    their_scales, data = mx_tensor.to_mx(tensor(x), element, 32, mode)
    theirs = mx_tensor.to_dtype(data, their_scales, element, 32, torch.float32)
    codes, scales = fb.quantize_mx(x, ml.float8_e4m3fn, -1, ceil)
    ours = fb.dequantize_mx(codes, np.float32, scales, -1)
    return (array(their_scales, np.uint8).item(), theirs[0, 0].item()), (patterns(scales).item(), float(ours[0, 0]))


def test_torchao_mx_halves_or_clears_tiny_blocks(fb):
    assert mx_round_trips(fb, 2.0**-120, ceil=False) == ((0, 2.0**-121), (0, 2.0**-120))
    assert mx_round_trips(fb, 2.0**-120, ceil=True) == ((0, 0), (0, 2.0**-120))


def test_torchao_mx_gives_infinity_a_finite_scale(fb):
    for ceil, their_scale in ((False, 247), (True, 254)):
        theirs, ours = mx_round_trips(fb, np.inf, ceil)
        assert (theirs[0], ours[0]) == (their_scale, 0xFF)


def test_torchao_mx_ceil_rounds_its_logarithm(fb):
    theirs, ours = mx_round_trips(fb, 448 * 2.0**40 * (1 + 2.0**-22), ceil=True)
    assert (theirs[0], ours[0]) == (127 + 40, 127 + 41)


def test_torchao_mx_ceil_overflows_the_largest_values(fb):
    theirs, ours = mx_round_trips(fb, np.finfo(np.float32).max, ceil=True)
    assert (theirs, ours) == ((127 + 120, np.inf), (127 + 119, 448 * 2.0**119))


def test_torchao_mx_to_fp16_underflows_its_scale(fb):
    x, element = np.full((1, 32), 2.0**-12, np.float32), torch.float8_e5m2
    their_scales, data = mx_tensor.to_mx(tensor(x), element, 32)
    assert mx_tensor.to_dtype(data, their_scales, element, 32, torch.float16)[0, 0].item() == 0
    codes, scales = fb.quantize_mx(x, ml.float8_e5m2, -1, False)
    assert fb.dequantize_mx(codes, np.float16, scales, -1)[0, 0] == 2.0**-12


def test_torchao_nvfp4_has_no_scale_for_zeros(fb):
    x = np.zeros((1, 16), np.float32)
    their_scale = nvfp4_tensor.per_tensor_amax_to_scale(tensor(x).abs().max())
    assert nvfp4_tensor.NVFP4Tensor.to_nvfp4(tensor(x), per_tensor_scale=their_scale).dequantize().isnan().all()
    scale = fb.nvfp4_tensor_scale(x)
    codes, scales = fb.quantize_nvfp4(x, -1, scale)
    assert (fb.dequantize_nvfp4(codes, np.float32, scales, -1, scale) == 0).all()
