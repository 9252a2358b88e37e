"""Computes a node's values, with little memory beside the result."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from ..._errors import Error
from .boxes import Box, shape_of, slabs, slices, volume, whole
from .draws import Draw
from .nodes import Context, Node, Request, Unwritten, have_same_bits
from .replay import Call, Output

# The elements computed at once: enough to hide Python's time.
SLAB = 2**22


@contextmanager
def really() -> Iterator[None]:
    """Has PyTorch's operators run as they are written, even inside a constructor that is being recorded."""
    with _disable_current_modes(), torch.autocast("cpu", enabled=False), torch.no_grad():
        yield


def _plan(goal: Request) -> dict[Request, list[Request]]:
    """What `goal` takes, each after its own needs. A constructor's loops make chains too long for recursion."""
    planned: dict[Request, list[Request]] = {}
    waiting: list[tuple[Request, list[Request] | None]] = [(goal, None)]
    while waiting:
        request, needs = waiting.pop()
        if needs is not None:
            planned[request] = needs
        elif request not in planned:
            node, box = request
            needs = node.needs(box) if volume(box) else []
            waiting += [(request, needs), *((each, None) for each in reversed(needs))]
    return planned


def _run(planned: dict[Request, list[Request]], context: Context) -> Tensor:
    """The last request's value. Each of the others is freed after its last use."""
    uses = Counter(each for needs in planned.values() for each in needs)
    values: dict[Request, Any] = {}
    for (node, box), needs in planned.items():
        if volume(box):
            values[node, box] = node.compute(box, [values[each] for each in needs], context)
        else:
            values[node, box] = torch.empty(shape_of(box), dtype=node.dtype, device="cpu")
        for each in needs:
            uses[each] -= 1
            if not uses[each]:
                del values[each]
    return values.popitem()[1]


def _values(goal: Request, context: Context) -> Tensor:
    planned = _plan(goal)
    values = _run(planned, context)
    # An operator may be handed memory that nothing wrote, and leave none of it in its result.
    reads_unwritten = any(isinstance(node, Unwritten) for node, _ in planned)
    if reads_unwritten and not have_same_bits(values, _run(planned, context._replace(filler=1))):
        raise Error("it has elements from torch.empty that nothing writes. Initialise it, for example with zero_()")
    return values


def _fill(out: Tensor, node: Node, box: Box, context: Context) -> None:
    """Most weights are one draw, which goes straight to its place: buffers between them would fragment the heap."""
    while volume(box) and (origin := node.passes_on(box)) is not None:
        node, box = origin
    if isinstance(node, Draw) and out.is_cpu and out.is_contiguous():
        node.fill(out.view(shape_of(box)), box, context)
    else:
        out.copy_(_values((node, box), context).reshape(out.shape))


def _involved(node: Node) -> list[Node]:
    return [each for each, box in _plan((node, whole(node.shape))) if volume(box)]


def depends_on_seed(node: Node) -> bool:
    """Random values that were overwritten, or that a view leaves out, do not count."""
    return node.may_be_random and any(each.source is not None for each in _involved(node))


def _is_worth_cutting(node: Node) -> bool:
    """Each slab repeats every `Call`, so those must be small."""
    involved = _involved(node)
    sizes = [each.numel for each in involved if isinstance(each, Output)]
    sizes += [operand.numel for each in involved if isinstance(each, Call) for operand in each.inputs]
    return sum(sizes) <= SLAB // 16


def evaluate_into(out: Tensor, node: Node, context: Context) -> Tensor:
    """Under `really`, fills and returns `out`, on any device. Raises Error, with a cause that lacks a tensor's name."""
    box = whole(node.shape)
    for slab in slabs(box, SLAB) if node.numel > SLAB and _is_worth_cutting(node) else [box]:
        _fill(out[slices(slab)], node, slab, context)
    return out


def evaluate(node: Node) -> Tensor:
    """On the CPU, for a node that does not depend on the seed."""
    with really():
        return evaluate_into(torch.empty(node.shape, dtype=node.dtype, device="cpu"), node, Context())
