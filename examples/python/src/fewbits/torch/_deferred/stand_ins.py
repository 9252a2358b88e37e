"""Two of PyTorch's functions that cannot be recorded as they are written, and what replaces them in a constructor."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from .tensor import Deferred, deferred_class

_own_trunc_normal = nn.init._no_grad_trunc_normal_
_own_new_parameter: Any = nn.Parameter.__new__

_library = torch.library.Library("fewbits", "FRAGMENT")
_library.define(
    "trunc_normal_(Tensor(a!) self, float mean, float std, float a, float b, Generator? generator=None) -> Tensor(a!)",
    tags=[torch.Tag.nondeterministic_seeded],
)
_library.impl("trunc_normal_", _own_trunc_normal, "CPU")
_library.impl("trunc_normal_", lambda x, *_: x, "Meta")


def _trunc_normal(x: Tensor, mean: float, std: float, a: float, b: float, generator: Any = None) -> Tensor:
    """Newer releases look at their random values, to reject some. As one operator, it can be recorded."""
    if not isinstance(x, Deferred):
        return _own_trunc_normal(x, mean, std, a, b, generator)
    with torch.no_grad():
        return torch.ops.fewbits.trunc_normal_(x, float(mean), float(std), float(a), float(b), generator)


def _new_parameter(kind: type, *args: Any, **kwargs: Any) -> Any:
    """PyTorch gives a parameter the class of its data if that is not a plain tensor, and so would lose `kind`."""
    parameter = _own_new_parameter(kind, *args, **kwargs)
    if isinstance(parameter, Deferred) and kind is not nn.Parameter:
        parameter.__class__ = deferred_class(kind)
    return parameter


@contextmanager
def standing_in() -> Iterator[None]:
    """Other threads see the replacements too, which treat real tensors as PyTorch does."""
    with (
        mock.patch.object(nn.init, "_no_grad_trunc_normal_", _trunc_normal),
        mock.patch.object(nn.Parameter, "__new__", _new_parameter),
    ):
        yield
