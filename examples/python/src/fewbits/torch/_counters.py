"""The `step` of a state: a tensor on the CPU, as in PyTorch, or on the GPU whose kernels advance it."""

from typing import Any

import torch
from torch import Tensor

# Past this, fp32 would count no further, and so repeat a step's noise.
_LAST_FP32_COUNT = 2**24


def counter(steps: int) -> Tensor:
    is_wide = steps >= _LAST_FP32_COUNT or torch.get_default_dtype() == torch.float64
    return torch.tensor(steps, dtype=torch.float64 if is_wide else torch.float32, device="cpu")


def count_on_host(given: Any) -> int:
    """The steps taken, or 0 unless this is a tensor that the library can write the next count to."""
    if type(given) is not Tensor or not given.is_cpu:
        return 0
    count = int(given.item())
    return count if (given.dtype is torch.float32 and count < _LAST_FP32_COUNT) or given.dtype is torch.float64 else 0


class DeviceCounters:
    """Knows which counters only the kernels have changed, so that a step need not wait to read them.

    PyTorch's operations raise a tensor's version, and the kernels do not.
    """

    def __init__(self) -> None:
        self._noted: dict[int, tuple[Tensor, int]] = {}

    @torch.inference_mode(False)
    def placed(self, given: Any, parameter: Tensor) -> Tensor:
        """On the parameter's device. One that is there already stays, since a graph may hold its address."""
        if type(given) is Tensor and (given.device, given.dtype, given.ndim) == (parameter.device, torch.float64, 0):
            return given
        return torch.tensor(int(given), dtype=torch.float64, device=parameter.device)

    def note(self, given: Tensor, parameter: Tensor) -> None:
        """Once it has counted a step."""
        self._noted[id(parameter)] = given, given._version

    def is_running(self, given: Any, parameter: Tensor) -> bool:
        noted = self._noted.get(id(parameter))
        return noted is not None and noted[0] is given and noted[1] == given._version
