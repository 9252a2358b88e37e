"""The layouts that are decoded in a folder. Each reader returns None unless it understands every entry of a bundle."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._quantization import dequantize
from ..._schemes import mx
from ..._tensors import Array, Packed
from .._file.bundles import Bundle
from .._file.tiles import E8M0, ScaledCodes, Tiling, decoded_tensor, find_tiling, read_scaled_fp8
from .._json import count_field, parse_object, shape_field
from .._names import leaf_of
from .._tensors import MODEL_FLOATS, Entry, Shape, Tensor, divide_up
from .config import Config

_MX_BLOCK = 32
_MOST_STATE_BYTES = 4096


def read_any_layout(found: Bundle, config: Config) -> Tensor | None:
    if found.codes.nbytes == 0:
        return None
    return (
        read_scaled_fp8(found, config.tiles)
        or _read_integers(found, config)
        or _read_fp4(found)
        or _read_gpt_oss(found)
        or _read_bitsandbytes(found)
    )


def _is_array(entry: Entry | None, dtype: str, count: int) -> bool:
    return entry is not None and entry.dtype == dtype and math.prod(entry.shape) == count


def _read_integers(found: Bundle, config: Config) -> Tensor | None:
    """compressed-tensors' int-quantized and pack-quantized: int8 as it is, or 2, 4 or 8 bits in words of 32."""
    codes, scales, zeros = found.codes, found.in_layer("weight_scale"), found.in_layer("weight_zero_point")
    is_packed = {("weight_packed", "I32"): True, ("weight", "I8"): False}.get((leaf_of(found.name), codes.dtype))
    if is_packed is None or len(codes.shape) != 2 or len(found.parameters) != 1 + is_packed + (zeros is not None):
        return None
    if scales is None or scales.nbytes == 0 or scales.dtype not in MODEL_FLOATS:
        return None
    shape, bits = _packed_shape(found, config) if is_packed else (codes.shape, 8)
    if bits not in (2, 4, 8) or (tiling := find_tiling(shape, scales, config.tiles)) is None:
        return None
    across = divide_up(shape[1], tiling.columns)
    zero_points = None
    if zeros is not None and is_packed:
        if len(scales.shape) != 2 or (zeros.dtype, zeros.shape) != (
            "I32",
            (divide_up(scales.shape[0] * bits, 32), across),
        ):
            return None
        zero_points = partial(_zero_points_down_columns, zeros, bits)
    elif zeros is not None:
        if (zeros.dtype, zeros.shape) != ("I8", scales.shape):
            return None
        zero_points = partial(zeros.rows, out_of=zeros.nbytes // across)
    elif is_packed:
        zero_points = partial(_middle_codes, bits, across)
    decode = ScaledCodes(f"uint{bits}" if is_packed else "int8", codes, scales, shape, tiling, zero_points)
    return decoded_tensor(found, f"int{bits}", decode)


def _packed_shape(found: Bundle, config: Config) -> tuple[Shape, int | None]:
    """`weight_shape`, and the one width of code that fills the words. Only for short rows could several."""
    stated, (rows, words) = found.in_layer("weight_shape"), found.codes.shape
    if stated is None or stated.shape != (2,) or stated.dtype not in ("I64", "I32"):
        return (), None
    shape = tuple(stated.values().tolist())
    widths = [bits for bits in config.code_bits or range(1, 9) if divide_up(shape[1] * bits, 32) == words]
    return shape, widths[0] if shape[0] == rows and len(widths) == 1 else None


def _middle_codes(bits: int, across: int, first: int, count: int) -> Array:
    return np.full((count, across), 1 << bits - 1)


def _zero_points_down_columns(zeros: Entry, bits: int, first: int, count: int) -> Array:
    word, shift = np.divmod(np.arange(first, first + count) * bits, 32)
    words = zeros.rows(int(word[0]), int(word[-1] - word[0]) + 1, zeros.shape[0])
    return words[word - word[0]] >> shift[:, None] & (1 << bits) - 1


def _read_fp4(found: Bundle) -> Tensor | None:
    """NVFP4 as compressed-tensors and ModelOpt store it, and compressed-tensors' MXFP4."""
    codes, scales, is_modelopt = found.codes, found.in_layer("weight_scale"), leaf_of(found.name) == "weight"
    if (
        leaf_of(found.name) not in ("weight", "weight_packed")
        or codes.dtype != "U8"
        or len(codes.shape) != 2
        or not scales
    ):
        return None
    whole = found.in_layer("weight_scale_2" if is_modelopt else "weight_global_scale")
    is_nvfp4 = len(found.parameters) == 2 and scales.dtype == "F8_E4M3" and _is_array(whole, "F32", 1)
    is_mx = len(found.parameters) == 1 and scales.dtype in E8M0 and not is_modelopt
    rows, columns, block = codes.shape[0], 2 * codes.shape[1], 16 if is_nvfp4 else _MX_BLOCK
    if not (is_nvfp4 or is_mx) or scales.shape != (rows, divide_up(columns, block)):
        return None
    number = float(whole.values()[0]) if whole else 1
    factor, divisor = (number, 1.0) if is_modelopt else (1.0, number)
    decode = ScaledCodes("e2m1", codes, scales, (rows, columns), Tiling(rows, 1, block), None, factor, divisor)
    return decoded_tensor(found, "nvfp4" if is_nvfp4 else "mxfp4", decode)


def _read_gpt_oss(found: Bundle) -> Tensor | None:
    """Its experts in MXFP4. Their matrices come out transposed, as the model has them in floats."""
    blocks, scales = found.codes, found.parameters.get(found.name.removesuffix("_blocks") + "_scales")
    if not found.name.endswith("_blocks") or blocks.dtype != "U8" or blocks.shape[3:] != (_MX_BLOCK // 2,):
        return None
    if len(found.parameters) != 1 or scales is None or scales.dtype not in E8M0 or scales.shape != blocks.shape[:3]:
        return None
    experts, outputs, inputs = blocks.shape[0], blocks.shape[1], blocks.shape[2] * _MX_BLOCK

    def decode(first: int, count: int) -> Array:
        codes = Packed(blocks.rows(first, count, experts).reshape(count, outputs, -1), "e2m1")
        exponents = scales.rows(first, count, experts).view("float8_e8m0fnu").reshape(count, outputs, -1)
        values = np.empty((count, inputs, outputs), np.float32)
        dequantize(codes, mx(exponents), out=values.swapaxes(1, 2), threads=1)
        return values

    return Tensor(found.name, (experts, inputs, outputs), "mxfp4", found.parts, decode, inputs * outputs)


@dataclass(frozen=True)
class _BitsAndBytes:
    """Blocks run over the flat tensor, so they may cross rows. FP4's levels do not rise, so they are no code book."""

    found: Bundle
    columns: int
    block: int
    nested_block: int | None  # if the scales are themselves codes
    nested_offset: float

    def _part(self, name: str) -> Entry:
        return self.found.parameters[f"{self.found.name}.{name}"]

    def _scales(self, first: int, count: int) -> Array:
        stored = self._part("absmax").values(first, count)
        if self.nested_block is None:
            return stored
        blocks = np.arange(first, first + count) // self.nested_block
        outer = self._part("nested_absmax").values(int(blocks[0]), int(blocks[-1] - blocks[0]) + 1)[blocks - blocks[0]]
        return self._part("nested_quant_map").values()[stored] * outer + np.float32(self.nested_offset)

    def __call__(self, first_row: int, rows: int) -> Array:
        first, count = first_row * self.columns, rows * self.columns
        levels, byte = self._part("quant_map").values(), np.arange(256)
        pairs = np.stack([levels[byte >> 4], levels[byte & 15]], axis=1).view(np.uint64)[:, 0]
        data = self.found.codes.read(first // 2, divide_up(first + count, 2) - first // 2)
        values = pairs.take(data).view(np.float32)[first % 2 :][:count]
        start, end = first // self.block, divide_up(first + count, self.block)
        lengths = np.diff(np.clip(np.arange(start, end + 1) * self.block, first, first + count))
        with np.errstate(all="ignore"):  # the pipeline refuses NaN
            return values * np.repeat(self._scales(start, end - start), lengths)


def _read_bitsandbytes(found: Bundle) -> Tensor | None:
    """NF4 and FP4, with or without double quantization. The codes may be stored as floats."""
    states = {kind: found.in_layer(f"weight.quant_state.bitsandbytes__{kind}") for kind in ("nf4", "fp4")}
    kind, stored = next(((kind, entry) for kind, entry in states.items() if entry), ("", None))
    if leaf_of(found.name) != "weight" or stored is None or stored.nbytes > _MOST_STATE_BYTES:
        return None
    subject = f"the quant_state of '{found.name}'"
    state = parse_object(stored.read().tobytes(), subject)
    shape, block = shape_field(state, "shape", subject), count_field(state, "blocksize", subject)
    nested = count_field(state, "nested_blocksize", subject) if "nested_blocksize" in state else None
    blocks, offset = divide_up(math.prod(shape), block), state.get("nested_offset") if nested else 0.0
    expected = {"quant_map": ("F32", 16), "absmax": ("U8" if nested else "F32", blocks)}
    if nested:
        expected |= {"nested_quant_map": ("F32", 256), "nested_absmax": ("F32", divide_up(blocks, nested))}
    if len(found.parameters) != len(expected) + 1 or found.codes.nbytes != divide_up(math.prod(shape), 2):
        return None
    if not isinstance(offset, float) or not all(
        _is_array(found.in_layer(f"weight.{name}"), *expected[name]) for name in expected
    ):
        return None
    return Tensor(
        found.name, shape, kind, found.parts, _BitsAndBytes(found, shape[-1], block, nested, offset), shape[-1]
    )
