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


def with_operator(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Has PyTorch compile or trace its namesake in `_operators.calls`, and be `uncompiled` where that declines."""
    name, eager = function.__name__, uncompiled(function)

    def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        if _is_traced():
            # torch.compile carries this import out as it traces, which registers the operators.
            from ._operators import calls

            result = getattr(calls, name)(*arguments, **keywords)
            if result is not NotImplemented:
                return result
        return eager(*arguments, **keywords)

    # torch.compile limits the graphs of one code object, which the functions would otherwise share.
    call.__code__ = call.__code__.replace(co_name=name)
    return wraps(function)(call)


def _is_traced() -> bool:
    """Whether the call is being compiled or recorded."""
    torch = sys.modules.get("torch")
    return torch is not None and (torch.compiler.is_dynamo_compiling() or is_recording(torch))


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
