"""Checks a parameter group's settings."""

from typing import Any, get_args

import torch

from .._errors import Error, UnsupportedError
from .._numbers import adam_numbers, seed_number
from .._options import Generator
from ._state import Group, moment_dtypes

TRAINED = (torch.float32, torch.bfloat16, torch.float16)

# These say how torch.optim computes a step, and are no part of a run's state.
IMPLEMENTATION = ("foreach", "fused", "capturable", "differentiable")

_LACKING = {
    "amsgrad": "there is no amsgrad",
    "capturable": "capturable cannot be True: a graph would replay one step's number and noise",
    "differentiable": "differentiable cannot be True: a step has no gradient",
}


def _scheduled(value: Any, usual: Any) -> float:
    """A schedule that falls to 0 may end just under it, by its own rounding."""
    number = float(value)
    return 0.0 if number < 0 and -number <= 1e-6 * max(float(usual), 1e-6) else number


def hyperparameters(group: Group, defaults: Group) -> list[float]:
    """lr, the two betas, eps and the weight decay."""
    lr = _scheduled(group["lr"], group.get("initial_lr", defaults["lr"]))
    return adam_numbers(lr, group["betas"], group["eps"], _scheduled(group["weight_decay"], defaults["weight_decay"]))


def check_settings(group: Group, defaults: Group) -> None:
    for name, complaint in _LACKING.items():
        if group[name]:
            raise UnsupportedError(f"fewbits: {complaint}")
    seed_number(group["seed"], "seed")
    if group["generator"] not in get_args(Generator):
        raise Error(f"fewbits: generator cannot be {group['generator']!r}; choose from {get_args(Generator)}")
    if any(dtype not in TRAINED for dtype in moment_dtypes(torch.float32, group)):
        raise UnsupportedError(f"fewbits: moments are fp32, bf16 or f16, not {group['moment_dtype']}")
    hyperparameters(group, defaults)
