"""Passages of text, and a language model's predictions for them."""

from __future__ import annotations

import os
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, Literal, NamedTuple

import torch

from ..._errors import Error
from .loading import Model

LENGTH = 512  # tokens in a passage
_EXCERPT, _LEAST_EXCERPTS = 16 * LENGTH, 64  # characters in one, and their number
_MASKED = slice(3, -1, 7)


def read_text(path: str | os.PathLike[str] | None, encoding: str) -> str:
    """By default Python's own manual, which every installation has."""
    if path is None:
        return "\n".join(dict.fromkeys(topics[name] for name in sorted(topics)))
    try:
        text = Path(path).read_text(encoding)
    except (UnicodeError, LookupError) as cause:
        raise Error(f"cannot read '{path}' as plain text ({cause}). If it is text, name its --encoding") from cause
    if not text.strip() or "\0" in text:
        raise Error(f"'{path}' is empty, or has zero bytes, as UTF-16 does without --encoding")
    return text


def excerpts(text: str, most_tokens: int) -> str:
    """Even parts of a long text, with ample words for so many tokens. A tokenizer takes 100 bytes for a character."""
    count = max(_LEAST_EXCERPTS, 2 * most_tokens // LENGTH)
    if len(text) <= count * _EXCERPT:
        return text
    return "\n".join(text[(start := index * len(text) // count) : start + _EXCERPT] for index in range(count))


def language_kind(model: Model, tokenizer: Any) -> Literal["causal", "seq2seq", "masked"] | None:
    if tokenizer is None or model.main_input_name != "input_ids":
        return None
    if type(model).__name__.endswith("ForMaskedLM"):
        return None if tokenizer.mask_token_id is None else "masked"
    if not model.can_generate():
        return None
    return "seq2seq" if model.config.is_encoder_decoder else "causal"


def marks(model: Model, tokenizer: Any) -> tuple[list[int], list[int]]:
    """The tokenizer's marks for a start and, if the model sees it, an end."""
    both = tokenizer("").input_ids
    start = [token for token in both if token in (tokenizer.bos_token_id, tokenizer.cls_token_id)][:1]
    return start, [] if language_kind(model, tokenizer) in ("causal", "seq2seq") else both[len(start) :]


def passage_length(model: Model, most_tokens: int, length: int = LENGTH) -> int:
    """With the marks."""
    # RoBERTa's positions start at 2.
    room = getattr(model.config.get_text_config(), "max_position_embeddings", None) or length
    return min(length, most_tokens, room - 2 if room > 2 else length)


def passages(model: Model, tokenizer: Any, text: str, most_tokens: int, length: int = LENGTH) -> list[torch.Tensor]:
    """Taken evenly from the text, each with its marks."""
    start, end = marks(model, tokenizer)
    length = max(1, passage_length(model, most_tokens, length) - len(start) - len(end))
    tokens = tokenizer(text, add_special_tokens=False, verbose=False).input_ids
    pieces = [tokens[first : first + length] for first in range(0, len(tokens), length)]
    count = min(len(pieces), max(1, most_tokens // length))
    return [torch.tensor(start + pieces[index * len(pieces) // count] + end) for index in range(count)]


def text_inputs(model: Model, tokens: torch.Tensor) -> dict[str, Any]:
    """The arguments with which all of a model reads one passage."""
    inputs: dict[str, Any] = {"input_ids": tokens[None].to(model.device)}
    if model.config.is_encoder_decoder:
        start = getattr(model.config, "decoder_start_token_id", None)
        shifted = tokens if start is None else torch.cat([tokens.new_tensor([start]), tokens[:-1]])
        inputs["decoder_input_ids"] = shifted[None].to(model.device)
    return inputs | ({"use_cache": False} if model.can_generate() else {})


class Prediction(NamedTuple):
    logits: torch.Tensor
    targets: torch.Tensor


def predict(model: Model, tokenizer: Any, tokens: torch.Tensor) -> Prediction:
    """Each next token; or, for an encoder and decoder, the second half from the first; or every seventh, masked."""
    kind, ids = language_kind(model, tokenizer), tokens.to(model.device)[None]
    if kind == "causal":
        return Prediction(model(input_ids=ids, use_cache=False).logits[0, :-1].cpu(), tokens[1:])
    if kind == "seq2seq":
        half = (len(tokens) + 1) // 2
        return Prediction(model(input_ids=ids[:, :half], labels=ids[:, -half:]).logits[0].cpu(), tokens[-half:])
    ids = ids.clone()
    ids[0, _MASKED] = tokenizer.mask_token_id
    return Prediction(model(input_ids=ids).logits[0, _MASKED].cpu(), tokens[_MASKED])
