"""The tensor that has no memory, and how it becomes one that has."""

from __future__ import annotations

import copy
from contextvars import ContextVar
from functools import cache
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from ..._errors import Error
from .evaluation import depends_on_seed, evaluate, really
from .storage import copy_of, on_storage, read, record_of

# While a constructor is recorded, the deferred tensors that it has made and that something still holds.
made: ContextVar[WeakValueDictionary[int, Deferred] | None] = ContextVar("made", default=None)


def is_constructing() -> bool:
    return made.get() is not None


class Deferred(Tensor):
    """A tensor on the meta device, whose operators are recorded.

    It names the device that it was asked for, because code that sees "meta" skips initialisers and drops data.
    """

    __torch_function__ = torch._C._disabled_torch_function_impl
    # Its class once it is real, if that is a subclass of Parameter.
    _own_class: type | None = None

    @classmethod
    def __torch_dispatch__(cls, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        from .dispatching import dispatch

        return dispatch(operator, args, kwargs or {})

    @property
    def data(self) -> Tensor:
        return super().data

    @data.setter
    def data(self, other: Tensor) -> None:
        if isinstance(other, Deferred):
            Tensor.data.__set__(self, other)
        else:
            with really():
                become(self, other.data)

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        """As in PyTorch, copies share a storage where the originals do, unless they are parameters."""
        record = record_of(self)
        if isinstance(self, torch.nn.Parameter):
            result = self.detach().clone()
        else:
            with really():
                result = deferred(on_storage(memo.setdefault(id(record), copy_of(self)), self))
        record_of(result).label = None if record.label is None or is_constructing() else record.label.for_copy()
        result.__class__, memo[id(self)] = type(self), result.requires_grad_(self.requires_grad)
        result.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return result

    def __format__(self, specification: str) -> str:
        return format(self.item() if specification and not self.ndim else repr(self), specification)

    def __repr__(self) -> str:
        return f"deferred tensor(size={tuple(self.shape)}, dtype={self.dtype}, device='{self.device}')"

    # PyTorch would make their results on the meta device, and so drop the data.

    def new_tensor(self, data: Any, *args: Any, **kwargs: Any) -> Tensor:
        return self._real_of_same_kind().new_tensor(data, *args, **kwargs)

    def new(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._real_of_same_kind().new(*args, **kwargs)

    def _real_of_same_kind(self) -> Tensor:
        with really():
            return torch.empty(0, dtype=self.dtype, device=self.device)

    # PyTorch calls these with its dispatcher switched off, or not through it at all.

    def item(self) -> Any:
        return values_now(self, "item").item()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return values_now(self, "use as an index").__index__()

    def tolist(self) -> Any:
        return values_now(self, "tolist").tolist()

    def numpy(self, *, force: bool = False) -> Any:
        values = values_now(self, "numpy")
        with really():
            array = values.numpy()
        array.flags.writeable = False  # a write would not reach the record
        return array

    def data_ptr(self) -> NoReturn:
        raise refusal(self, "data_ptr", "it has no memory yet")

    def __dlpack__(self, **_: Any) -> NoReturn:
        raise refusal(self, "__dlpack__", "it has no memory yet")

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise refusal(self, "saving", "it has no values yet")


@cache
def deferred_class(own_class: type) -> type:
    """For an instance of a subclass of Parameter."""
    return type(own_class.__name__, (Deferred, own_class), {"_own_class": own_class})


def deferred(meta: Tensor) -> Deferred:
    """Over the storage of `meta`, which has a record."""
    x: Any = Tensor._make_subclass(Deferred, meta, False, dispatch_device=True)
    if (alive := made.get()) is not None:
        alive[id(x)] = x
    return x


def refusal(x: Tensor, operation: object, cause: str, advice: str = "") -> Error:
    """Not a TypeError, whose message PyTorch drops in operators such as +."""
    from .names import describe

    later = "Call materialize_module first, and take views, states and copies after that"
    advice = advice or ("Do this after materialize_module" if is_constructing() else later)
    return Error(f"fewbits: {operation} cannot be recorded for {describe(x)}: {cause}. {advice}")


def values_now(x: Deferred, operation: object) -> Tensor:
    """On the CPU, for an operation that cannot wait."""
    with really():
        if depends_on_seed(node := read(x)):
            raise refusal(x, operation, "it needs random values, which follow from a seed that is given later")
        try:
            return evaluate(node)
        except Error as error:
            raise refusal(x, operation, str(error)) from error


def become(x: Deferred, real: Tensor) -> None:
    """Turns `x` into `real`, which is used up. It stays the same object, so ties and optimizers still hold it.

    `torch.utils.swap_tensors` would drop its attributes and hooks, and refuses the weak references that RNNs keep.
    """
    is_parameter = x.__dict__.pop("_is_param", False)
    kind = x._own_class or (torch.nn.Parameter if is_parameter else Tensor)
    hooks = {name: getattr(x, name) for name in ("_backward_hooks", "_post_accumulate_grad_hooks") if x.is_leaf}
    torch._C._swap_tensor_impl(x, real.requires_grad_(x.requires_grad))
    x.__class__, real.__class__ = kind, Deferred
    for name, registered in hooks.items():
        if registered:
            setattr(x, name, registered)
