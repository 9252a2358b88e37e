"""NumKong's casts."""

import os

import numkong

from ..workload import Call, Workload, in_place

TYPES = {"f64", "f32", "f16", "bf16", "e4m3", "e5m2", "e2m3"}

if "FEWBITS_BENCH_AVX2_ONLY" in os.environ:
    for capability, enabled in numkong.get_capabilities().items():
        if enabled and capability not in ("serial", "haswell", "alder", "sierra"):
            numkong.disable_capability(capability)


def prepare(work: Workload) -> Call | None:
    if work.operation != "convert" or not work.is_flat or not {work.in_type, work.out_type} <= TYPES:
        return None
    x = numkong.from_pointer(work.in_address, work.count, work.in_type)
    out = numkong.from_pointer(work.out_address, work.count, work.out_type)
    return in_place(numkong.astype, x, work.out_type, out=out)


PEERS = {"NumKong": prepare}
