"""Makes a state that was saved, by whichever optimizer, into ours, inside `Optimizer.load_state_dict`."""

from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from .._errors import Error
from ._placements import placed_like
from ._state import MOMENTS, NO_STREAM, Group, State, counter, is_of_version_0_2, moment_dtypes


def with_streams(saved: dict[str, Any]) -> dict[str, Any]:
    """Puts back the streams that a saved state has only by implication, or in another entry."""
    if "state" not in saved or "param_groups" not in saved:
        return saved  # for the user's hook to convert
    states = dict(saved["state"])
    for place, key in enumerate(chain.from_iterable(group["params"] for group in saved["param_groups"])):
        # In a plain `state_dict`, torch.distributed.checkpoint loads what is no tensor under "0" in place of 0.
        if isinstance(key, int) and key in states and str(key) in states:
            states[key] = states[key] | states.pop(str(key))
        if is_of_version_0_2(states.get(key) or {}):
            states[key] = states[key] | {"stream": place}
    return saved | {"state": states}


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
    moment = placed_like(parameter, saved.detach().to(parameter.device))
    # A copy also decodes a wrapper, such as torchao's 8-bit moments. The user may yet mend a shape that differs.
    return torch.empty_like(parameter if moment.shape == parameter.shape else moment, dtype=dtype).copy_(moment)


def ready_to_load(saved: State, own: State, parameter: Tensor, group: Group, own_group: Group) -> State:
    """`saved` under the settings of `group`, which are about to replace `own` and `own_group`."""
    if missing := [name for name in ("step", *MOMENTS) if name not in saved]:
        raise Error(f"fewbits: this is not a state of Adam: it has no {missing[0]}")
    dtypes = zip(MOMENTS, moment_dtypes(parameter.dtype, group), moment_dtypes(parameter.dtype, own_group), strict=True)
    moments = {name: Uncast(_loaded_moment(saved[name], own.get(name), parameter, *both)) for name, *both in dtypes}
    return {**saved, "step": Uncast(counter(int(saved["step"]))), **moments, "stream": saved.get("stream", NO_STREAM)}


def finish_loading(state: State) -> None:
    state.update({name: value.tensor for name, value in state.items() if isinstance(value, Uncast)})
