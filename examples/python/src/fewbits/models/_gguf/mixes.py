"""The type that each tensor gets in one of llama-quantize's mixes. The rules are llama.cpp's."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..._errors import Error
from .._names import matches
from .._tensors import Tensor
from .container import block_values

# Each mix's base type, and its number as a `general.file_type`.
MIXES = {
    **{"F32": ("F32", 0), "F16": ("F16", 1), "BF16": ("BF16", 32), "Q8_0": ("Q8_0", 7), "Q6_K": ("Q6_K", 18)},
    **{"Q5_1": ("Q5_1", 9), "Q5_K_M": ("Q5_K", 17), "Q5_K_S": ("Q5_K", 16), "Q5_0": ("Q5_0", 8), "Q4_1": ("Q4_1", 3)},
    **{"Q4_K_M": ("Q4_K", 15), "Q4_K_S": ("Q4_K", 14), "IQ4_NL": ("IQ4_NL", 25), "Q4_0": ("Q4_0", 2)},
    **{"IQ4_XS": ("IQ4_XS", 30), "MXFP4_MOE": ("MXFP4", 38), "Q3_K_L": ("Q3_K", 13), "Q3_K_M": ("Q3_K", 12)},
    **{"Q3_K_S": ("Q3_K", 11), "Q2_K": ("Q2_K", 10), "Q2_K_S": ("Q2_K", 21)},
}
TYPES = list(dict.fromkeys(base for base, _ in MIXES.values()))

_FALLBACKS = {"Q2_K": "Q4_0", "Q3_K": "Q4_0", "Q4_K": "Q5_0", "Q5_K": "Q5_1", "Q6_K": "Q8_0", "IQ4_XS": "IQ4_NL"}
EMBEDDINGS = "token_embd.weight", "per_layer_token_embd.weight"
HEAD = "output.weight"
_VALUES = "*attn_v.weight*", "*attn_qkv.weight*", "*attn_qkv_gate.weight*", "*attn_kv_b.weight*"

# Small or sensitive matrices, some of which llama.cpp's operators take only as floats.
_KEPT = (
    *("*_norm.weight*", "*ffn_gate_inp.weight*", "position_embd.weight", "token_types.weight", "*attn_rel_b.weight*"),
    *("*altup*", "*laurel*", "*per_layer_model_proj*", "*ssm_conv1d*", "*shortconv.conv.weight*"),
    *("*time_mix_first.weight", "*time_mix_[wvag][012].weight", "*time_mix_decay_w[12].weight", "*_lerp_fused.weight"),
    *("*.position_embd*", "*sam.pos_embd*", "*sam.neck.*", "*sam.net_*", "*.rel_pos*", "*.patch_embd*"),
    *("*.patch_merger*", "*engram_gate.weight*", "*conv2d_spatial.weight*", "*conv_dw*", "a.conv1d.*"),
    *("a.gen.wav.quant.*", "*indexer.[kq]_proj.weight*", "*a.rvq.codebook*", "*mm.a.code_embd*"),
)
_INDEXER = "*indexer.attn_q_b*", "*indexer.attn_k*", "*indexer.proj*"
_KEPT_IN = {
    "limite": ("*attn_gate.weight*", "*attn_ve_gate.weight*", "*mudd_*"),
    "inkling2*": ("*_conv.weight*", "*_clip.weight*", "*_res_query.weight*", "*attn_rel_bias.weight*", "*.loop_*"),
    "zaya1": ("*ffn_router_*", "*cca_conv_grp*"),
    "metis16": ("depth_mem_*", "cont_*", "*stream_embd*", "*attn_pass_lora*", "*ffn_exp_embd*", "*hc_*"),
    "kimi-k31": _INDEXER,
    "glm5-next": (
        *(*_INDEXER, "*hc_*", "*indexer_compressor_gate*", "*indexer_compressor_ape*", "*ssm_[fg]_[ab]*"),
        *("*ssm_beta*", "*attn_kv_a_mqa*", "*attn_[kv]_b*"),
    ),
    "xing4_0": ("*hc_*",),
    "vllm-decision2": ("decision.*",),
}
_Q8_0_IN = {"glm5-next": ("*attn_q_[ab]*", "*nextn.eh_proj*"), "muse-spark": ("*ffn_latent*", "*attn_gate*")}


@dataclass(frozen=True)
class Architecture:
    name: str
    blocks: int
    heads: int
    kv_heads: int
    experts: int

    @property
    def is_70b(self) -> bool:
        if self.name == "llama":
            return self.blocks == 80 and self.heads != self.kv_heads
        return self.blocks == {"qwen2": 80, "deci": 80, "olmo": 80, "jais2": 68}.get(self.name)

    def may_quantize(self, tensor: Tensor) -> bool:
        is_matrix = any(length > 1 for length in tensor.shape[:-1]) and tensor.size > 0
        more = (pattern for name, patterns in _KEPT_IN.items() if matches(self.name, name) for pattern in patterns)
        return is_matrix and tensor.name.endswith("weight") and not matches(tensor.name, *_KEPT, *more)


def mix_named(name: str, is_pure: bool) -> str:
    """A type's name stands for its usual mix. Alone in a file, it has the number of its smallest."""
    if name == "MXFP4":
        return "MXFP4_MOE"
    return name if name in MIXES else f"{name}_{'S' if is_pure else 'M'}"


