"""Gives each parameter's state a stream of noise that no earlier state had, and that every rank agrees on.

A stream's high bits follow from the parameter's values, which differ from round to round. In case they do not, its low
bits count the states that this tensor has had with those values. So it depends on neither the optimizer, the mesh nor
PyTorch's own generator, and a run that is resumed between two rounds goes on as it would have.
"""

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Replicate

from .._training import stream_of

_PIECE = 2**20
# An attribute, since PyTorch cannot swap a tensor that has a weak reference, as `Module.to` may need to.
_RECENT_STREAMS = "_fewbits_streams"
_MOST_RECENT = 64
_COUNT_BITS = 24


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


def is_zero(x: Tensor) -> bool:
    """Whether `x` is dense and all 0. For a DTensor, every rank of its mesh must call this."""
    return x.layout == torch.strided and digest(x != 0) == 0


def new_stream(parameter: Tensor) -> int:
    """For a DTensor, every rank of its mesh must call this."""
    high = stream_of(f"{digest(parameter)} {parameter.numel()}") >> (_COUNT_BITS + 1)
    earlier = [stream for stream in getattr(parameter, _RECENT_STREAMS, ()) if stream >> _COUNT_BITS == high]
    return max(earlier) + 1 if earlier else high << _COUNT_BITS


def note_stream(parameter: Tensor, stream: int) -> None:
    """Keeps the parameter's next new streams off this one."""
    recent = getattr(parameter, _RECENT_STREAMS, ())
    latest = max(each for each in (*recent, stream) if each >> _COUNT_BITS == stream >> _COUNT_BITS)
    others = [each for each in recent if each >> _COUNT_BITS != stream >> _COUNT_BITS]
    setattr(parameter, _RECENT_STREAMS, (*others, latest)[-_MOST_RECENT:])
