"""Lets `distribute_tensor`, and so tensor parallelism, shard a deferred tensor without communication.

It sends one rank's values to the others. Here every rank has the same record, and so keeps its own part.
"""

import inspect
from traceback import walk_stack
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .nodes import Constant, ancestors
from .storage import read, write
from .tensor import refusal


def is_collective(operator: Any) -> bool:
    return "c10d" in operator.namespace or operator.namespace == "_dtensor"


def _arguments_of(caller: str) -> dict[str, Any] | None:
    """Of a call in progress to a function of DTensor's."""
    for frame, _ in walk_stack(inspect.currentframe()):
        if frame.f_code.co_name == caller and frame.f_globals["__name__"].startswith("torch.distributed.tensor"):
            return frame.f_locals
    return None


def skip_collective(operator: Any, args: Any, x: Tensor) -> Any:
    """What `operator` would return. `x` is its first deferred tensor."""
    if operator is torch.ops.c10d.scatter_.default and (caller := _arguments_of("mesh_scatter")):
        # Every rank has cut all the pieces, but only the sender passes them on to the operator.
        write(x, read(caller["scatter_list"][dist.get_rank(dist.ProcessGroup.unbox(args[2]))]))
    elif not (operator is torch.ops.c10d.broadcast_.default and _arguments_of("mesh_broadcast")):
        raise refusal(x, operator, "it has no values to send yet")
    if any(isinstance(node, Constant) and node.shape for node in ancestors(read(x))):
        advice = "Load after sharding, or give every rank the data and pass src_data_rank=None"
        raise refusal(x, "sending from one rank", "it holds data that the other ranks may lack", advice)
    return args[0], torch._C._distributed_c10d.FakeWork().boxed()
