"""Well-known architectures, each with what it needs beyond zoo.SMALL. None is here, or absent, for how it converts."""

from typing import NamedTuple

import torch


class Entry(NamedTuple):
    family: str
    dtype: torch.dtype
    overrides: dict


def group(family, dtype, plain, **special):
    return {
        name: Entry(family, dtype, changes) for name, changes in (dict.fromkeys(plain.split(), {}) | special).items()
    }


def layers(*kinds):
    return {"layer_types": [f"{kind}_attention" for kind in kinds]}


def rotary(*sections):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": list(sections)}}


HYBRID = layers("linear", "full")
WINDOWED = layers("sliding", "full")
LATENT = {"num_key_value_heads": 2, "first_k_dense_replace": 1, "num_experts_per_tok": 2}
T5 = {"decoder_start_token_id": 0}
STAGES = {"depths": [1, 1], "hidden_sizes": [64, 128]}
SWIN = {"depths": [2, 1], "num_heads": [2, 4], "patch_size": 4, "window_size": 4}
TILES = {"image_grid_pinpoints": [[32, 32]]}
QWEN_VL = {"text_config": rotary(4, 6, 6), "vision_config": {"fullatt_block_indexes": [1], "window_size": 16}}
DEEPSTACK = {"text_config": rotary(6, 5, 5), "vision_config": {"deepstack_visual_indexes": [0]}}

