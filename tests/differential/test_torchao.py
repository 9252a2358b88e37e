"""Against torchao's affine, fp8, MX and NVFP4 quantization."""

import ml_dtypes as ml
import numpy as np
import pytest
import torch
import torchao
from groups import Groups, Kind
from packing import unpack
from torch_adapter import array, tensor, tensor_parameters, torch_dtype
from torchao.prototype.mx_formats import constants, mx_tensor, nvfp4_tensor
from torchao.prototype.mx_formats.config import ScaleCalculationMode
from torchao.prototype.mx_formats.utils import to_blocked
from torchao.quantization import quant_primitives as primitives

PEER = f"torchao {torchao.__version__}"

MX_ELEMENTS = {
    ml.float8_e4m3fn: torch.float8_e4m3fn,
    ml.float8_e5m2: torch.float8_e5m2,
    ml.float6_e2m3fn: constants.DTYPE_FP6_E2M3,
    ml.float6_e3m2fn: constants.DTYPE_FP6_E3M2,
    ml.float4_e2m1fn: torch.float4_e2m1fn_x2,
}
VALUES = (np.float32, ml.bfloat16)
schemes = pytest.mark.parametrize("kind", Kind, ids=lambda kind: kind.name)


@schemes
def test_affine(fb, inputs, same, kind):
    for case in inputs.cases(kind, (np.int8, np.uint8, np.int16), (*VALUES, np.float16), narrowed=True, whole=True):
        extents = case.scheme.groups.extents(case.x.shape)
        arguments = extents, *tensor_parameters(case, np.float32), torch_dtype(case.codes.dtype), *case.qrange
        theirs = primitives.quantize_affine(tensor(case.x), *arguments)
        same(fb.quantize(case.x, case.codes.dtype, case.scheme, case.qrange), array(theirs), case.x)
        theirs = primitives.dequantize_affine(tensor(case.codes), *arguments, output_dtype=torch_dtype(case.x.dtype))
        same(fb.dequantize(case.codes, case.x.dtype, case.scheme), array(theirs), case.codes)


def grouped_activations(inputs, kind):
    for shape in inputs.shapes(min_rank=2):
        groups = inputs.groups(shape, kind, whole=True)
        extents = groups.extents(shape)
        # Given groups of one element, torchao reduces over the whole tensor.
        if max(extents) > 1:
            yield inputs.activations(shape, groups), groups, extents


@schemes
@pytest.mark.parametrize("recipe", ["minmax", "symmetric"])
def test_choose_and_quantize(fb, inputs, same, recipe, kind):
    mapping = primitives.MappingType.ASYMMETRIC if recipe == "minmax" else primitives.MappingType.SYMMETRIC
    for x, groups, extents in grouped_activations(inputs, kind):
        code = inputs.pick((np.int8, np.uint8))
        qrange = inputs.qrange(code)
        arguments = torch_dtype(code), *qrange
        scales, zero_points = primitives.choose_qparams_affine(tensor(x), mapping, extents, *arguments)
        codes, scheme = fb.quantize_dynamic(x, code, groups, recipe, qrange)
        same(scheme.scales, array(scales))
        same(scheme.zero_points, array(zero_points))
        same(codes, array(primitives.quantize_affine(tensor(x), extents, scales, zero_points, *arguments)), x)


@schemes
def test_float8(fb, inputs, same, kind):
    for x, groups, extents in grouped_activations(inputs, kind):
        code = inputs.pick((ml.float8_e4m3fn, ml.float8_e5m2))
        scales = primitives._choose_scale_float8(tensor(x), extents, torch_dtype(code))
        theirs = primitives._quantize_affine_float8(tensor(x), scales, torch_dtype(code))
        codes, scheme = fb.quantize_dynamic(x, code, groups, "symmetric", divide=True)
        same(scheme.scales, array(scales))
        same(codes, array(theirs), x)
        same(fb.dequantize(codes, np.float32, scheme), array(primitives._dequantize_affine_float8(theirs, scales)))


