"""What the check refuses, what it advises, and how it copes with large and foreign models."""

import json
import re
from types import SimpleNamespace

import pytest
import torch
import transformers
from fewbits.models._folder import plan
from folders import convert, load, outputs, quantization_of, refusal, tensors_of
from safetensors.torch import save_file
from transformers.quantizers import quantizer_finegrained_fp8, quantizer_mxfp4
from zoo import inputs_for, make

LLAMA = "LlamaForCausalLM"


@pytest.fixture
def saved(tmp_path):
    def save(model, **changes):
        (make(model) if isinstance(model, str) else model).save_pretrained(tmp_path / "in")
        config = json.loads((tmp_path / "in/config.json").read_text())
        (tmp_path / "in/config.json").write_text(json.dumps(config | changes))
        return tmp_path / "in"

    return save


def error_of(model, original):
    return ((outputs(model) - outputs(original)).norm() / outputs(original).norm()).item()


@pytest.mark.parametrize(
    ("architecture", "options", "cause"),
    [
        ("MixtralForCausalLM", "nvfp4", "wrong values in 'model.layers.0.mlp.experts"),
        ("Qwen3MoeForCausalLM", "nf4", "does not load"),
        ("Qwen3MoeForCausalLM", "int4 --zero-points", "Transformers"),
        ("GptOssForCausalLM", "int4", "stack of experts"),
        ("GraniteMoeForCausalLM", "fp8", "stack of experts"),
        ("FalconForCausalLM", "nf4", "not a plain Linear"),
        ("GPT2LMHeadModel", "int8", "stored transposed"),
        (LLAMA, "int4 --group-size 128", "do not divide"),
    ],
)
def test_a_refusal_names_its_cause_and_its_advice_works(architecture, options, cause, saved, tmp_path):
    message = refusal(saved(architecture), options)
    assert cause in message
    for number, advice in enumerate(message.strip().partition("What works: --to ")[2].split("; or --to ")):
        convert(tmp_path / "in", advice, tmp_path / str(number))
        assert error_of(load(architecture, tmp_path / str(number)), load(architecture, tmp_path / "in")) < 0.6


def test_advice_keeps_dequantize_where_it_applies(saved):
    assert refusal(saved("GPT2LMHeadModel"), "int8 --dequantize").endswith("What works: --to bf16\n")
    assert "What works: --to int4 --dequantize;" in refusal(saved("MixtralForCausalLM"), "nvfp4 --dequantize")


@pytest.mark.parametrize(("architecture", "options"), [("Qwen3Moe", "fp8-block"), ("GptOss", "mxfp4")])
def test_the_check_needs_no_kernels_where_transformers_sees_a_gpu(architecture, options, saved, tmp_path, monkeypatch):
    gpu = SimpleNamespace(is_available=lambda: True, get_device_capability=lambda: (9, 0), empty_cache=lambda: None)
    for module in quantizer_finegrained_fp8, quantizer_mxfp4:
        monkeypatch.setattr(module, "torch", SimpleNamespace(**vars(torch) | {"cuda": gpu}))
    monkeypatch.setattr(quantizer_mxfp4, "is_triton_available", lambda _: True)
    monkeypatch.setattr(quantizer_mxfp4, "is_kernels_available", lambda: True)
    sizes = {"hidden_size": 256, "head_dim": 64, "moe_intermediate_size": 128} if options == "fp8-block" else {}
    assert "Checked" in convert(saved(make(f"{architecture}ForCausalLM", **sizes)), options, tmp_path / "out")
    assert "dequantize" not in quantization_of(tmp_path / "out")


def test_no_check_writes_what_only_other_loaders_take(saved, tmp_path):
    assert "Not checked" in convert(saved("MixtralForCausalLM"), "nvfp4 --no-check", tmp_path / "out")
    assert "model.layers.0.block_sparse_moe.experts.0.w1.weight_global_scale" in tensors_of(tmp_path / "out")


