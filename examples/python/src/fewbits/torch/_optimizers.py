"""Adam and AdamW over the fused step, which rounds 16-bit parameters and moments stochastically."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch.distributed.tensor import DTensor, distribute_tensor

from .. import _native
from .._errors import Error, UnsupportedError
from .._options import Generator, thread_count
from . import _adam_on_any_device, _any_device
from ._placements import boxes_of, describe

_TRAINED = (torch.float32, torch.bfloat16, torch.float16)
_MOMENTS = ("exp_avg", "exp_avg_sq")


class _Plan(NamedTuple):
    """One call of `adam_steps`."""

    group: dict[str, Any]
    is_native: bool
    parts: list[tuple[Any, ...]]
    stepped: list[tuple[Any, Any, int]]  # each parameter, its state, and the number of parts up to its last


def _moment_dtypes(parameter: torch.Tensor, group: dict[str, Any]) -> tuple[torch.dtype, torch.dtype]:
    given = group["moment_dtype"] or (torch.float32 if parameter.dtype == torch.float16 else parameter.dtype)
    return (given, given) if isinstance(given, torch.dtype) else (given[0], given[1])


def _placed_like(parameter: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """`x` may be whole on every rank, or placed otherwise, as a gradient that is still a sum is."""
    if not isinstance(parameter, DTensor):
        return x.full_tensor() if isinstance(x, DTensor) else x
    mesh, placements = parameter.device_mesh, parameter.placements
    if isinstance(x, DTensor) and x.device_mesh == mesh:
        return x if x.placements == placements else x.redistribute(mesh, placements)
    return distribute_tensor(x.full_tensor() if isinstance(x, DTensor) else x, mesh, placements, src_data_rank=None)


def _sharded_parts(parameter: DTensor, state: dict[str, Any], stream: int, export: Any) -> list[tuple[Any, ...]]:
    coordinate = parameter.device_mesh.get_coordinate()
    if coordinate is None:
        return []
    boxes = boxes_of(parameter.to_local().shape, parameter.shape, *describe(parameter, coordinate))
    for name in _MOMENTS:
        state[name] = _placed_like(parameter, state[name])
    tensors = _placed_like(parameter, parameter.grad), parameter, *(state[name] for name in _MOMENTS)
    # A collective may still be under way.
    local = [each.wait() if hasattr(each, "wait") else each for each in map(DTensor.to_local, tensors)]
    return [(*(export(x[box.slices]) for x in local), state["step"] + 1, stream, box.within) for box in boxes]


def _hyperparameters(group: dict[str, Any]) -> list[float]:
    return [float(number) for number in (group["lr"], *group["betas"], group["eps"], group["weight_decay"])]


class Adam(torch.optim.Optimizer):
    """`torch.optim.Adam` for fp32, bf16 and f16, computed in fp32. On the CPU it takes one pass.

    16-bit results are rounded stochastically. The noise depends only on `seed`, `generator`, a parameter's place in
    the optimizer, its step, and an element's place in the whole parameter. So equal gradients give equal weights on
    any mesh and any number of threads, and after resuming. "ars7" is the fastest generator on a CPU with AES.

    `moment_dtype` is one type, or one for each moment; by default the parameter's, and fp32 for f16. On other devices
    the step is many of PyTorch's operations, which `compiled` has torch.compile fuse. Each argument can be set for a
    group.
    """

    # torch.amp.GradScaler then sets `grad_scale` and `found_inf`, and leaves the gradients as they are.
    _step_supports_amp_scaling = True

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | torch.Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        seed: int = 0,
        generator: Generator = "philox10",
        moment_dtype: torch.dtype | tuple[torch.dtype, torch.dtype] | None = None,
        compiled: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
            "seed": seed,
            "generator": generator,
            "moment_dtype": moment_dtype,
            "compiled": compiled,
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Also checks the group's settings."""
        self._check(self.defaults | param_group)
        super().add_param_group(param_group)

    def _check(self, group: dict[str, Any]) -> None:
        if group.get("amsgrad"):
            raise UnsupportedError("fewbits: there is no amsgrad")
        if not 0 <= group["seed"] < 2**64 or len(group["betas"]) != 2:
            raise Error("fewbits: a seed lies in [0, 2**64), and there are two betas")
        nothing = torch.empty(0, dtype=torch.float32, device="cpu")
        if any(dtype not in _TRAINED for dtype in _moment_dtypes(nothing, group)):
            raise UnsupportedError(f"fewbits: moments are fp32, bf16 or f16, not {group['moment_dtype']}")
        _, error = self._run([(*(torch.to_dlpack(nothing) for _ in range(4)), 1, 0, None)], group, 1.0)
        if error is not None:
            raise error

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Also takes the state of `torch.optim`'s Adam or AdamW, and moments that are whole or on another mesh."""
        groups = [
            {key: own[key] for key in self.defaults if key in own} | saved
            for own, saved in zip(self.param_groups, state_dict["param_groups"], strict=True)
        ]
        for group in groups:
            self._check(group)
        super().load_state_dict(state_dict | {"param_groups": groups})
        numbers = chain.from_iterable(group["params"] for group in groups)
        for group in self.param_groups:
            for parameter in group["params"]:
                if not (saved := state_dict["state"].get(next(numbers))):
                    continue
                # PyTorch has rounded the moments to the parameter's type.
                for name, dtype in zip(_MOMENTS, _moment_dtypes(parameter, group), strict=True):
                    moment = saved[name].to(parameter.device, dtype, copy=True)
                    self.state[parameter][name] = _placed_like(parameter, moment)
                self.state[parameter]["step"] = int(saved["step"])

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None, *, gradient_factor: float | torch.Tensor = 1.0) -> Any:
        """Takes a step, with each gradient multiplied by `gradient_factor`, and returns what `closure` does."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        if getattr(self, "found_inf", False):
            return loss
        scale = getattr(self, "grad_scale", None)
        factor = float(gradient_factor) / (1.0 if scale is None else float(scale))
        # Every group is checked before any is changed.
        plans, first_stream = [], 0
        for group in self.param_groups:
            plans += self._plan(group, first_stream)
            first_stream += len(group["params"])
        for group, is_native, parts, stepped in plans:
            done, error = self._run(parts, group, factor, is_native)
            torch.autograd.graph.increment_version([parameter for parameter, _, _ in stepped])
            for _, state, end in stepped:
                state["step"] += end <= done
            if error is not None:
                raise error
        return loss

    def _plan(self, group: dict[str, Any], first_stream: int) -> list[_Plan]:
        native, other = _Plan(group, True, [], []), _Plan(group, False, [], [])
        for stream, parameter in enumerate(group["params"], first_stream):
            gradient = parameter.grad
            if gradient is None:
                continue
            if parameter.dtype not in _TRAINED or gradient.is_sparse:
                raise UnsupportedError(
                    f"fewbits: parameter {stream} is {parameter.dtype} with a gradient of layout {gradient.layout}; "
                    "it must be fp32, bf16 or f16, and dense"
                )
            state = self.state[parameter]
            if not state:
                state["step"] = 0
                for name, dtype in zip(_MOMENTS, _moment_dtypes(parameter, group), strict=True):
                    state[name] = torch.zeros_like(parameter, dtype=dtype)
            _, is_native, parts, stepped = other if _any_device.serves(parameter) else native
            export: Any = torch.to_dlpack if is_native else torch.Tensor.detach
            if isinstance(parameter, DTensor):
                parts += _sharded_parts(parameter, state, stream, export)
            else:
                first, second = export(state["exp_avg"]), export(state["exp_avg_sq"])
                parts.append((export(gradient), export(parameter), first, second, int(state["step"]) + 1, stream, None))
            stepped.append((parameter, state, len(parts)))
        return [plan for plan in (native, other) if plan.stepped]

    def _run(
        self, parts: list[Any], group: dict[str, Any], factor: float, is_native: bool = True
    ) -> tuple[int, Exception | None]:
        factor = -factor if group["maximize"] else factor
        if not is_native:
            return _adam_on_any_device.adam_steps(parts, _hyperparameters(group), factor, group)
        options = {"gradient_factor": factor, "threads": thread_count(torch)}
        decoupled = bool(group["decoupled_weight_decay"])
        return _native.adam_steps(parts, decoupled, _hyperparameters(group), group["seed"], group["generator"], options)


class AdamW(Adam):
    """`torch.optim.AdamW`, in the way of `Adam`: weight decay shrinks the parameter directly."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | torch.Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        *,
        maximize: bool = False,
        seed: int = 0,
        generator: Generator = "philox10",
        moment_dtype: torch.dtype | tuple[torch.dtype, torch.dtype] | None = None,
        compiled: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            maximize=maximize,
            decoupled_weight_decay=True,
            seed=seed,
            generator=generator,
            moment_dtype=moment_dtype,
            compiled=compiled,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        # As in PyTorch, a state that Adam saved does not turn this into Adam.
        super().__setstate__(state)
        for group in self.param_groups:
            group["decoupled_weight_decay"] = True
