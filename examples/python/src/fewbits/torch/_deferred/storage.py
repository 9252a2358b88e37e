"""What a storage on the meta device would hold. PyTorch itself keeps track of which tensors share one, and how."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from .boxes import Region, row_major, shape_of, volume, whole
from .draws import Label
from .nodes import Node, Patch, Unwritten, viewed
from .replay import Call, Operation, Output

_ATTRIBUTE = "_fewbits_record"
_serials = itertools.count()


@dataclass(eq=False)
class Record:
    # Its elements in row-major order are those of the storage.
    content: Node
    device: torch.device
    label: Label | None
    serial: int = field(default_factory=lambda: next(_serials))
    # Whether several of a module's tensors lie in it, and then the real storage for them all, once there is one.
    is_shared: bool = False
    real: Tensor | None = None
    is_materialized: bool = False


def has_record(x: Tensor) -> bool:
    return hasattr(x.untyped_storage(), _ATTRIBUTE)


def record_of(x: Tensor) -> Record:
    return getattr(x.untyped_storage(), _ATTRIBUTE)


def region_of(x: Tensor) -> Region:
    return Region(tuple(x.shape), x.stride(), int(x.storage_offset()))


def place_of(x: Tensor) -> tuple[Record, Region]:
    return record_of(x), region_of(x)


def begin(x: Tensor, device: torch.device, label: Label | None) -> None:
    """Starts the record of a new storage."""
    region, length = region_of(x), x.untyped_storage().nbytes() // x.itemsize
    shape = region.permuted(region.memory_order()).shape if x.numel() == length else (length,)
    setattr(x.untyped_storage(), _ATTRIBUTE, Record(Unwritten(shape, x.dtype), device, label))


def _called(function: Any, arguments: dict[str, Node], shape: tuple[int, ...], dtype: torch.dtype) -> Node:
    return Output(Call(Operation(function, arguments)), 0, shape, dtype)


def content_of(x: Tensor) -> Node:
    """All of the storage, which may have grown, in the type of `x`."""
    content, dtype = record_of(x).content, x.dtype
    length = x.untyped_storage().nbytes() // content.dtype.itemsize
    if length > content.numel:
        grown = Unwritten((length,), content.dtype)
        content = Patch(grown, whole((content.numel,)), viewed(content, row_major((content.numel,))))
    if content.dtype == dtype:
        return content
    shape = (content.numel * content.dtype.itemsize // dtype.itemsize,)
    return _called(lambda values: values.flatten().contiguous().view(dtype), {"values": content}, shape, dtype)


def read(x: Tensor) -> Node:
    """The values that `x` has now."""
    return viewed(content_of(x), region_of(x))


def write(x: Tensor, value: Node) -> None:
    """`value` has the shape and type of `x`."""
    if x.numel() == 0:
        return
    content = content_of(x)
    box, inner = region_of(x).bounds(content.shape)
    if math.prod(inner.shape) == volume(box) and inner.is_dense():
        in_memory_order = viewed(value, row_major(value.shape).permuted(inner.memory_order()))
        patch = viewed(in_memory_order, row_major(shape_of(box)))
    else:

        def scattered(earlier: Tensor, values: Tensor) -> Tensor:
            result = earlier.clone(memory_format=torch.contiguous_format)
            result.as_strided(*inner).copy_(values)
            return result

        earlier = viewed(content, row_major(content.shape).part(box))
        patch = _called(scattered, {"earlier": earlier, "values": value}, shape_of(box), x.dtype)
    record_of(x).content = patch if box == whole(content.shape) else Patch(content, box, patch)