ARCHITECTURES = {
    **group(
        "text",
        torch.bfloat16,
        """LlamaForCausalLM MistralForCausalLM Qwen2ForCausalLM Qwen3ForCausalLM GemmaForCausalLM Gemma2ForCausalLM
        PhiForCausalLM Phi3ForCausalLM FalconForCausalLM GPTBigCodeForCausalLM GPTNeoXForCausalLM GPTJForCausalLM
        OPTForCausalLM BloomForCausalLM MptForCausalLM Starcoder2ForCausalLM StableLmForCausalLM Olmo2ForCausalLM
        CohereForCausalLM GraniteForCausalLM Glm4ForCausalLM SmolLM3ForCausalLM NomicBertModel MambaForCausalLM
        FalconMambaForCausalLM""",
        Gemma3ForCausalLM=WINDOWED,
        Gemma4ForCausalLM={**WINDOWED, "global_head_dim": 64},
        Qwen3_5ForCausalLM=HYBRID,
        OlmoHybridForCausalLM={**HYBRID, "linear_key_head_dim": 32, "linear_value_head_dim": 64},
        Lfm2ForCausalLM={"full_attn_idxs": [1], "block_multiple_of": 64},
        Mamba2ForCausalLM={"num_heads": 4},
        FalconH1ForCausalLM={"mamba_d_ssm": 128},
        NemotronHForCausalLM={"layers_block_type": ["linear_attention", "full_attention", "mlp"]},
    ),
    **group(
        "text",
        torch.float32,
        """GPT2LMHeadModel BertForMaskedLM RobertaForMaskedLM XLMRobertaModel DistilBertForSequenceClassification
        AlbertForMaskedLM ElectraForSequenceClassification MPNetModel ModernBertForMaskedLM""",
        DebertaV2ForSequenceClassification={"relative_attention": True, "pos_att_type": ["p2c", "c2p"]},
        EsmForMaskedLM={"vocab_size": 33, "pad_token_id": 0, "position_embedding_type": "rotary"},
    ),
    **group(
        "experts",
        torch.bfloat16,
        """MixtralForCausalLM Qwen2MoeForCausalLM Qwen3MoeForCausalLM PhimoeForCausalLM GptOssForCausalLM
        GraniteMoeForCausalLM OlmoeForCausalLM Glm4MoeForCausalLM Ernie4_5_MoeForCausalLM MiniMaxM2ForCausalLM""",
        Qwen3NextForCausalLM=HYBRID,
        Qwen3_5MoeForCausalLM=HYBRID,
        GraniteMoeHybridForCausalLM=HYBRID,
        DeepseekV2ForCausalLM=LATENT,
        DeepseekV3ForCausalLM=LATENT,
        Llama4ForCausalLM={"interleave_moe_layer_step": 2},
        HunYuanMoEV1ForCausalLM={"head_dim": 32, "moe_topk": 2},
        Lfm2MoeForCausalLM={"layer_types": ["conv", "full_attention"], "num_dense_layers": 1},
        JambaForCausalLM={"attn_layer_period": 2, "attn_layer_offset": 1},
        SwitchTransformersForConditionalGeneration=T5
        | {"num_sparse_encoder_layers": 1, "num_sparse_decoder_layers": 1},
    ),
    **group(
        "vision",
        torch.float32,
        """ViTForImageClassification DeiTForImageClassificationWithTeacher Dinov2Model DINOv3ViTModel
        VideoMAEForVideoClassification TimesformerForVideoClassification""",
        BeitForImageClassification={"use_relative_position_bias": True},
        SwinForImageClassification=SWIN,
        Swinv2ForImageClassification=SWIN,
        SegformerForSemanticSegmentation={
            **STAGES,
            "num_encoder_blocks": 2,
            "num_attention_heads": [2, 4],
            "sr_ratios": [2, 1],
        },
        ConvNextForImageClassification={**STAGES, "num_stages": 2},
        ResNetForImageClassification=STAGES,
        YolosForObjectDetection={"image_size": [32, 32]},
        DetrForObjectDetection={"backbone_config": {**STAGES, "model_type": "resnet"}},
        DPTForDepthEstimation={"backbone_out_indices": [0, 1], "reassemble_factors": [2, 1]},
        DepthAnythingForDepthEstimation={"backbone_config": {"out_indices": [1, 2]}, "reassemble_factors": [2, 1]},
        SamModel={"vision_config": {"global_attn_indexes": [1], "window_size": 2, "num_pos_feats": 32}},
    ),
    **group(
        "audio",
        torch.float32,
        """Wav2Vec2ForCTC HubertForCTC WavLMModel Data2VecAudioForCTC Wav2Vec2BertModel
        MoonshineForConditionalGeneration Speech2TextForConditionalGeneration""",
        ASTForAudioClassification={"max_length": 64},
    ),
    **group(
        "audio",
        torch.bfloat16,
        "WhisperForConditionalGeneration ParakeetForCTC Qwen2AudioForConditionalGeneration",
        VoxtralForConditionalGeneration={"audio_config": {"intermediate_size": 256}, "audio_token_id": 250},
    ),
    **group(
        "encoder-decoder",
        torch.float32,
        "BartForConditionalGeneration MarianMTModel PegasusForConditionalGeneration",
        T5ForConditionalGeneration=T5,
    ),
    **group(
        "encoder-decoder",
        torch.bfloat16,
        """MT5ForConditionalGeneration UMT5ForConditionalGeneration MBartForConditionalGeneration
        M2M100ForConditionalGeneration BlenderbotForConditionalGeneration T5GemmaForConditionalGeneration""",
        LongT5ForConditionalGeneration=T5,
        LEDForConditionalGeneration={"attention_window": 8},
    ),
    **group(
        "multimodal",
        torch.bfloat16,
        """LlavaForConditionalGeneration PaliGemmaForConditionalGeneration Mistral3ForConditionalGeneration
        Idefics3ForConditionalGeneration SmolVLMForConditionalGeneration InternVLForConditionalGeneration""",
        Blip2ForConditionalGeneration={"image_token_index": 250},
        LlavaNextForConditionalGeneration=TILES,
        LlavaOnevisionForConditionalGeneration=TILES,
        Qwen2VLForConditionalGeneration={"text_config": rotary(4, 6, 6)},
        Qwen2_5_VLForConditionalGeneration=QWEN_VL,
        Qwen3VLForConditionalGeneration=DEEPSTACK,
        Qwen3VLMoeForConditionalGeneration=DEEPSTACK,
        Qwen3_5ForConditionalGeneration={"text_config": HYBRID},
        Gemma3ForConditionalGeneration={"text_config": WINDOWED, "mm_tokens_per_image": 4},
        MllamaForConditionalGeneration={
            "text_config": {"cross_attention_layers": [1]},
            "vision_config": {"intermediate_layers_indices": [0], "vision_output_dim": 128},
        },
    ),
    **group(
        "multimodal",
        torch.float32,
        "CLIPModel SiglipModel OwlViTForObjectDetection BlipForConditionalGeneration GitForCausalLM",
    ),
}
