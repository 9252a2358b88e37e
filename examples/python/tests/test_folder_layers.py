"""Which layers of a folder are quantized, what its config says of them, and the advice when none can be."""

import re

import numpy as np
import pytest
from fewbits.models._folder.layers import kind_of
from model_files import (
    convert,
    in_empty_folder,  # noqa: F401
    matrices,
    metadata_of,
    noise,
    put,
    put_model,
    read,
    read_json,
    refusal,
    report,
    stored,
)

LLAMA = matrices("model.embed_tokens", "model.layers.0.gate", "model.layers.0.up", "model.layers.10.up")


def quantization():
    return read_json("out/config.json")["quantization_config"]


def group():
    return quantization()["config_groups"]["group_0"]


def kept(options):
    """The layers that stay as they are."""
    return {name.removesuffix(".weight") for name, _ in convert(options).items() & read("in").items()}


def is_ignored(layer):
    """As compressed-tensors decides."""
    patterns = quantization()["ignore"]
    return any(re.match(each[3:], layer) if each.startswith("re:") else each == layer for each in patterns)


@pytest.mark.parametrize(
    ("kind", "layers"),
    {
        "linear": "layers.0.mlp.gate_proj h.1.attention.output.dense decoder.layers.2.fc1 ffn.0",
        "embedding": "transformer.wte shared decoder.embed_tokens.3 a.relative_attention_bias",
        "head": "lm_head language_model.lm_head output cls.predictions.decoder score",
        "router": "mlp.gate mlp.router moe.router.layer mlp.shared_expert_gate",
        "norm": "self_attn.q_norm output.LayerNorm",
        "fragile": "block.0.layer.1.DenseReluDense.wo",
    }.items(),
)
def test_layers_are_told_by_their_names(kind, layers):
    assert {kind_of(f"{layer}.weight", (8, 8)) for layer in layers.split()} == {kind}
    assert kind_of("mixer.A_log", (8, 8)) == kind_of("mixer.conv1d.weight", (8, 1, 4)) == "other"


def test_the_config_says_what_was_done():
    put_model(LLAMA, model_type="llama", eps=1e-05)
    assert "model.layers.*.gate.weight 1 F32 kept (router)" in report(
        "--to int4 --group-size 16 --zero-points --keep *.0.up.*"
    )
    assert read("out")["model.layers.0.up.weight"] == LLAMA["model.layers.0.up.weight"]
    assert metadata_of("out/model.safetensors") == {"format": "pt"}
    weights = {
        "num_bits": 4,
        "type": "int",
        "strategy": "group",
        "group_size": 16,
        "symmetric": False,
        "dynamic": False,
    }
    endings = "embed_tokens", "gate", r"layers\.0\.up", "lm_head"
    assert read_json("out/config.json") == {
        **{"model_type": "llama", "eps": 1e-05, "dtype": "float32"},
        "quantization_config": {
            **{"quant_method": "compressed-tensors", "format": "pack-quantized", "quantization_status": "compressed"},
            "ignore": ["lm_head", *(rf"re:(.*\.)?{ending}$" for ending in endings)],
            "config_groups": {
                "group_0": {
                    "targets": ["Linear"],
                    "format": "pack-quantized",
                    "input_activations": None,
                    "weights": weights,
                }
            },
        },
    }
    report("--to nf4")
    assert quantization()["llm_int8_skip_modules"] == ["embed_tokens", "gate", "lm_head"]
    report("--to fp8")
    activations = {"num_bits": 8, "type": "float", "strategy": "token", "symmetric": True, "dynamic": True}
    assert group()["input_activations"] == activations


@pytest.mark.parametrize(
    ("columns", "options", "size"), [(256, "", 128), (256, "--weights-only", None), (130, "", None)]
)
def test_fp8_blocks_quantize_activations_only_in_whole_groups(columns, options, size):
    put_model(matrices("a", shape=(2, columns)))
    report(f"--to fp8-block {options}")
    assert (group()["weights"]["strategy"], group()["weights"]["block_structure"]) == ("block", [128, 128])
    assert (group()["input_activations"] or {}).get("group_size") == size


def test_ignore_patterns_start_at_a_dot():
    put_model(matrices("h.0.other.v_proj", "h.0.attn.o_proj"))
    report("--to int8 --keep v_proj")
    assert is_ignored("h.0.other.v_proj") and is_ignored("model.h.0.other.v_proj")
    assert not is_ignored("h.0.attn.qkv_proj") and not is_ignored("h.0.attn.o_proj")


