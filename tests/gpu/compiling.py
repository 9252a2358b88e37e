"""Compiles the kernels for a GPU that is not there, as their launches would, and prints the code as JSON.

It is a program of its own, since a process that interprets kernels cannot compile them.
"""

import json
import re
import subprocess
import sys
import tempfile
from typing import NamedTuple

import torch
import triton
from fewbits import Stochastic
from fewbits.torch._updates import Part, Settings, Update
from fewbits.torch.gpu._adam import plan_steps
from fewbits.torch.gpu._launching import compiled
from fewbits.torch.gpu._rounding import plan_rounding
from samples import ALIGNED, in_buffer, transposed
from triton.backends.compiler import GPUTarget

TARGETS = {"sm_80": ("cuda", 80, 32), "sm_90": ("cuda", 90, 32), "gfx942": ("hip", "gfx942", 64)}
BF16, F16, FP32 = torch.bfloat16, torch.float16, torch.float32


class AbsentDriver(NamedTuple):
    target: GPUTarget

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def step(dtypes=(BF16,) * 4, place=ALIGNED, generator="philox10", is_decoupled=True, rows=2, lr=0.1, seed=0):
    scales = torch.zeros(rows, 1, 3) if dtypes[2] == torch.int8 else None
    part = Part(*(place(torch.zeros(rows, 256, dtype=dtype)) for dtype in dtypes), scales, None)
    settings = Settings(is_decoupled, [lr, 0.9, 0.999, 1e-8, 0.0], 1.0, False, seed, generator)
    return plan_steps([Update(torch.zeros((), dtype=torch.float64), seed, [part])], settings)[0].launches


def rounding(place=ALIGNED, rows=2, seed=0):
    x, out = (place(torch.zeros(rows, 256, dtype=dtype)) for dtype in (FP32, BF16))
    return plan_rounding(x, out, Stochastic(seed), None)[0].launches[0]


def launches():
    codes = BF16, BF16, torch.int8, torch.uint8
    table, begin, common = step()
    return {
        "table": table,
        "begin": begin,
        "round": rounding(),
        "round unaligned": rounding(in_buffer(1)),
        "round strided": rounding(transposed),
        "step": common,
        "step codes": step(codes)[-1],
        "step fp32 moments": step((BF16, BF16, FP32, FP32), is_decoupled=False)[-1],
        "step f16": step((F16,) * 4, generator="philox7")[-1],
        "step ars7": step(generator="ars7")[-1],
        "step unaligned": step(place=in_buffer(1))[-1],
        "step strided": step(place=transposed)[-1],
        "step strided codes": step((FP32, FP32, *codes[2:]), transposed)[-1],
    }


def stack_bytes(cubin):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return int(re.search(r"STACK:(\d+)", usage)[1])


def described(binary):
    code = {name: binary.asm[name] for name in ("ttgir", "llir", "ptx", "amdgcn") if name in binary.asm}
    if "ptx" in code:
        return code | {"stack": stack_bytes(binary.asm["cubin"])}
    return code | {"stack": int(re.search(r"private_segment_fixed_size: +(\d+)", code["amdgcn"])[1])}


def main(target):
    triton.runtime.driver.set_active(AbsentDriver(GPUTarget(*TARGETS[target])))
    usual, others = [*step(), rounding()], [*step(rows=77, lr=torch.ones(()), seed=2**64 - 1), rounding(rows=1, seed=1)]
    reused = [compiled(one) is compiled(other) for one, other in zip(usual, others, strict=True)]
    json.dump(
        {"reused": reused, "code": {name: described(compiled(each)) for name, each in launches().items()}}, sys.stdout
    )


if __name__ == "__main__":
    main(sys.argv[1])
