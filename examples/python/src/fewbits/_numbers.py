"""Checks seeds and Adam's hyperparameters, with messages that name the argument and its value."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._errors import Error, UnsupportedError

_LARGEST = float(np.finfo(np.float32).max)
# From here on a number rounds to 1 in fp32.
_BETA_LIMIT = 1 - 2**-25


def seed_number(value: Any, name: str) -> int:
    """A seed, a stream or an offset. A bool would be taken for 0 or 1 where a switch was meant."""
    # torch.compile can make a symbol of an int, if nothing but comparisons is asked of it.
    is_int = isinstance(value, int)
    if isinstance(value, bool) or (not is_int and str(getattr(value, "dtype", "")).endswith("bool")):
        raise UnsupportedError(f"fewbits: {name} takes a number, not {value}; it is no switch")
    number = value if is_int or not hasattr(value, "__index__") else operator.index(value)
    if not isinstance(number, int) or not 0 <= number < 2**64:
        raise Error(f"fewbits: {name} takes an integer from 0 to 2**64 - 1, not {value!r}")
    return number


def _hyperparameter(value: Any, name: str, lowest: float, limit: float, rule: str) -> float:
    number = float(value)
    if not lowest <= number < limit:
        raise Error(f"fewbits: the hyperparameter {name} cannot be {number}: it must be {rule}")
    return number


def adam_numbers(lr: Any, betas: Sequence[Any], eps: Any, weight_decay: Any) -> list[float]:
    """The five numbers, in the order of the arguments."""
    if len(betas) != 2:
        raise Error(f"fewbits: betas takes two numbers, not {betas}")
    rule = "finite in fp32, and not negative"
    return [
        _hyperparameter(lr, "lr", 0, _LARGEST, rule),
        *(_hyperparameter(beta, f"betas[{k}]", 0, _BETA_LIMIT, "in [0, 1) in fp32") for k, beta in enumerate(betas)),
        _hyperparameter(eps, "eps", 0, _LARGEST, rule),
        _hyperparameter(weight_decay, "weight_decay", 0, _LARGEST, rule),
    ]


def gradient_factor(value: Any) -> float:
    return _hyperparameter(value, "gradient_factor", -_LARGEST, _LARGEST, "finite in fp32")
