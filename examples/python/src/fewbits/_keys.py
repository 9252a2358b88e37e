"""A key: a seed and a stream in a tensor of two int64, which compiled code reads when it runs."""

from typing import Any

from ._errors import Error
from ._tensors import torch_of


def signed(number: int) -> int:
    """The int64 with the bits of this uint64."""
    return number - 2**64 if number >= 2**63 else number


def is_key(given: Any) -> bool:
    """Whether it is meant as one. A tensor of one number is a seed."""
    return torch_of(given) is not None and given.numel() != 1


def check_key(key: Any) -> None:
    if tuple(key.shape) != (2,) or str(key.dtype) != "torch.int64":
        raise Error("fewbits: a key is two int64 numbers; make one with make_key")


def numbers_of(key: Any) -> tuple[int, int]:
    """Its seed and its stream."""
    check_key(key)
    seed, stream = key.tolist()
    return seed % 2**64, stream % 2**64
