"""Makes a state that was saved, by whichever optimizer, into ours, inside `Optimizer.load_state_dict`."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from .._errors import Error
from ._codes import CODES, check_codes, decoded, encoded, new_codes
from ._counters import counter
from ._placeholders import is_blank
from ._placements import copy_like, is_in_mesh, on_every_rank, placed_like
from ._settings import IMPLEMENTATION
from ._state import (
    MOMENTS,
    NO_STREAM,
    Group,
    State,
    has_codes,
    has_stream,
    is_of_version_0_2,
    moment_dtypes,
    takes_codes,
)
from ._streams import is_zero


def take_state(states: dict[Any, State], key: Any) -> State:
    """Removes it. Of a plain `state_dict`, torch.distributed.checkpoint loads what is no tensor under "0", not 0."""
    return {**(states.pop(key, {}) or {}), **states.pop(str(key), {})}


def with_streams(saved: dict[str, Any]) -> dict[str, Any]:
    """Puts back the streams that a saved state has only by implication, or in another entry."""
    if "state" not in saved or "param_groups" not in saved:
        return saved  # for the user's hook to convert
    states = dict(saved["state"])
    for place, key in enumerate(chain.from_iterable(group["params"] for group in saved["param_groups"])):
        if state := take_state(states, key):
            states[key] = state | {"stream": place} if is_of_version_0_2(state) else state
    return saved | {"state": states}


def loaded_settings(given: Group, own: Group, defaults: Group) -> Group:
    """`given`, but for what it lacks and what an optimizer decides for itself."""
    its_own = {*IMPLEMENTATION, "moment_bits", *(["moment_dtype"] if own["moment_bits"] == 16 else [])}
    return given | {key: own[key] for key in defaults if key not in given or key in its_own}


def check_moments_were_read(saved: State, own: State, parameter: Tensor) -> None:
    """`saved` may be the placeholder `own`, into which torch.distributed.checkpoint has read only the count."""
    last = (CODES if has_codes(own) else MOMENTS)[-1]
    is_trained = int(saved.get("step", 0)) > 1 or has_stream(saved)
    if not own or not is_trained or last not in saved or not is_in_mesh(parameter):
        return
    # A step leaves no block with scales of 0.
    is_unread = is_zero(saved[last]) if has_codes(own) else is_blank(saved[last])
    # A full state dict adds its own kind of moments, but a broadcast one only on rank 0.
    if is_unread and not on_every_rank(has_codes(saved) and MOMENTS[0] in saved, parameter):
        theirs = "float moments" if has_codes(own) else "fewbits' 8-bit moments"
        advice = "without moment_bits" if has_codes(own) else "with moment_bits=8"
        raise Error(
            f"fewbits: the checkpoint's moments were not read, since it has no {last}. If it has {theirs}, "
            f"load it into an optimizer made {advice}, and then set moment_bits in that one's param_groups"
        )


@dataclass(frozen=True)
class Uncast:
    """Carries a tensor through `Optimizer.load_state_dict`, which would round it to the parameter's type."""

    tensor: Tensor


def _loaded_moment(
    saved: Tensor, own: Tensor | None, parameter: Tensor, dtype: torch.dtype, was: torch.dtype
) -> Tensor:
    if saved.dtype == was and saved is own and was not in (dtype, torch.float32):
        raise Error(
            f"fewbits: the checkpoint's moments are {dtype}, but were read into this optimizer's {was} ones; "
            "load into a new optimizer, or give it the same moment_dtype"
        )
    if saved.shape == parameter.shape:
        return copy_like(parameter, saved, dtype)
    # The user may yet mend a shape that differs.
    moment = placed_like(parameter, saved.detach().to(parameter.device))
    return copy_like(moment, moment, dtype)


def _loaded_codes(saved: State, own: State, parameter: Tensor) -> list[Tensor]:
    codes = [saved[name] for name in CODES]
    check_codes(codes, parameter.shape)
    if all(x is own.get(name) for name, x in zip(CODES, codes, strict=True)):
        return codes
    return [copy_like(model, x, x.dtype) for model, x in zip(new_codes(parameter), codes, strict=True)]


def _loaded_moments(saved: State, own: State, parameter: Tensor, group: Group, own_group: Group) -> dict[str, Tensor]:
    # Loading a full state dict adds the checkpoint's keys to the optimizer's own, so there may be both kinds.
    is_coded = has_codes(saved) and not (has_codes(own) and MOMENTS[0] in saved)
    if missing := [name for name in ("step", *(CODES if is_coded else MOMENTS)) if name not in saved]:
        raise Error(f"fewbits: this is not a state of Adam: it has no {missing[0]}")
    if is_coded:
        codes = _loaded_codes(saved, own, parameter)
        if takes_codes(parameter, group):
            return dict(zip(CODES, codes, strict=True))
        moments = decoded(parameter, codes)
    else:
        moments = [saved[name] for name in MOMENTS]
        if takes_codes(parameter, group) and all(x.shape == parameter.shape for x in moments):
            return dict(zip(CODES, encoded(parameter, moments), strict=True))
    dtypes = zip(moment_dtypes(parameter.dtype, group), moment_dtypes(parameter.dtype, own_group), strict=True)
    return {
        name: _loaded_moment(x, own.get(name), parameter, *both)
        for name, x, both in zip(MOMENTS, moments, dtypes, strict=True)
    }


def ready_to_load(saved: State, own: State, parameter: Tensor, group: Group, own_group: Group) -> State:
    """`saved` under the settings of `group`, which are about to replace `own` and `own_group`."""
    tensors = _loaded_moments(saved, own, parameter, group, own_group)
    others = {name: value for name, value in saved.items() if name not in (*MOMENTS, *CODES)}
    ours = {name: Uncast(x) for name, x in {"step": counter(int(saved["step"])), **tensors}.items()}
    return others | ours | {"stream": saved.get("stream", NO_STREAM)}


def finish_loading(state: State) -> None:
    state.update({name: value.tensor for name, value in state.items() if isinstance(value, Uncast)})
