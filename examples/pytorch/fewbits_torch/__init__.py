"""Stochastic rounding from fp32 to bf16 whose result does not depend on how a tensor is sharded."""

import torch
from torch.distributed.tensor import DTensor

from .native import draws, round_shard, take_key
from .placements import REPLICATED, describe

__all__ = ["draws", "fp32_to_bf16_sr", "get_state", "make_key", "manual_seed", "set_state"]


def make_key(seed: int, stream: int = 0) -> torch.Tensor:
    """Names the noise of one rounding by two unsigned 64-bit numbers."""
    if not (0 <= seed < 2**64 and 0 <= stream < 2**64):
        raise ValueError("fewbits: a seed and a stream lie in [0, 2**64)")
    signed = [number - 2**64 if number >= 2**63 else number for number in (seed, stream)]
    return torch.tensor(signed, dtype=torch.int64, device="cpu")


# Always changed in place, because compiled graphs hold on to it.
_state = make_key(0)


def manual_seed(seed: int) -> None:
    """Makes the next calls without a key use streams 0, 1, 2... of `seed`. Give every rank the same seed."""
    set_state(make_key(seed))


def get_state() -> torch.Tensor:
    """The key of the next call, to save with a checkpoint."""
    return _state.clone()


def set_state(key: torch.Tensor) -> None:
    """Resumes from a saved key, on any number of ranks."""
    _state.copy_(key)


def fp32_to_bf16_sr(x: torch.Tensor, key: torch.Tensor | None = None) -> torch.Tensor:
    """Replaces torchao's `_fp32_to_bf16_sr` for a Tensor or a DTensor on the CPU, and returns the same kind.

    Without a key each call takes the next stream, so ranks that share a tensor must make their calls in the same
    order. Nothing is communicated. Raises ValueError for a partial placement and TypeError unless `x` is fp32.
    """
    if key is None:
        key = take_key(_state)
    x = x.detach()
    if not isinstance(x, DTensor):
        return round_shard(x, key, x.shape, [1], [REPLICATED, 1], 0)
    local = x.to_local()
    coordinate = x.device_mesh.get_coordinate()
    # A process outside the mesh holds no elements.
    rounded = local.bfloat16() if coordinate is None else round_shard(local, key, x.shape, *describe(x, coordinate))
    return DTensor.from_local(rounded, x.device_mesh, x.placements, run_check=False, shape=x.shape, stride=x.stride())