def block_of(name: str) -> int:
    """-1 for a tensor outside the blocks."""
    found = re.match(r"blk\.([0-9]+)", name)
    return int(found[1]) if found else -1


def fitting_type(wanted: str, columns: int, fallback: str | None) -> str:
    """The first of `wanted`, its fallback and F16 of which a row is whole blocks."""
    return next(
        name for name in (wanted, fallback or _FALLBACKS.get(wanted, "F16"), "F16") if columns % block_values(name) == 0
    )


def _is_favoured(position: int, count: int) -> bool:
    return position < count // 8 or position >= 7 * count // 8 or (position - count // 8) % 3 == 2


class Mix:
    """Call `type_for` on the matrices in the order of their blocks and names, since it counts them."""

    def __init__(self, name: str, model: Architecture, names: Sequence[str], has_importance: bool) -> None:
        self._name, self._model, self._has_importance = name, model, has_importance
        self.base, self.file_type = MIXES[name]
        self._is_tied = HEAD not in names
        self._values = sum(matches(each, *_VALUES) for each in names)
        self._values_seen = self._downs_seen = 0

    def is_head(self, name: str) -> bool:
        return name == HEAD or (self._is_tied and name in EMBEDDINGS)

    def type_for(self, tensor: Tensor) -> str:
        name, mix = tensor.name, self._name
        if mix == "MXFP4_MOE":
            return "MXFP4" if matches(name, "*_exps.*", "*_chexps.*") else "Q8_0"
        if self.is_head(name):
            is_wide = mix == "Q8_0" or self._model.name == "falcon" or tensor.shape[-1] % block_values(self.base)
            return "Q8_0" if is_wide else "Q6_K"
        if matches(name, *_Q8_0_IN.get(self._model.name, ())):
            return "Q8_0"
        if matches(name, *_VALUES):
            return self._value()
        if "attn_k.weight" in name and self._model.experts == 8:
            return "Q8_0"
        if "ffn_down" in name:
            return self._down(name) or self.base
        return (self._attention_output() if "attn_output.weight" in name else None) or self.base

    def _value(self) -> str:
        model, position = self._model, self._values_seen
        self._values_seen += 1
        is_grouped = model.kv_heads > 0 and model.heads // model.kv_heads >= 4
        chosen = {
            "Q2_K": "Q4_K" if is_grouped else "Q3_K",
            "Q2_K_S": "Q4_K" if is_grouped else None,
            "Q3_K_M": "Q5_K" if position < 2 else "Q4_K",
            "Q3_K_L": "Q5_K",
            "Q4_K_S": "Q5_K" if position < 4 else None,
            **dict.fromkeys(("Q4_K_M", "Q5_K_M"), "Q6_K" if _is_favoured(position, self._values) else None),
            **dict.fromkeys(("IQ4_XS", "IQ4_NL"), "Q5_K" if is_grouped else None),
        }.get(self._name)
        kind = chosen or self.base
        return "Q8_0" if model.experts == 8 else "Q5_K" if model.is_70b and kind in ("Q3_K", "Q4_K") else kind

    def _down(self, name: str) -> str | None:
        model = self._model
        # A block with experts has several such tensors.
        position = block_of(name) if model.experts > 1 else self._downs_seen
        self._downs_seen += 1
        if model.experts > 1 and not 0 <= position < model.blocks:
            raise Error(f"tensor '{name}' is in none of the model's {model.blocks} blocks: use --pure")
        is_early, is_first = position < model.blocks // 8, position < model.blocks // 16
        is_favoured = _is_favoured(position, model.blocks)
        rules = {
            "Q2_K": "Q3_K",
            "Q2_K_S": "Q4_K" if is_early else None,
            "Q3_K_M": "Q5_K" if is_first else "Q4_K",
            "Q3_K_L": "Q5_K",
            "Q4_K_S": "Q5_K" if is_early else None,
            **dict.fromkeys(("Q4_K_M", "Q5_K_M"), "Q6_K" if is_favoured else None),
        }
        if is_early:
            rules |= {"Q4_0": "Q4_1", "Q5_0": "Q5_1"} if self._has_importance else {"IQ4_XS": "Q5_K", "IQ4_NL": "Q5_K"}
        if model.name == "falcon":
            rules |= {
                "Q3_K_M": "Q5_K" if is_first else "Q4_K" if is_favoured else None,
                "Q3_K_L": "Q4_K",
                "Q4_K_M": "Q6_K" if is_first else "Q5_K" if is_favoured else None,
                "Q4_K_S": None,
            }
        return rules.get(self._name)

    def _attention_output(self) -> str | None:
        if self._model.name == "falcon":
            return "Q4_K" if self._name == "Q3_K_L" else None
        if self._model.experts == 8:
            return (
                "Q5_K" if self._name in ("Q2_K", "Q3_K_S", "Q3_K_M", "Q4_K_S", "Q4_K_M", "IQ4_NL", "IQ4_XS") else None
            )
        return {"Q2_K": "Q3_K", "Q3_K_M": "Q4_K", "Q3_K_L": "Q5_K"}.get(self._name)
