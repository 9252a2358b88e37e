"""The entries that each format writes to a folder, and their values."""

import math
from pathlib import Path

import fewbits
import numpy as np
import pytest
from model_files import (
    FOLDER_FORMATS,
    INDEX,
    convert,
    files_in,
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


def decoded(name="a.weight"):
    return convert("--to f32", "out", "back")[name].values


def squared_errors():
    return (decoded() - read("in")["a.weight"].values) ** 2


# Rounding values that are even over [-1, 1] to a step s leaves s^2 / 12.
@pytest.mark.parametrize(
    ("to", "outline", "error"),
    [
        ("int8", "I8 12 64; _scale BF16 12 1", 6e-6),
        ("int8 --weights-only", "_packed I32 12 16; _scale BF16 12 1; _shape I64 2", 6e-6),
        ("fp8", "F8_E4M3 12 64; _scale BF16 12 1", 3e-4),
        ("fp8-block", "F8_E4M3 12 64; _scale BF16 1 1", 3e-4),
        ("int4 --group-size 32", "_packed I32 12 8; _scale BF16 12 2; _shape I64 2", 2e-3),
        (
            "int4 --group-size 32 --zero-points",
            "_packed I32 12 8; _scale BF16 12 2; _shape I64 2; _zero_point I32 2 2",
            2e-3,
        ),
        ("nvfp4", "_global_scale F32 1; _packed U8 12 32; _scale F8_E4M3 12 4", 5e-3),
        ("mxfp4", "_packed U8 12 32; _scale U8 12 2", 9e-3),
        ("nf4", "U8 384 1; .absmax F32 12; .quant_map F32 16; .quant_state.bitsandbytes__nf4 U8 78", 4e-3),
    ],
)
def test_each_has_its_loaders_entries_and_comes_back_close(to, outline, error):
    put_model(matrices("a", shape=(12, 64)), torch_dtype="bfloat16")
    lines = [[name.removeprefix("a.weight"), each.dtype, *each.shape] for name, each in convert(f"--to {to}").items()]
    assert "; ".join(" ".join(map(str, line)).strip() for line in lines) == outline
    assert squared_errors().mean() < error
    assert read_json("back/config.json") == {"torch_dtype": "float32"}


def test_codes_are_in_the_loaders_order():
    put_model({"a.weight": stored([[-7.5, -7, -1, 0, 1, 2, 3, 7], [-3, 0, 1, 2, 3, 4, 5, 12]])})
    symmetric = convert("--to int4 --group-size 8")
    assert symmetric["a.weight_packed"].values.view(np.uint32)[0] == 0xFBA98710
    assert symmetric["a.weight_shape"].numbers == [2, 8]
    shifted = convert("--to int4 --group-size 8 --zero-points")
    assert shifted["a.weight_packed"].values.view(np.uint32)[1] == 0xF8765430
    assert shifted["a.weight_zero_point"].numbers == [0x38]
    put_model({"a.weight": stored([[-2, 2, 0]])})
    nf4 = convert("--to nf4")
    assert (nf4["a.weight"].data, nf4["a.weight.absmax"].numbers) == (b"\x0f\x70", [2])


def test_fp8_blocks_have_ragged_edges():
    peaks = 2.0 ** np.arange(6).reshape(3, 2)
    sizes = peaks.repeat(128, 0).repeat(128, 1)[:260, :130]
    codes = stored(noise(260, 130).values * 448, "F8_E4M3").values.astype(np.float32)
    codes[::128, ::128] = -448
    put_model({"a.weight": stored(codes * sizes)})
    assert "Activations stay floats" in report("--to fp8-block")
    assert read("out") == {"a.weight": stored(codes, "F8_E4M3"), "a.weight_scale": stored(peaks)}
    assert not squared_errors().any()


def peaks_of_nvfp4(first, second, **config):
    """The magnitude for which each layer's tensor scale was chosen, given each layer's own."""
    shards = ({f"{name}.weight": stored([[-peak] * 16]) for name, peak in each.items()} for each in (first, second))
    put_model(*shards, **config)
    out = convert("--to nvfp4")
    return {name: round(448 * 6 / out[f"{name}.weight_global_scale"].numbers[0], 3) for name in first | second}


def test_fused_layers_share_a_tensor_scale_across_shards():
    first = {"0.q_proj": 1, "0.o_proj": 2, "0.gate_proj": 8, "1.q_proj": 0}
    second = {"0.k_proj": 4, "0.v_proj": 1, "0.up_proj": 1}
    assert [*peaks_of_nvfp4(first, second).values()] == [4, 2, 8, 2688, 4, 4, 8]
    index = read_json(f"out/{INDEX}")
    assert len(index["weight_map"]) == 7 * 3 and index["metadata"] == {"total_size": 7 * (8 + 1 + 4)}
    assert all(name in read(f"out/{file}") for name, file in index["weight_map"].items())


@pytest.mark.parametrize(
    ("small", "large", "model_type", "peak"),
    [
        ("wq_a", "wkv", "deepseek_v4", 4),
        ("q_a_proj", "kv_a_proj_with_mqa", "deepseek_v3", 4),
        ("w3", "w1", "mixtral", 4),
        ("k_proj", "g_proj", "olmo_hybrid", 4),
        ("k_proj", "g_proj", "llama", 1),
    ],
)
def test_which_layers_are_fused_depends_on_the_model(small, large, model_type, peak):
    assert [*peaks_of_nvfp4({f"0.{small}": 1}, {f"0.{large}": 4}, model_type=model_type).values()] == [peak, 4]


@pytest.mark.parametrize("importance", ["", "--importance importance"])
@pytest.mark.parametrize(
    ("to", "shape"),
    [
        *((to, (21, 96)) for to in FOLDER_FORMATS),
        ("int4 --group-size 2 --zero-points", (21, 10)),
        ("int4 --group-size 2 --zero-points", (51, 6)),
        ("int8 --weights-only", (21, 37)),
        ("nf4", (131, 7)),
        ("nf4", (21, 64)),
        ("fp8-block", (260, 5)),
    ],
    ids=str,
)
def test_slabs_and_threads_leave_no_seam(monkeypatch, to, shape, importance):
    # The largest value is in the last slab, which is short.
    put_model({"a.weight": stored(noise(*shape).values * np.arange(shape[0])[:, None])})
    put("importance", {"a.weight": stored(np.arange(shape[1]))})
    whole = convert(f"--to {to} {importance} --threads 1"), convert("--to f32 --threads 1", "out", "back")
    monkeypatch.setattr("fewbits.models._pipeline.SLAB", 200)
    assert (convert(f"--to {to} {importance} --threads 3"), convert("--to f32 --threads 3", "out", "back")) == whole


def congruential(name, rows, columns, peak):
    """Knuth's MMIX generator."""
    state, values = fewbits.stream_of(name), []
    for _ in range(rows * columns):
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        signed = state - (state >> 63 << 64)
        values.append((abs(signed) >> 44) * (-1 if signed < 0 else 1) * 2**-19 * peak)
    return {name: stored(np.reshape(values, (rows, columns)))}


def test_the_files_are_the_same_on_every_machine():
    put_model(
        congruential("a.q_proj.weight", 20, 128, 1) | congruential("a.k_proj.weight", 4, 128, 0.25), dtype="bfloat16"
    )
    put("importance", {"a.q_proj.weight": stored(np.arange(128) ** 2 % 17)})
    hashes = []
    for to in FOLDER_FORMATS[:8]:
        report(f"--to {to} --importance importance")
        fnv = 14695981039346656037
        for byte in Path("out/model.safetensors").read_bytes():
            fnv = (fnv ^ byte) * 1099511628211 % 2**64
        hashes.append(fnv >> 32)
    assert hashes == [779749996, 3428554243, 1678670310, 2408329165, 480860916, 356494398, 1701515342, 2830730810]


@pytest.mark.parametrize(("to", "columns"), [*((to, 128) for to in FOLDER_FORMATS[:8]), ("nf4", 72)])
def test_importance_lowers_the_error_that_it_weighs(to, columns):
    importance = np.where(np.arange(columns) % 16, 0.001, 1)
    put("importance", {"model.a.weight": stored(importance)})
    put_model(matrices("a", shape=(64, columns)) | matrices("b", shape=(1, columns)))
    plain, plain_error = convert(f"--to {to}"), (squared_errors() * importance).sum()
    assert "1 of 2 layers" in report(f"--to {to} --importance importance")
    assert all(each == plain[name] for name, each in read("out").items() if name.startswith("b."))
    assert (squared_errors() * importance).sum() < 0.75 * plain_error


def test_importance_weighs_each_column_of_fp8_blocks():
    # Each tile has one column that counts, and a scale exists that makes it exact.
    values = noise(130, 140).values.copy()
    values[:, [5, 135]] = 0.87, 0.62
    importance = np.isin(np.arange(140), [5, 135])
    put("importance", {"a.weight": stored(importance)})
    put_model({"a.weight": stored(values)})
    report("--to fp8-block")
    plain = squared_errors()[:, importance]
    report("--to fp8-block --importance importance")
    assert (squared_errors()[:, importance].sum(0) < 0.5 * plain.sum(0)).all()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"a.weight": stored([1, 1, 1])}, "needs 2 floats"),
        ({"a.weight": stored([1, 1], "I32")}, "needs 2 floats"),
        ({"a.weight": stored([1, -1])}, "negative, NaN or infinite"),
        ({"a.weight": stored([1, math.nan])}, "negative, NaN or infinite"),
        ({"a.weight": stored([1, 1e300], "F64")}, "negative, NaN or infinite"),
        ({"b.weight": stored([1, 1])}, "no importance for any layer"),
        (b"GGUF\3\3\3\3\3\3\3\3", "'importance' is a GGUF file"),
    ],
)
def test_importance_that_does_not_suit_is_refused(content, words):
    put_model(matrices("a", shape=(2, 2)))
    put("importance", content)
    assert words in refusal("--to int8 --importance importance")


