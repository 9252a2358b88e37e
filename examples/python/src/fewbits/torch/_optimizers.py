"""Adam and AdamW over the fused step, which rounds 16-bit parameters and moments stochastically."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Literal

import torch
from torch import Tensor

from .._errors import UnsupportedError
from .._options import Generator
from .._torch_memory import is_recording
from . import _loading, _state
from ._settings import IMPLEMENTATION, Scaling, check_settings
from ._state import Group
from ._steps import Stepper
from ._streams import note_stream


class Adam(torch.optim.Optimizer):
    """`torch.optim.Adam` for fp32, bf16 and f16, computed in fp32. On CPUs and GPUs it takes one pass.

    16-bit results are rounded stochastically. The noise depends only on `seed`, `generator`, the stream in a
    parameter's state, its step, and an element's place in the whole parameter. A new state gets a new stream, from the
    parameter itself. So equal gradients give equal weights on any mesh, under any division among optimizers, and after
    resuming. "ars7" is the fastest generator on a CPU with AES.

    `moment_dtype` is one type, or one for each moment; by default the parameter's, and fp32 for f16. `moment_bits=8`
    keeps the moments of matrices in a byte each, and makes bf16 the default for the rest; 16 makes it so for all.

    On a GPU, Triton kernels take the step without waiting for the device, and a CUDA graph can replay it. Where Triton
    is lacking, it is many of PyTorch's operations, which `compiled` has torch.compile fuse. `foreach`, `fused` and
    `capturable` change nothing, and `amsgrad` and `differentiable` must be false. Each argument can be set for a group.
    """

    # torch.amp.GradScaler then sets `grad_scale` and `found_inf`, and leaves the gradients as they are.
    _step_supports_amp_scaling = True

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
        seed: int = 0,
        generator: Generator = "philox10",
        moment_dtype: torch.dtype | tuple[torch.dtype, torch.dtype] | None = None,
        moment_bits: Literal[8, 16] | None = None,
        compiled: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "foreach": foreach,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
            "seed": seed,
            "generator": generator,
            "moment_dtype": moment_dtype,
            "moment_bits": moment_bits,
            "compiled": compiled,
        }
        check_settings(defaults, defaults)
        super().__init__(params, defaults)
        self._stepper = Stepper()

    def add_param_group(self, param_group: Group) -> None:
        """Also checks the group's settings."""
        if isinstance(param_group, dict):
            check_settings(self.defaults | param_group, self.defaults)
        super().add_param_group(param_group)

    def _parameters(self) -> Iterator[Tensor]:
        return chain.from_iterable(group["params"] for group in self.param_groups)

    def state_dict(self) -> dict[str, Any]:
        """It has the moments' types by name, since torch.distributed.checkpoint cannot gather a dtype."""
        saved = super().state_dict()
        for group in saved["param_groups"]:
            if group.get("moment_dtype") is not None:
                dtypes = _state.moment_dtypes(torch.float32, group)
                group["moment_dtype"] = tuple(str(dtype).removeprefix("torch.") for dtype in dtypes)
        return saved

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Also takes the state of `torch.optim`'s Adam or AdamW, and moments that are whole or on another mesh.

        The saved settings replace this optimizer's, except for `moment_bits`, to which the moments are converted.
        """
        # Streams come before the user's hooks, which may give a parameter another place, and the rest after them.
        with self.register_load_state_dict_pre_hook(Adam._ready_to_load):
            super().load_state_dict(_loading.with_streams(state_dict))
        if any(_state.is_of_version_0_2(state or {}) for state in state_dict.get("state", {}).values()):
            _state.reserve_streams_of_version_0_2(self.param_groups, self.state)

    def _ready_to_load(self, saved: dict[str, Any]) -> dict[str, Any]:
        sizes = [[len(group["params"]) for group in groups] for groups in (self.param_groups, saved["param_groups"])]
        if sizes[0] != sizes[1]:
            return saved  # for PyTorch to refuse
        saved = _loading.with_streams(saved)
        groups, states = [], dict(saved["state"])
        for own, given in zip(self.param_groups, saved["param_groups"], strict=True):
            groups.append(_loading.loaded_settings(given, own, self.defaults))
            check_settings(groups[-1], self.defaults)
            for key, parameter in zip(given["params"], own["params"], strict=True):
                if state := saved["state"].get(key):
                    own_state = self.state.get(parameter, {})
                    _loading.check_moments_were_read(state, own_state, parameter)
                    states[key] = _loading.ready_to_load(state, own_state, parameter, groups[-1], own)
        return saved | {"state": states, "param_groups": groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # An optimizer that version 0.2 pickled lacks these.
        for settings in (self.defaults, *self.param_groups):
            for key in ("amsgrad", *IMPLEMENTATION):
                settings.setdefault(key, False)
            settings.setdefault("moment_bits", None)
        self._stepper = Stepper()
        if any(map(_state.is_of_version_0_2, self.state.values())):
            _state.reserve_streams_of_version_0_2(self.param_groups, self.state)
        for parameter in self._parameters():
            if own := self.state.get(parameter):
                _loading.finish_loading(own)
                if _state.has_stream(own):
                    note_stream(parameter, own["stream"])

    def step(self, closure: Callable[[], Any] | None = None, *, gradient_factor: float | Tensor = 1.0) -> Any:
        """Takes a step, with each gradient multiplied by `gradient_factor`, and returns what `closure` does.

        A wrong type or shape leaves every parameter as it was. After Ctrl-C, all have moved and counted, or none.
        """
        return self._step(closure, gradient_factor)

    # Not on `step` itself, from which `torch.compile(optimizer.step)` would strip it, and `self` with it.
    @torch.compiler.disable
    @torch.no_grad()
    def _step(self, closure: Callable[[], Any] | None, gradient_factor: float | Tensor) -> Any:
        if is_recording(torch):
            raise UnsupportedError("fewbits: a step cannot be traced or faked, since each has its own number and noise")
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        scaling = Scaling(gradient_factor, getattr(self, "grad_scale", None), getattr(self, "found_inf", None))
        self._stepper.step(self, scaling)
        return loss


class AdamW(Adam):
    """`torch.optim.AdamW`, in the way of `Adam`: weight decay shrinks the parameter directly."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | Tensor = 1e-3,
        betas: tuple[float | Tensor, float | Tensor] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        seed: int = 0,
        generator: Generator = "philox10",
        moment_dtype: torch.dtype | tuple[torch.dtype, torch.dtype] | None = None,
        moment_bits: Literal[8, 16] | None = None,
        compiled: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
            seed=seed,
            generator=generator,
            moment_dtype=moment_dtype,
            moment_bits=moment_bits,
            compiled=compiled,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        # As in PyTorch, a state that Adam saved does not turn this into Adam.
        super().__setstate__(state)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True
