"""Decides what becomes of a call of one of PyTorch's operators: it is recorded, run, answered or refused."""

from typing import Any

import torch

from ..._torch_memory import is_wrapper
from .collectives import is_collective, skip_collective
from .operands import Operands, is_dense, node_of, on_meta
from .recording import record, run_now
from .replay import check_when_replayed
from .storage import place_of, record_of
from .tensor import Deferred, is_constructing, refusal, values_now

aten = torch.ops.aten

# A record has no place for the flags that these set in a view.
_WITHOUT_FLAGS = {aten._conj.default: aten.conj_physical.default, aten._neg_view.default: aten.neg.default}
# PyTorch makes such tensors to point them at real memory: for lazy modules, and to load and to copy tensors.
_PLACEHOLDERS = {("aten::empty", (0,)), ("aten::new_empty", ())}


def _operands(operator: Any, args: Any, kwargs: dict[str, Any]) -> Operands:
    if operator is aten.native_batch_norm.default and args[3] is not None:
        operator = aten._native_batch_norm_legit.default  # whose schema says that it writes the running statistics
    return Operands(_WITHOUT_FLAGS.get(operator, operator), args, kwargs)


def _is_for_dense_tensors(call: Operands) -> bool:
    is_strided = call.given.get("layout") in (None, torch.strided)
    return is_strided and "::quantize_per" not in call.name and all(map(is_dense, call.tensors))


def _needs_no_record(call: Operands) -> bool:
    """For a call inside the constructor that has no deferred tensor."""
    if call.device.type == "meta" or is_collective(call.operator):
        return True
    if call.written:
        if call.is_random and call.given.get("generator") is None and call.written[0].numel():
            raise refusal(call.written[0], call.operator, "it has memory already, so its values cannot follow a seed")
        return True
    makes_tensors = any("Tensor" in str(each.type) for each in call.operator._schema.returns)
    is_view = call.operator.is_view and call.name != "aten::lift_fresh"  # which brings in the data of torch.tensor
    is_placeholder = (call.name, tuple(call.given.get("size") or ())) in _PLACEHOLDERS
    # Module.to keeps a real parameter, and so its ties, only if the result is real too.
    is_conversion = call.name == "aten::_to_copy"
    return is_view or is_placeholder or is_conversion or not makes_tensors or not _is_for_dense_tensors(call)


def _check_use(call: Operands) -> None:
    """After the constructor, a deferred tensor can be initialised, converted and sharded, but not applied to data."""
    targets = [x for x in call.written if isinstance(x, Deferred)]
    if any(record_of(x).is_materialized for x in targets):
        raise refusal(targets[0], call.operator, "this view was taken before it was materialized", "Take it again")
    meets_data = not targets and any(x.ndim and not isinstance(x, Deferred) for x in call.tensors)
    if meets_data or len(targets) < len(call.written):
        raise refusal(call.deferred[0], call.operator, "it has no values yet")


def _needs_values(call: Operands) -> bool:
    is_by_values = not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}.isdisjoint(call.operator.tags)
    return is_by_values or not all(isinstance(x, Deferred) for x in call.written) or not _is_for_dense_tensors(call)


def _with_indices_for_masks(call: Operands) -> Operands:
    """The shape of `x[mask]` follows from the mask alone, so `x` may be random."""
    indices: list[Any] = []
    for index in call.given["indices"]:
        if index is None or index.dtype != torch.bool:
            indices.append(index)
        else:
            indices += (values_now(index, call.operator) if isinstance(index, Deferred) else index).nonzero().unbind(1)
    return Operands(call.operator, (call.given["self"], indices), {})


def _dispatch_deferred(call: Operands) -> Any:
    match call.name:
        case "aten::is_pinned":
            return False
        case "aten::is_set_to":
            return len(call.deferred) == 2 and place_of(call.tensors[0]) == place_of(call.tensors[1])
        case "aten::_linalg_check_errors":
            return check_when_replayed(node_of(call.tensors[0]))
        case "aten::index":
            return record(_with_indices_for_masks(call))
        case "aten::set_" if not isinstance(call.given.get("source"), Deferred):
            raise refusal(call.tensors[0], call.operator, "it takes over other memory", "Assign to its data instead")
        case "aten::empty_like" if call.given.get("device") is not None and not is_constructing():
            # As in Module.to_empty. Any values will do for it, so the recorded ones are not thrown away.
            return record(Operands(aten._to_copy.default, (), call.given))
    return run_now(call) if _needs_values(call) else record(call)


def dispatch(operator: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """In place of `operator`, for any call inside a constructor, and for any call on a deferred tensor."""
    if operator is torch.ops.prim.device.default and isinstance(args[0], Deferred):
        return record_of(args[0]).device
    call = _operands(operator, args, kwargs)
    if not call.deferred and torch._guards.active_fake_mode() is not None:  # in which DTensor finds its shapes
        return operator(*args, **kwargs)
    if any(is_wrapper(torch, x) and not isinstance(x, Deferred) for x in call.tensors):
        return NotImplemented
    if not call.deferred and _needs_no_record(call):
        return operator(*args, **kwargs)
    if is_collective(operator):
        return skip_collective(operator, args, call.deferred[0])
    if call.device.type == "meta":
        return call.operator(**call.on("meta", lambda _, x: x if x.is_meta else torch.empty_like(on_meta(x))))
    if not is_constructing():
        _check_use(call)
    return _dispatch_deferred(call)
