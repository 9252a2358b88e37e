"""Gives each parameter's state a stream of noise that no earlier state had, and that every rank agrees on.

A stream follows from the parameter's values, which differ from round to round, and from the stream of its last state,
in case they do not. So it depends on neither the optimizer, the mesh nor PyTorch's own generator.
"""

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Replicate

from .._training import stream_of

_PIECE = 2**20
# An attribute, since PyTorch cannot swap a tensor that has a weak reference, as `Module.to` may need to.
_LAST_STREAM = "_fewbits_stream"


def _local_digest(x: Tensor) -> Tensor:
    total = torch.zeros((), dtype=torch.int64, device=x.device)
    for piece in x.reshape(-1).split(_PIECE):
        # Scrambled, so that a step up in one element and a step down in another do not cancel. Products wrap.
        words = piece.float().view(torch.int32) * 0x3C6EF35F
        words ^= words >> 15
        words *= 0x2545F491
        total += words.sum(dtype=torch.int64)
    return total


def digest(x: Tensor) -> int:
    """A sum over the elements' bits, and so the same however they are sharded. It is 0 if they are all 0."""
    if x.is_meta:
        return 0
    if not isinstance(x, DTensor):
        return int(_local_digest(x.detach().resolve_neg()))
    if x.device_mesh.get_coordinate() is None:
        return 0
    placements = [Replicate() if each.is_replicate() else Partial() for each in x.placements]
    total = DTensor.from_local(_local_digest(x.detach().to_local()), x.device_mesh, placements, run_check=False)
    return int(total.full_tensor())


def new_stream(parameter: Tensor) -> int:
    """For a DTensor, every rank of its mesh must call this."""
    return stream_of(f"{digest(parameter)} {parameter.numel()} {getattr(parameter, _LAST_STREAM, None)}") % 2**63


def note_stream(parameter: Tensor, stream: int) -> None:
    """Makes the parameter's next new stream follow from this one."""
    setattr(parameter, _LAST_STREAM, stream)
