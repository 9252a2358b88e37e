"""Tensors in ggml's blocks."""

from __future__ import annotations

from functools import partial

import gguf
import numpy as np

from ..._compensation import encode_compensated
from ..._conversion import decode, encode
from ..._errors import DataError, Error
from ..._tensors import Array, Packed
from .._encodings import Encoded, Encoding, as_fp32_or_16_bits
from .._options import Options
from .._tensors import ARRAY_TYPES, Entry, Tensor
from .._weighting import Weighting, group_by_group
from .container import gguf_entry
from .mixes import TYPES

# The types that search for the scale of each 32 values.
_SHORT_BLOCKS = dict.fromkeys(("Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL"), 32)


def tensor_of(name: str, entry: Entry) -> Tensor:
    if entry.dtype in ARRAY_TYPES or entry.nbytes == 0:
        return Tensor.plain(name, entry)
    return Tensor(name, entry.shape, entry.dtype, {"codes": entry}, partial(_decode, entry), entry.shape[-1])


def _decode(entry: Entry, first: int, count: int) -> Array:
    row_bytes = gguf_entry(entry.dtype, entry.shape[-1:]).nbytes
    rows = entry.read(first * row_bytes, count * row_bytes).reshape(count, row_bytes)
    if entry.dtype in TYPES:
        return decode(Packed(rows, entry.dtype.lower()), threads=1)
    try:
        with np.errstate(all="ignore"):  # the pipeline refuses NaN
            return gguf.dequantize(rows, gguf.GGMLQuantizationType[entry.dtype])
    except NotImplementedError as cause:
        raise Error(str(cause)) from cause


def _encode_column(kind: str, values: Array, own: Weighting) -> tuple[Array, Array]:
    """One block of each row, and its decoded values."""
    blocks = encode_compensated(values, kind, own.factor, own.order, importance=own.importance, threads=1)
    return blocks.data, decode(blocks, threads=1)


def _encode(rows: Array, out: Packed, weighting: Weighting | None) -> None:
    importance, factor, order, group = weighting or (None, None, None, None)
    if factor is None:
        encode(rows, out=out, importance=importance, threads=1)
    elif weighting and group:
        np.concatenate(group_by_group(rows, weighting, partial(_encode_column, out.dtype)), axis=1, out=out.data)
    else:
        encode_compensated(rows, out.dtype, factor, order, out=out, importance=importance, threads=1)


class Blocks(Encoding):
    """`importance` has a row for each matrix of a stack."""

    def __init__(self, dtype: str, source: Tensor, options: Options, importance: Array | None) -> None:
        self.name, self.entries, self.unit = dtype, {"codes": gguf_entry(dtype, source.shape)}, source.shape[-1]
        self._options, self._matrix_rows = options, source.shape[-2]
        self.short_group = _SHORT_BLOCKS.get(dtype)
        self.weightings = () if importance is None else [Weighting(row) for row in importance]

    def encode(self, values: Array, first: int) -> Encoded:
        rows = as_fp32_or_16_bits(values, self._options).reshape(-1, self.unit)
        data = np.empty((len(rows), gguf_entry(self.name, (self.unit,)).nbytes), np.uint8)
        start, kind = 0, self.name.lower()
        while start < len(rows):
            matrix, row = divmod(first // self.unit + start, self._matrix_rows)
            end = start + self._matrix_rows - row if self.weightings else len(rows)
            try:
                _encode(rows[start:end], Packed(data[start:end], kind), self.weighting(matrix))
            except DataError as cause:
                raise DataError(cause.args[0], start * self.unit + cause.index) from cause
            start = end
        return Encoded({"codes": data}, lambda: decode(Packed(data, kind), threads=1))
