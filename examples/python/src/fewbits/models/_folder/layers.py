"""What a tensor is for, by the names that Transformers' architectures use. A file does not say which are linear."""

from __future__ import annotations

from typing import Literal

from .._names import leaf_of, matches, module_of
from .._tensors import Shape

Kind = Literal["linear", "embedding", "head", "router", "norm", "fragile", "experts", "other"]

# The last words of output heads.
HEADS = (
    *("lm_head", "lm_head.decoder", "predictions.decoder", "head.decoder", "decoder", "embed_out", "proj_out"),
    *("lm_loss", "pred_layer.proj", "generator_lm_head", "output_projection", "vocab_projector", "classifier", "score"),
)
_HEAD_PATTERNS = (*HEADS, *(f"*.{head}" for head in HEADS))
_HEAD_PATTERNS += "output", "head", "lm_head.*", "*.lm_head.*", "classifier.*", "*qa_outputs"
_EMBEDDINGS = "*[Ee]mb*", "wte", "wpe", "shared", "w", "pe_k", "*_token", "*_tokens", "*bias*", "*codebook"
# Transformers holds the first three in fp32 in an f16 model, and vLLM has no quantized form of the others.
_FRAGILE = "*.DenseReluDense.wo", "*.indexer.weights_proj", "*qformer.*", "*.patch_merger.*", "*.eh_proj"
_STACKS = "*expert*", "*moe.*", "*.input_linear.weight", "*.output_linear.weight", "*_proj", "*_proj.weight"
_TOWERS = "vision_*", "visual", "audio_*", "*_projector", "connector", "embed_vision", "embed_audio"

# Layers that vLLM joins into one matrix.
_FUSED = (
    *(("q_proj", "k_proj", "v_proj"), ("query", "key", "value"), ("wq", "wk", "wv")),
    *(("q_a_proj", "kv_a_proj_with_mqa"), ("wq_a", "wkv"), ("gate_proj", "up_proj"), ("w1", "w3")),
    *(("in_proj_qkv", "in_proj_z"), ("in_proj_b", "in_proj_a")),
)
_FIRST_OF_FUSED = {member: family[0] for family in _FUSED for member in family}


def layer_of(weight: str) -> str:
    return weight.removesuffix(".weight")


def kind_of(name: str, shape: Shape) -> Kind:
    """Keeping a linear layer costs only its size, while quantizing anything else breaks the model. So doubt keeps."""
    # DBRX puts its experts' rows one after another, in a matrix.
    is_stack = (
        matches(name, *_STACKS) if len(shape) == 3 else len(shape) == 2 and matches(name, "*.experts.mlp.[vw][12]")
    )
    if is_stack and not matches(name, "*bias", "*conv*"):
        return "experts"
    if not name.endswith(".weight"):
        return "other"
    layer = layer_of(name)
    word = next((word for word in reversed(layer.split(".")) if not word.isdigit()), "")
    if matches(word, "*[Nn]orm*", "ln", "ln_*"):
        return "norm"
    if len(shape) != 2:
        return "other"
    if matches(layer, *_HEAD_PATTERNS):
        return "head"
    if matches(word, *_EMBEDDINGS):
        return "embedding"
    if matches(word, "gate", "*expert_gate") or matches(layer, "*router*", "*.gate.wg"):
        return "router"
    return "fragile" if matches(layer, *_FRAGILE) else "linear"


def is_in_tower(name: str) -> bool:
    """Whether it is in a language model's encoder for images or audio, or in the projector after one."""
    return any(matches(word, *_TOWERS) for word in name.split(".")[:3])


def experts_of(name: str) -> str | None:
    """The module that holds all of a block's experts, if the tensor is in one."""
    before, found, _ = name.partition(".experts.")
    return f"{before}.experts" if found else None


def fused_layer(weight: str, fuses_gate: bool) -> str:
    """One name for all the layers that a loader joins with this one. OLMo-hybrid `fuses_gate` with q, k and v."""
    layer = layer_of(weight)
    leaf = "q_proj" if fuses_gate and leaf_of(layer) == "g_proj" else leaf_of(layer)
    return module_of(layer) + _FIRST_OF_FUSED.get(leaf, leaf)
