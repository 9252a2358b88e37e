"""A GGUF file, or two parts, and llama-imatrix's files."""

import math
import struct
from pathlib import Path

import numpy as np
from fewbits.models._gguf import source
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType, GGUFValueType
from outlines import tensor_bytes

NAME, FORMATS = "gguf", source.FORMATS
FLAGS = {
    **{name: {name: True} for name in ("pure", "allow_requantize", "keep_split", "saturate")},
    "split": {"split_max_size": 300},
    "keep": {"keep": "*attn_v*"},
    "override": {"override": "*ffn*=q5_0"},
}
_NUMBERS = "UINT8", "INT8", "UINT16", "INT16", "UINT32", "INT32", "UINT64", "INT64", "FLOAT32", "FLOAT64", "BOOL"
WORDS = (
    [kind.name for kind in GGMLQuantizationType],
    ("F32", "F16", "BF16", "F64"),
    (*_NUMBERS, "STRING"),
    ("llama", "falcon", "qwen2", "glm5-next"),
    ("attn_v", "attn_k", "attn_output", "ffn_down", "ffn_down_exps", "token_embd", "output", "output_norm"),
)


def _number(kind: str, value: float) -> bytes:
    return np.array(value, kind.lower()).tobytes()


def _value(kind: str, value) -> bytes:
    if kind != "STRING":
        return _number(kind, value)
    text = value.encode(errors="surrogateescape")
    return _number("UINT64", len(text)) + text


def _field(kind: str, value) -> bytes:
    if not isinstance(value, list):
        return _number("UINT32", GGUFValueType[kind]) + _value(kind, value)
    start = struct.pack("<IIQ", GGUFValueType.ARRAY, GGUFValueType[kind], len(value))
    return start + b"".join(_value(kind, item) for item in value)


def _gguf(content: dict) -> bytes:
    """{"keys": {NAME: [TYPE, VALUE or VALUES]}, "tensors": {NAME: TENSOR}}"""
    keys, tensors, data = content.get("keys", {}), content["tensors"], b""
    alignment = min(keys.get("general.alignment", [0, 32])[1], 4096) or 1
    header = struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), len(keys))
    header += b"".join(_value("STRING", name) + _field(*field) for name, field in keys.items())
    for name, (dtype, shape, *filling) in tensors.items():
        kind = GGMLQuantizationType[dtype]
        header += _value("STRING", name) + _number("UINT32", len(shape)) + _number("UINT64", shape[::-1])
        header += struct.pack("<IQ", kind, len(data))
        values, size = GGML_QUANT_SIZES[kind]
        data += tensor_bytes(dtype, math.prod(map(int, shape)) // values * size, *filling)
        data += bytes(-len(data) % alignment)
    return header + bytes(-len(header) % alignment) + data


def _dat(content: dict) -> bytes:
    """{NAME: [CALLS, LENGTH, FILLING]}"""
    data = _number("INT32", len(content))
    for name, (calls, length, *filling) in content.items():
        data += _number("INT32", len(name.encode())) + name.encode() + _number("INT32", [calls, length])
        data += tensor_bytes("F32", 4 * length, *filling)
    return data


FILES = {
    **dict.fromkeys(("model.gguf", "model-00001-of-00002.gguf", "model-00002-of-00002.gguf", "imatrix.gguf"), _gguf),
    "imatrix.dat": _dat,
}


def arguments(folder: Path) -> tuple[Path, dict]:
    return min(folder.glob("model*")), {"importance": min(folder.glob("imatrix*"), default=None)}