def test_a_wrong_list_of_kept_layers_is_caught(saved, monkeypatch):
    written = plan.quantization_config

    def with_a_stray_pattern(*arguments):
        config = written(*arguments)
        return config | {"ignore": [*config.get("ignore", []), "re:.*proj$"]}

    monkeypatch.setattr(plan, "quantization_config", with_a_stray_pattern)
    monkeypatch.setattr("fewbits.models._loader.settle._dequantize_choices", lambda *_: [False])
    assert "wrong values in" in refusal(saved("ViTForImageClassification"), "fp8")


def test_a_wrong_guess_about_a_stack_is_caught(saved, monkeypatch):
    monkeypatch.setattr("fewbits.models._loader.subject.EXPERT_NAMES", [("up_proj", "gate_proj", "down_proj")])
    model = make("Llama4ForCausalLM")
    model.model.layers[1].feed_forward.experts.gate_up_proj.data *= 4  # near zero, the gate and up commute
    assert "is off by" in refusal(saved(model), "int4")


def test_floats_that_overflow_in_use_are_caught(saved):
    model = make(LLAMA, torch.float32)
    model.model.layers[0].mlp.up_proj.weight.data *= 5e4
    message = refusal(saved(model), "f16")
    assert "not finite" in message and "What works: --to bf16" in message


def test_activations_that_ruin_a_model_stay_floats(saved, tmp_path):
    model = make(LLAMA)
    for block in model.model.layers:
        block.post_attention_layernorm.weight.data[0] = 3000
        block.mlp.up_proj.weight.data[:, 0] = block.mlp.gate_proj.weight.data[:, 0] = 0
    assert "Activations stay floats" in convert(saved(model), "int8", tmp_path / "out")
    assert error_of(load(LLAMA, tmp_path / "out"), model) < 0.1


