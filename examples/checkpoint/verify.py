"""Checks the converter's output with Python's safetensors and PyTorch: verify.py CONVERTER MODEL..."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import decode
import torch
import torch.ao.quantization.fx._decomposed  # Registers the quantized_decomposed operators.
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

Tensors = dict[str, torch.Tensor]

FP8 = {name: getattr(torch, f"float8_{name}") for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")}
GROUPED = ("int4", "int2", "mxfp8", "mxfp8-e5m2", "mxfp6", "mxfp6-e3m2", "mxfp4", "nvfp4")


def floats(tensors: Tensors, least_rank: int) -> Tensors:
    """The tensors that the converter changes: rank 1 and up when rounding, 2 and up when quantizing."""
    return {name: x for name, x in tensors.items() if x.is_floating_point() and x.dim() >= least_rank and x.numel()}


def differences(ours: torch.Tensor, expected: torch.Tensor) -> int:
    """How many elements differ in their bits."""
    if ours.dtype != expected.dtype or ours.shape != expected.shape:
        return max(1, expected.numel())
    as_integers = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[ours.element_size()]
    return int((ours.view(as_integers) != expected.view(as_integers)).sum())


class Verifier:
    """Converts one model in many ways, and prints a line for each comparison."""

    def __init__(self, converter: str, model: Path, scratch: Path) -> None:
        self.converter, self.model, self.scratch = converter, model, scratch
        self.original = load_file(model)
        self.passed = True

    def convert(self, source: Path, *options: str) -> Path:
        out = self.scratch / ("converted" if source == self.model else "converted again")
        done = subprocess.run(
            [self.converter, source, "--out", out, "--round-all", *options], capture_output=True, text=True
        )
        if done.returncode != 0:
            sys.exit(done.stderr)
        return out

    def report(self, claim: str, tensors: Tensors, count_wrong: Callable[[str, torch.Tensor], int]) -> None:
        wrong = sum(count_wrong(name, x) for name, x in tensors.items())
        total = sum(x.numel() for x in tensors.values())
        verdict = "FAILED" if wrong else "ok" if total else "skipped"
        print(f"  {verdict:7} {claim}: {wrong} of {total} differ", flush=True)
        self.passed &= wrong == 0

    def nearest(self, target: str, dtype: torch.dtype) -> None:
        ours = load_file(self.convert(self.model, "--to", target, "--rounding", "nearest"))
        self.report(
            f"{target} nearest is PyTorch's cast",
            floats(self.original, 1),
            lambda name, x: differences(ours[name], x.to(dtype)),
        )

    def stochastic(self) -> None:
        ours = load_file(self.convert(self.model))

        def strays(name: str, x: torch.Tensor) -> int:
            bits = x.float().view(torch.int32)
            rounded = ours[name].view(torch.int16)
            return int(((rounded != bits >> 16) & (rounded != (bits + 0xFFFF) >> 16)).sum())

        self.report("bf16 stochastic is one of the two neighbours", floats(self.original, 1), strays)
        self.report(
            "int64 tensors are PyTorch's int32",
            {name: x for name, x in self.original.items() if x.dtype == torch.int64 and x.dim() and x.numel()},
            lambda name, x: differences(ours[name], x.int()),
        )

    def per_channel(self, target: str, dtype: torch.dtype, largest: int) -> None:
        ours = load_file(self.convert(self.model, "--to", target))

        def wrong_codes(name: str, x: torch.Tensor) -> int:
            scales = ours[f"{name}.scales"]
            rows, codes = x.float().reshape(len(scales), -1), ours[name].reshape(len(scales), -1)
            if dtype.is_floating_point:
                return differences(codes, (rows * scales.reciprocal()).clamp(-largest, largest).to(dtype))
            zero_points = torch.zeros(len(scales), dtype=torch.int64)
            quantize = torch.ops.quantized_decomposed.quantize_per_channel
            return differences(codes, quantize(rows, scales[:, 0], zero_points, 0, -largest, largest, dtype))

        self.report(f"{target} codes are PyTorch's for the same scales", floats(self.original, 2), wrong_codes)

    def decodes(self, target: str) -> None:
        converted = self.convert(self.model, "--to", target)
        ours = load_file(self.convert(converted, "--to", "f32"))
        self.report(
            f"{target} reads back as decode.py reads it",
            floats(decode.load(converted), 2),
            lambda name, x: differences(ours[name], x),
        )

    def run(self) -> bool:
        self.stochastic()
        self.nearest("bf16", torch.bfloat16)
        self.nearest("f16", torch.float16)
        self.per_channel("int8", torch.int8, 127)
        for target, dtype in FP8.items():
            self.per_channel(target, dtype, int(torch.finfo(dtype).max))
        for target in ("int8", *FP8, *GROUPED):
            self.decodes(target)
        return self.passed


def main(converter: str, *models: str) -> int:
    passed = True
    for model in models:
        print(model, flush=True)
        if model.endswith(".safetensors") and not Path(model).is_file():
            sys.exit(f"error: there is no file '{model}'")
        path = Path(model if Path(model).is_file() else hf_hub_download(model, "model.safetensors"))
        with tempfile.TemporaryDirectory() as scratch:
            passed &= Verifier(converter, path, Path(scratch)).run()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
