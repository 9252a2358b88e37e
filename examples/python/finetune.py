"""Fine-tunes a language model on the same batches with several AdamWs, and compares their losses and memory."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import fewbits.torch
import torch
from matplotlib import rc_context
from matplotlib.figure import Figure
from tabulate import tabulate
from torchao.optim import AdamW8bit
from transformers import AutoModelForCausalLM, AutoTokenizer

LENGTH = 128
HELD_OUT = 8


class Run(NamedTuple):
    weights: str
    optimizer: str
    moments: str
    make_optimizer: Callable[..., torch.optim.Optimizer]
    style: str

    def __str__(self) -> str:
        return f"{self.weights} weights, {self.moments} moments ({self.optimizer})"


class Result(NamedTuple):
    losses: dict[int, float]  # on passages that it does not train on, after each tenth of the steps
    state_bytes: float  # for each parameter


PYTORCH = partial(torch.optim.AdamW, fused=True)
OURS = partial(fewbits.torch.AdamW, generator="ars7")
RUNS = [
    Run("fp32", "PyTorch", "fp32", PYTORCH, "k-"),
    Run("bf16", "PyTorch", "bf16", PYTORCH, "C1-s"),
    Run("bf16", "fewbits", "fp32", partial(OURS, moment_dtype=torch.float32), "C9--^"),
    Run("bf16", "fewbits", "bf16", OURS, "C0--o"),
    Run("bf16", "fewbits", "8-bit", partial(OURS, moment_bits=8), "C2--D"),
    Run("bf16", "torchao", "8-bit", partial(AdamW8bit, bf16_stochastic_round=True), "C3:x"),
]
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the Hub, or a folder")
    parser.add_argument("--steps", type=int, default=100, help=f"each on {LENGTH} tokens (default: %(default)s)")
    parser.add_argument("--lr", type=float, default=2e-5, help="(default: %(default)s)")
    parser.add_argument("--plot", type=Path, default=Path("finetune.svg"), help="the file to draw")
    parser.add_argument("--without-torchao", action="store_true", help="its step takes seconds on a CPU")
    arguments = parser.parse_args()
    if arguments.steps < 1:
        parser.error("--steps must be at least 1")
    return arguments


def load_passages(model: str) -> torch.Tensor:
    """Python's language reference, which comes with the interpreter, as shuffled rows of tokens."""
    paragraphs = dict.fromkeys(paragraph for topic in topics.values() for paragraph in topic.split("\n\n"))
    tokens = torch.tensor(AutoTokenizer.from_pretrained(model)("\n\n".join(paragraphs), verbose=False).input_ids)
    rows = tokens[: len(tokens) // LENGTH * LENGTH].view(-1, LENGTH)
    return rows[torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))]


def bytes_of(x: Any) -> int:
    """torchao's moments are wrappers, which hold their codes and scales."""
    if hasattr(x, "__tensor_flatten__"):
        return sum(bytes_of(getattr(x, name)) for name in x.__tensor_flatten__()[0])
    return x.nbytes if isinstance(x, torch.Tensor) else 0


def train(run: Run, arguments: argparse.Namespace, passages: torch.Tensor) -> Result:
    torch.manual_seed(0)  # for torchao's rounding
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=DTYPES[run.weights])
    optimizer = run.make_optimizer(model.parameters(), lr=arguments.lr)
    held_out, batches = passages[:HELD_OUT], passages[HELD_OUT:]
    losses, started = {}, time.monotonic()
    for step in range(arguments.steps + 1):
        if step > 0:
            batch = batches[step % len(batches)].unsqueeze(0)
            model(batch, labels=batch).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        if step % max(arguments.steps // 10, 1) == 0 or step == arguments.steps:
            with torch.no_grad():
                losses[step] = model(held_out, labels=held_out).loss.item()
            print(f"{run}: step {step}, loss {losses[step]:.3f}, {time.monotonic() - started:.0f} s", flush=True)
    state_bytes = sum(bytes_of(x) for state in optimizer.state.values() for x in state.values())
    return Result(losses, state_bytes / model.num_parameters())


def table(results: dict[Run, Result]) -> str:
    rows = [
        [*run[:3], f"{size:.2f}", f"{losses[0]:.3f}", f"{losses[max(losses)]:.3f}"]
        for run, (losses, size) in results.items()
    ]
    headers = "weights", "AdamW of", "moments", "state, bytes a parameter", "first loss", "last loss"
    return tabulate(rows, headers, disable_numparse=True)


def plot(results: dict[Run, Result], title: str, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for run, (losses, _) in results.items():
        axes.plot(list(losses), list(losses.values()), run.style, markersize=4, label=str(run))
    axes.set(xlabel="step", ylabel="held-out loss")
    axes.set_title(title, parse_math=False)
    axes.legend()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)


def main() -> None:
    arguments = parse_arguments()
    arguments.plot.parent.mkdir(parents=True, exist_ok=True)
    passages = load_passages(arguments.model)
    runs = [run for run in RUNS if run.optimizer != "torchao" or not arguments.without_torchao]
    results = {run: train(run, arguments, passages) for run in runs}
    print(f"\n{table(results)}\n")
    plot(results, f"{Path(arguments.model).name}, learning rate {arguments.lr:g}", arguments.plot)
    print(f"The plot is in {arguments.plot}")


if __name__ == "__main__":
    main()
