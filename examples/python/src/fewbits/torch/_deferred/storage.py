"""What a storage on the meta device would hold. PyTorch itself keeps track of which tensors share one, and how."""

import itertools
import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from .boxes import Region, row_major, shape_of, volume, whole
from .draws import Label
from .nodes import Node, Scatter, Unwritten, patched, viewed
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
    # Whether several of a module's tensors lie in it.
    is_shared: bool = False
    # All of it, once that has been materialized.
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


def on_storage(storage: torch.UntypedStorage, like: Tensor) -> Tensor:
    """A plain tensor that lies in `storage` as `like` does in its own."""
    plain = torch.empty(0, dtype=like.dtype, device=storage.device)
    return plain.set_(storage, like.storage_offset(), like.shape, like.stride())


def begin(x: Tensor, device: torch.device, label: Label | None) -> None:
    """Starts the record of a new storage."""
    region, length = region_of(x), x.untyped_storage().nbytes() // x.itemsize
    shape = region.permuted(region.memory_order()).shape if x.numel() == length else (length,)
    setattr(x.untyped_storage(), _ATTRIBUTE, Record(Unwritten(shape, x.dtype), device, label))


def copy_of(x: Tensor) -> torch.UntypedStorage:
    """Of the whole storage."""
    record, copy = record_of(x), torch.UntypedStorage(x.untyped_storage().nbytes(), device="meta")
    setattr(copy, _ATTRIBUTE, Record(record.content, record.device, record.label))
    return copy


def content_of(x: Tensor) -> Node:
    """All of the storage, which may have grown, in the type of `x`."""
    content, dtype = record_of(x).content, x.dtype
    length = x.untyped_storage().nbytes() // content.dtype.itemsize
    if length > content.numel:
        grown = Unwritten((length,), content.dtype)
        content = patched(grown, whole((content.numel,)), viewed(content, row_major((content.numel,))))
    if content.dtype == dtype:
        return content
    shape = (content.numel * content.dtype.itemsize // dtype.itemsize,)
    reinterpreted = Operation(lambda values: values.flatten().contiguous().view(dtype), {"values": content})
    return Output(Call(reinterpreted), 0, shape, dtype)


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
        patch = Scatter(viewed(content, row_major(content.shape).part(box)), inner, value)
    record_of(x).content = patched(content, box, patch)
