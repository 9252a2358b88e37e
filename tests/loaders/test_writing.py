"""Transformers loads what we write, and gets the weights that we decode. sweep.py tries many more architectures."""

import bitsandbytes
import pytest
import torch
from folders import convert, load, outputs, quantization_of, tensors_of
from zoo import inputs_for, make

LLAMA = "LlamaForCausalLM"
FORMATS = ["int8", "fp8", "fp8-block", "nvfp4", "mxfp4", "nf4", "int4", "int4 --group-size 32 --zero-points"]
FORMATS += ["int8 --weights-only", "fp8 --weights-only"]
PLAIN = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}


def weights_of(model):
    coded = {
        f"{name}.weight": bitsandbytes.functional.dequantize_4bit(layer.weight.data, layer.weight.quant_state)
        for name, layer in model.named_modules()
        if isinstance(layer, bitsandbytes.nn.Linear4bit)
    }
    outputs(model)  # compressed-tensors decodes on the first call
    return dict(model.named_parameters()) | coded


def check(original, options, folder, **saving):
    """Returns the report."""
    architecture = type(original).__name__
    original.save_pretrained(folder / "in", max_shard_size="50KB", **saving)
    report = convert(folder / "in", options, folder / "out")
    # Transformers decodes fp4 in bf16.
    convert(folder / "out", "bf16" if "fp4" in options else PLAIN[original.dtype], folder / "back")
    ours, weights = load(architecture, folder / "back"), weights_of(load(architecture, folder / "out"))
    changed = []
    for key, values in ours.named_parameters():
        before = original.get_parameter(key).to(values.dtype)
        assert torch.equal(weights[key].to(values.dtype), values), key
        assert (values.float() - before.float()).norm() <= 0.2 * values.float().norm(), key
        changed.append(not torch.equal(values, before))
    assert any(changed)
    return report


@pytest.mark.parametrize("options", FORMATS)
@pytest.mark.parametrize("dtype", PLAIN)
def test_each_format_loads_in_each_float_type(dtype, options, tmp_path):
    check(make(LLAMA, dtype), options, tmp_path)
    # It turns off Transformers' kernels, so it is there only where it is needed.
    assert quantization_of(tmp_path / "out").get("dequantize", False) == ("fp4" in options and dtype != torch.bfloat16)


@pytest.mark.parametrize(
    "options", ["int8", "int8 --weights-only", "int4 --group-size 2", "int4 --group-size 2 --zero-points", "int4"]
)
def test_rows_that_fill_no_whole_word_or_block_load(options, tmp_path):
    check(make(LLAMA, intermediate_size=70), options, tmp_path)


def test_nf4_keeps_the_shapes_on_which_bitsandbytes_fails_on_some_cpus(tmp_path):
    assert "kept (odd shape)" in check(make(LLAMA, intermediate_size=16), "nf4", tmp_path)


def test_fp8_in_blocks_has_its_activations_in_groups(tmp_path):
    check(make(LLAMA, hidden_size=128, head_dim=64, intermediate_size=256), "FP8_BLOCK", tmp_path)
    group = quantization_of(tmp_path / "out")["config_groups"]["group_0"]
    assert (group["weights"]["block_structure"], group["input_activations"]["group_size"]) == ([128, 128], 128)
    assert tensors_of(tmp_path / "out")["model.layers.0.mlp.up_proj.weight_scale"].shape == (2, 1)


@pytest.mark.parametrize("options", ["int4", "nf4"])
@pytest.mark.parametrize("pattern", ["*.1.mlp.*", "vision_tower", "language_model*", "v_proj"])
def test_kept_layers_load_under_the_loaders_own_names(pattern, options, tmp_path):
    check(make("LlavaForConditionalGeneration"), f"{options} --quantize-towers --keep {pattern}", tmp_path)


def test_a_layer_that_the_loader_renames_can_be_kept(tmp_path):
    check(make("ViTForImageClassification"), "fp8 --keep *.0.attention.attention.query.*", tmp_path)


@pytest.mark.parametrize(("options", "dequantize"), [("int4", False), ("int4 --quantize-towers", True)])
def test_a_model_generates_from_an_image_as_its_first_call(options, dequantize, tmp_path):
    architecture = "Qwen2_5_VLForConditionalGeneration"
    assert "in generate and forward, with an image" in check(make(architecture), options, tmp_path)
    assert quantization_of(tmp_path / "out").get("dequantize", False) == dequantize
    model = load(architecture, tmp_path / "out")
    inputs = inputs_for(model)
    assert model.generate(**inputs, min_new_tokens=2, max_new_tokens=2).shape[1] == inputs["input_ids"].shape[1] + 2


@pytest.mark.parametrize(
    ("architecture", "call", "key"),
    [("WhisperForConditionalGeneration", "get_encoder", "input_features"), ("CLIPModel", None, "pixel_values")],
)
def test_a_part_of_a_model_runs_as_its_first_call(architecture, call, key, tmp_path):
    check(make(architecture), "int4", tmp_path)
    model = load(architecture, tmp_path / "out")
    part = model.get_encoder() if call else model.get_image_features
    assert part(inputs_for(model)[key])[0].isfinite().all()


@pytest.mark.parametrize("options", FORMATS)
def test_a_quantized_head_loads(options, tmp_path):
    check(make("Qwen2ForCausalLM"), f"{options} --quantize-head", tmp_path)


@pytest.mark.parametrize("options", ["int8", "fp8", "int4", "mxfp4"])
@pytest.mark.parametrize("architecture", ["MixtralForCausalLM", "Qwen3MoeForCausalLM"])
def test_stacked_experts_are_written_one_by_one(architecture, options, tmp_path):
    report = check(make(architecture), options, tmp_path, save_original_format=False)
    assert any(values.ndim == 3 for values in tensors_of(tmp_path / "in").values())
    assert all(values.ndim < 3 for values in tensors_of(tmp_path / "out").values())
    assert ("Activations stay floats" in report) == (options == "int8")


def test_experts_in_blocks_get_deepseeks_layout(tmp_path):
    model = make("Qwen3MoeForCausalLM", hidden_size=256, head_dim=64, moe_intermediate_size=128)
    check(model, "fp8-block", tmp_path)
    assert quantization_of(tmp_path / "out")["quant_method"] == "fp8"


def test_gpt_oss_gets_its_own_layout(tmp_path):
    check(make("GptOssForCausalLM"), "mxfp4", tmp_path)
    assert tensors_of(tmp_path / "out")["model.layers.0.mlp.experts.down_proj_blocks"].shape == (4, 64, 6, 16)


@pytest.mark.parametrize("architecture", ["GPT2LMHeadModel", "GptOssForCausalLM"])
def test_a_model_goes_to_floats(architecture, tmp_path):
    original = make(architecture, torch.float32)
    original.save_pretrained(tmp_path / "in")
    convert(tmp_path / "in", "bf16", tmp_path / "out")
    loaded = load(architecture, tmp_path / "out")
    assert loaded.dtype == torch.bfloat16
    torch.testing.assert_close(loaded.bfloat16().state_dict(), original.bfloat16().state_dict(), atol=0, rtol=0)
