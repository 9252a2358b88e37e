"""Which type each tensor gets. Without options, that is the choice of `llama-quantize --pure`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from .._dtypes import find_dtype

FLOATS = {"f32": "fp32", "f16": "f16", "bf16": "bf16"}

# Each type, and its number as a `general.file_type`. K-quants have that of their smallest mix.
TYPES = {"f32": 0, "f16": 1, "bf16": 32, "q8_0": 7, "q6_k": 18, "q5_1": 9, "q5_k": 16, "q5_0": 8, "q4_1": 3}
TYPES |= {"q4_k": 14, "iq4_nl": 25, "q4_0": 2, "iq4_xs": 30, "q3_k": 11, "q2_k": 10}

_FALLBACKS = {"q2_k": "q4_0", "q3_k": "q4_0", "q4_k": "q5_0", "q5_k": "q5_1", "q6_k": "q8_0", "iq4_xs": "iq4_nl"}

# Small or sensitive matrices, some of which llama.cpp's operators take only as floats.
_KEPT = (
    *("*_norm.weight", "*ffn_gate_inp.weight", "position_embd.weight", "token_types.weight", "*attn_rel_b.weight"),
    *("*altup*", "*laurel*", "*per_layer_model_proj*", "*ssm_conv1d*", "*shortconv.conv.weight"),
    *("*time_mix_first.weight", "*time_mix_[wvag][012].weight", "*time_mix_decay_w[12].weight", "*_lerp_fused.weight"),
    *("*.position_embd*", "*sam.pos_embd*", "*sam.neck.*", "*sam.net_*", "*.rel_pos*", "*.patch_embd*"),
    "*.patch_merger*",
)


def is_weight_matrix(name: str, shape: Sequence[int]) -> bool:
    """`shape` has the row's length first, as in GGUF."""
    is_matrix = any(length > 1 for length in shape[1:]) and 0 not in shape
    return is_matrix and name.endswith("weight") and not any(fnmatchcase(name, pattern) for pattern in _KEPT)


def fitting_type(wanted: str, columns: int, fallback: str | None) -> str:
    """The first of `wanted`, its fallback and f16 of which a row is whole blocks."""
    for name in wanted, fallback or _FALLBACKS.get(wanted, "f16"):
        if name in FLOATS or columns % find_dtype(name).values == 0:
            return name
    return "f16"
