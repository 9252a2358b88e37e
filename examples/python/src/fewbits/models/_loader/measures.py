"""The jobs that read a text with a model: evaluating it against another, and finding its layers' importance."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from ..._errors import Error
from .._evaluation import Evaluation
from .._pipeline import progress
from .loading import VERSION, Model, decoded_4bit_weights, failing_as, load_folder, load_tokenizer
from .running import call, find_trial, output_errors
from .text import Prediction, language_kind, passages, predict


@dataclass(frozen=True)
class Running:
    """How to run a model."""

    dtype: str
    device: str
    trust_remote_code: bool

    def load(self, path: Path) -> tuple[Model, Any]:
        """A folder or a whole GGUF file, with its weights decoded; and its tokenizer, or None."""
        dtype = getattr(torch, self.dtype)
        with failing_as(f"{VERSION} cannot load '{path}'"):
            if path.is_file():
                options = {"gguf_file": path.name, "trust_remote_code": False}
                kind = transformers.AutoModelForCausalLM
                model, report = kind.from_pretrained(
                    path.parent, dtype=dtype, device_map=self.device, output_loading_info=True, **options
                )
                if report["missing_keys"]:
                    raise Error(f"{VERSION} does not find '{min(report['missing_keys'])}' in '{path}'")
                return model, transformers.AutoTokenizer.from_pretrained(path.parent, **options)
            is_quantized = "quantization_config" in transformers.PreTrainedConfig.get_config_dict(path)[0]
            model, _ = load_folder(
                path, self.trust_remote_code, device_map=self.device, dtype="auto" if is_quantized else dtype
            )
            tokenizer = load_tokenizer(path, self.trust_remote_code)
            for name, weight in decoded_4bit_weights(model).items():
                layer, plain = model.get_submodule(name.removesuffix(".weight")), torch.nn.Linear(1, 1, device="meta")
                plain.weight, plain.bias = torch.nn.Parameter(weight), layer.bias
                model.set_submodule(name.removesuffix(".weight"), plain)
            if is_quantized:
                find_trial(
                    model, path, tokenizer, self.trust_remote_code
                )  # compressed-tensors decodes on the first call
                # Transformers' own `to` refuses a quantized model.
                torch.nn.Module.to(model, dtype)
            return model, tokenizer


def predictions(model: Model, tokenizer: Any, rows: list[torch.Tensor], label: str) -> Iterable[Prediction]:
    with progress(label, len(rows), "passage") as bar:
        for tokens in rows:
            with failing_as("the model does not run on the text"):
                found = predict(model, tokenizer, tokens)
            bar.update()
            yield found


def compare_predictions(first: Iterable[Prediction], second: Iterable[Prediction]) -> Evaluation:
    count, sums = 0, torch.zeros(4, dtype=torch.float64)
    for (logits, targets), other in zip(first, second, strict=True):
        if logits.shape != other.logits.shape:
            raise Error(f"the models have different vocabularies, of {logits.shape[-1]} and {other.logits.shape[-1]}")
        before, after = logits.float().log_softmax(-1), other.logits.float().log_softmax(-1)
        divergence = torch.where(before > -math.inf, before.exp() * (before - after), 0).sum(-1)
        losses = (-each.gather(1, targets[:, None]) for each in (before, after))
        terms = divergence, before.argmax(-1) == after.argmax(-1), *losses
        count, sums = count + len(targets), sums + torch.stack([term.double().sum() for term in terms])
    if count == 0:
        raise Error("the text is too short to predict a token of")
    kl, agreement = (sums[:2] / count).tolist()
    return Evaluation(count, max(kl, 0), agreement, tuple((sums[2:] / count).exp().tolist()))


def evaluate(first: Path, second: Path, text: str, tokens: int, running: Running) -> Evaluation:
    """Holds one model at a time. The first one's tokenizer and processor make the inputs of both."""
    model, tokenizer = running.load(first)
    if language_kind(model, tokenizer):
        rows = passages(model, tokenizer, text, tokens)
        before = list(predictions(model, tokenizer, rows, "first model"))
        del model
        return compare_predictions(before, predictions(running.load(second)[0], tokenizer, rows, "second model"))
    if (found := find_trial(model, first, tokenizer, running.trust_remote_code)) is None:
        raise Error(f"'{first}' takes none of the texts, images and sounds that can be made up for it")
    del model
    with failing_as(f"'{second}' does not run on the inputs of '{first}'"):
        outputs = call(running.load(second)[0], "forward", found[0].inputs)
    return Evaluation(errors=output_errors(found[1], outputs))


def mean_squared_inputs(model: Model, rows: list[torch.Tensor]) -> dict[str, torch.Tensor]:
    """A vector for the weight of each linear layer that the passages reach, under the loader's names."""
    sums: dict[str, torch.Tensor] = {}
    counts: dict[str, int] = {}

    def record(name: str, _layer: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        vectors = inputs[0].reshape(-1, inputs[0].shape[-1]).float()
        sums[name] = sums.get(name, 0) + vectors.square().sum(0).cpu().double()
        counts[name] = counts.get(name, 0) + len(vectors)

    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_pre_hook(partial(record, f"{name}.weight"))
    with progress("reading", len(rows), "passage") as bar:
        for tokens in rows:
            inputs = dict.fromkeys(
                ["input_ids", *["decoder_input_ids"] * model.config.is_encoder_decoder], tokens[None]
            )
            with failing_as("the model does not run on text alone"):
                model(**{name: ids.to(model.device) for name, ids in inputs.items()})
            bar.update()
    return {name: (total / counts[name]).float() for name, total in sums.items() if counts[name]}