def test_floats_round_to_nearest_unless_asked_and_tied_weights_stay_equal():
    tied, ids = stored(np.full((2, 128), 1 + 2**-9)), stored([7], "I64")
    shards = {"embed.weight": tied, "ids": ids}, {"lm_head.weight": tied}
    put_model(*shards, dtype="float32", text_config={"torch_dtype": "float32"})
    out = convert()
    assert (set(out["embed.weight"].numbers), out["ids"]) == ({1}, ids)
    assert read_json("out/config.json") == {"dtype": "bfloat16", "text_config": {"torch_dtype": "bfloat16"}}
    out = convert("--rounding stochastic --seed 3")
    assert set(out["embed.weight"].numbers) == {1, 1 + 2**-7} and out["embed.weight"] == out["lm_head.weight"]
    assert convert("--seed 3") == out != convert("--seed 4")


@pytest.mark.parametrize("to", FOLDER_FORMATS)
def test_the_largest_f16_comes_back_finite_and_a_wide_bias_stays_wide(to):
    put_model({"a.weight": stored([[-65504] * 64], "F16"), "gate.bias": stored([7.001])})
    report(f"--to {to}")
    back = convert("--to f16", "out", "back")
    assert -math.inf < back["a.weight"].numbers[0] < -45000 and back["gate.bias"] == stored([7.001])


