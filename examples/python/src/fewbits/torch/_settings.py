"""Checks a parameter group's settings, and reads them for a step."""

from typing import Any, NamedTuple, get_args

import torch
from torch import Tensor

from .. import _numbers
from .._errors import Error, UnsupportedError
from .._options import Generator
from . import gpu
from ._placements import whole_of
from ._state import Group, moment_dtypes
from ._updates import Number, Settings

TRAINED = (torch.float32, torch.bfloat16, torch.float16)

# These say how torch.optim computes a step, and are no part of a run's state.
IMPLEMENTATION = ("foreach", "fused", "capturable", "differentiable")

_LACKING = {"amsgrad": "there is no amsgrad", "differentiable": "differentiable cannot be True: a step has no gradient"}


class Scaling(NamedTuple):
    """What one call of `step` does to all gradients, as in `Settings`."""

    gradient_factor: Number
    grad_scale: Tensor | None
    found_inf: Tensor | None


def _scheduled(value: Any, usual: Any) -> float:
    """A schedule that falls to 0 may end just under it, by its own rounding."""
    number = float(value)
    return 0.0 if number < 0 and -number <= 1e-6 * max(float(usual), 1e-6) else number


def _hyperparameters(given: list[Any], group: Group, defaults: Group) -> list[float]:
    lr, *betas, eps, weight_decay = given
    lr = _scheduled(lr, group.get("initial_lr", defaults["lr"]))
    return _numbers.adam_numbers(lr, betas, eps, _scheduled(weight_decay, defaults["weight_decay"]))


def _listed(group: Group) -> list[Any]:
    return [group["lr"], *group["betas"], group["eps"], group["weight_decay"]]


def hyperparameters(group: Group, defaults: Group) -> list[float]:
    """lr, the two betas, eps and the weight decay. It waits for any that is on a device."""
    return _hyperparameters(_listed(group), group, defaults)


def _on_device(value: Any, device: torch.device) -> Tensor | None:
    """`value` on `device`, or None if the host is to read it."""
    if not isinstance(value, Tensor):
        return None
    if value.is_cpu and value.device != device:
        if gpu.is_capturing(device):
            raise UnsupportedError(f"fewbits: a graph cannot follow a setting in a CPU tensor; put it on {device}")
        return None
    if value.numel() != 1:
        raise Error(f"fewbits: a setting's tensor has one element, not {value.numel()}")
    whole = whole_of(value)
    return whole.to(device, whole.dtype if whole.is_floating_point() else torch.float64)


def _settings(group: Group, numbers: list[Any], scaling: Scaling) -> Settings:
    is_decoupled, maximize = bool(group["decoupled_weight_decay"]), bool(group["maximize"])
    factor, scale, found_inf = scaling
    return Settings(is_decoupled, numbers, factor, maximize, group["seed"], group["generator"], scale, found_inf)


def host_settings(group: Group, defaults: Group, scaling: Scaling) -> Settings:
    """For a step that the host directs. `host_factor` reads the scaling."""
    return _settings(group, hyperparameters(group, defaults), scaling)


def device_settings(group: Group, defaults: Group, scaling: Scaling, device: torch.device) -> Settings:
    """For kernels on `device`, where tensors stay unread and so unchecked."""
    given = [*_listed(group), scaling.gradient_factor]
    kept = [_on_device(value, device) for value in given]
    *read, factor = (value if tensor is None else 0.0 for value, tensor in zip(given, kept, strict=True))
    checked = [*_hyperparameters(read, group, defaults), _numbers.gradient_factor(factor)]
    *numbers, factor = (number if tensor is None else tensor for number, tensor in zip(checked, kept, strict=True))
    scale, found_inf = (x if x is None else x.to(device, non_blocking=True) for x in scaling[1:])
    return _settings(group, numbers, Scaling(factor, scale, found_inf))


def host_factor(settings: Settings) -> float:
    """What multiplies each gradient, with the scaler's scale and the sign."""
    scale = 1.0 if settings.grad_scale is None else float(settings.grad_scale)
    factor = _numbers.gradient_factor(float(settings.gradient_factor) / scale)
    return -factor if settings.maximize else factor


def check_moment_bits(group: Group) -> None:
    if (bits := group["moment_bits"]) not in (None, 8, 16):
        raise Error(f"fewbits: moment_bits is 8, 16 or None, not {bits!r}; for fp32 moments, use moment_dtype")


def _check_moments(group: Group) -> None:
    check_moment_bits(group)
    dtypes = moment_dtypes(torch.float32, group)
    if any(dtype not in TRAINED for dtype in dtypes):
        raise UnsupportedError(
            f"fewbits: moments are fp32, bf16 or f16, not {group['moment_dtype']}; for 8 bits, use moment_bits=8"
        )
    if group["moment_bits"] == 16 and torch.float32 in dtypes:
        raise Error(f"fewbits: moment_bits=16 contradicts moment_dtype={group['moment_dtype']}")


def check_settings(group: Group, defaults: Group) -> None:
    for name, complaint in _LACKING.items():
        if group[name]:
            raise UnsupportedError(f"fewbits: {complaint}")
    _numbers.seed_number(group["seed"], "seed")
    if group["generator"] not in get_args(Generator):
        raise Error(f"fewbits: generator cannot be {group['generator']!r}; choose from {get_args(Generator)}")
    _check_moments(group)
    hyperparameters(group, defaults)
