"""Whole steps of optimizers on bf16 parameters, timed by turns."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import fewbits.torch
import torch

from .markdown import ratio, table
from .results import ISA_NAMES

ROUNDS = 15
SMOLLM2_LAYER = [(576, 576), (192, 576), (192, 576), (576, 576), (1536, 576), (1536, 576), (576, 1536), (576,), (576,)]
MODELS: dict[str, list[tuple[int, ...]]] = {
    "one of 576 elements": [(576,)],
    "200 of 576 elements": [(576,)] * 200,
    "one of 256 Ki elements": [(512, 512)],
    "the 272 of SmolLM2-135M": [(49152, 576), *SMOLLM2_LAYER * 30, (576,)],
}
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "PyTorch": partial(torch.optim.AdamW, fused=True),
    "Philox, the default": fewbits.torch.AdamW,
    "`ars7`": partial(fewbits.torch.AdamW, generator="ars7"),
    "8-bit moments, Philox": partial(fewbits.torch.AdamW, moment_bits=8),
    "8-bit moments, `ars7`": partial(fewbits.torch.AdamW, generator="ars7", moment_bits=8),
}


def seconds_per_step(optimizer: torch.optim.Optimizer, steps: int) -> float:
    started = time.perf_counter()
    for _ in range(steps):
        optimizer.step()
    return (time.perf_counter() - started) / steps


def measure(name: str, shapes: list[tuple[int, ...]], threads: int) -> list[str]:
    torch.set_num_threads(threads)
    parameters = [torch.nn.Parameter(torch.randn(shape, dtype=torch.bfloat16)) for shape in shapes]
    for parameter in parameters:
        parameter.grad = torch.randn_like(parameter)
    optimizers = [make(parameters, lr=1e-5) for make in OPTIMIZERS.values()]
    for optimizer in optimizers:
        optimizer.step()
    steps = 1 + int(0.02 / seconds_per_step(optimizers[0], 2))
    rounds = [[seconds_per_step(optimizer, steps) for optimizer in optimizers] for _ in range(ROUNDS)]
    ratios = (statistics.median(times[0] / times[k] for times in rounds) for k in range(1, len(optimizers)))
    theirs = statistics.median(times[0] for times in rounds)
    return [name, str(threads), f"{theirs * 1e6:,.0f}", *map(ratio, ratios)]


def main() -> None:
    thread_counts = sorted({1, torch.get_num_threads()})
    rows = [measure(name, shapes, threads) for threads in thread_counts for name, shapes in MODELS.items()]
    print(f"On {ISA_NAMES[fewbits.ISAS[-1]]}, our speed / that of PyTorch {torch.__version__}:\n")
    print(table(["parameters", "threads", "PyTorch's step, microseconds", *list(OPTIMIZERS)[1:]], rows))


if __name__ == "__main__":
    main()
