"""A model's config.json. A model of several parts has a section for each, which is read too."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..._errors import Error
from .._file.tiles import Tile
from .._json import as_object, file_text, is_count, read_object, shape_field
from .._names import matches
from .._tensors import MODEL_FLOATS

CONFIG = "config.json"

_MOST_BYTES = 8_000_000
_MOST_LEVELS = 32
_MOST_TILES = 64
_QUANTIZATION_KEYS = "quantization_config", "compression_config"
_DTYPE_KEYS = "dtype", "torch_dtype"
_METHODS = "bitsandbytes", "compressed-tensors", "fbgemm_fp8", "fp8", "modelopt", "mxfp4"


def sections_of(root: dict[str, Any]) -> list[dict[str, Any]]:
    """The top of a config, and the sections in it such as `text_config`."""
    keys = [key for key in root if key not in (*_QUANTIZATION_KEYS, "transformers.js_config")]
    return [
        root,
        *(root[key] for key in keys if isinstance(root[key], dict) and matches(key, "*_config", "encoder", "decoder")),
    ]


def _check_depth(root: dict[str, Any], path: Path) -> None:
    level: list[Any] = [root]
    for _ in range(_MOST_LEVELS):
        members = (member for each in level for member in (each.values() if isinstance(each, dict) else each))
        level = [member for member in members if isinstance(member, dict | list)]
    if level:
        raise Error(f"'{path}' nests deeper than {_MOST_LEVELS} levels")


class Config:
    """`content` is without the old quantization, of which `tiles` and `code_bits` say what shapes may leave open."""

    def __init__(self, path: Path) -> None:
        self.content = read_object(path, _MOST_BYTES)
        _check_depth(self.content, path)
        self.is_quantized = False
        self.tiles: set[Tile] = set()
        self.code_bits: set[int] = set()
        for section in sections_of(self.content):
            for key in _QUANTIZATION_KEYS:
                if (quantization := section.pop(key, None)) is not None:
                    self._read_quantization(quantization, f"the {key} of '{path}'")
        if len(self.tiles) > _MOST_TILES:
            raise Error(f"'{path}' has more than {_MOST_TILES} sizes of groups")

    def _read_quantization(self, quantization: Any, subject: str) -> None:
        self.is_quantized = True
        advice = "convert the model that it was made from"
        if (method := as_object(quantization, subject).get("quant_method", _METHODS[0])) not in _METHODS:
            raise Error(f"the model is quantized by '{method}', which this program cannot undo: {advice}")
        if quantization.get("transform_config"):
            raise Error(f"the model's weights were rotated (transform_config): {advice}")
        groups = as_object(quantization.get("config_groups") or {}, f"{subject}: 'config_groups'").values()
        for weights in quantization, *(group.get("weights") for group in groups if isinstance(group, dict)):
            if not isinstance(weights, dict):
                continue
            for key in "weight_block_size", "block_structure":
                if weights.get(key) is not None:
                    if len(sides := shape_field(weights, key, subject)) != 2:
                        raise Error(f"{subject}: '{key}' is not two sizes")
                    self.tiles.add((sides[0], sides[1]))
            if is_count(weights.get("group_size")):  # -1 stands for a whole row
                self.tiles.add((1, weights["group_size"]))
            if is_count(weights.get("num_bits")):
                self.code_bits.add(weights["num_bits"])

    def has_model_type(self, *patterns: str) -> bool:
        """Whether the `model_type` of the model, or of one of its parts, matches."""
        return any(matches(str(section.get("model_type")), *patterns) for section in sections_of(self.content))

    @property
    def float_dtype(self) -> str | None:
        """The type in which a loader builds the model, if the config says."""
        named = (section.get(key) for section in sections_of(self.content) for key in _DTYPE_KEYS)
        return next((dtype for name in named for dtype, known in MODEL_FLOATS.items() if name == known), None)

    def is_multimodal_language_model(self, names: Iterable[str]) -> bool:
        """`names` are its tensors', which decide if the config names no class."""
        if self.content.keys().isdisjoint(("vision_config", "audio_config")):
            return False
        if classes := self.content.get("architectures"):
            return matches(str(classes), "*ForConditionalGeneration*", "*ForCausalLM*")
        return any(name.endswith("embed_tokens.weight") for name in names)


def config_text(content: dict[str, Any], dtype: str, quantization: dict[str, Any] | None) -> bytes:
    """The file for a model in `dtype`, under `quantization`."""
    root = copy.deepcopy(content)
    if root.keys().isdisjoint(_DTYPE_KEYS):
        root["dtype"] = None
    for section in sections_of(root):
        for key in section.keys() & _DTYPE_KEYS:
            if section is root or (isinstance(section[key], str) and "float" in section[key]):
                section[key] = MODEL_FLOATS[dtype]
    if quantization is not None:
        root["quantization_config"] = quantization
    return file_text(root, sort_keys=True)
