"""What the checks share."""

import torch


def weights(*shape: int) -> torch.Tensor:
    """The same in every process, whatever the state of its own generator."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


def assert_same_bits(ours: torch.Tensor, expected: torch.Tensor) -> None:
    assert ours.dtype == expected.dtype == torch.bfloat16
    torch.testing.assert_close(ours.view(torch.int16), expected.view(torch.int16), rtol=0, atol=0)
