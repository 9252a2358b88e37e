"""Passages that a model writes itself."""

from __future__ import annotations

from typing import Any

import torch
import transformers
from tqdm import tqdm

from ..._errors import Error
from .._loader.first_blocks import available_memory
from .._loader.loading import failing_as
from .._loader.text import marks, passage_length
from .._pipeline import progress
from .._report import size_text
from .blueprints import Blueprint
from .paging import PagedModel

# Many short passages have more subjects than a few long ones, and are quicker to write.
_LENGTH = 128
_MOST_AT_ONCE = 128
# Vocabularies have their commonest words first.
_COMMON = 5000


class _Sampler(transformers.LogitsProcessor):
    """Picks by the model's own distribution, with given uniform numbers: the caller's generator is left alone."""

    def __init__(self, uniforms: torch.Tensor, bar: tqdm) -> None:
        self._uniforms, self._bar = iter(uniforms.T), bar

    def __call__(self, _tokens: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        sums = logits.softmax(-1).cumsum(-1)
        if not sums[:, -1].isfinite().all():
            raise Error("the model's predictions are not finite, so it cannot sample a text")
        picked = torch.searchsorted(sums, next(self._uniforms)[:, None] * sums[:, -1:])
        self._bar.update(len(logits))
        return torch.zeros_like(logits).scatter_(1, picked, 1)


def _first_tokens(tokenizer: Any, count: int, generator: torch.Generator) -> torch.Tensor:
    ordinary = sorted(set(range(min(len(tokenizer), _COMMON))) - set(tokenizer.all_special_ids))
    words = [token for token in ordinary if tokenizer.decode([token]).strip().isalpha()] or ordinary
    return torch.tensor(words)[torch.randint(len(words), (count, 1), generator=generator)]


def what_fits(blueprint: Blueprint, device: torch.device, limit: int | None) -> tuple[torch.dtype, int]:
    """The type to sample in, and how many passages to write at once. Raises `Error` if not even one fits."""
    on_gpu = device.type == "cuda"
    memory = torch.cuda.mem_get_info(device)[0] if on_gpu else limit or available_memory()
    weights, config = sum(each.size for each in blueprint.tensors.values()), blueprint.config.get_text_config()
    # Twice the largest cache of keys and values, to leave room for the activations; and the logits' copies.
    passage = 4 * config.num_hidden_layers * config.hidden_size * _LENGTH + 8 * len(blueprint.tokenizer)
    # Few CPUs multiply bf16 quickly.
    if not on_gpu and 4 * (weights + _MOST_AT_ONCE // 4 * passage) <= memory:
        return torch.float32, min(_MOST_AT_ONCE, (memory // 4 - weights) // passage)
    if (needed := 2 * (weights + passage)) > memory:
        raise Error(
            f"sampling a text takes {size_text(needed)} of memory for the whole model, and {device} has "
            f"{size_text(memory)}. With a text, as in --calibrate my.txt, the model runs a block at a time"
        )
    return torch.bfloat16, min(_MOST_AT_ONCE, (memory // 2 - weights) // passage)


def sample(blueprint: Blueprint, tokens: int, device: torch.device, most_memory: int | None) -> list[torch.Tensor]:
    """About so many tokens, by plain sampling at temperature 1. Each passage starts with a random common word."""
    dtype, at_once = what_fits(blueprint, device, most_memory)
    with progress("loading", 1, "model"), failing_as("the model cannot be loaded to sample a text"):
        paged = PagedModel(blueprint, dtype, device)
        paged.load(*paged.blocks)
    model, generator = paged.model, torch.Generator().manual_seed(0)
    length = passage_length(model, tokens, _LENGTH)
    count = max(1, tokens // length)
    start = torch.tensor(marks(model, blueprint.tokenizer)[0], dtype=torch.int64).expand(count, -1)
    prompts = torch.cat([start, _first_tokens(blueprint.tokenizer, count, generator)], 1)
    uniforms = torch.rand(count, max(1, length - prompts.shape[1]), generator=generator, dtype=torch.float32)
    # Without the model's own settings, and without its end of text, which would leave passages short.
    model.generation_config = transformers.GenerationConfig(max_new_tokens=uniforms.shape[1], do_sample=False)
    passages: list[torch.Tensor] = []
    with progress("sampling", uniforms.numel(), "token") as bar:
        for some, numbers in zip(prompts.to(device).split(at_once), uniforms.to(device).split(at_once), strict=True):
            with failing_as("the model cannot sample a text; --calibrate my.txt gives it one"):
                sampler = transformers.LogitsProcessorList([_Sampler(numbers, bar)])
                passages += model.generate(some, attention_mask=torch.ones_like(some), logits_processor=sampler).cpu()
    return passages
