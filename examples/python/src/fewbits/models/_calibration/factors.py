"""From the moments of a layer's inputs to the factor that the sweep takes: GPTQ, in the form of LDLQ."""

from __future__ import annotations

from typing import NamedTuple

import torch

from .._encodings import Weighting

LEAST_TOKENS = 64
# Attention leans on a passage's first token, which the mean over all tokens hardly counts.
FIRST_TOKEN_WEIGHT = 0.05
# Times the diagonal's median. Its mean would be that of a few outliers.
DAMPING = 0.3
# Times the diagonal, and the columns for each token. Few tokens show correlations that are only chance.
SHRINKAGE = 0.5
_PHRASE = 16  # tokens


class Factored(NamedTuple):
    weighting: Weighting  # without a factor if the matrix is singular
    dead_columns: int


def novelty(passages: list[torch.Tensor]) -> float:
    """The share of the text that repeats no other part. Tokens that come again in the same context teach nothing."""
    phrases = [each.unfold(0, _PHRASE, 1) for each in passages if len(each) >= _PHRASE]
    return len(torch.cat(phrases).unique(dim=0)) / sum(map(len, phrases)) if phrases else 1


def add_first_tokens(mean: torch.Tensor, firsts: list[torch.Tensor]) -> None:
    rows = torch.stack(firsts)
    mean.addmm_(rows.T, rows, alpha=FIRST_TOKEN_WEIGHT / len(rows))


def factored(mean: torch.Tensor, tokens: float) -> Factored:
    """`mean` is that of `x x^T` over so many tokens, and is finite. It is overwritten."""
    squares = mean.diagonal().clone()
    live = squares[squares > 0]
    damped = squares * (1 + SHRINKAGE * len(mean) / tokens) + DAMPING * (live.median() if len(live) else 1)
    dead_columns = len(squares) - len(live)
    mean.diagonal().copy_(damped)
    # In the reverse order, H = L L^T. Reversing L's rows and columns gives the U of H = U U^T.
    reverse = squares.argsort(stable=True)
    torch.index_select(mean[reverse], 1, reverse, out=mean)
    transposed, failure = torch.linalg.cholesky_ex(mean, upper=True)
    if failure:
        return Factored(Weighting(damped.cpu().numpy()), dead_columns)
    importance = torch.empty_like(damped).index_put_((reverse,), transposed.diagonal().square())
    arrays = importance, transposed.T.flip(0, 1).contiguous(), reverse.flip(0)
    return Factored(Weighting(*(each.cpu().numpy() for each in arrays)), dead_columns)
