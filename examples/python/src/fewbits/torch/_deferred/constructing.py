"""Runs a module's constructor, and records what it does in place of doing it."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from ..._errors import UnsupportedError
from .dispatching import dispatch
from .names import deferred_parts, give_names, named_tensors, note_sharing
from .stand_ins import install_stand_ins
from .storage import read, record_of
from .tensor import Deferred, become, is_constructing, made, values_now

_Arguments = ParamSpec("_Arguments")
_Module = TypeVar("_Module", bound=nn.Module)

# The attribute of the module that lists the deferred tensors which it holds in some other way, as in a closure.
ELSEWHERE = "_deferred_elsewhere"


class _Recording(TorchDispatchMode):
    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return dispatch(operator, args, kwargs or {})


@contextmanager
def _recording() -> Iterator[WeakValueDictionary[int, Deferred]]:
    alive: WeakValueDictionary[int, Deferred] = WeakValueDictionary()
    token = made.set(alive)
    try:
        with _Recording():
            yield alive
    finally:
        made.reset(token)


def _held_elsewhere(module: nn.Module, alive: WeakValueDictionary[int, Deferred]) -> list[Deferred]:
    """Those that `named_tensors` cannot find, and that more than a view's base keeps alive."""
    found = {id(part) for x in named_tensors(module).values() for part in deferred_parts(x)}
    # Assigning real data has made some of them real.
    found |= {id(x._base if isinstance(x, Deferred) else x) for x in alive.values()}
    if set(alive) - found:
        gc.collect()
    return [x for key, x in alive.items() if key not in found]


def _settle(module: nn.Module, elsewhere: list[Deferred]) -> None:
    """Constants are computed now, since they may be in a cache that other modules use. The rest wait with `module`."""
    own = {record_of(part) for x in named_tensors(module).values() for part in deferred_parts(x)}
    waiting = []
    for x in elsewhere:
        is_view_of_own = record_of(x) in own
        if is_view_of_own or x.requires_grad or read(x).may_be_random:
            waiting.append(x)
        else:
            become(x, values_now(x, "computing it").to(x.device))
    if waiting:
        setattr(module, ELSEWHERE, waiting)


def deferred_init(
    constructor: Callable[_Arguments, _Module], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Module:
    """`constructor(*args, **kwargs)`, whose tensors have no memory until `materialize_module` gives them their values.

    The module can be converted, copied, initialised further and sharded before that. Raises Error, which
    names the tensor and the operation, if the constructor needs a random tensor's values, as `item` does.
    """
    if is_constructing():
        return constructor(*args, **kwargs)
    install_stand_ins()
    with _recording() as alive:
        module = constructor(*args, **kwargs)
    if not isinstance(module, nn.Module):
        raise UnsupportedError(f"fewbits: the constructor must return a Module, not {type(module).__name__}")
    _settle(module, _held_elsewhere(module, alive))
    tensors = named_tensors(module)
    give_names(tensors)
    note_sharing(tensors)
    return module
