"""Times whole steps on bf16 parameters, beside PyTorch's fused AdamW and torchao's optimizers, and the rounding."""

import statistics
import time
from functools import partial

import fewbits.torch
import torch
import torchao.optim
from tabulate import tabulate
from torchao.optim.quant_utils import _fp32_to_bf16_sr

LLAMA_1B_LAYER = [
    (2048, 2048),
    (512, 2048),
    (512, 2048),
    (2048, 2048),
    *[(8192, 2048)] * 2,
    (2048, 8192),
    *[(2048,)] * 2,
]
MODELS = {
    "one of 256 Mi elements": [(16384, 16384)],
    "8 layers of Llama 3.2 1B": LLAMA_1B_LAYER * 8,
    "200 of 4,096 elements": [(4096,)] * 200,
}
OPTIMIZERS = {
    "torch.optim.AdamW, fused": partial(torch.optim.AdamW, fused=True),
    "fewbits": fewbits.torch.AdamW,
    "fewbits, 8-bit moments": partial(fewbits.torch.AdamW, moment_bits=8),
    "torchao": partial(torchao.optim._AdamW, bf16_stochastic_round=True),
    "torchao, 8-bit moments": partial(torchao.optim.AdamW8bit, bf16_stochastic_round=True),
}
ROUNDINGS = {
    "to nearest": torch.Tensor.bfloat16,
    "fewbits": fewbits.torch.fp32_to_bf16_sr,
    "torchao, compiled": torch.compile(_fp32_to_bf16_sr),
}


def seconds_per_call(function, device, calls):
    """Until the host has queued it, and until the device is done."""
    wait = partial(torch.get_device_module(device).synchronize, device)
    wait()
    started = time.perf_counter()
    for _ in range(calls):
        function()
    queued = time.perf_counter()
    wait()
    return (queued - started) / calls, (time.perf_counter() - started) / calls


def medians(function, device, rounds):
    torch.compiler.reset()  # torchao compiles for each shape, and would reach PyTorch's limit.
    seconds_per_call(function, device, 2)
    return list(
        map(statistics.median, zip(*(seconds_per_call(function, device, rounds) for _ in range(rounds)), strict=True))
    )


def step_of(make, shapes, device):
    parameters = [torch.nn.Parameter(torch.randn(shape, dtype=torch.bfloat16, device=device)) for shape in shapes]
    for parameter in parameters:
        parameter.grad = torch.randn_like(parameter)
    return make(parameters, lr=1e-5).step


def replay_of(step):
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def table(title, times):
    """Speeds are relative to the first."""
    first = next(iter(times.values()))[1]
    rows = [(name, host * 1e6, whole * 1e6, first / whole) for name, (host, whole) in times.items()]
    return tabulate(rows, [title, "host, us", "in all, us", "speed"], "github", floatfmt=("", ",.0f", ",.0f", ".2f"))


def report(device, models=MODELS, elements=2**28, rounds=7):
    for title, shapes in models.items():
        times = {name: medians(step_of(make, shapes, device), device, rounds) for name, make in OPTIMIZERS.items()}
        if device.type == "cuda":
            step = step_of(fewbits.torch.AdamW, shapes, device)  # It keeps the graph's tensors alive.
            times["fewbits, in a CUDA graph"] = medians(replay_of(step), device, rounds)
        print(table(title, times), end="\n\n")
    x = torch.randn(elements, device=device)
    times = {name: medians(partial(function, x), device, rounds) for name, function in ROUNDINGS.items()}
    print(table(f"rounding {elements:,} elements", times))


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    report(torch.device("cuda", 0))
