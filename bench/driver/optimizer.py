"""Whole steps of optimizers on bf16 parameters, timed by turns."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import fewbits.torch
import torch

ROUNDS = 15
SMOLLM2_LAYER = [(576, 576), (192, 576), (192, 576), (576, 576), (1536, 576), (1536, 576), (576, 1536), (576,), (576,)]
MODELS: dict[str, list[tuple[int, ...]]] = {
    "one parameter of 576": [(576,)],
    "200 parameters of 576": [(576,)] * 200,
    "one of 256 Ki": [(512, 512)],
    "SmolLM2-135M's 272": [(49152, 576), *SMOLLM2_LAYER * 30, (576,)],
}
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "PyTorch": partial(torch.optim.AdamW, fused=True),
    "ars7": partial(fewbits.torch.AdamW, generator="ars7"),
    "philox10": fewbits.torch.AdamW,
}


def seconds_per_step(optimizer: torch.optim.Optimizer, steps: int) -> float:
    started = time.perf_counter()
    for _ in range(steps):
        optimizer.step()
    return (time.perf_counter() - started) / steps


def print_row(name: str, shapes: list[tuple[int, ...]], threads: int) -> None:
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
    print(f"| {name} | {threads} | {theirs * 1e6:,.0f} us |", *(f"{ratio:.2f} |" for ratio in ratios), flush=True)


def main() -> None:
    print(f"Speed over that of PyTorch {torch.__version__}'s fused AdamW, on {fewbits.ISAS[-1]}\n")
    print("| parameters | threads |", *(f"{name} |" for name in OPTIMIZERS))
    print("|---" * (2 + len(OPTIMIZERS)) + "|")
    for threads in sorted({1, torch.get_num_threads()}):
        for name, shapes in MODELS.items():
            print_row(name, shapes, threads)


if __name__ == "__main__":
    main()
