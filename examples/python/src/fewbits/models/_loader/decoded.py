"""Loads a model of any kind with its weights decoded, to measure it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from ..._errors import Error
from .._pipeline import progress
from .loading import VERSION, Model, decoded_4bit_weights, failing_as, load_folder, load_tokenizer
from .running import find_trial


@dataclass(frozen=True)
class Runner:
    """Where and in which type to run a model."""

    dtype: str
    device: str
    trust_remote_code: bool

    def load(self, path: Path) -> tuple[Model, Any]:
        """A folder or a whole GGUF file, with its weights decoded; and its tokenizer, or None."""
        dtype = getattr(torch, self.dtype)
        with progress("loading", 1, "model"), failing_as(f"{VERSION} cannot load '{path}'"):
            if path.is_file():
                options = {"gguf_file": path.name, "trust_remote_code": False}
                kind = transformers.AutoModelForCausalLM
                model, report = kind.from_pretrained(
                    path.parent, dtype=dtype, device_map=self.device, output_loading_info=True, **options
                )
                if report["missing_keys"]:
                    raise Error(f"{VERSION} does not find '{min(report['missing_keys'])}' in '{path}'")
                return model, transformers.AutoTokenizer.from_pretrained(path.parent, **options)
            is_quantized = "quantization_config" in transformers.PreTrainedConfig.get_config_dict(path)[0]
            model, _ = load_folder(
                path, self.trust_remote_code, device_map=self.device, dtype="auto" if is_quantized else dtype
            )
            tokenizer = load_tokenizer(path, self.trust_remote_code)
            for name, weight in decoded_4bit_weights(model).items():
                layer, plain = model.get_submodule(name.removesuffix(".weight")), torch.nn.Linear(1, 1, device="meta")
                plain.weight, plain.bias = torch.nn.Parameter(weight), layer.bias
                model.set_submodule(name.removesuffix(".weight"), plain)
            if is_quantized:
                # compressed-tensors decodes on the first call.
                find_trial(model, path, tokenizer, self.trust_remote_code)
                # Transformers' own `to` refuses a quantized model.
                torch.nn.Module.to(model, dtype)
            return model, tokenizer
