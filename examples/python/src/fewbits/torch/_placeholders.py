"""States for torch.distributed.checkpoint to read into, and telling whether it did.

It has a new optimizer make its states by a step whose learning rate and gradients are 0. A partial load then passes
over any tensor that the checkpoint keeps under another key, without a word.
"""

import torch
from torch import Tensor

from .._torch_memory import is_wrapper
from ._placements import local_of
from ._streams import digest, is_zero


def blank_like(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Of -0.0, which steps as 0 does, but which a step does not leave in a moment."""
    return torch.full_like(x, -0.0, dtype=dtype)


def is_blank(x: Tensor) -> bool:
    """For a DTensor, every rank of its mesh must call this."""
    return not is_wrapper(torch, local_of(x)) and is_zero(x) and digest(x) != 0
