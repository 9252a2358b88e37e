"""Measures how far one model is from another, on a text or on made-up inputs."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from ..._errors import Error
from .._evaluation import Evaluation
from .._pipeline import progress
from .decoded import Runner
from .loading import Model, failing_as
from .running import call, find_trial, output_errors
from .text import Prediction, language_kind, passages, predict


def predictions(model: Model, tokenizer: Any, rows: list[torch.Tensor], label: str) -> Iterable[Prediction]:
    with progress(label, len(rows), "passage") as bar:
        for tokens in rows:
            with failing_as(f"the {label} does not run on the text, as the first model's tokenizer reads it"):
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


def evaluate(first: Path, second: Path, text: str, tokens: int, runner: Runner) -> Evaluation:
    """Holds one model at a time. The first one's tokenizer and processor make the inputs of both."""
    model, tokenizer = runner.load(first)
    if language_kind(model, tokenizer):
        rows = passages(model, tokenizer, text, tokens)
        before = list(predictions(model, tokenizer, rows, "first model"))
        del model
        return compare_predictions(before, predictions(runner.load(second)[0], tokenizer, rows, "second model"))
    if (found := find_trial(model, first, tokenizer, runner.trust_remote_code)) is None:
        raise Error(f"'{first}' takes none of the texts, images and sounds that can be made up for it")
    del model
    with failing_as(f"'{second}' does not run on the inputs of '{first}'"):
        outputs = call(runner.load(second)[0], "forward", found[0].inputs)
    return Evaluation(errors=output_errors(found[1], outputs))
