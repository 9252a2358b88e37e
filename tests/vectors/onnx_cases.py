"""Prints the onnx package's conformance cases for its quantization operators, in the format of README.md."""

import importlib

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node

OPERATIONS = {
    "QuantizeLinear": "quantize",
    "DequantizeLinear": "dequantize",
    "DynamicQuantizeLinear": "quantize_dynamic",
}
FLOATS = {"float32": "f32", "float16": "f16", "float8_e4m3fn": "e4m3fn", "float8_e5m2": "e5m2", "float4_e2m1fn": "e2m1"}


def tensor_line(key, values):
    flat = values.ravel()
    if name := FLOATS.get(values.dtype.name):
        elements = [f"{bits:x}" for bits in flat.view(f"u{values.itemsize}")]
    else:
        name = values.dtype.name.replace("uint", "u").replace("int", "i")
        elements = [str(int(value)) for value in flat]
    return " ".join([key, name, ",".join(map(str, values.shape or [1])), *elements])


def case_lines(case):
    operator = case.model.graph.node[0]
    attributes = {attribute.name: attribute.i for attribute in operator.attribute}
    inputs, outputs = case.data_sets[0]
    arrays = [numpy_helper.to_array(t) if isinstance(t, TensorProto) else np.asarray(t) for t in (*inputs, *outputs)]
    if operator.op_type == "DynamicQuantizeLinear":
        x, y, scale, zero_point = arrays
    else:
        x, scale, *given, y = arrays
        zero_point = given[0] if given else np.zeros(scale.shape)
    yield from (f"case {case.name}", f"op {OPERATIONS[operator.op_type]}", "arithmetic divide")
    if scale.ndim:
        yield f"axis {attributes.get('axis', 1)}"
    if "block_size" in attributes:
        yield f"block_size {attributes['block_size']}"
    tensors = {"x": x, "scale": scale, "zero_point": zero_point.astype(np.int32), "y": y}
    yield from (tensor_line(key, values) for key, values in tensors.items())


# Importing an operator's module records its cases. collect_testcases would run those of every operator.
for op_type in OPERATIONS:
    importlib.import_module(f"{node.__name__}.{op_type.lower()}")
for recorded in node._NodeTestCases:
    if not recorded.name.endswith("_expanded"):
        print(*case_lines(recorded), sep="\n", end="\n\n")
