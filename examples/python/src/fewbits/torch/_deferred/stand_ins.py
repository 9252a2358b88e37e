"""Two of PyTorch's functions that cannot be recorded as they are written, and what stands in for them."""

from typing import Any

import torch
from torch import Tensor, nn

from .._placements import local_of
from .tensor import Deferred, deferred_class

_own_trunc_normal = nn.init._no_grad_trunc_normal_
_own_new_parameter: Any = nn.Parameter.__new__

_library = torch.library.Library("fewbits", "FRAGMENT")
_library.define(
    "trunc_normal_(Tensor(a!) self, float mean, float std, float a, float b, Generator? generator=None) -> ()",
    tags=[torch.Tag.nondeterministic_seeded],
)
_library.impl("trunc_normal_", lambda *_: None, "Meta")


@torch.library.impl("fewbits::trunc_normal_", "CPU", lib=_library)
def _trunc_normal_for_real(*arguments: Any) -> None:
    _own_trunc_normal(*arguments)


def _trunc_normal(x: Tensor, mean: float, std: float, a: float, b: float, generator: Any = None) -> Tensor:
    """Newer releases look at their random values, to reject some. As one operator, it can be recorded."""
    with torch.no_grad():
        if not isinstance(local := local_of(x), Deferred):
            return _own_trunc_normal(x, mean, std, a, b, generator)
        torch.ops.fewbits.trunc_normal_(local, float(mean), float(std), float(a), float(b), generator)
    return x


def _new_parameter(kind: type, *args: Any, **kwargs: Any) -> Any:
    """PyTorch gives a parameter the class of its data if that is not a plain tensor, and so would lose `kind`."""
    parameter = _own_new_parameter(kind, *args, **kwargs)
    if isinstance(parameter, Deferred) and kind is not nn.Parameter:
        parameter.__class__ = deferred_class(kind)
    return parameter


def install_stand_ins() -> None:
    """They stay, since deferred tensors outlive their constructor. They leave real tensors to PyTorch."""
    nn.init._no_grad_trunc_normal_ = _trunc_normal
    nn.Parameter.__new__ = staticmethod(_new_parameter)
