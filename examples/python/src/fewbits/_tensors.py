"""Takes NumPy arrays and PyTorch tensors without copying them, and allocates outputs of the same kind."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from ._calls import uncompiled
from ._dtypes import RANGE, DType, DTypeLike, find_dtype
from ._errors import Error, UnsupportedError
from ._torch_memory import Recorded, Written, is_recording, memory_of

# A NumPy array or a PyTorch tensor; a `Tensor` may also be `Packed`.
Array: TypeAlias = Any
Tensor: TypeAlias = Any

# Memory, a dtype's number, and a shape if the memory's own is not that of the elements.
Operand: TypeAlias = tuple[Any, int, tuple[int, ...] | None]


class Packed:
    """A tensor of a type that arrays lack: codes under 8 bits, with the first in a byte's low bits, or ggml's blocks.

    `data` is a contiguous array of uint8, which is shared. `shape` counts values, and by default follows from the
    bytes along the last axis.
    """

    def __init__(self, data: Array, dtype: DTypeLike, shape: Sequence[int] | None = None) -> None:
        kind = find_dtype(dtype)
        if kind.size > 1 and not kind.is_block:
            raise UnsupportedError(f"fewbits: {kind.name} is not packed; view the bytes as an array of it")
        if shape is None:
            shape = (*data.shape[:-1], math.prod(data.shape[-1:]) // kind.size * kind.values)
        self.data, self.dtype, self.shape = data, kind.name, tuple(shape)
        self._check()

    def __repr__(self) -> str:
        return f"Packed({self.dtype}, shape={self.shape})"

    @uncompiled
    def unpack(self) -> Array:
        """A NumPy array with one code to a byte, of ml_dtypes' type. ggml's blocks need `decode`."""
        kind = find_dtype(self.dtype)
        if kind.is_block:
            raise UnsupportedError(f"fewbits: {kind.name} has no single codes; use decode")
        bits = 8 // kind.values
        torch = torch_of(self)
        if torch is not None and is_recording(torch):
            raise UnsupportedError("fewbits: unpack gives a NumPy array, and so cannot be traced or faked")
        fields = np.asarray(self.data).reshape(-1, 1) >> np.arange(0, 8, bits, dtype=np.uint8) & np.uint8(2**bits - 1)
        return fields.reshape(-1)[: math.prod(self.shape)].view(kind.array_name).reshape(self.shape)

    def _check(self) -> None:
        _check_contiguous(self.data, "uint8", "the data of a Packed")
        have, need = math.prod(self.data.shape), math.prod(_byte_shape(self.shape, find_dtype(self.dtype)))
        if have != need:
            raise Error(f"fewbits: {self.dtype} of shape {self.shape} takes {need} bytes, not {have}")

    def _operand(self, is_written: bool) -> Operand:
        self._check()
        kind, shape = find_dtype(self.dtype), self.shape
        memory = _memory(self.data, is_written, has_own_shape=False)
        return memory, kind.number, (*shape[:-1], shape[-1] // kind.values) if kind.is_block else shape


_WITHOUT_TORCH = np.ndarray, np.generic, Packed


@uncompiled
def pack(codes: Array) -> Packed:
    """Packs a NumPy array of ml_dtypes' int2, uint2, int4, uint4 or float4_e2m1fn, which keeps one to a byte."""
    kind = find_dtype(codes.dtype)
    if kind.values == 1:
        raise UnsupportedError(f"fewbits: {kind.name} is not packed")
    bits = 8 // kind.values
    fields = np.ravel(codes).view(np.uint8) & np.uint8(2**bits - 1)
    fields = np.pad(fields, (0, -fields.size % kind.values)).reshape(-1, kind.values)
    data = np.bitwise_or.reduce(fields << np.arange(0, 8, bits, dtype=np.uint8), axis=1)
    return Packed(data.reshape(_byte_shape(codes.shape, kind)), kind.name, codes.shape)


