"""What the checks share."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from unittest import mock

import fewbits
import torch


def weights(*shape: int) -> torch.Tensor:
    """The same in every process, whatever the state of its own generator."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


def model(dtype: torch.dtype = torch.bfloat16) -> list[torch.nn.Parameter]:
    return [torch.nn.Parameter(weights(*shape).to(dtype)) for shape in ((33, 70), (576,), ())]


def parameters_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def gradient_for(parameter: torch.Tensor, step: int) -> torch.Tensor:
    """The same under every release of PyTorch, since saved results depend on it."""
    out = torch.empty(parameter.shape, dtype=parameter.dtype)
    return fewbits.materialize(parameter.shape, fewbits.init.normal(), seed=step, out=out)


def flat(tensors: Iterable[torch.Tensor]) -> torch.Tensor:
    return torch.cat([x.detach().flatten() for x in tensors])


def train(optimizer: torch.optim.Optimizer, steps: Iterable[int], scale: float = 1.0, **options) -> torch.Tensor:
    """Returns all of the weights."""
    for step in steps:
        for parameter in parameters_of(optimizer):
            parameter.grad = gradient_for(parameter, step) * scale
        optimizer.step(**options)
    return flat(parameters_of(optimizer))


def assert_same_bits(ours: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype = torch.bfloat16) -> None:
    assert ours.dtype == expected.dtype == dtype
    patterns = torch.int16 if dtype.itemsize == 2 else torch.int32
    torch.testing.assert_close(ours.view(patterns), expected.view(patterns), rtol=0, atol=0)


def on_any_device(is_forced: bool = True) -> AbstractContextManager:
    """Sends tensors on the CPU the way of those on a GPU."""
    return mock.patch("fewbits.torch._any_device.is_forced", is_forced)
