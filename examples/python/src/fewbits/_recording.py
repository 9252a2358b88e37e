"""Any call that has no operator of its own as one general operator, so that traces replay it and fakes pass it."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from . import _native
from ._errors import Error, UnsupportedError
from ._torch_memory import Recorded, Written, memory_of


@torch.library.custom_op("fewbits::call", mutates_args=())
def _call(name: str, arguments: str, tensors: Sequence[torch.Tensor], written: Sequence[int]) -> list[torch.Tensor]:
    """Calls `_native`'s `name` with `arguments`, which are JSON. It writes to copies, and returns those."""
    given = [x.clone() if k in written else x for k, x in enumerate(tensors)]

    def restored(item: dict[str, Any]) -> Any:
        if "bytes" in item:
            return np.frombuffer(bytes.fromhex(item["bytes"]), item["dtype"]).reshape(item["shape"])
        if "tensor" not in item:
            return item
        x = given[item["tensor"]]
        if item["size"] is not None and (x.numel() != item["size"] or not x.is_contiguous()):
            raise Error("fewbits: packed codes and ranges must have the shape with which the call was traced")
        return memory_of(torch, x, item["tensor"] in written)

    getattr(_native, name)(*json.loads(arguments, object_hook=restored))
    return [given[k] for k in written]


@_call.register_fake
def _call_without_data(
    name: str, arguments: str, tensors: Sequence[torch.Tensor], written: Sequence[int]
) -> list[torch.Tensor]:
    return [torch.empty_like(tensors[k]) for k in written]


def record(function: Any, arguments: Sequence[Any]) -> Any:
    """Calls a function of `_native`. Its arguments have a `Recorded` in place of each PyTorch tensor's memory."""
    held: list[Recorded] = []
    arrays: list[np.ndarray] = []

    def described(item: Any) -> Any:
        if isinstance(item, Recorded):
            held.append(item)
            return {"tensor": len(held) - 1, "size": item.size}
        if isinstance(item, np.ndarray):
            arrays.append(item)
            return {"bytes": item.tobytes().hex(), "dtype": item.dtype.str, "shape": item.shape}
        if isinstance(item, _native.ErrorReport):
            return None
        # Lengths are tensors under torch.jit.trace, and symbols under torch.export.
        return item.item() if isinstance(item, np.generic | torch.Tensor) else int(item)

    text = json.dumps(arguments, default=described)
    if not held:
        return function(*arguments)
    written = [k for k, each in enumerate(held) if each.is_written]
    if not written or any(isinstance(array, Written) for array in arrays):
        raise UnsupportedError(
            f"fewbits: {function.__name__} cannot be traced or faked, unless its results are all PyTorch tensors"
        )
    results = _call(function.__name__, text, [each.tensor for each in held], written)
    for k, result in zip(written, results, strict=True):
        held[k].tensor.copy_(result)
    return None