def _byte_shape(shape: Sequence[int], kind: DType) -> tuple[int, ...]:
    """Rows keep their axis if each is whole bytes."""
    if shape and shape[-1] % kind.values == 0:
        return (*shape[:-1], shape[-1] // kind.values * kind.size)
    if kind.is_block:
        raise Error(f"fewbits: a row is not whole blocks: {kind.name} needs a multiple of {kind.values} values")
    return (-(-math.prod(shape) // kind.values),)


def torch_of(x: Tensor) -> Any:
    """The module torch if `x` lies in one of its tensors, and otherwise None. This never imports it."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(x.data if isinstance(x, Packed) else x, torch.Tensor) else None


def is_tensor(x: object) -> bool:
    return isinstance(x, _WITHOUT_TORCH) or torch_of(x) is not None


def as_tensor(x: Tensor) -> Tensor:
    """`x` with a shape that counts its values."""
    if isinstance(x, _WITHOUT_TORCH):
        return x
    torch = torch_of(x)
    if torch is None:
        raise UnsupportedError(f"fewbits: expected a NumPy array, a PyTorch tensor or a Packed, not {type(x).__name__}")
    if x.is_nested:
        raise UnsupportedError("fewbits: a nested tensor has no one shape; pass its parts")
    return Packed(x.view(torch.uint8), "e2m1") if find_dtype(x.dtype).name == "e2m1" else x


def _memory(x: Array, is_written: bool, has_own_shape: bool = True) -> Any:
    """What nanobind can view, whatever the element type."""
    torch = torch_of(x)
    if torch is not None:
        if is_recording(torch):
            return Recorded(x, is_written, None if has_own_shape else int(x.numel()))
        return memory_of(torch, x, is_written)
    if hasattr(x, "mask"):
        raise UnsupportedError("fewbits: a masked array would lose its mask; pass its filled values")
    if is_written and isinstance(x, np.generic):
        raise Error("fewbits: a NumPy scalar cannot be written; pass an array")
    memory = np.asarray(x).view(f"u{x.itemsize}")
    return memory.view(Written) if is_written else memory


def _check_contiguous(x: Array, name: str, what: str) -> None:
    is_array = is_tensor(x) and not isinstance(x, Packed)
    if not (
        is_array and find_dtype(x.dtype).name == name and (x.is_contiguous() if torch_of(x) else x.flags.c_contiguous)
    ):
        raise UnsupportedError(f"fewbits: {what} must be a contiguous array of {name}")


def operand(x: Tensor, is_written: bool = False) -> Operand:
    x = as_tensor(x)
    if isinstance(x, Packed):
        return x._operand(is_written)
    kind = find_dtype(x.dtype)
    if kind.values == 1:
        return _memory(x, is_written), kind.number, None
    if is_written or torch_of(x):
        raise UnsupportedError(f"fewbits: this array keeps one {kind.name} to a byte; pass a Packed")
    return operand(pack(x))


def range_operand(ranges: Array, is_written: bool = False) -> Operand:
    _check_contiguous(ranges, "fp32", "ranges")
    if tuple(ranges.shape[-1:]) != (2,):
        raise Error("fewbits: the last axis of ranges holds each least and greatest value, and so has length 2")
    return _memory(ranges, is_written, has_own_shape=False), RANGE.number, tuple(ranges.shape[:-1])


def is_packed_in_torch(torch: Any, kind: DType) -> bool:
    return kind.values > 1 or not hasattr(torch, kind.array_name)


def allocate(shape: Sequence[int], dtype: DTypeLike, like: Tensor = None) -> Tensor:
    """Uninitialised, in the library of `like`, and `Packed` if that has no such type."""
    kind, torch = find_dtype(dtype), torch_of(like)
    if kind.values > 1 if torch is None else is_packed_in_torch(torch, kind):
        return Packed(allocate(_byte_shape(shape, kind), "uint8", like), dtype, shape)
    if torch is None:
        return np.empty(shape, kind.array_name)
    return torch.empty(shape, dtype=getattr(torch, kind.array_name), device="cpu")


def result_dtype(dtype: DTypeLike, out: Tensor, default: DTypeLike = None) -> DTypeLike:
    """That of `out`, which `dtype` may not contradict, or else `dtype` or the default."""
    if out is not None:
        if dtype is not None and find_dtype(dtype) != find_dtype(as_tensor(out).dtype):
            raise Error(f"fewbits: out holds {find_dtype(out.dtype).name}, not {find_dtype(dtype).name}")
        return as_tensor(out).dtype
    if dtype is None and default is None:
        raise UnsupportedError("fewbits: this call needs a dtype, or out")
    return default if dtype is None else dtype


def output(
    like: Tensor, dtype: DTypeLike, out: Tensor, default: DTypeLike = None, shape: Sequence[int] | None = None
) -> Tensor:
    """`out`, or else a new tensor of the `result_dtype` with the shape of `like`."""
    dtype = result_dtype(dtype, out, default)
    return allocate(as_tensor(like).shape if shape is None else shape, dtype, like) if out is None else out
