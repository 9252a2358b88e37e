"""Enters a call in the records of its tensors. The meta device says what it makes, and `results` with what values."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from . import storage
from .draws import Label
from .evaluation import evaluate
from .operands import Operands, is_dense, node_of, on_meta, tensors_in
from .results import nodes_for
from .tensor import Deferred, deferred, is_constructing, refusal, values_now


def _label_for(call: Operands) -> Label | None:
    """After the constructor, what is made from a tensor goes by its name."""
    return None if is_constructing() else storage.record_of(call.deferred[0]).label


def _deferred_copy(x: Tensor, call: Operands) -> Deferred:
    """Of a real tensor that `call` has returned."""
    meta = torch.empty_like(x, device="meta")
    storage.begin(meta, call.device, _label_for(call))
    storage.write(meta, node_of(x))
    return deferred(meta)


def run_now(call: Operands) -> Any:
    """For a call whose result cannot be described without its values, or that writes a real tensor."""
    if call.is_random:
        raise refusal(call.tensors[0], call.operator, "it is random, and its result is needed at once")
    values = {id(x): values_now(x, call.operator) for x in call.deferred}
    returned = call.operator(**call.on("cpu", lambda _, x: values.get(id(x), x)))
    originals = {id(values.get(id(x), x)): x for x in call.written}
    for x in (each for each in call.written if isinstance(each, Deferred)):
        if x.shape != values[id(x)].shape:
            raise refusal(x, call.operator, "it resizes its output")
        storage.write(x, node_of(values[id(x)]))

    def result(x: Tensor) -> Tensor:
        if id(x) in originals or not is_dense(x):
            return originals.get(id(x), x)
        return _deferred_copy(x, call)

    return tree_map_only(Tensor, result, returned)


def _run_on_meta(call: Operands, metas: dict[int, Tensor]) -> Any:
    try:
        return call.operator(**call.on("meta", lambda _, x: metas[id(x)]) | call.no_generator)
    except NotImplementedError:
        # With no kernel there, one run on the CPU shows the shapes. Any seed will do.
        values = {id(x): evaluate(node_of(x)) for x in call.tensors}
    with torch.random.fork_rng(devices=[]):
        returned = call.operator(**call.on("cpu", lambda _, x: values[id(x)]) | call.no_generator)
    written = {id(values[id(x)]): metas[id(x)] for x in call.written}
    return tree_map_only(Tensor, lambda x: written.get(id(x), x.to("meta") if is_dense(x) else x), returned)


def _write_results(call: Operands, written: list[Tensor], returned: list[Tensor | None]) -> None:
    """A returned tensor whose storage has a record is only a view."""
    new = {k: x for k, x in enumerate(returned, len(written)) if x is not None and not storage.has_record(x)}
    if not written and not new:
        return
    label = _label_for(call)
    nodes = nodes_for(call, [*written, *returned], label)
    for x in new.values():
        storage.begin(x, call.device, label)
    for k, x in (*enumerate(written), *new.items()):
        storage.write(x, nodes[k])


def record(call: Operands) -> Any:
    """What the call returns, deferred. Every tensor that it writes is deferred too."""
    metas = {id(x): on_meta(x) for x in call.tensors}
    returned = _run_on_meta(call, metas)
    if not all(map(is_dense, tensors_in(returned))):
        return run_now(call)
    originals = {id(metas[id(x)]): x for x in call.written}
    for x in call.written:
        if storage.place_of(x) != storage.place_of(metas[id(x)]):  # as after t_ or resize_
            x.data = deferred(metas[id(x)])
    written = [] if torch.Tag.inplace_view in call.operator.tags else [metas[id(x)] for x in call.written]
    _write_results(call, written, [x if isinstance(x, Tensor) else None for x in tree_leaves(returned)])
    return tree_map_only(Tensor, lambda x: originals[id(x)] if id(x) in originals else deferred(x), returned)