@pytest.mark.parametrize(
    "family",
    [
        "q_proj k_proj v_proj",
        "gate_proj up_proj",
        "wq_a wkv",
        "experts.0.up_proj experts.0.down_proj experts.1.up_proj",
    ],
)
def test_layers_that_vllm_fuses_are_all_kept_if_one_is(family):
    first, second = ([f"h.{block}.{layer}" for layer in family.split()] for block in (0, 1))
    put_model(matrices(*first, *second, "h.0.o_proj"))
    assert kept(f"--to int8 --keep {first[-1]}.weight") == set(first)
    assert all(map(is_ignored, first)) and not any(map(is_ignored, (*second, "h.0.o_proj")))


def test_the_head_is_quantized_on_request():
    put_model(matrices("model.embed_tokens", "lm_head"))
    assert convert("--to int8 --quantize-head")["lm_head.weight"].dtype == "I8"
    assert quantization()["ignore"] == [r"re:(.*\.)?embed_tokens$"]
    assert group()["targets"] == ["Linear", "re:.*lm_head$"]


@pytest.mark.parametrize("to", ["int8", "bf16"])
@pytest.mark.parametrize("pattern", ["lm_head", "lm_head.weight", "lm_head*"])
def test_the_head_may_be_kept_though_it_is_tied_and_absent(to, pattern):
    put_model(LLAMA, tie_word_embeddings=True)
    assert convert(f"--to {to} --keep {pattern}") == convert(f"--to {to}")
    put_model(LLAMA | matrices("lm_head"))
    assert "lm_head" in kept(f"--to {to} --keep {pattern}")
    assert "matches no tensor" in refusal(f"--to {to} --keep typo")


def test_towers_stay_floats_unless_asked_and_what_vllm_needs_as_floats_always():
    towers = {
        "vision_tower.layers.0.fc1",
        "model.visual.blocks.0.qkv",
        "audio_tower.fc",
        "multi_modal_projector.linear",
    }
    fragile = {"multi_modal_projector.patch_merger.merging_layer", "model.layers.1.eh_proj"}
    layers = matrices(*sorted(towers | fragile), "model.layers.0.up_proj")
    put_model(layers, vision_config={}, architectures=["LlavaForConditionalGeneration"])
    assert kept("--to int8") == towers | fragile and all(map(is_ignored, towers | fragile))
    assert kept("--to int8 --quantize-towers") == fragile and not any(map(is_ignored, towers))
    put_model(layers, vision_config={}, architectures=["CLIPModel"])
    assert kept("--to int8") == fragile


def layers_of(*lengths):
    return {f"h.0.fc{length}.weight": noise(2, length) for length in lengths}


