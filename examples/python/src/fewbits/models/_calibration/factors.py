"""From the moments of a layer's inputs to the factor that the sweep takes: GPTQ, in the form of LDLQ."""

from __future__ import annotations

import torch

from .._weighting import Weighting

LEAST_TOKENS = 64
# Attention leans on a passage's first token, which the mean over all tokens hardly counts.
FIRST_TOKEN_WEIGHT = 0.05
# Times the diagonal's median. Its mean would be that of a few outliers.
DAMPING = 0.3
# Times the diagonal, and the columns for each token. Few tokens show correlations that are only chance.
SHRINKAGE = 0.5
_PHRASE = 16  # tokens


def novelty(passages: list[torch.Tensor]) -> float:
    """The share of the text that repeats no other part. Tokens that come again in the same context teach nothing."""
    phrases = [each.unfold(0, _PHRASE, 1) for each in passages if len(each) >= _PHRASE]
    return len(torch.cat(phrases).unique(dim=0)) / sum(map(len, phrases)) if phrases else 1


def add_first_tokens(mean: torch.Tensor, firsts: list[torch.Tensor]) -> None:
    rows = torch.stack(firsts)
    mean.addmm_(rows.T, rows, alpha=FIRST_TOKEN_WEIGHT / len(rows))


def damp(mean: torch.Tensor, tokens: float) -> int:
    """`mean` is that of `x x^T` over so many tokens, and is finite. Raises its diagonal, and counts dead columns."""
    squares = mean.diagonal()
    live = squares[squares > 0]
    squares.mul_(1 + SHRINKAGE * len(mean) / tokens).add_(DAMPING * (live.median() if len(live) else 1))
    return len(squares) - len(live)


def _rising_order(diagonal: torch.Tensor, group: int) -> torch.Tensor:
    """Of whole groups by their sums, and of the columns in each."""
    groups = diagonal.view(-1, group)
    numbers = groups.sum(1).argsort(stable=True)
    return (group * numbers[:, None] + groups[numbers].argsort(dim=1, stable=True)).flatten()


def factored(damped: torch.Tensor, columns: torch.Tensor, group: int | None) -> Weighting:
    """For a matrix whose inputs are these `columns` of `damped`. It has no factor if that is singular."""
    diagonal = damped.diagonal()[columns]
    # In the reverse order, H = L L^T. Reversing L's rows and columns gives the U of H = U U^T.
    reverse = _rising_order(diagonal, group or 1)
    places = columns[reverse]
    transposed, failure = torch.linalg.cholesky_ex(damped[places[:, None], places], upper=True)
    if failure:
        return Weighting(diagonal.cpu().numpy())
    importance = torch.empty_like(diagonal).index_put_((reverse,), transposed.diagonal().square())
    factor, order = transposed.T.flip(0, 1).contiguous(), reverse.flip(0).int()
    return Weighting(importance.cpu().numpy(), factor.cpu().numpy(), order.cpu().numpy(), group)
