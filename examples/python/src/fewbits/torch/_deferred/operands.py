"""The arguments of a call of one of PyTorch's operators, as its schema describes them."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from .nodes import Constant, Node, have_same_bits
from .storage import on_storage, read
from .tensor import Deferred

_snapshots: WeakValueDictionary[tuple[Any, ...], Constant] = WeakValueDictionary()


def tensors_in(item: Any) -> list[Tensor]:
    return [x for x in tree_leaves(item) if isinstance(x, Tensor)]


def is_dense(x: Tensor) -> bool:
    return x.layout == torch.strided and not x.is_quantized and not x.is_nested


def node_of(x: Tensor) -> Node:
    """The values that `x` has now. Many copies of one real tensor, as of a layer that is repeated, cost one."""
    if isinstance(x, Deferred):
        return read(x)
    snapshot, key = Constant(x.detach().to("cpu", copy=True)), (x.data_ptr(), x.shape, x.stride(), x.dtype)
    if (earlier := _snapshots.get(key)) is not None and have_same_bits(earlier.values, snapshot.values):
        return earlier
    _snapshots[key] = snapshot
    return snapshot


def on_meta(x: Tensor) -> Tensor:
    """A plain tensor, which shares the storage of a deferred one."""
    if not isinstance(x, Deferred):
        return x if x.is_meta else torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta")
    return on_storage(x.untyped_storage(), x)


class Operands:
    """`given` has the arguments by name. All can be passed that way."""

    def __init__(self, operator: Any, args: Any, kwargs: dict[str, Any]) -> None:
        self.operator, self.name, schema = operator, operator._schema.name, operator._schema.arguments
        self.given: dict[str, Any] = {each.name: value for each, value in zip(schema, args, strict=False)} | kwargs
        self.defaults = {each.name: each.default_value for each in schema if each.has_default_value()}
        self.written_names = [each.name for each in schema if each.alias_info and each.alias_info.is_write]
        self.out_names = [each.name for each in schema if each.is_out]
        self.tensors = tensors_in(self.given)
        self.deferred = [x for x in self.tensors if isinstance(x, Deferred)]
        self.written = tensors_in([self.given.get(name) for name in self.written_names])
        self.is_random = torch.Tag.nondeterministic_seeded in operator.tags
        if self.given.get("generator") is not None and self.given["generator"]._cdata == torch.default_generator._cdata:
            self.given["generator"] = None

    @property
    def device(self) -> torch.device:
        """That of the results."""
        if (named := self.given.get("device")) is not None:
            return torch.empty(0, device=named).device  # with the index that "cuda" means now
        return next((x.device for x in self.written or self.tensors if not x.is_cpu), torch.device("cpu"))

    @property
    def no_generator(self) -> dict[str, None]:
        """Overrides the arguments of a call that must not move the caller's generator."""
        return {"generator": None} if "generator" in self.given else {}

    def on(self, device: str, stand_in: Callable[[str, Tensor], Any]) -> dict[str, Any]:
        """The arguments for a call on another device. `stand_in` takes an argument's name and one of its tensors."""
        moved = {name: tree_map_only(Tensor, partial(stand_in, name), value) for name, value in self.given.items()}
        if "device" in self.defaults or "device" in moved:
            moved["device"] = torch.device(device)
        if "pin_memory" in moved:
            moved["pin_memory"] = False
        return moved
