"""How an operation reaches the library when PyTorch compiles, traces or differentiates the code around it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from ._torch_memory import is_recording

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def uncompiled(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Has torch.compile call `function` as it is, between its graphs. This never imports PyTorch."""
    disabled: list[Callable[_Arguments, _Result]] = []

    @wraps(function)
    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        if "torch._dynamo" not in sys.modules:
            return function(*arguments, **keywords)
        if not disabled:
            disabled.append(sys.modules["torch"].compiler.disable(function))
        return disabled[0](*arguments, **keywords)

    return call


def is_recorded() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and is_recording(torch)


def run(function: Callable[..., _Result], *arguments: Any) -> _Result:
    """Calls a function of `_native`, whose operands come from `operand`."""
    if not is_recorded():
        return function(*arguments)
    from ._recording import record

    return record(function, arguments)


def without_gradient(name: str, out: Any, *inputs: Any) -> Any:
    """`out`, through which `backward` raises if one of the `inputs` wants a gradient."""
    sources = [x for x in inputs if getattr(x, "requires_grad", False)]
    if not hasattr(out, "requires_grad") or not (sources or out.requires_grad):
        return out
    # A recorded call has its operator's history.
    if not sys.modules["torch"].is_grad_enabled() or is_recorded():
        return out
    from ._gradients import overwritten

    return overwritten(out, name, sources)
