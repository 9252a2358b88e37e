"""The nodes for what a call writes and returns: by a rule if there is one, and otherwise by replaying the call."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .draws import Label, Source
from .evaluation import depends_on_seed, evaluate
from .nodes import Fill, Node, converted
from .operands import Operands, node_of, tensors_in
from .replay import Call, Operation, Output, Pointwise, nodes_in
from .rules import RULES, Invocation
from .tensor import refusal

# A smaller tensor that is not random is computed whole, exactly as the constructor would have done it.
_SMALL = 2**16
_UNTAGGED_POINTWISE = {"aten::masked_fill_", "aten::masked_fill"}


def _new_source(call: Operands, label: Label | None) -> Source:
    source = Source(str(call.operator))
    if label is not None:
        label.adopt(source)
    return source


def _is_pointwise(call: Operands, arguments: dict[str, Any], results: list[Tensor | None]) -> bool:
    if torch.Tag.pointwise not in call.operator.tags and call.name not in _UNTAGGED_POINTWISE:
        return False
    if call.is_random or call.out_names or len(results) != 1 or results[0] is None or not results[0].ndim:
        return False
    return results[0].numel() > _SMALL or any(each.may_be_random for each in nodes_in(arguments))


def _arguments_of(call: Operands) -> dict[str, Any]:
    """With a node for each tensor. Those of which only the shape counts are zeros."""
    takes_shape = "::new_" in call.name or call.name.endswith("_like") or (call.is_random and call.name.endswith("_"))
    unread = {*call.out_names, *(["self"] if takes_shape else [])}
    return call.on("cpu", lambda name, x: Fill(x.shape, x.dtype, 0) if name in unread else node_of(x))


def _advance_generator(call: Operands, arguments: dict[str, Any]) -> None:
    """The caller's own generator must move on as it would have, and only drawing the numbers does that."""
    if any(map(depends_on_seed, nodes_in(arguments))):
        raise refusal(call.deferred[0], call.operator, "it takes both a generator and random values")
    call.operator(**tree_map_only(Node, evaluate, arguments))


def _replayed(call: Operands, arguments: dict[str, Any], label: Label | None) -> Call:
    if (generator := arguments.get("generator")) is None:
        source = _new_source(call, label) if call.is_random else None
        return Call(Operation(call.operator, arguments, call.written_names), source)
    state = generator.clone_state()
    _advance_generator(call, arguments)
    return Call(Operation(call.operator, arguments | {"generator": state}, call.written_names))


def nodes_for(call: Operands, results: list[Tensor | None], label: Label | None) -> dict[int, Node]:
    """By position in `results`, which are on the meta device: what the call writes, and then what it returns.

    After the constructor, `label` names whatever is drawn.
    """
    arguments = _arguments_of(call)
    first = tensors_in(results)[0]
    if call.name in RULES:
        invocation = Invocation(call.defaults | arguments, first, lambda: _new_source(call, label))
        if (node := RULES[call.name](invocation)) is not None:
            return dict.fromkeys(range(len(results)), node)
    if _is_pointwise(call, arguments, results[len(call.written) :]):
        broadcast = tree_map_only(Node, lambda x: converted(x, first.shape, x.dtype) if x.shape else x, arguments)
        node = Pointwise(Operation(call.operator, broadcast, call.written_names), first.shape, first.dtype)
        return dict.fromkeys(range(len(results)), node)
    whole = _replayed(call, arguments, label)
    return {k: Output(whole, k, x.shape, x.dtype) for k, x in enumerate(results) if x is not None}
