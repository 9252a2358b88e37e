"""Other tools' layouts in a folder, its index and its config."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from model_files import (
    INDEX,
    Stored,
    convert,
    filled,
    in_empty_folder,  # noqa: F401
    matrices,
    noise,
    put,
    put_model,
    read,
    read_json,
    refusal,
    report,
    stored,
)


@pytest.fixture(params=[1, 1 << 20], ids=["row by row", "whole"])
def decoded(request, monkeypatch):
    """Gives the values of layer `a`, whose parameters lie in a shard of their own."""
    monkeypatch.setattr("fewbits.models._pipeline.SLAB", request.param)

    def decode(entries, name="a.weight", **quantization):
        codes, *parameters = ((f"a.{leaf}", each) for leaf, each in entries.items())
        put_model(dict(parameters), dict([codes]), quantization_config=quantization)
        out = convert("--to f32 --threads 3")
        assert [*out] == [name] and read_json("out/config.json") == {"dtype": "float32"}
        return out[name].values.tolist()

    return decode


def words(values):
    return stored(np.array(values, np.uint32), "I32")


def groups(**weights):
    return {"config_groups": {"g": {"weights": weights}}}


def test_deepseeks_tiles_are_those_of_its_config(decoded):
    # Without the config, 5 columns in 2 tiles could be 3 or 4 to a tile.
    entries = {"weight": filled("F8_E4M3", 3, 5, byte=0x40), "weight_scale_inv": stored([[1, 2], [3, 4]])}
    expected = [[2, 2, 2, 2, 4], [2, 2, 2, 2, 4], [6, 6, 6, 6, 8]]
    assert decoded(entries, quant_method="fp8", weight_block_size=[2, 4]) == expected


def test_a_config_settles_scales_that_could_be_swizzled(decoded):
    exponents = np.arange(512).reshape(128, 4) % 7
    entries = {"weight": filled("F8_E4M3", 128, 128), "weight_scale": stored(127 + exponents, "U8")}
    assert decoded(entries, **groups(group_size=32)) == (2**exponents).repeat(32, 1).tolist()


def test_integers_with_zero_points(decoded):
    scales = {"weight_scale": stored([[1], [2]])}
    entries = {"weight": stored([[-128, 127], [0, 5]], "I8"), "weight_zero_point": stored([[-1], [3]], "I8")}
    assert decoded(entries | scales) == [[-127, 128], [-6, 4]]
    entries = {"weight_packed": words([[0x76543210], [0xFEDCBA98]]), "weight_shape": stored([2, 7], "I64")}
    entries["weight_zero_point"] = words([[0x91]])
    values = decoded(entries | scales, **groups(num_bits=4, type="int", group_size=-1))
    assert values == [[-1, 0, 1, 2, 3, 4, 5], [-2, 0, 2, 4, 6, 8, 10]]


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_packed_integers_of_each_width(decoded, bits, has_zero_points):
    def packed(matrix):
        matrix = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % (32 // bits))))
        return (matrix.reshape(len(matrix), -1, 32 // bits) << np.arange(0, 32, bits)).sum(2)

    codes, zeros = ((abs(noise(19, size).values) * 999).astype(np.int64) % 2**bits for size in (18, 3))
    scales = np.arange(57).reshape(19, 3)
    entries = {"weight_packed": words(packed(codes)), "weight_scale": stored(scales, "BF16")}
    entries["weight_shape"] = stored([19, 18], "I32")
    if has_zero_points:
        entries["weight_zero_point"] = words(packed(zeros.T).T)
    expected = (codes - (zeros.repeat(6, 1) if has_zero_points else 2 ** (bits - 1))) * scales.repeat(6, 1)
    assert decoded(entries, **groups(num_bits=bits, group_size=6)) == expected.tolist()


def test_modelopt_multiplies_by_its_tensor_scale_and_compressed_tensors_divides(decoded):
    codes = stored([[0xF1] + [0] * 7] * 2, "U8")  # 0.5 and -6
    scales = {"weight_scale": stored([[2], [4]], "F8_E4M3")}
    values = decoded({"weight": codes, "weight_scale_2": stored(4), "input_scale": stored(9)} | scales)
    assert [row[:3] for row in values] == [[4, -48, 0], [8, -96, 0]]
    assert "left out, with the old quantization: 1" in report()
    values = decoded({"weight_packed": codes, "weight_global_scale": stored([4])} | scales)
    assert [row[:3] for row in values] == [[0.25, -3, 0], [0.5, -6, 0]]


def test_gpt_oss_comes_out_transposed(decoded):
    # Two experts of 3 outputs and 64 inputs. Input 1 of each block is 1, and block k has the scale 2^k.
    blocks, exponents, expected = np.zeros((2, 3, 2, 16)), np.arange(12).reshape(2, 3, 2), np.zeros((2, 64, 3))
    blocks[..., 0] = 0x20
    expected[:, 1::32] = 2 ** exponents.swapaxes(1, 2)
    entries = {"experts.up_blocks": stored(blocks, "U8"), "experts.up_scales": stored(127 + exponents, "U8")}
    assert decoded(entries, "a.experts.up") == expected.tolist()


@pytest.mark.parametrize("shape", [(2, 4), (8, 1)])
def test_bitsandbytes_with_double_quantization_and_codes_stored_as_floats(decoded, shape):
    state = json.dumps({"blocksize": 3, "shape": shape, "nested_blocksize": 2, "nested_offset": 0.5}).encode()
    entries = {
        "weight": Stored("F32", (1, 1), b"\x12\x34\x56\x7f"),
        "weight.absmax": stored([1, 2, 3], "U8"),
        "weight.quant_map": stored(-np.arange(16)),
        "weight.nested_quant_map": stored(-np.arange(256)),
        "weight.nested_absmax": stored([1.5, 2]),
        "weight.quant_state.bitsandbytes__fp4": stored(list(state), "U8"),
    }
    assert decoded(entries) == np.reshape([1, 2, 3, 10, 12.5, 15, 38.5, 82.5], shape).tolist()


def test_shards_that_were_converted_one_at_a_time():
    put_model(matrices("a"), matrices("b"))
    report("--to int4", "in/part1.safetensors", "private")
    expected = convert("--to f32", "private", "floats")
    os.replace("private", "in/part1.safetensors")
    assert convert("--to f32") == matrices("a") | expected


@pytest.mark.parametrize("to", ["bf16", "int8"])
def test_a_layer_that_is_decoded_becomes_floats_though_it_is_kept(to):
    put_model(matrices("a", "b"), dtype="bfloat16")
    report("--to nf4", out="nf4")
    assert convert(f"--to {to} --keep a.weight", "nf4")["a.weight"] == convert("", "nf4")["a.weight"]


def shape_of(columns):
    return {"a.weight_shape": stored([1, columns], "I64")}


WORDS, SCALE = {"a.weight_packed": words([[0, 0, 0]])}, {"a.weight_scale": stored([[1]])}


@pytest.mark.parametrize(
    "entries",
    [
        WORDS | SCALE,
        WORDS | shape_of(24),
        WORDS | SCALE | shape_of(32),  # 3 bits
        WORDS | SCALE | shape_of(-24),
        WORDS | SCALE | shape_of(24) | {"a.weight_g_idx": words([0])},
        {"a.qweight": words([[0]]), "a.scales": stored([[1]])},
        {"a.weight": filled("F8_E4M3", 192, 192), "a.weight_scale": noise(2, 2)},
    ],
)
def test_codes_that_cannot_be_decoded_are_refused(entries):
    put_model(entries)
    assert "a layout that this program cannot read" in refusal()


@pytest.mark.parametrize("config", [{}, {"quantization_config": {}}])
def test_fp8_without_a_scale_is_refused_unless_it_is_said_to_be_plain(config):
    plain = {"a.weight": filled("F8_E4M3", 2, 16, byte=0x7E), "embed.weight": filled("F8_E4M3", 1, 1)}
    put_model(plain, **config)
    assert "no file of the model has its scale. If it needs none, add --plain-fp8" in refusal()
    expected = {name: stored(each.values, "BF16") for name, each in plain.items()}
    assert convert("--plain-fp8") == expected
    report("--plain-fp8 --to nvfp4")
    assert convert("", "out", "back") == expected


def test_a_scale_without_its_weight_is_refused():
    put_model(SCALE, quantization_config={})
    assert "belongs to a weight that no file" in refusal()


@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), *(("\ufeff", f"utf-{x}") for x in (8, "16-le", "16-be"))]
)
def test_json_as_editors_windows_and_python_save_it(mark, encoding):
    put_model(matrices("caf\u00e9"), {})
    config = '{\r\n\t"limit": [-Infinity, Infinity, NaN],\r\n\t"name": "caf\u00e9 NaN"\r\n}\r\n\r\n'
    put("in/config.json", (mark + config).encode(encoding))
    put(f"in/{INDEX}", (mark + '{"weight_map":\r\n{"caf\u00e9.weight": ".\\\\part0.safetensors"}}').encode(encoding))
    assert convert()["caf\u00e9.weight"].dtype == "BF16"
    assert Path("out/config.json").read_bytes().decode() == (
        '{\n  "dtype": "bfloat16",\n  "limit": [\n    -Infinity,\n    Infinity,\n    NaN\n  ],\n'
        '  "name": "caf\u00e9 NaN"\n}\n'
    )


def test_a_shard_may_be_named_like_a_number():
    put_model(matrices("a"), {})
    os.rename("in/part0.safetensors", "in/Infinity-2B-00001-of-00001.safetensors")
    put(f"in/{INDEX}", json.dumps({"weight_map": {"a.weight": "Infinity-2B-00001-of-00001.safetensors"}}))
    assert convert("--to f32") == matrices("a")


def test_the_last_of_a_repeated_key_counts():
    put_model(matrices("a"))
    put("in/config.json", '{"a": 1, "a": 2}')
    report()
    assert read_json("out/config.json") == {"a": 2, "dtype": "bfloat16"}


BROKEN_CONFIGS = {
    "is not valid JSON": "",
    "not a JSON object": "[]",
    "line 3": '{\n"a": 1,\n,}',
    "not valid JSON": '{"a": 1,}',
    "'utf-8' codec": b'{"a": "caf\xe9"}',
    "'utf-16-le' codec": b"\xff\xfe{",
    "nests too deeply": "[" * 100_000,
    "nests deeper than 32": '{"a":' * 33 + "1" + "}" * 33,
    "over the limit": " " * 8_000_001,
    "git lfs pull": "version https://git-lfs.github.com/spec/v1\n",
    "quantization_config of": '{"quantization_config": 4}',
    "by 'gptq'": '{"text_config": {"quantization_config": {"quant_method": "gptq"}}}',
    "whole numbers above 0": '{"quantization_config": {"weight_block_size": [0, 1]}}',
    "not two sizes": '{"quantization_config": {"weight_block_size": [1]}}',
    "rotated": '{"quantization_config": {"transform_config": {"a": 1}}}',
}


@pytest.mark.parametrize("reason", BROKEN_CONFIGS)
def test_a_broken_config_is_explained(reason):
    put_model(matrices("a"))
    put("in/config.json", BROKEN_CONFIGS[reason])
    assert reason in refusal()


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (1, "no 'weight_map'"),
        *((name, "no file can have") for name in ("", "part1.safetensors\0", "absent\x1b")),
        *((name, "outside its folder") for name in ("../outside", "x/../../outside", "..\\outside", "C:\\outside")),
        ("{here}/outside", "outside its folder"),
        (".", "is a folder"),
        ("absent", "absent': No such file"),
        ("config.json", "config.json' is JSON text"),
        ("part0.safetensors", "which does not have it"),
        ("other", "with other values"),
    ],
)
def test_an_index_that_names_a_wrong_file_is_explained(file, reason):
    put_model(matrices("a"), matrices("b"))
    put("outside", matrices("b"))
    put("in/other", matrices("b") | {"a.weight": noise(4, 32)})
    file = file.format(here=os.getcwd()) if isinstance(file, str) else file
    put(f"in/{INDEX}", json.dumps({"weight_map": {"a.weight": "part0.safetensors", "b.weight": file}}))
    assert reason in refusal()


def test_a_folder_that_lacks_something_is_explained():
    put_model(matrices("a"), matrices("b"))
    for index in "{}", '{"weight_map": [1]}':
        put(f"in/{INDEX}", index)
        assert "no 'weight_map'" in refusal()
    os.remove(f"in/{INDEX}")
    assert "to say which files hold the model" in refusal()
    os.remove("in/part0.safetensors")
    assert convert()["b.weight"].dtype == "BF16"
    os.rename("in/part1.safetensors", "in/model-00002-of-00002.safetensors")
    assert "to say which files hold the model" in refusal()
    os.remove("in/model-00002-of-00002.safetensors")
    assert "has no .safetensors file" in refusal()
    os.remove("in/config.json")
    assert "without a config.json" in refusal()
    put_model({})
    assert "has no tensors" in refusal()
    put_model({"." * 513: noise(1, 2)})
    assert "name of over 512 bytes" in refusal()


def test_a_single_file_comes_before_an_index():
    put_model(matrices("a"), matrices("b"))
    put("in/model.safetensors", matrices("c"))
    assert convert("--to f32") == matrices("c")


def test_a_diffusers_folder_is_refused_with_advice_that_works():
    put_model(matrices("to_q"), _class_name="UNet2DConditionModel")
    os.rename("in/model.safetensors", file := "in/diffusion_pytorch_model.safetensors")
    message = refusal("--to int8")
    assert "Diffusers" in message and "each of its .safetensors files by itself, with --to bf16 or --to f16" in message
    for to in "BF16", "F16":
        assert convert(f"--to {to}", file) == {"to_q.weight": stored(read(file)["to_q.weight"].values, to)}
        assert b"fewbits" not in Path("out").read_bytes()
