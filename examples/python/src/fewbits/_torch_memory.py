"""The one check of a PyTorch tensor whose memory the library is to read or write. This never imports PyTorch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._errors import UnsupportedError


def is_recording(torch: Any) -> bool:
    """Whether PyTorch's operations are being traced or faked, which would miss whatever the library does."""
    if torch.jit.is_tracing():
        return True
    if not torch.utils._python_dispatch.is_in_torch_dispatch_mode():
        return False
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    return get_proxy_mode() is not None or torch._guards.active_fake_mode() is not None


@dataclass(frozen=True)
class Recorded:
    """Stands for a tensor's memory in a call that is recorded. With `size`, it must be contiguous and so large."""

    tensor: Any
    is_written: bool
    size: int | None = None


class Written(np.ndarray):
    """Marks NumPy's memory that a call writes, which a recorded one could not do again."""


def _has_own_memory(x: Any) -> bool:
    try:
        return x.untyped_storage().data_ptr() != 0 or x.numel() == 0
    except RuntimeError:  # as inside torch.func's transforms
        return False


def is_wrapper(torch: Any, x: Any) -> bool:
    """Whether `x` is of a subclass whose memory need not hold its values."""
    return type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def plain_tensor(torch: Any, x: Any, is_written: bool, is_for_cpu: bool = True) -> Any:
    """`x`, or if it is only read perhaps a copy, as a tensor whose memory holds its values just as its strides say."""
    if is_wrapper(torch, x):
        if type(x).__name__ == "AsyncCollectiveTensor":
            return plain_tensor(torch, x.wait(), is_written, is_for_cpu)
        advice = "pass to_local()" if hasattr(x, "to_local") else "pass a plain tensor with its values"
        raise UnsupportedError(f"fewbits: the memory of a {type(x).__name__} need not hold its values; {advice}")
    if (is_for_cpu and not x.is_cpu) or x.layout != torch.strided:
        raise UnsupportedError("fewbits: a tensor must be dense" + (" and on the CPU" if is_for_cpu else ""))
    if not _has_own_memory(x):
        raise UnsupportedError("fewbits: this tensor has no memory: it was freed, or is inside a torch.func transform")
    if not x.is_neg():
        return x
    if is_written:
        raise UnsupportedError("fewbits: a tensor with the negative bit set cannot be written; pass resolve_neg()")
    return x.resolve_neg()


def are_ordinary(torch: Any, tensors: list[Any]) -> bool:
    """Whether `plain_tensor` would return each as it is, but for its device. There is no loop in Python."""
    try:
        return (
            set(map(type, tensors)) <= {torch.Tensor, torch.nn.Parameter}
            and all(map(torch.UntypedStorage.data_ptr, map(torch.Tensor.untyped_storage, tensors)))
            and not any(map(torch.Tensor.is_neg, tensors))
        )
    except RuntimeError:
        return False


def plain_tensors(torch: Any, tensors: list[Any], is_written: bool) -> list[Any]:
    """`plain_tensor` of each. The binding refuses another device."""
    return tensors if are_ordinary(torch, tensors) else [plain_tensor(torch, x, is_written) for x in tensors]


def refuse_tangent(torch: Any, x: Any) -> None:
    if torch.autograd.forward_ad.unpack_dual(x).tangent is not None:
        raise UnsupportedError("fewbits: there are no forward-mode derivatives; pass the primal tensor")


def memory_of(torch: Any, x: Any, is_written: bool) -> Any:
    """What nanobind can view, whatever the element type."""
    x = plain_tensor(torch, x, is_written)
    refuse_tangent(torch, x)
    if is_written and not x.is_inference():
        torch.autograd.graph.increment_version(x)
    return torch.to_dlpack(x.view(torch.uint8) if x.itemsize == 1 else x)
