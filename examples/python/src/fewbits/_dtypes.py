"""Element types, under fewbits' names and those of NumPy, ml_dtypes and PyTorch."""

from functools import cache
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes  # noqa: F401  (registers its types' names with NumPy)
import numpy as np

from . import _native
from ._errors import UnsupportedError

# A name such as "bf16", "int4" or "q4_k", or a dtype of NumPy, ml_dtypes or PyTorch.
DTypeLike: TypeAlias = Any

_ARRAY_NAMES = {
    "fp64": "float64",
    "fp32": "float32",
    "bf16": "bfloat16",
    "f16": "float16",
    "e2m1": "float4_e2m1fn",
    **{name: f"float6_{name}" for name in ("e2m3fn", "e3m2fn")},
    **{name: f"float8_{name}" for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")},
}


class DType(NamedTuple):
    name: str
    array_name: str
    number: int
    # Each `size` bytes hold so many `values`.
    size: int
    values: int

    @property
    def is_block(self) -> bool:
        return self.size > 8

    @property
    def is_float(self) -> bool:
        return self.name in _ARRAY_NAMES


_TYPES = {name: DType(name, _ARRAY_NAMES.get(name, name), *row) for name, row in _native.DTYPES.items()}
RANGE = _TYPES.pop("range")
_SPELLINGS = _TYPES | {each.array_name: each for each in _TYPES.values()} | {"float4_e2m1fn_x2": _TYPES["e2m1"]}
DTYPE_NAMES = tuple(_TYPES)
_NUMPY_DTYPES = type, np.dtype


@cache
def _numpy_name(given: DTypeLike) -> str:
    return str(np.dtype(given))


def find_dtype(given: DTypeLike) -> DType:
    # Only NumPy's names are slow enough to cache, and torch.compile warns of a cache.
    spelling = _numpy_name(given) if isinstance(given, _NUMPY_DTYPES) else str(given).removeprefix("torch.")
    if spelling not in _SPELLINGS:
        raise UnsupportedError(f"fewbits: {spelling!r} is none of the element types {', '.join(_TYPES)}")
    return _SPELLINGS[spelling]
