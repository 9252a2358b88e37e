"""Calls a model as its users do, and compares what two models give."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .inputs import Inputs, accepted, candidates, for_model, media_taken
from .loading import Model, quietly

Outputs = dict[str, torch.Tensor]

_TOWERS = "get_image_features", "get_text_features", "get_audio_features"


def _floats(result: Any) -> Outputs:
    named = (
        result.items() if isinstance(result, Mapping) else enumerate(result if isinstance(result, tuple) else [result])
    )
    return {
        str(name): value.float().cpu() for name, value in named if torch.is_tensor(value) and value.is_floating_point()
    }


def call(model: Model, name: str, inputs: Inputs) -> Outputs:
    """Of `generate`, the outputs are those of its first step, since one other token would change the rest."""
    inputs = for_model(model, inputs)
    if name == "forward":
        return _floats(model(**inputs))
    if name == "the encoder":
        return _floats(model.get_encoder()(**accepted(model.get_encoder().forward, inputs)))
    if name in _TOWERS:
        return _floats(getattr(model, name)(**accepted(getattr(model, name), inputs)))
    steps: list[Outputs] = []
    with model.register_forward_hook(lambda _model, _inputs, result: steps.append(_floats(result))):
        prompt = {key: value for key, value in inputs.items() if key != "decoder_input_ids"}
        model.generate(**prompt, max_new_tokens=2, do_sample=False, num_beams=1)
    return steps[0] if steps else {}


@dataclass
class Trial:
    """Inputs on which the original model runs, and the calls that take them.

    "forward" is the last. compressed-tensors decodes its weights there, so the others can fail only before it.
    """

    inputs: Inputs
    calls: list[str]
    has_all_media: bool

    def __str__(self) -> str:
        media = [
            word
            for key, word in (("pixel_values", "an image"), ("input_features", "audio"), ("input_values", "audio"))
            if key in self.inputs
        ]
        return " and ".join(filter(None, (", ".join(self.calls[:-1]), self.calls[-1]))) + (
            f", with {' and '.join(media)}" if media else ""
        )


def find_trial(model: Model, folder: Path, tokenizer: Any, trust_remote_code: bool) -> tuple[Trial, Outputs] | None:
    """Also returns the outputs of the forward pass. None if the model takes none of the inputs that can be made up."""
    with quietly():
        for inputs in candidates(model, folder, tokenizer, trust_remote_code):
            outputs = _if_it_runs(model, "forward", inputs) or {}
            if any(value.isfinite().any() for value in outputs.values()):
                names = ["the encoder"] * model.config.is_encoder_decoder
                names += ["generate"] if model.can_generate() else _TOWERS
                calls = [name for name in names if _if_it_runs(model, name, inputs) is not None]
                return Trial(inputs, [*calls, "forward"], media_taken(model) <= inputs.keys()), outputs
    return None


def _if_it_runs(model: Model, name: str, inputs: Inputs) -> Outputs | None:
    with suppress(Exception):  # a model's code may raise anything
        return call(model, name, inputs)
    return None


def relative_error(expected: torch.Tensor, found: torch.Tensor) -> float:
    """By the Euclidean norm. Masked values, which are infinite or the type's least, do not count."""
    if expected.shape != found.shape:
        return math.inf
    counts = expected.abs() < 1e30
    expected, found = expected[counts].double(), found[counts].double()
    error = float((found - expected).norm() / expected.norm().clamp(min=1e-30))
    return error if math.isfinite(error) else math.inf


def output_errors(expected: Outputs, found: Outputs) -> dict[str, float]:
    return {name: relative_error(value, found[name]) if name in found else math.inf for name, value in expected.items()}
