"""A parameter's state: what it holds, and how it is made.

It has PyTorch's `step`, `exp_avg` and `exp_avg_sq`, and the `stream` of its noise.
"""

from typing import Any, TypeAlias

import torch
from torch import Tensor

from ._streams import digest, new_stream

State: TypeAlias = dict[str, Any]
Group: TypeAlias = dict[str, Any]

MOMENTS = ("exp_avg", "exp_avg_sq")
# Until a real step has chosen one. It is a number, since torch.distributed.checkpoint cannot flatten None.
NO_STREAM = -1
# In a group that came from version 0.2: by their index, the streams of the parameters which had not yet stepped.
_RESERVED = "reserved_streams"
# Past this, fp32 would count no further, and so repeat a step's noise.
_LAST_FP32_COUNT = 2**24


def moment_dtypes(dtype: torch.dtype, group: Group) -> tuple[torch.dtype, torch.dtype]:
    """For a parameter of `dtype`. A group that was loaded has their names."""
    given = group["moment_dtype"] or (torch.float32 if dtype == torch.float16 else dtype)
    pair = (given, given) if isinstance(given, torch.dtype | str) else given
    first, second = (getattr(torch, each, each) if isinstance(each, str) else each for each in pair)
    return first, second


def counter(steps: int) -> Tensor:
    is_wide = steps >= _LAST_FP32_COUNT or torch.get_default_dtype() == torch.float64
    return torch.tensor(steps, dtype=torch.float64 if is_wide else torch.float32, device="cpu")


def running_count(state: State) -> int:
    """The steps taken, or 0 unless there is a stream, and a tensor that the library can write the next count to."""
    given: Any = state.get("step")
    if type(given) is not Tensor or not given.is_cpu or not has_stream(state):
        return 0
    count = int(given.item())
    return count if (given.dtype is torch.float32 and count < _LAST_FP32_COUNT) or given.dtype is torch.float64 else 0


def _new_state(parameter: Tensor, dtypes: tuple[torch.dtype, torch.dtype]) -> State:
    moments = {name: torch.zeros_like(parameter, dtype=dtype) for name, dtype in zip(MOMENTS, dtypes, strict=True)}
    return {"step": counter(0), **moments, "stream": NO_STREAM}


def has_stream(state: State) -> bool:
    return state.get("stream", NO_STREAM) != NO_STREAM


def is_of_version_0_2(state: State) -> bool:
    """That version counted in an int, and took a parameter's place in the optimizer for its stream."""
    return isinstance(state.get("step"), int) and not has_stream(state)


def reserve_streams_of_version_0_2(groups: list[Group], states: dict[Tensor, State]) -> None:
    first = 0
    for group in groups:
        if reserved := {k: first + k for k, parameter in enumerate(group["params"]) if not states.get(parameter)}:
            group[_RESERVED] = reserved
        first += len(group["params"])


def _take_reserved_stream(group: Group, index: int) -> int | None:
    reserved = dict(group.pop(_RESERVED, {}))  # A `state_dict` may share it.
    stream = reserved.pop(index, None)
    if reserved:
        group[_RESERVED] = reserved
    return stream


def make_ready(state: State, group: Group, index: int, place: int, lr: float) -> bool:
    """For a step of the parameter at `index` of its group and `place` of its optimizer. True if its stream is new."""
    parameter = group["params"][index]
    dtypes = moment_dtypes(parameter.dtype, group)
    # torch.distributed.checkpoint makes states by such a step, and then reads a checkpoint into them. So they must hold
    # moments of any type, and the weights that they come from are not yet the real ones.
    if not state and lr == 0 and digest(parameter.grad) == 0:
        state.update(_new_state(parameter, moment_dtypes(torch.float32, group)))
        return False
    if not state:
        state.update(_new_state(parameter, dtypes))
    # ZeroRedundancyOptimizer puts loaded states in place by itself.
    if is_of_version_0_2(state):
        state["stream"] = place
    state["step"] = counter(count := int(state["step"]))
    # A count of 0 also follows a restart by hand.
    if count != 0 and has_stream(state):
        return False
    for name, dtype in zip(MOMENTS, dtypes, strict=True):
        state[name] = state[name].to(dtype)
    reserved = _take_reserved_stream(group, index)
    state["stream"] = new_stream(parameter) if reserved is None else reserved
    return True
