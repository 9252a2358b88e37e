"""Initializers for `materialize`, with PyTorch's meanings and defaults."""

import math
from typing import Literal, NamedTuple

from ._errors import Error


class Initializer(NamedTuple):
    kind: str
    numbers: tuple[float, ...]


def constant(value: float = 0) -> Initializer:
    """Every element is `value`, rounded once."""
    return Initializer("constant", (value,))


def uniform(lo: float = 0, hi: float = 1) -> Initializer:
    """From `lo` up to, but not including, `hi`."""
    return Initializer("uniform", (lo, hi))


def normal(mean: float = 0, stddev: float = 1) -> Initializer:
    """Gaussian, out to 6.55 standard deviations."""
    return Initializer("normal", (mean, stddev))


def truncated_normal(mean: float = 0, stddev: float = 1, lo: float = -2, hi: float = 2) -> Initializer:
    """Gaussian, limited to values from `lo` to `hi`."""
    return Initializer("truncated_normal", (mean, stddev, lo, hi))


def xavier_uniform(gain: float = 1) -> Initializer:
    """Uniform within `gain * sqrt(6 / (fan_in + fan_out))` of zero."""
    return Initializer("xavier_uniform", (gain,))


def xavier_normal(gain: float = 1) -> Initializer:
    """Normal, with a standard deviation of `gain * sqrt(2 / (fan_in + fan_out))`."""
    return Initializer("xavier_normal", (gain,))


def _by_one_fan(kind: str, gain: float, fan: str) -> Initializer:
    if fan not in ("in", "out"):
        raise Error(f"fewbits: fan cannot be {fan!r}; choose from 'in' 'out'")
    return Initializer(kind, (gain, float(fan == "out")))


def kaiming_uniform(gain: float = math.sqrt(2), fan: Literal["in", "out"] = "in") -> Initializer:
    """Uniform within `gain * sqrt(3 / fan)` of zero."""
    return _by_one_fan("kaiming_uniform", gain, fan)


def kaiming_normal(gain: float = math.sqrt(2), fan: Literal["in", "out"] = "in") -> Initializer:
    """Normal, with a standard deviation of `gain * sqrt(1 / fan)`."""
    return _by_one_fan("kaiming_normal", gain, fan)
