"""Finds how much each input of a model's linear layers matters."""

from __future__ import annotations

from functools import partial

import torch

from .._pipeline import progress
from .loading import Model, failing_as
from .text import text_inputs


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
            with failing_as("the model does not run on text alone"):
                model(**text_inputs(model, tokens))
            bar.update()
    return {name: (total / counts[name]).float() for name, total in sums.items() if counts[name]}