def test_an_embedding_with_an_unusual_name_is_kept(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("fewbits.models._folder.layers._EMBEDDINGS", ())
    assert re.search(r"embed_tokens.weight .* kept \(not linear\)", convert(saved(LLAMA), "int4", tmp_path / "out"))


@pytest.mark.parametrize(
    ("architecture", "changes", "blocks"),
    [("Qwen3ForCausalLM", {}, 2), ("DeepseekV3ForCausalLM", {"first_k_dense_replace": 3}, 4)],
)
def test_a_large_model_is_checked_on_its_first_blocks_and_written_whole(architecture, changes, blocks, saved, tmp_path):
    source = saved(make(architecture, num_hidden_layers=12, **changes))
    memory = f"--max-memory {2 * (source / 'model.safetensors').stat().st_size // 1000}K"
    assert f"on its first {blocks} blocks" in convert(source, f"int8 {memory}", tmp_path / "part")
    convert(source, "int8", tmp_path / "whole")
    for name in "config.json", "model.safetensors":
        assert (tmp_path / "part" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert "--no-check" in refusal(source, "int8 --max-memory 1K")
    if blocks == 4:
        assert "wrong values" in refusal(source, f"nvfp4 {memory}")


@pytest.mark.parametrize(
    ("options", "works"),
    [
        ("int4 --keep model.layers.7", False),
        ("nf4 --keep model.layers.[01].*.experts.*", False),
        ("fp8 --keep model.layers.7", True),
    ],
)
def test_the_first_blocks_stand_in_for_later_ones_that_fare_otherwise(options, works, saved, tmp_path):
    source = saved(make("MixtralForCausalLM", num_hidden_layers=8))
    options += f" --max-memory {(source / 'model.safetensors').stat().st_size // 1000}K"
    if not works:
        assert "Transformers" in refusal(source, options)
        return
    assert "on its first 2 blocks" in convert(source, options, tmp_path / "out")
    assert error_of(load("MixtralForCausalLM", tmp_path / "out"), load("MixtralForCausalLM", source)) < 0.5


@pytest.mark.parametrize(("options", "changes"), [("int4 --quantize-towers", {}), ("int4", {"architectures": None})])
@pytest.mark.parametrize("has_image", [True, False])
def test_llava_generates_from_an_image_whether_or_not_the_check_had_one(
    options, changes, has_image, saved, tmp_path, monkeypatch
):
    if not has_image:
        monkeypatch.setattr("fewbits.models._loader.inputs._with_placeholders", lambda _, text, media: text | media)
    report = convert(saved("LlavaForConditionalGeneration", **changes), options, tmp_path / "out")
    assert ("in generate and forward, with an image" if has_image else "none could be made up") in report
    assert ("kept (tower)" in report) == bool(changes)
    model = load("LlavaForConditionalGeneration", tmp_path / "out")
    assert len(model.generate(**inputs_for(model), max_new_tokens=1)) > 0


@pytest.mark.parametrize("options", ["int8", "int4", "nf4"])
@pytest.mark.parametrize("architecture", ["RobertaForMaskedLM", LLAMA])
def test_a_folder_loads_for_other_tasks_too(architecture, options, saved, tmp_path):
    convert(saved(architecture), options, tmp_path / "out")
    for kind in transformers.AutoModel, transformers.AutoModelForSequenceClassification:
        model, report = kind.from_pretrained(tmp_path / "out", output_loading_info=True)
        assert (
            report["missing_keys"] == kind.from_pretrained(tmp_path / "in", output_loading_info=True)[1]["missing_keys"]
        )
        assert model(torch.tensor([[5, 6, 7]]))[0].isfinite().all()


def test_dequantize_lets_a_part_run_first(saved, tmp_path):
    convert(saved(LLAMA), "int4 --dequantize", tmp_path / "out")
    assert load(LLAMA, tmp_path / "out").model(torch.tensor([[5, 6]]))[0].isfinite().all()


def test_a_model_that_takes_no_known_input_is_checked_by_its_weights(saved, tmp_path):
    config = transformers.PatchTSTConfig(d_model=64, ffn_dim=64, num_hidden_layers=1)
    model = transformers.PatchTSTModel(config).eval()
    assert "No input could be made up" in convert(saved(model), "int8", tmp_path / "out")
    series = torch.randn(1, config.context_length, 1)
    torch.testing.assert_close(load("PatchTSTModel", tmp_path / "out")(series)[0], model(series)[0], atol=0.05, rtol=0)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"model_type": "unheard-of"}, "does not know"), ({"num_hidden_layers": 50}, "under half of the weights")],
)
def test_a_model_that_transformers_cannot_load_needs_no_check(changes, cause, saved, tmp_path):
    message = refusal(saved(LLAMA, **changes), "int8")
    assert cause in message and "--no-check" in message
    convert(tmp_path / "in", "int8 --no-check", tmp_path / "out")


def test_weights_that_the_input_lacks_are_no_fault(saved, tmp_path):
    tensors = tensors_of(saved("XLMRobertaModel"))
    save_file({name: tensors[name] for name in tensors if "pooler" not in name}, tmp_path / "in/model.safetensors")
    convert(tmp_path / "in", "int4", tmp_path / "out")
    assert (
        transformers.AutoModel.from_pretrained(tmp_path / "out")(torch.tensor([[5, 6]])).pooler_output.isfinite().all()
    )


@pytest.mark.parametrize("model_type", ["own", "llama"])
def test_a_models_own_code_runs_only_on_request(model_type, saved, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    code = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    source, sign = saved(LLAMA, model_type=model_type, auto_map=code), tmp_path / "in/ran"
    (source / "own.py").write_text(f"""import pathlib, transformers
pathlib.Path({str(sign)!r}).touch()
class OwnConfig(transformers.LlamaConfig):
    model_type = "own"
class OwnModel(transformers.LlamaForCausalLM):
    config_class = OwnConfig
""")
    if model_type == "own":
        assert "--trust-remote-code" in refusal(source, "int4")
    convert(source, "int4" + " --no-check" * (model_type == "own"), tmp_path / "first")
    assert not sign.exists() and (tmp_path / "first/own.py").exists()
    if model_type == "own":
        assert "Checked" in convert(source, "int4 --trust-remote-code", tmp_path / "second") and sign.exists()
