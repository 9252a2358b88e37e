"""Transformers loads what we write, and gets the weights that we decode."""

import shutil

import bitsandbytes
import pytest
import torch
from models import ARCHITECTURES, convert, load, make, outputs, run
from transformers import CompressedTensorsConfig

INT4 = "int4 --group-size 32"
FORMATS = ["int8", "fp8", "nvfp4", "mxfp4", "nf4", INT4, f"{INT4} --zero-points"]
FORMATS += ["int8 --weights-only", "fp8 --weights-only"]
PLAIN = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}
REFUSED = {"GPT2LMHeadModel": "stored transposed", "GptOssForCausalLM": "experts are stacked"}


def weights_of(model):
    outputs(model)  # compressed-tensors decodes on the first call
    for layer in model.modules():
        if isinstance(layer, bitsandbytes.nn.Linear4bit):
            values = bitsandbytes.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
            layer.weight = torch.nn.Parameter(values)
    return model.state_dict()


def check(architecture, options, folder, original):
    """Follows the converter's warnings, once it is shown that each is needed."""
    original.save_pretrained(folder / "in", max_shard_size="50KB")
    warnings = convert(folder / "in", options, folder / "out")
    convert(folder / "out", PLAIN[original.dtype], folder / "back")
    advised = {}
    if warnings:
        with pytest.raises((AssertionError, AttributeError, RuntimeError)):
            compare(architecture, options, folder, original)
    if "For it, use" in warnings:
        return
    if "dtype=torch.bfloat16" in warnings:
        advised["dtype"] = torch.bfloat16
    if "dequantize=True" in warnings:
        advised["quantization_config"] = CompressedTensorsConfig(dequantize=True)
    if "dtype" in advised:
        shutil.rmtree(folder / "back")
        convert(folder / "out", "bf16", folder / "back")
    compare(architecture, options, folder, original, **advised)


def compare(architecture, options, folder, original, **advised):
    ours, loaded = load(architecture, folder / "back"), load(architecture, folder / "out", **advised)
    if options.split()[0] not in ("int8", "fp8") or "--weights-only" in options:
        torch.testing.assert_close(outputs(loaded), outputs(ours), atol=0.05, rtol=0.05)
    weights = weights_of(loaded)
    for key, values in ours.state_dict().items():
        assert torch.equal(weights[key], values), key
        assert (values.float() - original.state_dict()[key].float()).norm() <= 0.2 * values.float().norm(), key
    assert any(not torch.equal(values, original.state_dict()[key]) for key, values in ours.state_dict().items())


@pytest.mark.parametrize("options", FORMATS)
@pytest.mark.parametrize("architecture", [name for name in ARCHITECTURES if name not in REFUSED])
def test_an_architecture_loads(architecture, options, tmp_path):
    check(architecture, options, tmp_path, make(architecture))


@pytest.mark.parametrize("options", FORMATS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_another_float_type_loads(dtype, options, tmp_path):
    check("LlamaForCausalLM", options, tmp_path, make("LlamaForCausalLM", dtype))


@pytest.mark.parametrize(
    "options", ["int8", "int8 --weights-only", "int4 --group-size 2", "int4 --group-size 2 --zero-points", "nf4"]
)
def test_rows_that_fill_no_whole_word_or_block_load(options, tmp_path):
    check("LlamaForCausalLM", options, tmp_path, make("LlamaForCausalLM", intermediate_size=70))


@pytest.mark.parametrize("options", [INT4, "nf4"])
@pytest.mark.parametrize("pattern", ["*.1.mlp.*", "*vision_tower*", "language_model*"])
def test_kept_layers_load_under_the_loaders_own_names(pattern, options, tmp_path):
    architecture = "LlavaForConditionalGeneration"
    check(architecture, f"{options} --keep {pattern}", tmp_path, make(architecture))


@pytest.mark.parametrize("options", FORMATS)
def test_a_quantized_head_loads(options, tmp_path):
    check("Qwen2ForCausalLM", f"{options} --quantize-head", tmp_path, make("Qwen2ForCausalLM"))


@pytest.mark.parametrize("architecture", REFUSED)
def test_a_model_that_would_not_load_is_refused_but_goes_to_floats(architecture, tmp_path):
    original = make(architecture, torch.float32)
    original.save_pretrained(tmp_path / "in")
    assert REFUSED[architecture] in run(tmp_path / "in", "--to", "int8").stderr
    convert(tmp_path / "in", "bf16", tmp_path / "out")
    loaded = load(architecture, tmp_path / "out")
    assert loaded.dtype == torch.bfloat16
    torch.testing.assert_close(loaded.state_dict(), original.bfloat16().state_dict(), atol=0, rtol=0)


def test_the_advice_for_stacked_experts_gives_a_model_that_loads(tmp_path):
    check("GptOssForCausalLM", f"{INT4} --keep *.experts.*", tmp_path, make("GptOssForCausalLM"))
