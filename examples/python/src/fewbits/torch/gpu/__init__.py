"""Triton kernels for CUDA and ROCm tensors. Triton is imported only when such a tensor first arrives."""

from collections.abc import Callable

import torch
from torch import Tensor

from .._updates import Settings, Update

# The tests set it, to send CPU tensors through Triton's interpreter.
is_forced = False


def serves(x: Tensor) -> bool:
    """Whether the kernels take `x`."""
    return is_forced


def is_capturing(device: torch.device) -> bool:
    """Whether a graph is being captured on the current stream of `device`."""
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return torch.cuda.is_current_stream_capturing()


class AdamLauncher:
    """Takes the steps of one batch of parameters."""

    def prepare(self, updates: list[Update], settings: Settings) -> Callable[[], None]:
        """Does whatever can fail, and changes no tensor. The result launches the step on the current stream."""
        raise NotImplementedError
