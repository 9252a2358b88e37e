"""A real model in each format, as Transformers loads it."""

from collections.abc import Iterator
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import torch
from bitsandbytes.functional import dequantize_4bit
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

from .. import language
from .commands import FEWBITS, convert, download, run

HEADING = ["`--to`", "MB", "seconds", "KL", "seconds with importance", "KL with importance", "KL lower by"]
PLAIN = ["f32", "f16", "bf16"]
FORMATS = ["int8", "int8 --weights-only", "fp8", "fp8 --weights-only", "fp8-block", "int4"]
FORMATS += ["int4 --zero-points", "nvfp4", "mxfp4", "nf4"]


def load_decoded(folder: Path) -> torch.nn.Module:
    """The model with the weights that its loader decodes. Activations are still quantized if the config says so."""
    with redirect_stderr(StringIO()):  # progress bars
        model, report = AutoModelForCausalLM.from_pretrained(folder, device_map="cpu", output_loading_info=True)
    if any(report.values()):
        raise SystemExit(f"Transformers did not load all of the model: {report}")
    for name, layer in list(model.named_modules()):
        if hasattr(layer, "quant_state"):
            plain = torch.nn.Linear(layer.in_features, layer.out_features, bias=False, device="meta")
            plain.weight = torch.nn.Parameter(dequantize_4bit(layer.weight.data, layer.weight.quant_state))
            model.set_submodule(name, plain)
    with redirect_stderr(StringIO()):
        model(torch.tensor([[1]]))  # compressed-tensors decodes on the first call
    return model


def measure(work: Path) -> Iterator[list[str]]:
    logging.disable_progress_bar()
    source, out, back = download(), work / "out", work / "back"
    calibration, held_out = language.passages()
    text, importance = work / "text.txt", work / "importance.safetensors"
    text.write_text(AutoTokenizer.from_pretrained(source).decode(calibration.flatten()), "utf-8")
    run(*FEWBITS, "importance", source, text, "--out", importance)
    original = language.predictions(AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32), held_out)

    def trial(name: str, *more: object) -> tuple[float, float]:
        taken = min(convert(source, out, *name.split(), *more) for _ in range(3))
        convert(out, back, name if name in PLAIN else "bf16")
        model = load_decoded(out)
        loaded = model.state_dict()
        for key, ours in load_file(back / "model.safetensors").items():
            if not torch.equal(loaded[key], ours):
                raise SystemExit(f"{name}: Transformers has other values for {key} than we decode")
        # In fp32, so that bf16's own arithmetic adds nothing. Transformers' `float` refuses a quantized model.
        return taken, language.divergence(original, language.predictions(torch.nn.Module.float(model), held_out))

    for name in PLAIN + FORMATS:
        taken, plain = trial(name)
        size = (out / "model.safetensors").stat().st_size
        row = [f"`{name}`", f"{size / 1e6:.0f}", f"{taken:.2f}", f"{abs(plain):.4f}"]
        if name in PLAIN:
            yield [*row, "-", "-", "-"]
        else:
            taken, weighted = trial(name, "--importance", importance)
            yield [*row, f"{taken:.2f}", f"{weighted:.4f}", f"{1 - weighted / plain:.0%}"]
