"""Loads models as their users do."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.dynamic_module_utils import get_class_from_dynamic_module

from ..._errors import Error
from ..._tensors import Array
from .._tensors import MODEL_FLOATS

Model = Any  # a `PreTrainedModel`

VERSION = f"Transformers {transformers.__version__}"
_LONGEST_REASON = 300


@contextmanager
def quietly() -> Iterator[None]:
    """Without the loaders' logs and bars, and without touching the caller's random numbers."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    try:
        with redirect_stderr(io.StringIO()), warnings.catch_warnings(), torch.random.fork_rng([]), torch.no_grad():
            warnings.simplefilter("ignore")
            torch.default_generator.manual_seed(0)
            yield
    finally:
        transformers.logging.set_verbosity(verbosity)


@contextmanager
def failing_as(subject: str, kind: type[Error] = Error) -> Iterator[None]:
    """Quietly, and with any exception as an error, since a model's code may raise anything."""
    try:
        with quietly():
            yield
    except (Error, MemoryError):
        raise
    except Exception as cause:
        # The report that it would point to was silenced.
        reason = textwrap.shorten(str(cause).partition(" For details look at")[0].rstrip("."), _LONGEST_REASON)
        if "ignore_mismatched_sizes" in reason:
            reason = "some weights have other shapes than it expects"
        raise kind(f"{subject} ({type(cause).__name__}: {reason})") from cause


def _likeliest_class(config: Any, name: str) -> Any:
    """For a config that names no class, or one that has since been renamed."""
    tasks = ["IMAGE_TEXT_TO_TEXT", "SPEECH_SEQ_2_SEQ", "SEQ_TO_SEQ_CAUSAL_LM"]
    # Encoders have a causal class too, which their users seldom mean.
    if name.endswith(("ForCausalLM", "LMHeadModel")) or type(config) not in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        tasks.append("CAUSAL_LM")
    mappings = [*(getattr(transformers, f"MODEL_FOR_{task}_MAPPING") for task in tasks), transformers.MODEL_MAPPING]
    return next((each for each in mappings if type(config) in each), mappings[-1])[type(config)]


def model_class(folder: Path, trust_remote_code: bool) -> tuple[Any, Any]:
    """The class that saved the model, and its config."""
    described = transformers.PreTrainedConfig.get_config_dict(folder)[0]
    own_code = described.get("auto_map") or {}
    if own_code and not trust_remote_code and described.get("model_type") not in transformers.CONFIG_MAPPING:
        raise Error("the model brings its own code, which is run only with --trust-remote-code")
    if described.get("model_type") not in transformers.CONFIG_MAPPING and not own_code:
        raise Error(f"{VERSION} does not know the model's type, '{described.get('model_type')}'")
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
    name = (config.architectures or [""])[0]
    own = [target for key, target in own_code.items() if key.startswith("AutoModel")] if trust_remote_code else []
    if own:
        return get_class_from_dynamic_module(
            next((each for each in own if each.endswith(f".{name}")), own[0]), folder
        ), config
    kind = getattr(transformers, name, None) if name else None
    if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
        kind = _likeliest_class(config, name)
    return kind, config


def load_folder(folder: Path, trust_remote_code: bool, **options: Any) -> tuple[Model, set[str]]:
    """By `from_pretrained`, with no kernel from the Hub. Also returns the names of the weights that it did not find."""
    kind, config = model_class(folder, trust_remote_code)
    # Transformers decodes these unless it sees a GPU or Triton, for which it fetches kernels from the Hub.
    if (getattr(config, "quantization_config", None) or {}).get("quant_method") in ("fp8", "mxfp4"):
        config.quantization_config["dequantize"] = True
        options["config"] = config
    model, report = kind.from_pretrained(
        folder, output_loading_info=True, trust_remote_code=trust_remote_code, **options
    )
    return model, set(report["missing_keys"])


def load_weights(
    folder: Path, weights: dict[str, torch.Tensor], dtype: str, trust_remote_code: bool
) -> tuple[Model, set[str]]:
    """The same, from a folder that has no weights of its own."""
    kind, config = model_class(folder, trust_remote_code)
    model, report = kind.from_pretrained(
        None, config=config, state_dict=weights, dtype=torch_dtype(dtype), output_loading_info=True
    )
    if model.can_generate() and (folder / "generation_config.json").exists():
        model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    return model, set(report["missing_keys"])


def load_tokenizer(folder: Path, trust_remote_code: bool) -> Any:
    """None if the folder has none, of which Transformers would make up an empty one."""
    if not any(path for pattern in ("tokenizer*", "vocab.*", "*.model") for path in folder.glob(pattern)):
        return None
    return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)


def decoded_4bit_weights(model: Model) -> dict[str, torch.Tensor]:
    """The values of bitsandbytes' layers. Ask before a call, which may reorder their bytes for the CPU."""
    coded = {name: weight for name, weight in model.named_parameters() if getattr(weight, "quant_state", None)}
    if not coded:
        return {}
    from bitsandbytes.functional import dequantize_4bit

    return {name: dequantize_4bit(weight.data, weight.quant_state) for name, weight in coded.items()}


def torch_dtype(dtype: str) -> torch.dtype:
    return getattr(torch, MODEL_FLOATS[dtype])


def as_torch(array: Array) -> torch.Tensor:
    return torch.from_numpy(array.reshape(-1).view("uint8")).view(getattr(torch, array.dtype.name)).view(array.shape)
