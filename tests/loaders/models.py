"""Small models with random weights, and the converter."""

import json
import os
import subprocess

import torch
import transformers
from safetensors.torch import load_file, save_file

SIZES = {"vocab_size": 200, "hidden_size": 64, "intermediate_size": 192, "num_hidden_layers": 2}
HEADS = {**SIZES, "num_attention_heads": 2}
DECODER = {**HEADS, "num_key_value_heads": 1, "pad_token_id": 0}
EXPERTS = {**DECODER, "num_local_experts": 2, "num_experts_per_tok": 2}
SEQ2SEQ = {"vocab_size": 200, "d_model": 64, "encoder_layers": 1, "decoder_layers": 1, "pad_token_id": 0}
SEQ2SEQ |= {"encoder_ffn_dim": 128, "decoder_ffn_dim": 128, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
VISION = {**HEADS, "model_type": "clip_vision_model", "image_size": 16, "patch_size": 8}

ARCHITECTURES = {
    "LlamaForCausalLM": {**DECODER, "tie_word_embeddings": True},
    "LlamaModel": DECODER,
    "Qwen2ForCausalLM": DECODER,
    "Gemma2ForCausalLM": {**DECODER, "head_dim": 32},
    "Phi3ForCausalLM": DECODER,
    "GPTNeoXForCausalLM": HEADS,
    "GPTBigCodeForCausalLM": HEADS,
    "OPTForCausalLM": {"vocab_size": 200, "hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 1},
    "FalconForCausalLM": {"vocab_size": 200, "hidden_size": 64, "num_attention_heads": 2, "num_hidden_layers": 1},
    "BertForMaskedLM": HEADS,
    "RobertaForMaskedLM": HEADS,
    "T5ForConditionalGeneration": {"vocab_size": 200, "d_model": 64, "d_ff": 128, "num_layers": 1, "num_heads": 2},
    "BartForConditionalGeneration": SEQ2SEQ,
    "WhisperForConditionalGeneration": {**SEQ2SEQ, "num_mel_bins": 8, "max_source_positions": 8},
    "LlavaForConditionalGeneration": {"text_config": {**DECODER, "model_type": "llama"}, "vision_config": VISION},
    "Gemma3ForConditionalGeneration": {
        "text_config": {**DECODER, "head_dim": 32},
        "vision_config": {**VISION, "model_type": "siglip_vision_model"},
        "mm_tokens_per_image": 4,
    },
    "Mamba2ForCausalLM": {**SIZES, "num_heads": 8, "head_dim": 16, "n_groups": 1, "state_size": 16, "chunk_size": 16},
    "MixtralForCausalLM": EXPERTS,
    "Qwen2MoeForCausalLM": {
        **DECODER,
        "num_experts": 2,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 64,
        "shared_expert_intermediate_size": 64,
    },
    "GPT2LMHeadModel": HEADS,
    "GptOssForCausalLM": {**EXPERTS, "head_dim": 32},
}


def make(architecture, dtype=torch.bfloat16, **changes):
    kind = getattr(transformers, architecture)
    torch.manual_seed(0)
    return kind(kind.config_class(**json.loads(json.dumps(ARCHITECTURES[architecture])) | changes)).to(dtype).eval()


def load(architecture, folder, **options):
    model, report = getattr(transformers, architecture).from_pretrained(
        folder, device_map="cpu", output_loading_info=True, **options
    )
    assert not any(report.values()), report
    return model


@torch.no_grad()
def outputs(model):
    tokens = torch.arange(3, 19)[None]
    inputs = {"input_ids": tokens}
    if model.main_input_name == "input_features":
        inputs = {"input_features": torch.linspace(-1, 1, 128).view(1, 8, 16).to(model.dtype)}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = tokens
    return model(**inputs)[0].float()


def run(*arguments):
    return subprocess.run([os.environ["CONVERTER"], *map(str, arguments)], capture_output=True, text=True)


def convert(source, options, out):
    result = run(source, "--to", *options.split(), "--out", out)
    assert result.returncode == 0, result.stderr
    return result.stderr


def tensors_of(folder):
    return {name: tensor for path in folder.glob("*.safetensors") for name, tensor in load_file(path).items()}


def rewrite(folder, tensors, quantization):
    """Each entry goes to another shard than the one before it, and so lies apart from its scales."""
    (folder / "model.safetensors").unlink()
    files = {name: f"part-{i % 3}.safetensors" for i, name in enumerate(sorted(tensors))}
    for file in set(files.values()):
        part = {name: tensors[name].contiguous() for name in tensors if files[name] == file}
        save_file(part, folder / file, {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "quantization_config": quantization}))
