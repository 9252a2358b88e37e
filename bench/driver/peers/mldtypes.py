"""ml_dtypes. It keeps an fp4 value in a whole byte, so it is spared the packing."""

import ml_dtypes
import numpy as np

from ..workload import Call, Workload

TYPES = {
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "e2m3": ml_dtypes.float6_e2m3fn,
    "e2m1": ml_dtypes.float4_e2m1fn,
}


def prepare(work: Workload) -> Call | None:
    if work.operation != "convert" or not {work.in_type, work.out_type} & TYPES.keys():
        return None
    x, out = work.input(), work.output()
    if work.in_type == "e2m1":
        x = np.stack([x & 15, x >> 4], -1).reshape(work.rows, -1)
    if work.out_type == "e2m1":
        out = np.ones(x.shape, np.uint8)
    x, out = x.view(TYPES.get(work.in_type, x.dtype)), out.view(TYPES.get(work.out_type, out.dtype))

    def call() -> np.ndarray:
        np.copyto(out, x, casting="unsafe")
        return out

    return call


PEERS = {"ml_dtypes": prepare}
