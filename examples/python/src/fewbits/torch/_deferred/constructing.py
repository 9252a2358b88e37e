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
from .names import give_names, named_tensors, note_sharing, parts_of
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


def _held_elsewhere(named: list[Deferred], alive: WeakValueDictionary[int, Deferred]) -> list[Deferred]:
    """Those that are not among the `named`, and that more than a view's base keeps alive."""
    found = set(map(id, named))
    # Assigning real data has made some of them real.
    found |= {id(x._base if isinstance(x, Deferred) else x) for x in alive.values()}
    if set(alive) - found:
        gc.collect()
    return [x for key, x in alive.items() if key not in found]


def _settle(module: nn.Module, alive: WeakValueDictionary[int, Deferred]) -> None:
    """Of the tensors held elsewhere, constants are computed now, as other modules may share a cache. The rest wait."""
    named = parts_of(named_tensors(module))
    own = set(map(record_of, named))
    waiting = []
    for x in _held_elsewhere(named, alive):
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
    _settle(module, alive)
    tensors = named_tensors(module)
    give_names(tensors)
    note_sharing(tensors)
    return module
