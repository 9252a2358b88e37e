"""The language model and the text on which formats are judged."""

from pydoc_data.topics import topics

import torch
from transformers import AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SEQUENCES, LENGTH = 8, 512


def manual(count: int) -> torch.Tensor:
    """Rows of tokens, spread over Python's own manual, which is a text that every installation has."""
    text = "\n".join(dict.fromkeys(topics[name] for name in sorted(topics)))
    tokens = torch.tensor(AutoTokenizer.from_pretrained(MODEL)(text, verbose=False).input_ids)
    return tokens.unfold(0, LENGTH, len(tokens) // count)[:count]


def passages() -> tuple[torch.Tensor, torch.Tensor]:
    """Rows of tokens for importance, and others to test on."""
    pieces = manual(2 * SEQUENCES)
    return pieces[0::2], pieces[1::2]


def predictions(model: torch.nn.Module, rows: torch.Tensor) -> list[torch.Tensor]:
    return [model(tokens[None]).logits[0].log_softmax(-1) for tokens in rows]


def divergence(original: list[torch.Tensor], changed: list[torch.Tensor]) -> float:
    """The mean KL divergence of the next token's distribution."""
    pairs = zip(original, changed, strict=True)
    return sum((before.exp() * (before - after)).sum(-1).mean().item() for before, after in pairs) / len(original)
