"""Tiny models with random weights: each architecture's default config, shrunk."""

import copy
import dataclasses
import re

import tokenizers
import torch
import transformers
from zoo_inputs import inputs_for
from zoo_list import ARCHITECTURES

__all__ = ["ARCHITECTURES", "inputs_for", "make", "save_tokenizer"]

VOCABULARY = 256
SIZES = {
    1: "n_group topk_group n_groups num_key_value_heads",
    2: """num_hidden_layers n_layer n_layers num_layers depth encoder_layers decoder_layers num_decoder_layers
        encoder_num_hidden_layers decoder_num_hidden_layers num_global_layers num_attention_heads n_head n_heads
        num_heads attention_heads encoder_attention_heads decoder_attention_heads encoder_num_attention_heads
        decoder_num_attention_heads linear_num_key_heads linear_num_value_heads num_experts_per_tok moe_k num_frames""",
    4: """num_experts num_local_experts n_routed_experts moe_num_experts mamba_n_heads mamba_num_heads
        num_query_tokens""",
    8: "patch_size num_queries num_detection_tokens",
    16: """state_size ssm_state_size mamba_d_state chunk_size mamba_chunk_size rotary_dim qk_rope_head_dim
        num_conv_pos_embeddings num_position_embeddings""",
    32: """head_dim d_kv qk_nope_head_dim v_head_dim linear_key_head_dim linear_value_head_dim mamba_head_dim
        query_pre_attn_scalar image_size max_source_positions""",
    64: """hidden_size d_model n_embd dim embed_dim embedding_size projection_dim out_hidden_size encoder_hidden_size
        decoder_hidden_size pooler_hidden_size hidden_size_per_layer_input kv_lora_rank q_lora_rank num_mel_bins
        moe_intermediate_size fusion_hidden_size reassemble_hidden_size output_channels conv_channels
        subsampling_conv_channels input_feat_per_channel feature_projection_input_dim""",
    192: """intermediate_size intermediate_size_mlp ffn_dim d_ff hidden_dim mlp_dim encoder_ffn_dim decoder_ffn_dim
        shared_expert_intermediate_size shared_intermediate_size""",
    VOCABULARY: """vocab_size vocab_size_per_layer_input max_position_embeddings n_positions max_target_positions
        max_encoder_position_embeddings max_decoder_position_embeddings""",
}
SMALL = {name: size for size, names in SIZES.items() for name in names.split()}
SMALL |= {"conv_dim": [64] * 7, "neck_hidden_sizes": [64, 64], "begin_suppress_tokens": None}


def shrink(default, overrides):
    """Builds the config anew, so that whatever it derives from its sizes, and so leaves as None, follows them."""
    if "model_type" in overrides:
        default = transformers.AutoConfig.for_model(overrides["model_type"])
    usual, settings = type(default)(), {}
    for number, field in enumerate(dataclasses.fields(default)):
        name, value = field.name, vars(default).get(field.name)
        if isinstance(value, transformers.PreTrainedConfig):
            settings[name] = shrink(value, overrides.get(name, {}))
        elif name in SMALL and field.default is not None:
            settings[name] = SMALL[name]
        elif re.search("token_(id|index)$", name) and isinstance(value, int) and value >= VOCABULARY:
            settings[name] = 128 + number
        elif isinstance(value, bool | str) and value != vars(usual).get(name):
            settings[name] = value  # a parent's choice for its part
    settings |= {name: value for name, value in overrides.items() if name not in (*default.sub_configs, "model_type")}
    return type(default)(**copy.deepcopy(settings))


@torch.no_grad()
def randomize(model):
    """Each layer keeps its input's size. Under the usual deviation of 0.02, most would hardly affect the output."""
    for name, values in model.named_parameters():
        if re.search("A_log|original0", name) or not values.requires_grad or not values.numel():
            continue  # rates of decay, norms of weights and tables of sines
        if re.search(r"lambda|layer_scale|gate$", name):
            values.fill_(1)
        elif values.ndim < 2 or name.endswith("bias"):
            values.add_(0.1 * torch.randn_like(values))
        else:
            is_stacked = values.ndim == 3 and "expert" in name
            values.normal_(std=(values.shape[-1] if is_stacked else values[0].numel()) ** -0.5)
            if name.endswith(".q.weight"):
                values.mul_(0.2)  # T5 does not scale its scores, and sharp attention is chaotic
            if values.ndim == 4 and len(values) == 1 and "head" in name:
                values.abs_()  # a ReLU follows, which could make every depth zero


def make(name, dtype=None, **changes):
    kind, entry = getattr(transformers, name), ARCHITECTURES[name]
    config = shrink(kind.config_class(), entry.overrides | changes)
    if re.search("Classification|Segmentation|Detection", name):
        config.num_labels = 64
    torch.manual_seed(0)
    model = kind._from_config(config, dtype=dtype or entry.dtype).eval()
    randomize(model)
    return model


def save_tokenizer(folder):
    """Its tokens are single characters."""
    tokens = ["?", "[MASK]", *map(chr, range(64, 250)), *" 0123456789"]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    letters = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], unk_token="?"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=letters, mask_token="[MASK]").save_pretrained(folder)
