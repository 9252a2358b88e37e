"""Times error-compensated rounding to int4 on one thread, by turns with a blocked loop of PyTorch's operations."""

import argparse
import time
from collections.abc import Callable
from functools import partial

import fewbits
import torch

from . import build, machine, markdown
from .results import ISA_NAMES

# Rows, columns and rounds. The shapes are layers of SmolLM2-135M and of Llama 2 7B.
CASES = (1536, 576, 15), (576, 1536, 15), (4096, 4096, 3), (4096, 11008, 2)
GROUP = 64
BLOCK = 128  # as in GPTQ


def sweep_in_pytorch(w: torch.Tensor, scales: torch.Tensor, factor: torch.Tensor, order: torch.Tensor) -> torch.Tensor:
    """The same formula. A block of steps takes all earlier errors in one matrix product, and columns are contiguous."""
    weights, scales, groups = w.T[order], scales.T.contiguous(), (order // GROUP).tolist()
    errors, codes = torch.empty_like(weights), torch.empty_like(weights)
    for first in range(0, len(order), BLOCK):
        block = slice(first, first + BLOCK)
        shares = (factor[: block.stop, block] / factor.diagonal()[block]).T
        corrected = torch.addmm(weights[block], shares[:, :first], errors[:first])
        for j, (column, share) in enumerate(zip(corrected, shares, strict=True), first):
            column.addmv_(errors[first:j].T, share[first:j])
            scale = scales[groups[j]]
            code = torch.div(column, scale, out=codes[j]).round_().clamp_(-8, 7)
            torch.addcmul(weights[j], code, scale, value=-1, out=errors[j])
    return codes.to(torch.int8)[order.argsort()].T


def timed(call: Callable[[], object]) -> tuple[float, object]:
    started = time.perf_counter()
    result = call()
    return time.perf_counter() - started, result


def measure(rows: int, columns: int, rounds: int) -> list[str]:
    w, order = torch.randn(rows, columns), torch.randperm(columns)
    factor = torch.empty(columns, columns).uniform_(-(columns**-0.5), columns**-0.5).fill_diagonal_(1)
    scheme = fewbits.choose_qparams(w, "int4", fewbits.per_block(size=GROUP))
    ours = partial(fewbits.quantize_compensated, w, "int4", scheme, factor, order)
    theirs = partial(sweep_in_pytorch, w, scheme.scales, factor, order)
    our_runs, their_runs = zip(*((timed(ours), timed(theirs)) for _ in range(rounds)), strict=True)
    # The sums round differently, and one changed code changes many later ones in its row.
    same = (our_runs[0][1].unpack() == their_runs[0][1].numpy()).mean()
    if same < 0.9:
        raise SystemExit(f"With {columns} columns only {same:.0%} of the codes agree.")
    our_time, their_time = (min(seconds for seconds, _ in runs) for runs in (our_runs, their_runs))
    speeds = (f"{rows * columns**2 / seconds / 1e9:.0f}" for seconds in (our_time, their_time))
    return [f"{rows} x {columns}", f"{our_time * 1e3:,.1f}", *speeds, markdown.ratio(their_time / our_time)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/compensation", description=__doc__)
    parser.add_argument("--publish", action="store_true", help="rewrite the table of docs/reference/formats.md")
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    heading = ["rows x columns", "milliseconds", "GFLOP/s", "PyTorch's GFLOP/s", "our speed / PyTorch's"]
    table = markdown.table(heading, [measure(*case) for case in CASES])
    setting = (
        f"On one thread of {machine.cpu_name()}, with {ISA_NAMES[fewbits.ISAS[-1]]} and PyTorch {torch.__version__}:"
    )
    text = f"{markdown.paragraph(setting)}\n\n{table}"
    print(text)
    if options.publish:
        markdown.rewrite({build.MANUAL / "formats.md": {"compensation": text}})


if __name__ == "__main__":
    main()
