"""What tells a loader that every linear layer but the kept ones is in a format."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Collection
from typing import Any

from .._tensors import MODEL_FLOATS
from .layers import HEADS
from .layouts import BLOCK, LayerFormat


class _Endings:
    """A loader may put a layer under another parent, so a kept one goes by an ending that no quantized one has."""

    def __init__(self, quantized: Collection[str]) -> None:
        self._reversed = sorted(name[::-1] for name in quantized)
        self._words = {word for name in quantized for word in name.split(".")}

    def is_free(self, ending: str) -> bool:
        """In bitsandbytes' list, loaders also match a word anywhere in a name, and a part of a word at its end."""
        place = bisect_left(self._reversed, ending[::-1])
        is_taken = place < len(self._reversed) and self._reversed[place].startswith(ending[::-1])
        return not is_taken and ending not in self._words

    def shortest_free(self, layer: str) -> str | None:
        words = layer.split(".")
        return next(filter(self.is_free, (".".join(words[start:]) for start in reversed(range(len(words))))), None)


def _exclusions(target: LayerFormat, quantized: Collection[str], kept: Collection[str]) -> list[str]:
    taken = _Endings(quantized)
    endings = {layer: taken.shortest_free(layer) for layer in kept}
    # A head that is tied to the embeddings has nothing in the files. Models that are laid out as Llama name it alike.
    heads = ["lm_head"] if "model.embed_tokens" in kept else HEADS
    endings = {head: head for head in heads if taken.is_free(head)} | endings
    listed = set()
    for layer, ending in endings.items():
        if target.method == "compressed-tensors":
            # It starts at a dot, since `.*v_proj$` would match the `qkv_proj` that vLLM makes.
            listed.add(layer if ending is None else rf"re:(.*\.)?{re.escape(ending)}$")
        else:
            listed.add(ending or f"{re.escape(layer)}$")
        # Some loaders look for just this name, and those of the other methods compare whole names or single words.
        if layer == "lm_head" or target.method == "fp8" or (target.method == "bitsandbytes" and "." in (ending or "")):
            listed.add(layer)
    return sorted(listed)


def _compressed_tensors(target: LayerFormat, has_quantized_head: bool, ignored: list[str]) -> dict[str, Any]:
    kind = "int" if target.name.startswith("int") else "float"
    base = {"num_bits": target.bits, "type": kind, "symmetric": not target.zero_points}
    weights: dict[str, Any] = base | {"strategy": "channel", "dynamic": False}
    activations = base | {"strategy": "token", "dynamic": True}
    layout = "pack" if target.is_in_words else kind if target.quantizes_activations else "naive"
    if target.bits == 4:
        weights |= {"strategy": "group", "group_size": target.group_size}
    if target.name == "fp8-block":
        weights |= {"strategy": "block", "block_structure": [BLOCK, BLOCK]}
        activations |= {"strategy": "group", "group_size": BLOCK}
    elif target.name == "nvfp4":
        layout, weights = "nvfp4-pack", weights | {"strategy": "tensor_group", "scale_dtype": "torch.float8_e4m3fn"}
    elif target.name == "mxfp4":
        layout, weights = "mxfp4-pack", weights | {"scale_dtype": "torch.uint8"}
    group = {
        # vLLM's head is no Linear.
        "targets": ["Linear", *["re:.*lm_head$"] * has_quantized_head],
        "format": f"{layout}-quantized",
        "weights": weights,
        "input_activations": activations if target.quantizes_activations else None,
    }
    return {
        "format": group["format"],
        "quantization_status": "compressed",
        "ignore": ignored,
        "config_groups": {"group_0": group},
    }


def quantization_config(
    target: LayerFormat, quantized: Collection[str], kept: Collection[str], has_quantized_head: bool
) -> dict[str, Any]:
    """`quantized` and `kept` name layers, as the files have them and as a loader does."""
    settings: dict[str, Any]
    if target.method == "mxfp4":
        others = "model.layers.*.self_attn", "model.layers.*.mlp.router", "model.embed_tokens", "lm_head"
        settings = {"modules_to_not_convert": [*others, *sorted(layer for layer in kept if layer.endswith(".experts"))]}
    elif target.method == "fp8":
        settings = {"fmt": "e4m3", "activation_scheme": "dynamic", "weight_block_size": [BLOCK, BLOCK]}
        settings["modules_to_not_convert"] = _exclusions(target, quantized, kept)
    elif target.method == "bitsandbytes":
        settings = {
            "load_in_4bit": True,
            "load_in_8bit": False,
            "bnb_4bit_quant_type": "nf4",
            "bnb_4bit_compute_dtype": MODEL_FLOATS[target.float_dtype],
            "bnb_4bit_use_double_quant": False,
            "bnb_4bit_quant_storage": "uint8",
            "llm_int8_skip_modules": _exclusions(target, quantized, kept),
        }
    else:
        settings = _compressed_tensors(target, has_quantized_head, _exclusions(target, quantized, kept))
    return {"quant_method": target.method} | settings
