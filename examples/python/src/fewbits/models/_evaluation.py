"""How far one model is from another."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from ._names import printable


@dataclass
class Evaluation:
    """`str` gives what the command prints. A language model has the figures for tokens, and any other has `errors`."""

    tokens: int = 0
    kl: float | None = None  # the mean KL divergence of the second model's predictions from the first's, in nats
    top_token_agreement: float | None = None  # the share of tokens for which both have the same favourite
    perplexities: tuple[float, float] | None = None
    # The norm of the difference over that of the first, for each output; for lone files, over all "weights".
    errors: dict[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        if self.perplexities is not None:
            before, after = self.perplexities
            return (
                f"KL {self.kl:.4f}, same top token {self.top_token_agreement:.1%}, "
                f"perplexity {before:.2f} to {after:.2f}, on {self.tokens} tokens"
            )
        return ", ".join(
            f"error of {printable(name)} {error:.2%}" + (f" ({-20 * math.log10(error):.1f} dB)" if error > 0 else "")
            for name, error in self.errors.items()
        )
