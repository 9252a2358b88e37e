"""Takes a small language model's linear layers to each format and back, and measures the error and the speed."""

import argparse
import ctypes
import itertools
import math
import re
from dataclasses import dataclass

import torch
from transformers import AutoModelForCausalLM

from . import build, language, markdown
from .options import pattern

HEADING = [
    "format",
    "bits",
    "SNR, dB",
    "KL",
    "million weights/s",
    "KL with importance",
    "million weights/s with importance",
]


class Trip(ctypes.Structure):
    """Mirrors `trip` in harness/round_trips.cpp."""

    _fields_ = [
        *[(name, ctypes.c_void_p) for name in ("values", "importance", "out")],
        *[(name, ctypes.c_int64) for name in ("rows", "columns")],
        *[(name, ctypes.c_double) for name in ("seconds", "size")],
    ]


@dataclass(frozen=True)
class Outcome:
    bits: float
    snr: float
    divergence: float
    speed: float  # millions of weights a second


class Experiment:
    def __init__(self, library: ctypes.CDLL) -> None:
        self.library = library
        self.model = AutoModelForCausalLM.from_pretrained(language.MODEL, dtype=torch.float32)
        self.layers = [layer for layer in self.model.model.modules() if isinstance(layer, torch.nn.Linear)]
        self.weights = [layer.weight.clone() for layer in self.layers]
        calibration, self.held_out = language.passages()
        self.importance = self.mean_squared_inputs(calibration)
        self.original = language.predictions(self.model, self.held_out)

    def mean_squared_inputs(self, tokens: torch.Tensor) -> list[torch.Tensor]:
        found: dict[torch.nn.Module, torch.Tensor] = {}

        def record(layer: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
            found[layer] = inputs[0].square().mean((0, 1))

        hooks = [layer.register_forward_pre_hook(record) for layer in self.layers]
        self.model.model(tokens)
        for hook in hooks:
            hook.remove()
        return [found[layer] for layer in self.layers]

    def measure(self, index: int, is_weighted: bool) -> Outcome:
        count = sum(weight.numel() for weight in self.weights)
        seconds = size = signal = noise = 0.0
        for layer, weight, importance in zip(self.layers, self.weights, self.importance, strict=True):
            # Most of this model's rows have 576 weights, so four count as one, to be whole blocks of 256.
            joined = importance.repeat(4)
            addresses = weight.data_ptr(), joined.data_ptr() if is_weighted else None, layer.weight.data_ptr()
            trip = Trip(*addresses, len(weight) // 4, len(joined))
            if message := self.library.round_trip(ctypes.c_size_t(index), ctypes.byref(trip)):
                raise SystemExit(message.decode())
            seconds, size = seconds + trip.seconds, size + trip.size
            signal += weight.double().square().sum().item()
            noise += (weight - layer.weight).double().square().sum().item()
        divergence = language.divergence(self.original, language.predictions(self.model, self.held_out))
        return Outcome(8 * size / count, 10 * math.log10(signal / noise), divergence, count / seconds / 1e6)


def cells(experiment: Experiment, index: int, name: str) -> list[str]:
    plain = experiment.measure(index, False)
    row = [name, f"{plain.bits:.3g}", f"{plain.snr:.2f}", f"{plain.divergence:.3g}", f"{plain.speed:.0f}"]
    if not name.startswith(("Q", "IQ")) and not name.endswith("searched"):
        return [*row, "-", "-"]
    weighted = experiment.measure(index, True)
    return [*row, f"{weighted.divergence:.3g}", f"{weighted.speed:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/accuracy", description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", type=pattern, default="", metavar="REGEX", help="the formats to measure")
    choice.add_argument("--publish", action="store_true", help="rewrite the table of docs/reference/formats.md")
    options = parser.parse_args()
    build.configure("g++", None)
    build.make("g++", ["round_trips"], build.JOBS)
    library = ctypes.CDLL(str(build.module_folder("g++") / "round_trips.so"))
    library.format_name.restype = library.round_trip.restype = ctypes.c_char_p
    names = itertools.takewhile(bool, (library.format_name(ctypes.c_size_t(index)) for index in itertools.count()))
    torch.set_grad_enabled(False)
    experiment = Experiment(library)
    rows = []
    print(" | ".join(HEADING))
    for index, name in enumerate(name.decode() for name in names):
        if re.search(options.only, name):
            rows.append(cells(experiment, index, name))
            print(" | ".join(rows[-1]), flush=True)
    if options.publish:
        markdown.rewrite({build.MANUAL / "formats.md": {"accuracy": markdown.table(HEADING, rows)}})


main()