def whole_blocks(inputs, element, size, lowest, highest):
    """Yields tensors of whole blocks along the last axis, which is all that torchao takes, and an axis for us."""
    groups = Groups(Kind.BLOCK, -1, size)
    for *outer, length in inputs.shapes(min_rank=2, max_rank=3):
        shape = (*outer, -(-length // size) * size)
        if inputs.pick((True, False)):
            x = inputs.activations(shape, groups, lowest, highest)
        else:
            powers = np.exp2(inputs.rng.integers(lowest, highest, groups.grid(shape))) / float(ml.finfo(element).max)
            powers = np.exp2(np.ceil(np.log2(powers)))
            x = inputs.perturbed((inputs.ties(shape, element) * groups.broadcast(powers, shape)).astype(np.float32))
        x[(0,) * len(outer)][:size] *= inputs.pick((0, 1))
        yield x.astype(inputs.pick(VALUES)), int(inputs.rng.integers(len(shape)))


def elements(data, element, shape):
    return unpack(array(data, np.uint8).ravel(), element, shape)


@pytest.mark.parametrize("ceil", [False, True], ids=["floor", "ceil"])
@pytest.mark.parametrize("element", MX_ELEMENTS)
def test_mx(fb, inputs, same, element, ceil):
    mode = ScaleCalculationMode.RCEIL if ceil else ScaleCalculationMode.FLOOR
    for x, axis in whole_blocks(inputs, element, 32, -90, 100):
        if ceil:
            keep_clear_of_powers_of_two(x, element)
        scales, data = mx_tensor.to_mx(tensor(x), MX_ELEMENTS[element], 32, mode)
        our_codes, our_scales = fb.quantize_mx(np.moveaxis(x, -1, axis), element, axis, ceil)
        same(np.moveaxis(our_scales, axis, -1), array(scales))
        same(np.moveaxis(our_codes, axis, -1), elements(data, element, x.shape), x)
        theirs = mx_tensor.to_dtype(data, scales, MX_ELEMENTS[element], 32, torch_dtype(x.dtype))
        same(np.moveaxis(fb.dequantize_mx(our_codes, x.dtype, our_scales, axis), axis, -1), array(theirs), x)


def keep_clear_of_powers_of_two(x, element):
    """Clears the rare blocks whose scale lies just above a power of two: a known fault, in test_peer_faults.py."""
    blocks = x.reshape(-1, 32)
    ratio = np.abs(blocks).max(axis=1).astype(np.float32) / np.float32(ml.finfo(element).max)
    fraction = ratio.view(np.uint32) & 0x7FFFFF
    blocks[(fraction > 0) & (fraction < 64)] = 0


@pytest.mark.parametrize("two_levels", [False, True], ids=["blocks", "blocks-and-tensor"])
def test_nvfp4(fb, inputs, same, two_levels):
    for x, axis in whole_blocks(inputs, ml.float4_e2m1fn, 16, -8, 12):
        x.flat[-1] = 1  # torchao has no answer for a tensor of zeros
        their_scale, our_scale = None, np.float32(1)
        if two_levels:
            their_scale = nvfp4_tensor.per_tensor_amax_to_scale(tensor(x).abs().max())
            our_scale = fb.nvfp4_tensor_scale(x)
            same(our_scale, array(their_scale))
        theirs = nvfp4_tensor.NVFP4Tensor.to_nvfp4(tensor(x).flatten(0, -2), per_tensor_scale=their_scale)
        codes, scales = fb.quantize_nvfp4(np.moveaxis(x, -1, axis), axis, our_scale)
        same(np.moveaxis(scales, axis, -1), array(theirs.scale))
        same(np.moveaxis(codes, axis, -1), elements(theirs.qdata, ml.float4_e2m1fn, x.shape), x)
        ours = fb.dequantize_nvfp4(codes, x.dtype, scales, axis, our_scale)
        same(np.moveaxis(ours, axis, -1), array(theirs.dequantize(torch_dtype(x.dtype))), x)


def test_swizzled_scales(fb, inputs, same):
    for shape in inputs.shapes(min_rank=2, max_rank=2):
        scales = inputs.rng.integers(256, size=shape, dtype=np.uint8)
        theirs = array(to_blocked(tensor(scales)))
        same(fb.swizzle_scales(scales), theirs)
