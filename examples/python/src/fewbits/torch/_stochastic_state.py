"""A parameter's state in StochasticOptimizer: how it is rounded, loaded, and made for a checkpoint to be read into.

It has the entries of the optimizer class, the stream of its noise, and the number of steps taken with that stream.
Those two are ints, which no other optimizer casts when it loads them.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from .. import _native
from .._errors import Error
from ._placeholders import blank_like, is_blank
from ._placements import copy_like, is_in_mesh, whole_of
from ._rounding import fp32_to_bf16_sr, make_key
from ._state import NO_STREAM, Group, State
from ._streams import is_zero, new_stream, note_stream
from ._working_copy import has_shape_of

_STREAM, _COUNT = "noise_stream", "noise_step"


def _stored_dtype(parameter: Tensor, x: Tensor) -> torch.dtype:
    """The state of a parameter of one element stays in fp32, since its shape does not tell it from a count."""
    if not x.is_floating_point() or x.dtype == torch.float64:
        return x.dtype
    is_large = has_shape_of(parameter, x) and parameter.numel() > 1
    return parameter.dtype if is_large and parameter.is_floating_point() else torch.float32


def placeholder(parameter: Tensor, entries: State) -> State:
    """A state with the keys and shapes of `entries`, for a checkpoint to be read into. Until then it counts as none."""

    def zeroed(value: Any) -> Any:
        if isinstance(value, Tensor):
            make = blank_like if has_shape_of(parameter, value) else torch.zeros_like
            return make(value, dtype=_stored_dtype(parameter, value))
        return type(value)(0) if isinstance(value, int | float) else value

    return {**tree_map(zeroed, entries), _STREAM: NO_STREAM, _COUNT: 0}


def entries_of_class(state: State) -> State:
    """Without ours, since a class takes an empty state for the sign of a first step."""
    entries = {name: value for name, value in state.items() if name not in (_STREAM, _COUNT)}
    if state.get(_COUNT) != 0:
        return entries
    # A partial load of the plain class's checkpoint fills a placeholder, and leaves its count at 0.
    numbers = [torch.as_tensor(each) for each in tree_leaves(entries) if isinstance(each, Tensor | int | float)]
    return {} if all(map(is_zero, numbers)) else entries


def check_was_read(saved: State, parameter: Tensor) -> None:
    """A placeholder that a partial load has left partly filled would go on with the count, but without the moments."""
    if saved.get(_COUNT) != 0 or not is_in_mesh(parameter) or not entries_of_class(saved):
        return
    if unread := [name for name, x in saved.items() if has_shape_of(parameter, x) and is_blank(x)]:
        raise Error(f"fewbits: the checkpoint has no {unread[0]}; it is of another class or settings, or in 8 bits")


def rounded(parameter: Tensor, state: State, seed: int, values: Tensor, entries: State) -> tuple[Tensor, State]:
    """What to store for a step from `state` that gave `values` and `entries`. It changes none of them."""
    stream, count = int(state.get(_STREAM, NO_STREAM)), int(state.get(_COUNT, 0)) + 1
    if parameter.dtype != torch.bfloat16:
        return values, {**entries, _STREAM: stream, _COUNT: count}
    if stream == NO_STREAM or count == 1:
        stream = new_stream(parameter)
    step_seed, first_stream = _native.noise_of_step(seed, stream, count)
    wide = [name for name, x in entries.items() if isinstance(x, Tensor) and x.dtype == torch.float32]
    names = sorted((name for name in wide if _stored_dtype(parameter, entries[name]) == torch.bfloat16), key=str)
    values, *narrow = (
        fp32_to_bf16_sr(x, make_key(step_seed, (first_stream + slot) % 2**64)).to(parameter.device)
        for slot, x in enumerate([values, *(entries[name] for name in names)])
    )
    return values, {**entries, **dict(zip(names, narrow, strict=True)), _STREAM: stream, _COUNT: count}


def note_stream_of(parameter: Tensor, state: State) -> None:
    """Keeps the parameter's next state off the stream of this one."""
    if (stream := int(state.get(_STREAM, NO_STREAM))) != NO_STREAM:
        note_stream(parameter, stream)


def loaded_entry(name: Any, saved: Any, parameter: Tensor, group: Group) -> Any:
    """A copy of an entry that this optimizer or the plain class saved, with the type and the place that it has here."""
    if saved is parameter:
        return saved
    if not isinstance(saved, Tensor):
        return tree_map_only(Tensor, lambda x: x.to(parameter.device, copy=True), saved)
    dtype, saved = _stored_dtype(parameter, saved), saved.detach()
    if has_shape_of(parameter, saved):
        return copy_like(parameter, saved, dtype)
    whole = whole_of(saved)
    # As in PyTorch, only a fused step wants its count on the device.
    return whole.to(whole.device if name == "step" and not group.get("fused") else parameter.device, dtype, copy=True)
