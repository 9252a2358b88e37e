"""What the checks share."""

from contextlib import AbstractContextManager
from unittest import mock

import torch


def weights(*shape: int) -> torch.Tensor:
    """The same in every process, whatever the state of its own generator."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


def assert_same_bits(ours: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype = torch.bfloat16) -> None:
    assert ours.dtype == expected.dtype == dtype
    patterns = torch.int16 if dtype.itemsize == 2 else torch.int32
    torch.testing.assert_close(ours.view(patterns), expected.view(patterns), rtol=0, atol=0)


def on_any_device(is_forced: bool = True) -> AbstractContextManager:
    """Sends tensors on the CPU the way of those on a GPU."""
    return mock.patch("fewbits.torch._any_device.is_forced", is_forced)