@pytest.mark.parametrize("to", ["bf16", "f32", "int8", "nvfp4"])
@pytest.mark.parametrize(("name", "shape"), [("norm.weight", (4,)), ("embed_tokens.weight", (2, 2))])
def test_nan_is_an_error_also_in_a_tensor_that_is_only_copied(to, name, shape):
    def put_with(value):
        put_model(matrices("a", dtype="BF16") | {name: stored(np.reshape([1, -math.inf, 1, value], shape), "BF16")})

    put_with(math.nan)
    assert f"tensor '{name}': element 3 is NaN" in refusal(f"--to {to}")
    assert convert(f"--to {to} --keep {name}")[name] == read("in")[name]
    put_with(1)
    assert convert(f"--to {to}")[name].numbers == [1, -math.inf, 1, 1]


@pytest.mark.parametrize("to", FOLDER_FORMATS)
def test_infinity_is_an_error_in_a_layer_that_is_quantized(to):
    put_model({"a.weight": stored([[1] * 37 + [math.inf] * 27], "BF16")})
    assert "tensor 'a.weight': element 37 is NaN or infinite" in refusal(f"--to {to}")


def test_does_not_write_over_a_tensor_of_the_model():
    put_model(matrices("a") | {"a.weight_shape": filled("I64", 2)})
    assert "tensor 'a.weight_shape'" in refusal("--to int4")


def test_a_file_of_very_many_tensors_becomes_several(monkeypatch):
    put_model(matrices(*"abc"))
    whole = convert("--to int8")
    monkeypatch.setattr("fewbits.models._folder.plan._MOST_TENSORS_IN_A_FILE", 2)
    assert convert("--to int8") == whole
    assert [*files_in("out")] == ["config.json", *(f"model-0000{k}-of-00002.safetensors" for k in (1, 2)), INDEX]
