"""How a slab of values becomes a file's bytes. Each layout has a subclass of `Encoding`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._compensation import quantize_compensated
from .._conversion import convert, narrow
from .._dtypes import find_dtype
from .._options import Stochastic
from .._quantization import choose_qparams, dequantize, nvfp4_tensor_scale, quantize_dynamic
from .._schemes import Scheme
from .._tensors import Array, Packed, pack
from ._options import Options
from ._tensors import ARRAY_TYPES, BITS, Entry, Shape, Tensor
from ._weighting import Weighting, group_by_group


class Encoded(NamedTuple):
    """A slab's share of each entry. An entry that is the same for all slabs is given whole."""

    parts: dict[str, Array]
    # Gives the values that a reader will get, in the slab's order; None if they are exact.
    decoded: Callable[[], Array] | None


class Encoding(ABC):
    """The storage of one tensor. Slabs are encoded in any order, on several threads."""

    name: str
    entries: dict[str, Entry]  # by role
    unit = 1  # a slab is a multiple of so many elements, but for the last
    weightings: Sequence[Weighting | None] = ()  # none, or one for each matrix of the tensor
    is_transposed = False  # whether the tensor's matrices are [inputs, outputs]
    can_compensate = True
    short_group: int | None = None  # the columns under a scale, if calibration is to choose scales group by group
    # For NVFP4: the tensors under one scale. The pipeline sets `peak` to their largest magnitude before it encodes.
    shares_scale_with: tuple[Tensor, ...] = ()
    peak = 0.0

    @abstractmethod
    def encode(self, values: Array, first: int) -> Encoded:
        """`values` are flat, and start at the tensor's element `first`."""

    def weighting(self, matrix: int = 0) -> Weighting | None:
        return self.weightings[matrix] if self.weightings else None

    def tensor_scale(self) -> float:
        return nvfp4_tensor_scale(np.array([self.peak], np.float32), threads=1)


class Rounded(Encoding):
    """Floats in another type, or 64-bit numbers in 32 bits. Stochastic rounding draws from `stream`."""

    def __init__(self, dtype: str, shape: Shape, options: Options, stream: int | None = None) -> None:
        self.name, self.entries = dtype, {"codes": Entry.of(dtype, shape)}
        self._options, self._stream = options, stream

    def encode(self, values: Array, first: int) -> Encoded:
        dtype, overflow = ARRAY_TYPES[self.name], self._options.overflow
        if BITS[self.name] == 32:
            if values.itemsize < 8:
                return Encoded({"codes": as_fp32(values, self._options)}, None)
            codes = narrow(values, overflow=overflow, threads=1)
            return Encoded({"codes": codes}, (lambda: codes) if self.name == "F32" else None)
        noise = None if self._stream is None else Stochastic(self._options.seed or 0, self._stream, first)
        wide = values if values.itemsize == 8 else as_fp32(values, self._options)
        codes = convert(wide, dtype, overflow=overflow, stochastic=noise, threads=1)
        return Encoded({"codes": codes}, lambda: codes)


def as_fp32(values: Array, options: Options) -> Array:
    if values.itemsize == 8:
        return narrow(values, overflow=options.overflow, threads=1)
    return values if values.itemsize == 4 else convert(values, "fp32", threads=1)


def as_fp32_or_16_bits(values: Array, options: Options) -> Array:
    """Given in their own type, 16-bit values are sure to come back finite in it."""
    return values if values.itemsize == 2 else as_fp32(values, options)


def quantize_matrix(
    matrix: Array, code: str, scheme: Scheme, weighting: Weighting | None, **options: Any
) -> tuple[Any, Scheme, Callable[[], Array]]:
    """The codes, the chosen scheme, and what decodes them. With a `weighting`, scales are searched for."""
    options |= {"threads": 1}
    choosing: dict[str, Any] = options | {"non_finite": "error"}
    if weighting is not None:
        choosing |= {"search_scales": True, "importance": weighting.importance}
    if weighting is None or weighting.factor is None:
        codes, chosen = quantize_dynamic(matrix, code, scheme, **choosing)
    elif weighting.group:
        codes, chosen = _quantize_groups(matrix, code, scheme, weighting, **options)
    else:
        chosen = choose_qparams(matrix, code, scheme, **choosing)
        codes = quantize_compensated(matrix, code, chosen, weighting.factor, weighting.order, **options)
    return codes, chosen, lambda: dequantize(codes, chosen, threads=1)


def _quantize_groups(
    matrix: Array, code: str, scheme: Scheme, weighting: Weighting, **options: Any
) -> tuple[Packed, Scheme]:
    def quantize_group(values: Array, own: Weighting) -> tuple[tuple[Packed, Scheme], Array]:
        codes, chosen, decoded = quantize_matrix(values, code, scheme, own, **options)
        return (codes, chosen), decoded()

    codes, schemes = zip(*group_by_group(matrix, weighting, quantize_group), strict=True)
    qparams = {name: np.hstack([getattr(each, name) for each in schemes]) for name in scheme._parameters()}
    return Packed(np.hstack([each.data for each in codes]), code), replace(schemes[0], **qparams)


def padded_rows(codes: Any, multiple: int) -> Array:
    """The bytes of a matrix of codes, with each row filled up to a multiple of so many codes by zeros."""
    if padding := -codes.shape[1] % multiple:
        single = codes.unpack() if isinstance(codes, Packed) else codes
        single = np.pad(single.view(np.uint8), ((0, 0), (0, padding))).view(single.dtype)
        codes = pack(single) if isinstance(codes, Packed) else single
    return codes.data if isinstance(codes, Packed) else codes.view(np.uint8)


def unpadded_rows(rows: Array, code: str, columns: int) -> Any:
    """The inverse of `padded_rows`."""
    kind = find_dtype(code)
    if kind.values == 1:
        return rows.view(kind.array_name)[:, :columns]
    codes = Packed(rows.view(np.uint8), code)
    return codes if codes.shape[1] == columns else codes.unpack()[:, :columns]
