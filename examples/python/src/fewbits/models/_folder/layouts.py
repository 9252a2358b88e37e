"""The layouts that loaders take for a quantized layer. A role is what an entry's name adds to the weight's."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass

import numpy as np

from ..._conversion import repack
from ..._native import NF4
from ..._schemes import Scheme, by_block, mx, nvfp4, per_block, per_tile
from ..._tensors import Array, Packed
from .._encodings import Encoded, Encoding, as_fp32_or_16_bits, padded_rows, quantize_matrix
from .._options import Options
from .._tensors import MODEL_FLOATS, Entry, Shape, divide_up
from .._weighting import SHORT_GROUPS, Weighting

LAYER_FORMATS = "int8", "fp8", "fp8-block", "int4", "nvfp4", "mxfp4", "nf4"
BLOCK = 128  # the side of fp8-block's tiles
GROUP_SIZES = {"nvfp4": 16, "mxfp4": 32}

_NF4_BLOCK = 64


@dataclass(frozen=True)
class LayerFormat:
    name: str
    float_dtype: str  # the model's. A loader casts scales to it, so they are chosen in it.
    group_size: int | None = None  # which must divide the rows
    zero_points: bool = False
    weights_only: bool = False
    # The `quant_method` of the config: compressed-tensors, bitsandbytes, fp8 (DeepSeek's) or mxfp4 (gpt-oss's).
    method: str = "compressed-tensors"

    @property
    def bits(self) -> int:
        return 8 if self.name in ("int8", "fp8", "fp8-block") else 4

    @property
    def quantizes_activations(self) -> bool:
        return self.bits == 8 and not self.weights_only

    @property
    def is_in_words(self) -> bool:
        """Whether codes are stored unsigned, in words of 32 bits."""
        return self.name == "int4" or (self.name == "int8" and self.weights_only)

    def __str__(self) -> str:
        if self.name == "int4":
            return f"int4 in groups of {self.group_size}" + " with zero points" * self.zero_points
        if self.name == "fp8-block":
            activations = f", and activations in groups of {BLOCK}" * self.quantizes_activations
            return f"fp8 in blocks of {BLOCK} by {BLOCK}{activations}"
        return (
            self.name + " per channel" * (self.bits == 8) + ", and activations per token" * self.quantizes_activations
        )


class _Layer(Encoding):
    def __init__(self, target: LayerFormat, shape: Shape, options: Options) -> None:
        self.name, self._target, self._shape, self._options = target.name, target, shape, options

    def _matrix(self, values: Array, columns: int) -> Array:
        return as_fp32_or_16_bits(values, self._options).reshape(-1, columns)


class _CompressedTensors(_Layer):
    def __init__(self, target: LayerFormat, shape: Shape, options: Options) -> None:
        super().__init__(target, shape, options)
        rows, columns = shape
        grid = rows, columns // (target.group_size or columns)
        self.unit = columns * (8 if target.zero_points else 1)
        # Powers of two leave a search too little to choose from.
        if target.group_size in SHORT_GROUPS and self.name != "mxfp4":
            self.short_group = target.group_size
        if target.is_in_words:
            self.entries = {"_packed": Entry.of("I32", (rows, divide_up(columns * target.bits, 32)))}
            self.entries["_shape"] = Entry.of("I64", (2,))
        elif target.bits == 4:
            self.entries = {"_packed": Entry.of("U8", (rows, columns // 2))}
        else:
            self.entries = {"": Entry.of("I8" if self.name == "int8" else "F8_E4M3", shape)}
        self.entries["_scale"] = Entry.of({"nvfp4": "F8_E4M3", "mxfp4": "U8"}.get(self.name, target.float_dtype), grid)
        if target.zero_points:
            self.entries["_zero_point"] = Entry.of("I32", (divide_up(rows, 8), grid[1]))
        if self.name == "nvfp4":
            self.entries["_global_scale"] = Entry.of("F32", (1,))

    def _code_and_scheme(self) -> tuple[str, Scheme]:
        target = self._target
        if self.name in GROUP_SIZES:
            return "e2m1", mx() if self.name == "mxfp4" else nvfp4(tensor_scale=self.tensor_scale())
        scales, size = MODEL_FLOATS[target.float_dtype], target.group_size or self._shape[1]
        if target.zero_points:
            return "uint4", per_block(scales, "uint8", size=size)
        return "e4m3fn" if self.name == "fp8" else self.name, per_block(scales, size=size)

    def encode(self, values: Array, first: int) -> Encoded:
        target, matrix = self._target, self._matrix(values, self._shape[1])
        codes, chosen, decoded = quantize_matrix(matrix, *self._code_and_scheme(), self.weighting())
        parts = {"_scale": chosen.scales}
        if target.is_in_words:
            data = padded_rows(codes, 32 // target.bits)
            # Flipping the sign bit of a two's complement code adds half of the range to it.
            parts["_packed"] = data if target.zero_points else data ^ np.uint8(0x88 if target.bits == 4 else 0x80)
            parts["_shape"] = np.array(self._shape, np.int64)
        else:
            parts["_packed" if target.bits == 4 else ""] = padded_rows(codes, 1)
        if target.zero_points:
            zeros = np.pad(chosen.zero_points, ((0, -len(matrix) % 8), (0, 0))).astype(np.uint32)
            shifts = np.arange(0, 32, 4, dtype=np.uint32)[:, None]
            parts["_zero_point"] = np.bitwise_or.reduce(zeros.reshape(-1, 8, zeros.shape[1]) << shifts, axis=1)
        if self.name == "nvfp4":
            parts["_global_scale"] = 1 / np.array([chosen.tensor_scale], np.float32)
        return Encoded(parts, decoded)


class _Fp8Blocks(_Layer):
    def __init__(self, target: LayerFormat, shape: Shape, options: Options) -> None:
        super().__init__(target, shape, options)
        self._role, self._dtype = ("_scale_inv", "F32") if target.method == "fp8" else ("_scale", target.float_dtype)
        grid = divide_up(shape[0], BLOCK), divide_up(shape[1], BLOCK)
        self.unit, self.entries = (
            BLOCK * shape[1],
            {"": Entry.of("F8_E4M3", shape), self._role: Entry.of(self._dtype, grid)},
        )

    def encode(self, values: Array, first: int) -> Encoded:
        scheme = per_tile(MODEL_FLOATS[self._dtype], rows=BLOCK, columns=BLOCK)
        codes, chosen, decoded = quantize_matrix(
            self._matrix(values, self._shape[1]), "e4m3fn", scheme, self.weighting()
        )
        return Encoded({"": codes, self._role: chosen.scales}, decoded)


class _BitsAndBytes(_Layer):
    """Its blocks run on into the next row."""

    def __init__(self, target: LayerFormat, shape: Shape, options: Options) -> None:
        super().__init__(target, shape, options)
        state = {
            "quant_type": "nf4",
            "blocksize": _NF4_BLOCK,
            "dtype": MODEL_FLOATS[target.float_dtype],
            "shape": shape,
        }
        self._state = json.dumps(state).encode()
        self.unit = math.lcm(shape[1], _NF4_BLOCK)
        self.can_compensate = self.unit == shape[1]
        self.entries = {
            "": Entry.of("U8", (divide_up(math.prod(shape), 2), 1)),
            ".absmax": Entry.of("F32", (divide_up(math.prod(shape), _NF4_BLOCK),)),
            ".quant_map": Entry.of("F32", (len(NF4),)),
            ".quant_state.bitsandbytes__nf4": Entry.of("U8", (len(self._state),)),
        }

    def encode(self, values: Array, first: int) -> Encoded:
        columns, weighting = self._shape[1], self.weighting()
        if columns % _NF4_BLOCK:
            columns, weighting = values.size, weighting and Weighting(np.resize(weighting.importance, values.size))
        scheme = Scheme(by_block(-1, _NF4_BLOCK), code_book=NF4)
        codes, chosen, decoded = quantize_matrix(self._matrix(values, columns), "uint4", scheme, weighting)
        arrays = (
            repack(Packed(codes.data.reshape(-1), "uint4"), "low_first", "high_first", threads=1).data,
            chosen.scales,
            np.array(NF4, np.float32),
            np.frombuffer(self._state, np.uint8),
        )
        return Encoded(dict(zip(self.entries, arrays, strict=True)), decoded)


class _GptOss(_Layer):
    """A whole stack of experts, whose matrices are [inputs, outputs] in floats and the other way round in codes."""

    is_transposed = True

    def __init__(self, target: LayerFormat, shape: Shape, options: Options) -> None:
        super().__init__(target, shape, options)
        experts, inputs, outputs = shape
        grid = experts, outputs, inputs // GROUP_SIZES["mxfp4"]
        self.unit, self.entries = (
            inputs * outputs,
            {"_blocks": Entry.of("U8", (*grid, 16)), "_scales": Entry.of("U8", grid)},
        )

    def encode(self, values: Array, first: int) -> Encoded:
        stack = self._matrix(values, self.unit).reshape(-1, *self._shape[1:])
        experts = [
            quantize_matrix(matrix.T, "e2m1", mx(), self.weighting(number))
            for number, matrix in enumerate(stack, first // self.unit)
        ]
        parts = {
            "_blocks": np.stack([codes.data for codes, _, _ in experts]),
            "_scales": np.stack([chosen.scales for _, chosen, _ in experts]),
        }
        return Encoded(parts, lambda: np.stack([decoded().T for _, _, decoded in experts]))


def layer_encoding(target: LayerFormat, shape: Shape, options: Options) -> Encoding:
    if target.name == "fp8-block":
        return _Fp8Blocks(target, shape, options)
    return {"bitsandbytes": _BitsAndBytes, "mxfp4": _GptOss}.get(target.method, _CompressedTensors)(
        target, shape, options
    )
