"""A model's folder: its config, index, modules and quantized layouts. Transformers is not asked."""

import json
from pathlib import Path

import safetensors_target
from fewbits.models._folder import plan
from safetensors_target import safetensors_file

NAME, FORMATS = "folder", plan.FORMATS
FLAGS = {
    **{name: {name: True} for name in ("saturate", "round_all", "plain_fp8")},
    "zero_points": {"to": "int4", "zero_points": True, "group_size": 4},
    "weights_only": {"to": "int8", "weights_only": True},
    "head": {"quantize_head": True, "quantize_towers": True},
    "keep": {"keep": "a"},
}
WORDS = (
    *safetensors_target.WORDS,
    ("a", "q_proj", "k_proj", "lm_head", "embed_tokens", "gate", "experts", "down_proj", "visual", "c_fc", "norm"),
    ("llama", "gpt_oss", "gpt2", "olmo_hybrid"),
    ("bfloat16", "float16", "float32", "float64", "auto"),
    ("fp8", "compressed-tensors", "bitsandbytes", "modelopt", "gptq"),
    ("text_config", "vision_config", "quantization_config", "compression_config", "transform_config", "_class_name"),
    ("one.safetensors", "two.safetensors", "./one.safetensors", "../in/one.safetensors", "config.json", "1_Dense"),
)


def _text(content: object) -> bytes:
    """Text stands for bytes, and anything else for JSON."""
    return content.encode("latin-1") if isinstance(content, str) else json.dumps(content).encode()


FILES = {
    **dict.fromkeys(("model.safetensors", "one.safetensors", "two.safetensors"), safetensors_file),
    **dict.fromkeys(("config.json", "model.safetensors.index.json", "modules.json", "1_Dense/config.json"), _text),
    **dict.fromkeys(("code.py", "more.py"), _text),
}


def arguments(folder: Path) -> tuple[Path, dict]:
    return folder, {"check": False}
