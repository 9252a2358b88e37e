"""Stochastic rounding from fp32 to bf16, as operators: torch.compile keeps the kernels' whole, and fuses the other."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor

from .. import _conversion, _training
from .._errors import UnsupportedError
from .._gradients import refused_gradient
from .._keys import check_key, numbers_of, signed
from .._numbers import seed_number
from .._operators.arguments import lengths
from .._operators.definitions import UNCAPTURED
from .._options import Stochastic, Within
from .._torch_memory import plain_tensor
from . import _any_device, gpu
from ._generators import draws_for, rows_of
from ._placements import REPLICATED, boxes_of, describe


def _stochastic(key: torch.Tensor) -> Stochastic:
    return Stochastic(*numbers_of(key))


def _round_box(x: torch.Tensor, out: torch.Tensor, key: torch.Tensor, within: Within) -> None:
    if gpu.serves(x):
        source = plain_tensor(torch, x, is_written=False, is_for_cpu=False)
        gpu.round_to_bf16(source, out, _stochastic(key) if key.is_cpu else key, within)
    else:
        _conversion.convert(x, out=out, stochastic=_stochastic(key), within=within)


@torch.library.custom_op("fewbits::round_shard", mutates_args=(), **UNCAPTURED)
def round_shard(
    local: torch.Tensor,
    key: torch.Tensor,
    global_shape: Sequence[int],
    mesh_shape: Sequence[int],
    placements: Sequence[int],
    rank: int,
) -> torch.Tensor:
    check_key(key)
    out = torch.empty_like(local, dtype=torch.bfloat16)
    for box in boxes_of(local.shape, global_shape, mesh_shape, placements, rank):
        _round_box(local[box.slices], out[box.slices], key, box.within)
    return out


@round_shard.register_fake
def _round_shard_without_data(local: torch.Tensor, *_: object) -> torch.Tensor:
    return torch.empty_like(local, dtype=torch.bfloat16)


def _rounded_on_any_device(x: torch.Tensor, key: torch.Tensor, within: Within | None = None) -> torch.Tensor:
    chances = draws_for(rows_of(x.shape, within, x.device), key.to(x.device))
    return _any_device.to_bf16(x.resolve_neg().view(torch.int32), chances.view(x.shape))


# As an operator, it can call the library for its boxes while torch.compile records the operations inside it.
torch.library.define(
    "fewbits::round_shard_on_any_device",
    "(Tensor local, Tensor key, int[] global_shape, int[] mesh_shape, int[] placements, int rank) -> Tensor",
)


@torch.library.impl("fewbits::round_shard_on_any_device", "CompositeImplicitAutograd")
def _round_shard_on_any_device(local: torch.Tensor, key: torch.Tensor, *position: Any) -> torch.Tensor:
    out = torch.empty_like(local, dtype=torch.bfloat16)
    for box in boxes_of([int(size) for size in local.shape], *position):
        out[box.slices] = _rounded_on_any_device(local[box.slices], key, box.within)
    return out


@torch.library.custom_op("fewbits::take_key", mutates_args=("state",))
def take_key(state: torch.Tensor, is_grad_enabled: bool = False) -> torch.Tensor:
    """Returns the state and moves it to the next stream. As an operator, it is neither merged nor hoisted."""
    # A backward pass turns gradients on only to recompute, or to be differentiated itself.
    if is_grad_enabled and torch._C._current_graph_task_id() != -1:
        raise UnsupportedError(
            "fewbits: activation checkpointing would recompute fp32_to_bf16_sr with other noise; pass it a key"
        )
    key = state.clone()
    state[1] += 1
    return key


@take_key.register_fake
def _take_key_without_data(state: torch.Tensor, is_grad_enabled: bool = False) -> torch.Tensor:
    return torch.empty_like(state)


def draws(shape: Sequence[int], key: torch.Tensor) -> torch.Tensor:
    """The 16-bit numbers, as int32, that decide the rounding of a whole tensor of this shape under this key."""
    out = torch.empty(shape, dtype=torch.uint16, device="cpu")
    _training.draws(out=out.view(-1), stochastic=_stochastic(key))
    return out.int()


def make_key(seed: int, stream: int = 0) -> torch.Tensor:
    """Names the noise of one rounding by two unsigned 64-bit numbers."""
    numbers = [signed(seed_number(seed, "seed")), signed(seed_number(stream, "stream"))]
    return torch.tensor(numbers, dtype=torch.int64, device="cpu")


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


_SAVED_KEY = "fewbits_key"


def _add_key(_: object, saved: dict[str, Any]) -> None:
    # In a group, since torch.distributed.checkpoint keeps nothing beside the groups and the parameters' states.
    saved["param_groups"][0][_SAVED_KEY] = tuple(_state.tolist())


def _resume_from_key(optimizer: torch.optim.Optimizer) -> None:
    if (key := optimizer.param_groups[0].pop(_SAVED_KEY, None)) is not None:
        set_state(torch.tensor(key, dtype=torch.int64, device="cpu"))


def save_noise_with(optimizer: torch.optim.Optimizer) -> None:
    """Puts `get_state()` in the optimizer's `state_dict`, and has loading one resume from it.

    So a trainer that saves only the optimizer resumes with the same bits. Call it before or right after loading.
    """
    optimizer.register_state_dict_post_hook(_add_key)
    optimizer.register_load_state_dict_post_hook(_resume_from_key)
    _resume_from_key(optimizer)


def _rounded(x: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    x, is_native = x.detach(), gpu.serves(x) or not _any_device.serves(x)
    if not isinstance(x, DTensor):
        shape = lengths(x.shape)
        return round_shard(x, key, shape, [1], [REPLICATED, 1], 0) if is_native else _rounded_on_any_device(x, key)
    local = x.to_local()
    coordinate = x.device_mesh.get_coordinate()
    operator = round_shard if is_native else torch.ops.fewbits.round_shard_on_any_device
    # A process outside the mesh holds no elements.
    rounded = local.bfloat16() if coordinate is None else operator(local, key, x.shape, *describe(x, coordinate))
    return DTensor.from_local(rounded, x.device_mesh, x.placements, run_check=False, shape=x.shape, stride=x.stride())


class _RoundedInGraph(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
        return _rounded(x, key)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        local = gradient.to_local() if isinstance(gradient, DTensor) else gradient
        return gradient.float() * refused_gradient(local, "fp32_to_bf16_sr"), None


def fp32_to_bf16_sr(x: torch.Tensor, key: torch.Tensor | None = None) -> torch.Tensor:
    """Replaces torchao's `_fp32_to_bf16_sr` for a Tensor or a DTensor on any device, and returns the same kind.

    Without a key each call takes the next stream, so ranks that share a tensor must make their calls in the same
    order. Nothing is communicated. Raises ValueError for a partial placement and TypeError unless `x` is fp32.
    Activation checkpointing can recompute it only with a key. A CUDA graph needs that key on the device.
    """
    if x.dtype != torch.float32:
        raise TypeError(f"fewbits: expected a float32 tensor, not {x.dtype}")
    if key is None:
        key = take_key(_state, torch.is_grad_enabled())
    check_key(key)
    return _RoundedInGraph.apply(x, key) if x.requires_grad and torch.is_grad_enabled() else _rounded(x, key)
