"""Runs a language model on a text, and saves each linear layer's mean squared input for examples/run --importance."""

import argparse
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from tqdm import tqdm
from transformers import AutoModelForCausalLM, AutoTokenizer

LENGTH = 512  # tokens in a passage


@torch.no_grad()
def mean_squared_inputs(model: torch.nn.Module, passages: Iterable[torch.Tensor]) -> dict[str, torch.Tensor]:
    """A vector for the weight of each linear layer that the passages of tokens reach."""
    sums: dict[str, torch.Tensor] = {}
    counts: dict[str, int] = {}

    def record(name: str, _layer: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        rows = inputs[0].reshape(-1, inputs[0].shape[-1]).float()
        sums[name] = sums.get(name, 0) + rows.square().sum(0).cpu().double()
        counts[name] = counts.get(name, 0) + len(rows)

    layers = {f"{name}.weight": layer for name, layer in model.named_modules() if isinstance(layer, torch.nn.Linear)}
    hooks = [layer.register_forward_pre_hook(partial(record, name)) for name, layer in layers.items()]
    for tokens in passages:
        model(tokens[None].to(model.device), use_cache=False)
    for hook in hooks:
        hook.remove()
    return {name: (total / counts[name]).float() for name, total in sums.items() if counts[name]}


def main() -> None:
    parser = argparse.ArgumentParser(prog="examples/checkpoint/importance", description=__doc__)
    parser.add_argument("model", help="a folder, or a name on the Hub")
    parser.add_argument("text", type=Path, help="like what the model will read")
    parser.add_argument("-o", "--out", type=Path, required=True, help="the .safetensors file to write")
    parser.add_argument("--tokens", type=int, default=8192, help="taken evenly from the text (default: %(default)s)")
    parser.add_argument("--encoding", default="utf-8-sig", help="of the text (default: UTF-8)")
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16", "float16"], help="to run it in")
    parser.add_argument("--device", default="cpu", help="such as cuda, or auto (default: %(default)s)")
    options = parser.parse_args()
    if options.tokens < 1:
        parser.error("--tokens must be at least 1")
    if options.out.exists() or not options.out.parent.is_dir():
        parser.error("--out must name a new file, in a folder that exists")
    try:
        text = options.text.read_text(options.encoding)
    except (OSError, UnicodeError, LookupError) as cause:
        raise SystemExit(f"error: cannot read the text: {cause}. --encoding names another than UTF-8") from cause
    if not text.strip() or "\0" in text:
        raise SystemExit("error: the text is empty, or has zero bytes, as UTF-16 does without --encoding")
    try:
        tokens = torch.tensor(AutoTokenizer.from_pretrained(options.model)(text, verbose=False).input_ids)
        model = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype, device_map=options.device)
    except (OSError, ValueError) as cause:
        raise SystemExit(f"error: cannot load the model: {cause}") from cause

    length = min(LENGTH, options.tokens, getattr(model.config, "max_position_embeddings", LENGTH))
    passages = tokens.split(length)
    count = min(len(passages), options.tokens // length)
    chosen = [passages[index * len(passages) // count] for index in range(count)]
    importance = mean_squared_inputs(model, tqdm(chosen, disable=None))
    save_file(importance, options.out)
    print(f"Wrote {options.out}: {len(importance)} layers, from {sum(map(len, chosen))} tokens")


if __name__ == "__main__":
    main()
