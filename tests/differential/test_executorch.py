"""Against ExecuTorch's CPU kernels, which its wheel registers as the `out` variants of quantized_decomposed."""

import ml_dtypes as ml
import numpy as np
import pytest
import torch
from executorch_adapter import VERSION, requires_kernels, run_embedding
from groups import TOKENS, WHOLE, Groups, Kind
from packing import unpack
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

PEER = f"ExecuTorch {VERSION}"
pytestmark = requires_kernels

CODES = (np.int8, np.uint8, np.int16, np.uint16, np.int32)


def operators_and_parameters(case, variant):
    match variant:
        case "scalars":
            return decomposed.quantize_per_tensor.out, decomposed.dequantize_per_tensor.out, scalar_parameters(case)
        case "tensors":
            operators = decomposed.quantize_per_tensor.Tensor_out, decomposed.dequantize_per_tensor.Tensor_out
            return *operators, tensor_parameters(case, np.float64)
        case "channels":
            operators = decomposed.quantize_per_channel.out, decomposed.dequantize_per_channel.out
            return *operators, (*tensor_parameters(case, np.float64), positive_axis(case))
    operators = decomposed.quantize_per_token.out, decomposed.dequantize_per_token.out
    return *operators, tensor_parameters(case, np.float64, case.scheme.scales.shape)


@pytest.mark.parametrize(
    ("variant", "kind"),
    [("scalars", Kind.TENSOR), ("tensors", Kind.TENSOR), ("channels", Kind.CHANNEL), ("tokens", Kind.TOKEN)],
)
def test_quantize_and_dequantize(fb, inputs, same, variant, kind):
    for case in inputs.cases(kind, CODES, (np.float32, np.float64, np.float16), narrowed=True):
        if case.codes.dtype == np.int8:
            case = inputs.with_fp64_scales(case)
        quantize, dequantize, parameters = operators_and_parameters(case, variant)
        arguments = *parameters, *code_arguments(case)
        theirs = quantize(tensor(case.x), *arguments, out=torch.empty_like(tensor(case.codes)))
        same(fb.quantize(case.x, case.codes.dtype, case.scheme, case.qrange), array(theirs), case.x)
        if kind == Kind.CHANNEL and case.x.ndim == 1 and case.x.dtype == np.float64:
            continue  # a known difference: see test_peer_faults.py
        output_dtype = {"output_dtype" if kind == Kind.TOKEN else "out_dtype": torch_dtype(case.x.dtype)}
        theirs = dequantize(tensor(case.codes), *arguments, **output_dtype, out=torch.empty_like(tensor(case.x)))
        same(fb.dequantize(case.codes, case.x.dtype, case.scheme), array(theirs), case.codes)


@pytest.mark.parametrize("groups", [WHOLE, TOKENS], ids=["tensor", "token"])
def test_choose_qparams(fb, inputs, same, groups):
    for shape in inputs.shapes(min_rank=2):
        # Low enough to reach both of the recipe's rules for small scales.
        x = inputs.activations(shape, groups, lowest=inputs.pick((-14, -140)))
        grid = groups.grid(shape) if groups is TOKENS else (1,)
        scales, zero_points = torch.empty(grid, dtype=torch.float64), torch.empty(grid, dtype=torch.int64)
        outputs = {"scale_out": scales, "zero_point_out": zero_points}
        if groups is TOKENS:
            code, qrange = np.int8, (-128, 127)
            decomposed.choose_qparams_per_token_asymmetric.out(tensor(x), torch.int8, **outputs)
        else:
            code = inputs.pick((np.int8, np.uint8))
            qrange = inputs.qrange(code)
            decomposed.choose_qparams.Tensor_out(tensor(x), *qrange, 0.5, torch_dtype(code), **outputs)
        ours = fb.choose_qparams(x, code, groups, "executorch", qrange, scale_dtype=np.float64)
        same(ours.scales, array(scales))
        same(ours.zero_points, array(zero_points.int()))


@pytest.mark.parametrize(("width", "code"), [("byte", np.int8), ("4bit", ml.uint4), ("2bit", ml.uint2)])
def test_embedding(fb, inputs, same, width, code):
    """The table is random bytes, so that the order and the offset of packed codes are under test too."""
    bits = ml.iinfo(code).bits
    qmin, qmax = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    for size, columns in ((32, 96), (128, 128)):
        shape = (max(inputs.budget // (2 * columns), 1), columns)
        scheme = inputs.case(shape, Groups(Kind.BLOCK, -1, size), code).scheme
        table = inputs.rng.integers(256, size=(shape[0], columns * bits // 8), dtype=np.uint8)
        zero_points = scheme.zero_points.astype(np.float32) + (0 if width == "byte" else qmin)
        tensors = map(tensor, (table.view(np.int8) if width == "byte" else table, scheme.scales, zero_points))
        theirs = run_embedding(f"embedding_{width}", *tensors, (qmin, qmax), torch.arange(shape[0]))
        codes = unpack(table.ravel(), code, shape)
        if width == "4bit":
            codes = fb.repack_high_first(codes)
        same(fb.dequantize(codes, np.float32, scheme), array(theirs))
