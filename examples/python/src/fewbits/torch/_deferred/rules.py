"""The node for the result of each operator of which a shard can be computed alone."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import init
from .boxes import Region, row_major
from .draws import Draw, Source, erfinv_of
from .nodes import Fill, Node, Unwritten, converted, patched, viewed

_DRAWN_TYPES = (torch.float64, torch.float32, torch.bfloat16, torch.float16)


class Invocation(NamedTuple):
    # By their names in the operator's schema, with their defaults, and with a node for each tensor.
    arguments: dict[str, Any]
    # On the meta device.
    result: Tensor
    new_source: Callable[[], Source]

    def like_result(self, value: Any) -> Node:
        """`value` is a node or a number."""
        shape, dtype = self.result.shape, self.result.dtype
        return converted(value, shape, dtype) if isinstance(value, Node) else Fill(shape, dtype, value)


def _drawn(call: Invocation, initializer: init.Initializer) -> Node | None:
    is_ours = call.result.dtype in _DRAWN_TYPES and call.arguments.get("generator") is None
    if not is_ours or any(isinstance(number, Node) for number in initializer.numbers):
        return None
    return Draw(call.result, initializer, call.new_source())


def _uniform(call: Invocation) -> Node | None:
    return _drawn(call, init.uniform(call.arguments.get("from", 0), call.arguments.get("to", 1)))


def _normal(call: Invocation) -> Node | None:
    return _drawn(call, init.normal(call.arguments.get("mean", 0), call.arguments.get("std", 1)))


def _truncated_normal(call: Invocation) -> Node | None:
    return _drawn(call, init.truncated_normal(*(call.arguments[name] for name in ("mean", "std", "a", "b"))))


def _placed(background: Node, part: Node, corner: Sequence[int]) -> Node:
    box = tuple(range(start, start + length) for start, length in zip(corner, part.shape, strict=True))
    return patched(background, box, converted(part, part.shape, background.dtype))


def _joined(call: Invocation) -> Node:
    """For cat and stack."""
    shape, dimension = call.result.shape, call.arguments["dim"]
    joined: Node = Unwritten(shape, call.result.dtype)
    corner = [0] * len(shape)
    for part in (each for each in call.arguments["tensors"] if each.numel):
        lengths = list(shape)
        lengths[dimension] = part.shape[dimension] if len(part.shape) == len(shape) else 1
        joined = _placed(joined, viewed(part, row_major(lengths)), corner)
        corner[dimension] += lengths[dimension]
    return joined


def _padded(call: Invocation) -> Node | None:
    amounts, x = call.arguments["pad"], call.arguments["self"]
    if min(amounts, default=0) < 0:
        return None
    corner = [0] * (len(x.shape) - len(amounts) // 2) + list(amounts[::2])[::-1]
    return _placed(call.like_result(call.arguments["value"]), x, corner)


def _repeated(call: Invocation) -> Node:
    counts, x = call.arguments["repeats"], call.arguments["self"]
    own = row_major((1,) * (len(counts) - len(x.shape)) + x.shape)
    shape = tuple(length for pair in zip(counts, own.shape, strict=True) for length in pair)
    strides = tuple(stride for each in own.strides for stride in (0, each))
    return viewed(viewed(x, Region(shape, strides)), row_major(call.result.shape))


def _unwritten(call: Invocation) -> Node:
    return Unwritten(call.result.shape, call.result.dtype)


_GROUPS: dict[str, Callable[[Invocation], Node | None]] = {
    "empty empty_like empty_strided empty_permuted new_empty new_empty_strided": _unwritten,
    "zeros zeros_like new_zeros zero_": lambda call: call.like_result(0),
    "ones ones_like new_ones": lambda call: call.like_result(1),
    "full full_like new_full": lambda call: call.like_result(call.arguments["fill_value"]),
    "fill_": lambda call: call.like_result(call.arguments["value"]),
    "scalar_tensor": lambda call: call.like_result(call.arguments["s"]),
    "clone _to_copy lift_fresh _pin_memory": lambda call: call.like_result(call.arguments["self"]),
    "copy_": lambda call: call.like_result(call.arguments["src"]),
    "uniform_ rand rand_like": _uniform,
    "normal_ normal randn randn_like": _normal,
    "erfinv_ erfinv": lambda call: erfinv_of(call.arguments["self"]),
    "cat stack": _joined,
    "repeat": _repeated,
    "constant_pad_nd": _padded,
}

# By the operator's name. A rule gives None for a call that PyTorch must compute.
RULES = {f"aten::{name}": rule for names, rule in _GROUPS.items() for name in names.split()}
RULES["fewbits::trunc_normal_"] = _truncated_normal
