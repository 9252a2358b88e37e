"""Fine-tunes a language model on the same batches in fp32, and in bf16 with PyTorch's AdamW and with ours."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import fewbits.torch
import torch
from matplotlib import rc_context
from matplotlib.figure import Figure
from transformers import AutoModelForCausalLM, AutoTokenizer

RUNS: dict[str, tuple[torch.dtype, Callable[..., torch.optim.Optimizer]]] = {
    "fp32, torch.optim.AdamW": (torch.float32, partial(torch.optim.AdamW, fused=True)),
    "bf16, torch.optim.AdamW": (torch.bfloat16, partial(torch.optim.AdamW, fused=True)),
    "bf16, fewbits.torch.AdamW": (torch.bfloat16, partial(fewbits.torch.AdamW, generator="ars7")),
}
LENGTH = 128
HELD_OUT = 8


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on the Hub, or a folder")
    parser.add_argument("--steps", type=int, default=100, help=f"each on {LENGTH} tokens (default: %(default)s)")
    parser.add_argument("--lr", type=float, default=2e-5, help="(default: %(default)s)")
    parser.add_argument("--plot", type=Path, default=Path("finetune.svg"), help="the file to draw")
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


def train(name: str, arguments: argparse.Namespace, passages: torch.Tensor) -> dict[int, float]:
    """The loss on passages that it does not train on, after each tenth of the steps."""
    dtype, make_optimizer = RUNS[name]
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=dtype)
    optimizer = make_optimizer(model.parameters(), lr=arguments.lr)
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
            print(
                f"{name:<26} step {step:>4}  loss {losses[step]:.3f}  {time.monotonic() - started:4.0f} s", flush=True
            )
    return losses


def plot(curves: dict[str, dict[int, float]], title: str, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for (name, losses), style in zip(curves.items(), ("k-", "C1-s", "C0--o"), strict=True):
        axes.plot(list(losses), list(losses.values()), style, markersize=4, label=name)
    axes.set(xlabel="step", ylabel="held-out loss")
    axes.set_title(title, parse_math=False)
    axes.legend()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)


def main() -> None:
    arguments = parse_arguments()
    arguments.plot.parent.mkdir(parents=True, exist_ok=True)
    passages = load_passages(arguments.model)
    curves = {name: train(name, arguments, passages) for name in RUNS}
    plot(curves, f"{Path(arguments.model).name}, learning rate {arguments.lr:g}", arguments.plot)
    print(f"The plot is in {arguments.plot}")


if __name__ == "__main__":
    main()
