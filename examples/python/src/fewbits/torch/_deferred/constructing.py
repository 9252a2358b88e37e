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
from .stand_ins import standing_in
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
        with standing_in(), _Recording():
            yield alive
    finally:
        made.reset(token)


def _held_elsewhere(module: nn.Module, alive: WeakValueDictionary[int, Deferred]) -> list[Deferred]:
    """Those that `named_tensors` cannot find, and that more than a view's base keeps alive."""
    found = {id(part) for x in named_tensors(module).values() for part in deferred_parts(x)}
    found |= {id(x._base) for x in alive.values()}
    if set(alive) - found:
        gc.collect()
    return [x for key, x in alive.items() if key not in found]


def _settle(module: nn.Module, elsewhere: list[Deferred]) -> None:
    """What does not depend on the module or the seed is computed now: it may be in a cache that other modules use."""
    own = {record_of(part) for x in named_tensors(module).values() for part in deferred_parts(x)}
    kept = []
    for x in elsewhere:
        if record_of(x) in own or read(x).may_be_random or x.requires_grad:
            kept.append(x)
        else:
            become(x, values_now(x, "computing it").to(x.device))
    if kept:
        setattr(module, ELSEWHERE, kept)


def deferred_init(
    constructor: Callable[_Arguments, _Module], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Module:
    """`constructor(*args, **kwargs)`, whose tensors have no memory until `materialize_module` gives them their values.

    The module can be converted, copied, initialised further and sharded before that. Raises UnsupportedError, which
    names the tensor and the operation, if the constructor needs a random tensor's values, as `item` does.
    """
    if is_constructing():
        return constructor(*args, **kwargs)
    with _recording() as alive:
        module = constructor(*args, **kwargs)
    if not isinstance(module, nn.Module):
        raise UnsupportedError(f"fewbits: the constructor must return a Module, not {type(module).__name__}")
    _settle(module, _held_elsewhere(module, alive))
    tensors = named_tensors(module)
    give_names(tensors)
    note_sharing(tensors)
    return module
