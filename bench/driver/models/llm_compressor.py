"""llm-compressor's GPTQ with its defaults, as a program for its own environment: MODEL TEXT FORMAT OUT."""

import json
import sys
from pathlib import Path

from compressed_tensors.quantization import preset_name_to_scheme
from datasets import Dataset
from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import GPTQModifier
from transformers import AutoModelForCausalLM, AutoTokenizer

LENGTH = 512

source, text, name, out = sys.argv[1:]
model, tokenizer = AutoModelForCausalLM.from_pretrained(source), AutoTokenizer.from_pretrained(source)
tokens = tokenizer(Path(text).read_text("utf-8"), verbose=False).input_ids
rows = [tokens[start : start + LENGTH] for start in range(0, len(tokens) - LENGTH + 1, LENGTH)]
scheme = preset_name_to_scheme({"int4": "W4A16", "nvfp4": "NVFP4A16"}[name], ["Linear"])
if model.config.hidden_size % scheme.weights.group_size:
    scheme.weights.group_size = 64  # as fewbits chooses
heads = [name for name, module in model.named_modules() if module is model.get_output_embeddings()]
oneshot(
    model=model,
    processor=tokenizer,
    dataset=Dataset.from_dict({"input_ids": rows, "attention_mask": [[1] * len(row) for row in rows]}),
    recipe=GPTQModifier(config_groups={"layers": scheme}, ignore=heads),
    max_seq_length=LENGTH,
    num_calibration_samples=len(rows),
)
model.save_pretrained(out, save_compressed=True)
# The Transformers that judges the folder knows Pythia's head by this name.
config = json.loads(Path(out, "config.json").read_text())
config["quantization_config"]["ignore"] = ["lm_head"]
Path(out, "config.json").write_text(json.dumps(config))
