"""Triton kernels for CUDA and ROCm tensors. Triton is imported only when such a tensor first arrives."""

import os
import warnings
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from ..._errors import UnsupportedError
from ..._options import Stochastic, Within
from .._updates import Settings, Update

# The tests set it, to send CPU tensors through Triton's interpreter.
is_forced = False

_OLDEST_TRITON = 3, 6
_checked: set[tuple[torch.device, Hashable]] = set()


def _check_triton(device: torch.device) -> None:
    import triton

    if tuple(map(int, triton.__version__.split(".")[:2])) < _OLDEST_TRITON:
        raise RuntimeError(f"the kernels need Triton 3.6 or later, not {triton.__version__}")
    from ._launching import check_compiler

    check_compiler(device)


@cache
def _has_kernels(index: int) -> bool:
    if os.environ.get("FEWBITS_TRITON") == "0" or not torch.cuda.is_available():
        return False
    try:
        _check_triton(torch.device("cuda", index))
    except Exception as error:  # Triton's have no common class.
        warnings.warn(f"fewbits: cuda:{index} takes PyTorch's operations, which are far slower: {error}", stacklevel=1)
        return False
    return True


@torch.compiler.assume_constant_result
def _serves_device(index: int) -> bool:
    return _has_kernels(index)


def serves(x: Tensor) -> bool:
    """Whether the kernels take `x`: it is on a CUDA or ROCm device that the installed Triton can compile for."""
    return is_forced or (x.is_cuda and _serves_device(x.device.index))


def is_capturing(device: torch.device) -> bool:
    """Whether a graph is being captured on the current stream of `device`."""
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return torch.cuda.is_current_stream_capturing()


def _check_once(agrees: Callable[[torch.device, Any], bool], device: torch.device, variant: Hashable) -> None:
    """Raises unless this variant of a kernel gives the CPU's bits. The first time, that compiles it, and waits."""
    if (device, variant) in _checked:
        return
    if is_capturing(device):
        raise UnsupportedError(
            f"fewbits: a graph cannot capture the first use of a kernel ({variant}); before the capture, warm up with "
            "the same call on tensors of the same types and layout"
        )
    if not agrees(device, variant):
        raise RuntimeError(
            f"fewbits: a Triton kernel ({variant}) does not give the CPU's bits on {device}, so it was not run on your "
            "tensors; please report this. FEWBITS_TRITON=0 in the environment turns the kernels off"
        )
    _checked.add((device, variant))


def round_to_bf16(x: Tensor, out: Tensor, key: Tensor | Stochastic, within: Within | None) -> None:
    """Rounds fp32 into `out`, on their device's current stream. A key in a tensor is read by the kernel."""
    from . import _first_use, _rounding

    if isinstance(key, Stochastic) and is_capturing(x.device):
        raise UnsupportedError(
            "fewbits: a graph would replay the noise of the global key, or of one on the CPU; pass a key on the "
            "device, and advance it there"
        )
    if x.numel() != 0:
        plan, layout = _rounding.plan_rounding(x, out, key, within)
        _check_once(_first_use.rounding_agrees, x.device, layout)
        plan.run()


def prepare_steps(updates: list[Update], settings: Settings) -> Callable[[], None]:
    """Does whatever can fail, and changes no tensor. The result launches Adam's steps on the current stream.

    The updates are on one device, each of another parameter, and their tensors are checked and in plain memory.
    """
    from . import _adam, _first_use

    plan, variants = _adam.plan_steps(updates, settings)
    for variant in variants:
        _check_once(_first_use.adam_agrees, plan.device, variant)
    return plan.run