@pytest.mark.parametrize(
    ("lengths", "size", "floats"),
    [((128, 256), 128, ()), ((192, 256), 64, ()), ((96, 256), 32, ()), ((24, 256), 128, (24,)), ((40, 192), 64, (40,))],
)
def test_int4_takes_the_largest_group_that_divides_the_rows(lengths, size, floats):
    put_model(layers_of(*lengths))
    assert kept("--to int4") == {f"h.0.fc{length}" for length in floats}
    assert group()["weights"]["group_size"] == size
    assert read("out")[f"h.0.fc{lengths[1]}.weight_scale"].shape == (2, lengths[1] // size)
    assert [length for length in lengths if is_ignored(f"h.0.fc{length}")] == list(floats)


def test_a_lesser_part_that_no_group_divides_stays_floats_in_fp4_too():
    put_model(layers_of(24, 256))
    assert "h.*.fc24.weight 1 F32 kept (rows of 24)" in report("--to nvfp4")


def stacks(gate_up, down, module="model.layers.0.mlp.experts"):
    return {f"{module}.gate_up_proj": stored(gate_up), f"{module}.down_proj": stored(down)}


GATE_UP, DOWN = noise(3, 64, 96).values, noise(3, 96, 32, seed=1).values  # [experts, outputs, inputs]


@pytest.mark.parametrize("to", ["int8", "int4 --zero-points", "nvfp4", "fp8-block"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_stacked_experts_are_written_as_single_ones_would_be(monkeypatch, to, axes):
    single = {"gate_proj": GATE_UP[:, :32], "up_proj": GATE_UP[:, 32:], "down_proj": DOWN}
    put_model(
        {f"model.layers.0.mlp.experts.{k}.{name}.weight": stored(single[name][k]) for name in single for k in range(3)}
    )
    expected = convert(f"--to {to}"), quantization()
    monkeypatch.setattr("fewbits.models._pipeline.SLAB", 256)
    put_model(stacks(GATE_UP.transpose(axes), DOWN.transpose(axes)))
    assert (convert(f"--to {to}"), quantization()) == expected


@pytest.mark.parametrize("slab", [256, 1 << 20])
def test_gpt_oss_gets_its_own_layout_in_mxfp4(monkeypatch, slab):
    monkeypatch.setattr("fewbits.models._pipeline.SLAB", slab)
    put_model(
        {"gate_up_proj.weight": stored(GATE_UP.reshape(-1, 96)), "down_proj.weight": stored(DOWN.reshape(-1, 32))}
    )
    plain, values = convert("--to mxfp4"), convert("--to f32", "out", "back")
    others = matrices("model.layers.0.self_attn.q_proj") | {"model.layers.0.mlp.experts.down_proj_bias": noise(3, 96)}
    put_model(stacks(GATE_UP.swapaxes(1, 2), DOWN.swapaxes(1, 2)) | others, model_type="gpt_oss")
    out, back = convert("--to mxfp4"), convert("--to f32", "out", "back")
    assert len(out) == 6 and others.items() <= out.items() and quantization()["quant_method"] == "mxfp4"
    for name, grid in ("gate_up_proj", (3, 64, 3)), ("down_proj", (3, 96, 1)):
        stack = f"model.layers.0.mlp.experts.{name}"
        assert out[f"{stack}_blocks"] == ("U8", (*grid, 16), plain[f"{name}.weight_packed"].data)
        assert out[f"{stack}_scales"] == ("U8", grid, plain[f"{name}.weight_scale"].data)
        assert np.array_equal(back[stack].values, values[f"{name}.weight"].values.reshape(*grid[:2], -1).swapaxes(1, 2))


GPT_OSS = LLAMA | stacks(GATE_UP.swapaxes(1, 2), DOWN.swapaxes(1, 2))
TIED = LLAMA | matrices("lm_head"), {"tie_word_embeddings": True}
ODD_EXPERTS = layers_of(256) | matrices("h.0.experts.0.up", shape=(2, 24))


@pytest.mark.parametrize(
    ("tensors", "config", "options", "cause", "advice"),
    [
        (layers_of(192, 256), {}, "int4 --group-size 128", "groups of 128 do not divide", "int4 --group-size 64"),
        (layers_of(24, 256), {}, "int4 --group-size 128", "rows of 24", "--keep 'h.*.fc24.weight'"),
        (layers_of(48), {}, "int4 --zero-points", "rows of 48", "int4 --group-size 16 --zero-points; or --to nvfp4"),
        (layers_of(24), {}, "mxfp4 --importance importance", "rows of 24", "--to nf4"),
        (ODD_EXPERTS, {}, "nvfp4", "rows of 24", "--keep 'h.*.experts.*.up.weight'"),
        (LLAMA, {}, "int8 --keep *", "no linear layer to quantize but those that are kept", "--to bf16"),
        (matrices("wte"), {}, "int8 --weights-only", "no linear layer", "--to bf16"),
        (*TIED, "int8 --quantize-head", "no output head apart", "--to int8"),
        (LLAMA, {}, "nf4 --quantize-head", "no output head apart", "--to nf4"),
        (matrices("h.0.attn.c_proj"), {"model_type": "gpt2"}, "int8", "stored transposed", "--to bf16"),
        (matrices("a") | {"a.bias": noise(32)}, {}, "nf4 --importance importance", "stored transposed", "--to bf16"),
        (LLAMA | {"h.0.experts.up": noise(1, 1, 1)}, {}, "fp8", "stack of experts", "--keep 'h.*.experts.up'"),
        (
            LLAMA | {"h.0.moe.up_proj.weight": noise(2, 4, 32)},
            {},
            "int4",
            "stack of experts",
            "'h.*.moe.up_proj.weight'",
        ),
        (GPT_OSS, {"model_type": "gpt_oss"}, "int4 --zero-points", "stack of experts", "--to mxfp4; or --to int4"),
    ],
)
def test_what_a_loader_would_not_take_gets_advice_that_works(tensors, config, options, cause, advice):
    put_model(tensors, **config)
    put("importance", {name: stored(np.ones(each.shape[-1])) for name, each in tensors.items()})
    said, _, advised = refusal(f"--to {options}").partition(". Nothing was written. What works: ")
    assert cause in said and advice in advised
    assert refusal(f"--to {options} --dry-run").startswith(said)
    for each in advised.split("; or "):
        report(each)
