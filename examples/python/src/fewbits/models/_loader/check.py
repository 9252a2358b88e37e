"""Loads a written folder as its user will, and compares it with the same model holding the decoded weights."""

from __future__ import annotations

import math
from itertools import chain
from pathlib import Path

import torch

from ..._errors import Error
from .._evaluation import Evaluation
from .._folder.experts import ExpertMatrix
from .._folder.plan import Recipe
from .._folder.source import Folder
from .._options import Options
from .evaluation import compare_predictions, predictions
from .loading import VERSION, Model, decoded_4bit_weights, failing_as, load_folder, torch_dtype
from .running import Outputs, call, output_errors, relative_error
from .subject import Subject

# Relative errors, of which nonsense has about 1 or more. A loader may decode in bf16.
_WEIGHT_TOLERANCE = 2**-7
_OUTPUT_TOLERANCE = 0.05
# With quantized activations, or with bitsandbytes' own products. Real models show up to 0.11.
_NOISY_TOLERANCE = 0.3
# Against the original. A small model in 4 bits has up to 0.5.
_RUINOUS_KL = 2
_FEW = 16


class CheckError(Error):
    """The folder does not work in Transformers."""


class OutputError(CheckError):
    """It loads with the right weights, and yet computes something else."""


def _decoded_weights(subject: Subject, recipe: Recipe, written: Path) -> dict[str, torch.Tensor]:
    """Under the names of the input, so that a wrong guess about a stack of experts shows."""
    weights = subject.values(Folder(written, Options(round_all=True)).tensors.values())
    for source in (each.source for each in recipe.conversions):
        if isinstance(source.decode, ExpertMatrix) and source.name in weights:
            stack = source.decode.stack
            if stack.name not in weights:
                weights[stack.name] = torch.empty(stack.shape, dtype=torch_dtype(recipe.dtype))
            source.decode.within(weights[stack.name][source.decode.expert]).copy_(weights.pop(source.name))
    return weights


class Check:
    """For one writing of the weights, whose config may change between calls."""

    def __init__(self, subject: Subject, recipe: Recipe, written: Path) -> None:
        self._subject, self._written, self._is_noisy = subject, written, recipe.is_noisy
        reference, self._absent = subject.holding(_decoded_weights(subject, recipe, written), recipe.dtype)
        self._expected = self._outputs(reference, "with its decoded weights, the model")
        self._weights = reference.state_dict()
        for name, original in subject.outputs.items():
            if (original.isfinite() & ~self._expected["forward"][name].isfinite()).any():
                raise CheckError(f"in this format, the model's {name} are not finite")

    def _outputs(self, model: Model, subject: str) -> dict[str, Outputs]:
        trial, outputs = self._subject.trial, {}
        if trial is None:
            return {}
        for name in trial.calls:
            with failing_as(f"{subject} fails in {name}", CheckError):
                outputs[name] = call(model, name, trial.inputs)
        return outputs

    def __call__(self, judges_quality: bool = True) -> Evaluation | None:
        """Raises `CheckError` unless the folder works. Returns how far it is from the original, if that ran."""
        subject = self._subject
        with failing_as(f"{VERSION} does not load the result", CheckError):
            model, absent = load_folder(self._written, subject.trust_remote_code)
            if lost := absent - self._absent:
                raise CheckError(f"{VERSION} loads the result without '{min(lost)}'")
            # What the input lacks is random in both.
            for name in absent:
                model.get_parameter_or_buffer(name).data = self._weights[name].to(model.device)
            coded = decoded_4bit_weights(model)
        outputs = self._outputs(model, f"{VERSION} loads the result, but it")
        # Only now has compressed-tensors decoded them. `state_dict` would garble bitsandbytes' layers on some CPUs.
        held = chain(model.named_parameters(remove_duplicate=False), model.named_buffers(remove_duplicate=False))
        self._compare_weights(dict(held) | coded)
        for name in outputs:
            self._compare_outputs(name, outputs[name])
        if not subject.passages:
            return Evaluation(errors=output_errors(subject.outputs, outputs["forward"])) if outputs else None
        found = predictions(model, subject.tokenizer, subject.passages, "result")
        figure = compare_predictions(subject.predictions, found)
        if judges_quality and not (figure.kl or 0) <= _RUINOUS_KL:
            raise OutputError(f"this format ruins the model: {figure}")
        return figure

    def _compare_outputs(self, call_name: str, found: Outputs) -> None:
        expected = self._expected[call_name]
        # Noise may send a token to other experts, and `generate` gives only one token's logits.
        limit = _OUTPUT_TOLERANCE if not self._is_noisy else _NOISY_TOLERANCE if call_name != "generate" else 1
        # The relative error of a few numbers is mostly chance, so they count only if there are no others.
        least = min(_FEW, max((values.numel() for values in expected.values()), default=0))
        for name, error in output_errors(expected, found).items():
            if error > limit and (expected[name].numel() >= least or error == math.inf):
                raise OutputError(f"in {VERSION}, the result's output '{name}' is off by {error:.0%}")

    def _compare_weights(self, loaded: dict[str, torch.Tensor]) -> None:
        for name, expected in self._weights.items():
            found = loaded.get(name)
            if found is None and self._subject.trial is not None:
                continue  # the loader built other modules, for which the outputs speak
            if found is None or not _is_same(expected, found.cpu()):
                raise CheckError(f"{VERSION} loads the result with wrong values in '{name}'")


def _is_same(expected: torch.Tensor, found: torch.Tensor) -> bool:
    if expected.dtype == found.dtype and torch.equal(expected, found):
        return True
    return relative_error(expected.float(), found.float()) <= _WEIGHT_TOLERANCE
