"""A parameter's state: what it holds, and how it is made.

It has PyTorch's `step`, `exp_avg` and `exp_avg_sq`, and the `stream` of its noise. With 8-bit moments, `CODES` take the
place of the two moments.
"""

from typing import Any, TypeAlias

import torch
from torch import Tensor

from ._codes import CODES, decoded, encoded, new_codes, suits_codes
from ._counters import counter
from ._placeholders import blank_like
from ._streams import new_stream

State: TypeAlias = dict[str, Any]
Group: TypeAlias = dict[str, Any]

MOMENTS = ("exp_avg", "exp_avg_sq")
# Until a real step has chosen one. It is a number, since torch.distributed.checkpoint cannot flatten None.
NO_STREAM = -1
# In a group that came from version 0.2: by their index, the streams of the parameters which had not yet stepped.
_RESERVED = "reserved_streams"


def moment_dtypes(dtype: torch.dtype, group: Group) -> tuple[torch.dtype, torch.dtype]:
    """For a parameter of `dtype`. A group that was loaded has their names."""
    usual = torch.bfloat16 if group["moment_bits"] else torch.float32 if dtype == torch.float16 else dtype
    given = group["moment_dtype"] or usual
    pair = (given, given) if isinstance(given, torch.dtype | str) else given
    first, second = (getattr(torch, each, each) if isinstance(each, str) else each for each in pair)
    return first, second


def has_codes(state: State) -> bool:
    return CODES[0] in state


def takes_codes(parameter: Tensor, group: Group) -> bool:
    return group["moment_bits"] == 8 and suits_codes(parameter.shape)


def _new_state(parameter: Tensor, group: Group) -> State:
    if takes_codes(parameter, group):
        moments = dict(zip(CODES, new_codes(parameter), strict=True))
    else:
        dtypes = zip(MOMENTS, moment_dtypes(parameter.dtype, group), strict=True)
        moments = {name: torch.zeros_like(parameter, dtype=dtype) for name, dtype in dtypes}
    return {"step": counter(0), **moments, "stream": NO_STREAM}


def _convert_moments(state: State, parameter: Tensor, group: Group) -> None:
    """To codes or from them, since the group's `moment_bits` has changed."""
    old = CODES if has_codes(state) else MOMENTS
    tensors = [state[name] for name in old]
    if has_codes(state):
        moments = map(Tensor.to, decoded(parameter, tensors), moment_dtypes(parameter.dtype, group))
        state.update(zip(MOMENTS, moments, strict=True))
    else:
        state.update(zip(CODES, encoded(parameter, tensors), strict=True))
    for name in old:
        del state[name]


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


def placeholder(parameter: Tensor, group: Group) -> State:
    """After a first step whose learning rate and gradient were 0, which is taken to change nothing.

    A checkpoint may be read into it. So it holds moments of any type, and has no stream, which the real weights decide.
    """
    if takes_codes(parameter, group):
        return _new_state(parameter, group) | {"step": counter(1)}
    first, second = torch.zeros_like(parameter, dtype=torch.float32), blank_like(parameter, torch.float32)
    return {"step": counter(1), "exp_avg": first, "exp_avg_sq": second, "stream": NO_STREAM}


def make_ready(state: State, group: Group, index: int, place: int) -> None:
    """For a step of the parameter at `index` of its group and `place` of its optimizer."""
    parameter = group["params"][index]
    dtypes = moment_dtypes(parameter.dtype, group)
    if not state:
        state.update(_new_state(parameter, group))
    if has_codes(state) != takes_codes(parameter, group):
        _convert_moments(state, parameter, group)
    # ZeroRedundancyOptimizer puts loaded states in place by itself.
    if is_of_version_0_2(state):
        state["stream"] = place
    # A count of 0 also follows a restart by hand.
    if int(state["step"]) != 0 and has_stream(state):
        return
    if not has_codes(state):
        state.update({name: state[name].to(dtype) for name, dtype in zip(MOMENTS, dtypes, strict=True)})
    reserved = _take_reserved_stream(group, index)
    state["stream"] = new_stream(parameter) if reserved is None else reserved
