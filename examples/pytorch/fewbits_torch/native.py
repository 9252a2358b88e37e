"""The C functions of kernels.cpp as PyTorch operators, which torch.compile keeps whole."""

import ctypes
import importlib.util
from collections.abc import Sequence

import torch


class IntList(ctypes.Structure):
    _fields_ = [("values", ctypes.POINTER(ctypes.c_int64)), ("size", ctypes.c_int64)]


def int_list(values: Sequence[int]) -> IntList:
    return IntList((ctypes.c_int64 * len(values))(*values), len(values))


def load_kernels() -> ctypes.CDLL:
    spec = importlib.util.find_spec("fewbits_torch._kernels")
    if spec is None:
        raise ImportError("fewbits_torch is not built: install it with pip, and import it from outside its sources")
    library = ctypes.CDLL(spec.origin)
    pointer, key = ctypes.c_void_p, [ctypes.c_uint64] * 2
    library.fewbits_round_shard.argtypes = [pointer, pointer, *[IntList] * 6, ctypes.c_int64, *key]
    library.fewbits_draws.argtypes = [pointer, ctypes.c_int64, *key]
    library.fewbits_round_shard.restype = library.fewbits_draws.restype = ctypes.c_char_p
    return library


kernels = load_kernels()


def check(message: bytes | None) -> None:
    if message is not None:
        raise ValueError(f"fewbits: {message.decode()}")


def seed_and_stream(key: torch.Tensor) -> list[int]:
    if key.shape != (2,) or key.dtype != torch.int64:
        raise ValueError("fewbits: a key is two int64 numbers; make one with make_key")
    return key.tolist()


@torch.library.custom_op("fewbits::round_shard", mutates_args=())
def round_shard(
    local: torch.Tensor,
    key: torch.Tensor,
    global_shape: Sequence[int],
    mesh_shape: Sequence[int],
    placements: Sequence[int],
    rank: int,
) -> torch.Tensor:
    if local.dtype != torch.float32 or not local.is_cpu:
        raise TypeError(f"fewbits: expected a float32 tensor on the CPU, not {local.dtype} on {local.device}")
    out = torch.empty_like(local, dtype=torch.bfloat16)
    lists = map(int_list, (local.shape, local.stride(), out.stride(), global_shape, mesh_shape, placements))
    check(kernels.fewbits_round_shard(local.data_ptr(), out.data_ptr(), *lists, rank, *seed_and_stream(key)))
    return out


@round_shard.register_fake
def round_shard_without_data(local: torch.Tensor, *_: object) -> torch.Tensor:
    return torch.empty_like(local, dtype=torch.bfloat16)


@torch.library.custom_op("fewbits::take_key", mutates_args=("state",))
def take_key(state: torch.Tensor) -> torch.Tensor:
    """Returns the state and moves it to the next stream. As an operator, it is neither merged nor hoisted."""
    key = state.clone()
    state[1] += 1
    return key


@take_key.register_fake
def take_key_without_data(state: torch.Tensor) -> torch.Tensor:
    return torch.empty_like(state)


def draws(shape: Sequence[int], key: torch.Tensor) -> torch.Tensor:
    """The 16-bit numbers, as int32, that decide the rounding of a whole tensor of this shape under this key."""
    out = torch.empty(shape, dtype=torch.uint16, device="cpu")
    check(kernels.fewbits_draws(out.data_ptr(), out.numel(), *seed_and_stream(key)))
    return out.int()
