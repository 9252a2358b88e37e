"""Against ONNX's reference evaluator, for the types that ONNX Runtime's CPU provider lacks."""

import ml_dtypes as ml
import numpy as np
import onnx
import pytest
from groups import Kind, Scheme
from onnx_adapter import element_type, evaluate, run_linear

PEER = f"ONNX {onnx.__version__}"

FLOAT4 = ml.float4_e2m1fn


@pytest.mark.parametrize("kind", [Kind.TENSOR, Kind.CHANNEL, Kind.BLOCK], ids=lambda kind: kind.name)
def test_float4_codes(fb, inputs, same, kind):
    for case in inputs.cases(kind, [FLOAT4]):
        case.x[case.x == 0] = 0  # for -0 see test_peer_faults.py
        theirs = run_linear("QuantizeLinear", case.x, case, FLOAT4, evaluate)
        same(fb.quantize(case.x, FLOAT4, case.scheme, divide=True), theirs, case.x)
        theirs = run_linear("DequantizeLinear", case.codes, case, np.float32, evaluate)
        same(fb.dequantize(case.codes, np.float32, case.scheme), theirs, case.codes)


def test_e8m0_scales_for_integer_codes(fb, inputs, same):
    for shape in inputs.shapes(min_rank=2):
        groups = inputs.groups(shape, Kind.BLOCK)
        scales = inputs.magnitudes(groups.grid(shape), -8, -2).astype(ml.float8_e8m0fnu)
        x = inputs.normal(shape)
        settings = {"axis": groups.axis, "block_size": groups.size, "precision": element_type(np.float32)}
        theirs = evaluate(
            "QuantizeLinear", [x, scales, np.zeros(scales.shape, np.int8)], [np.int8], opset=28, **settings
        )
        same(fb.quantize(x, np.int8, Scheme(groups, scales), divide=True), theirs[0], x)


def test_cast_to_float4(fb, inputs, same):
    for shape in inputs.shapes():
        x = inputs.floats(shape, np.float32, FLOAT4)
        x[np.isnan(x)] = 0
        same(fb.convert(x, FLOAT4), evaluate("Cast", [x], [FLOAT4], to=element_type(FLOAT4))[0], x)


def test_cast_to_e8m0(fb, inputs, same):
    target = ml.float8_e8m0fnu
    for shape in inputs.shapes():
        x = inputs.floats(shape, np.float32, target)
        x[~(x > 0)] = 1  # ONNX leaves the rest undefined
        theirs = evaluate("Cast", [x], [target], to=element_type(target), round_mode="nearest", saturate=0)[0]
        same(fb.convert(x, target), theirs, x)
