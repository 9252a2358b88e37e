"""A lone safetensors file: our layout, and other tools' codes and scales. Its own package checks the header."""

import json
import math
from pathlib import Path

from fewbits.models._file import layout, source
from fewbits.models._tensors import BITS
from outlines import tensor_bytes

NAME, FORMATS = "safetensors", source.FORMATS
FLAGS = {
    **{name: {name: True} for name in ("saturate", "round_all", "plain_fp8")},
    "groups": {"to": "int4", "group_size": 3},
    "stochastic": {"to": "bf16", "seed": 1},
    "keep": {"keep": "a"},
}
WORDS = (
    list(BITS),
    list(layout.FORMATS),
    ("weight", "weight_packed", "qweight", "codes", "bias", "__metadata__", "scales", "scale", "scale_weight"),
    ("weight_scale", "weight_scale_inv", "weight_zero_point", "weight_shape", "input_scale", "absmax", "g_idx"),
    ("_scale", "_scale_inv", "_packed", "_blocks", "_scales", ".codes", ".scales", ".weight"),
)


def safetensors_file(content: dict) -> bytes:
    """{NAME: TENSOR, "__metadata__": {KEY: VALUE}}, where a value that is no text becomes JSON."""
    header, data = {}, b""
    for name, value in content.items():
        if name == "__metadata__":
            header[name] = {key: each if isinstance(each, str) else json.dumps(each) for key, each in value.items()}
            continue
        dtype, shape, *filling = value
        stored = tensor_bytes(dtype, math.prod(map(int, shape or ())) * BITS[dtype] // 8, *filling)
        shape = [len(stored)] if shape is None else shape
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data) + len(stored)]}
        data += stored
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


FILES = dict.fromkeys(("model.safetensors", "importance.safetensors"), safetensors_file)


def arguments(folder: Path) -> tuple[Path, dict]:
    return folder / "model.safetensors", {"importance": min(folder.glob("importance*"), default=None)}
