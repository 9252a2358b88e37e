"""ONNX Runtime: a model of one node, with its input and output bound to the workload's buffers."""

from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper

from ..workload import PACKED_TYPES, Call, Workload, in_place

TYPES = {
    "f64": TensorProto.DOUBLE,
    "f32": TensorProto.FLOAT,
    "f16": TensorProto.FLOAT16,
    "bf16": TensorProto.BFLOAT16,
    "e4m3": TensorProto.FLOAT8E4M3FN,
    "e5m2": TensorProto.FLOAT8E5M2,
    "i64": TensorProto.INT64,
    "i32": TensorProto.INT32,
    "i8": TensorProto.INT8,
    "u8": TensorProto.UINT8,
    "i4": TensorProto.INT4,
    "u4": TensorProto.UINT4,
}


def run_node(work: Workload, operator: str, constants: list[Any], extra_outputs: list[Any], **attributes: int) -> Call:
    shape = [work.rows, work.cols]
    x = helper.make_tensor_value_info("x", TYPES[work.in_type], shape)
    outputs = [helper.make_tensor_value_info("y", TYPES[work.out_type], shape), *extra_outputs]
    node = helper.make_node(operator, [each.name for each in (x, *constants)], [y.name for y in outputs], **attributes)
    graph = helper.make_graph([node], "workload", [x], outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, TYPES[work.in_type], shape, work.in_address)
    binding.bind_output("y", "cpu", 0, TYPES[work.out_type], shape, work.out_address)
    for output in extra_outputs:
        binding.bind_output(output.name)
    return in_place(session.run_with_iobinding, binding)


def linear(work: Workload, operator: str, code: str) -> Call | None:
    attributes: dict[str, int] = {}
    if not work.scales_address:
        shape = []
    elif (work.group_rows, work.group_cols) in ((1, work.cols), (work.rows, 1)):
        shape, attributes = [work.groups], {"axis": 0 if work.groups == work.grid[0] else 1}
    elif 1 in (work.group_rows, work.group_cols):
        shape = list(work.grid)
        attributes = {"axis": int(work.group_rows == 1), "block_size": work.group_rows * work.group_cols}
    else:
        return None
    zero_points = work.zero_points().reshape(-1)
    if code in PACKED_TYPES:
        zero_points = np.full((work.groups + 1) // 2, work.zero_point, np.uint8)
    constants = [
        helper.make_tensor("scale", TensorProto.FLOAT, shape, work.scales().tobytes(), raw=True),
        helper.make_tensor("zero_point", TYPES[code], shape, zero_points.tobytes(), raw=True),
    ]
    return run_node(work, operator, constants, [], **attributes)


def prepare(work: Workload) -> Call | None:
    if work.transposed or not {work.in_type, work.out_type} <= TYPES.keys():
        return None
    match work.signature:
        case "convert", _, target:
            return run_node(work, "Cast", [], [], to=TYPES[target])
        case "quantize" | "quantize_dividing", "f32", code:
            return linear(work, "QuantizeLinear", code)
        case "dequantize", code, "f32":
            return linear(work, "DequantizeLinear", code)
        case "dynamic", "f32", "u8":
            chosen = [helper.make_tensor_value_info(name, TYPES[name], []) for name in ("f32", "u8")]
            return run_node(work, "DynamicQuantizeLinear", [], chosen)
    return None


PEERS = {"ONNX Runtime": prepare}
