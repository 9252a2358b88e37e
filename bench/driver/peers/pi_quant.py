"""pi-quant, which has one scale for each tensor and unsigned codes."""

from functools import partial

import numpy as np
from piquant import Context, DataType, ReduceOp, RoundMode

from ..workload import Call, Workload

TYPES = {"f32": DataType.F32, "bf16": DataType.BF16, "u8": DataType.UINT8, "u4": DataType.UINT4}
CONTEXT = Context(1)


def prepare(work: Workload) -> Call | None:
    if not work.is_flat or not {work.in_type, work.out_type} <= TYPES.keys():
        return None
    tensors = (work.in_address, TYPES[work.in_type], work.out_address, TYPES[work.out_type], work.count)
    choose = partial(CONTEXT.compute_quant_params_ptr_float32, work.in_address, DataType.UINT8, work.count)
    match work.operation:
        case "quantize":
            return partial(CONTEXT.quantize_ptr, *tensors, work.scale, work.zero_point, RoundMode.NEAREST)
        case "dequantize":
            return partial(CONTEXT.dequantize_ptr, *tensors, work.scale, work.zero_point, ReduceOp.SET)
        case "accumulate":
            return partial(CONTEXT.dequantize_ptr, *tensors, work.scale, work.zero_point, ReduceOp.ADD)
        case "dynamic":
            return lambda: CONTEXT.quantize_ptr(*tensors, *choose(), RoundMode.NEAREST)
        case "choose":
            return lambda: np.array(choose()[0], np.float32)
    return None


PEERS = {"pi-quant": prepare}
