"""What becomes of the tensors of a lone safetensors file."""

import json
import math
from pathlib import Path

import fewbits
import numpy as np
import pytest
from model_files import (
    COMPAT,
    FILE_FORMATS,
    Stored,
    convert,
    file_of,
    filled,
    header_of,
    in_empty_folder,  # noqa: F401
    metadata_of,
    noise,
    put,
    read,
    refusal,
    report,
    small_slabs,  # noqa: F401
    stored,
)

LAYOUTS = COMPAT / "safetensors_layouts"


def same_files(first, second):
    return Path(first).read_bytes() == Path(second).read_bytes()


def records_of(path):
    return json.loads(metadata_of(path)["fewbits.quantized"])


@pytest.mark.parametrize("to", ["bf16", "int4"])
def test_passes_through_what_it_does_not_convert(to):
    entries = {
        **{"scalar": filled("F64"), "empty": filled("F32", 0, 3), "mask": filled("BOOL", 1, 3, byte=1)},
        **{"complex": filled("C64", 1, 1), "packed": Stored("F4", (2, 3), b"xyz"), "head.w": filled("F32", 1, 1)},
        **{"q": filled("I8", 1, 2), "q_scale": filled("F32", 1, 1), "six": Stored("F6_E2M3", (4,), b"xyz")},
    }
    metadata = {"format": "pt", "note": 'caf\u00e9 "quoted"'}
    put("in", file_of(entries, metadata))
    assert convert(f"--to {to} --keep head.*") == entries
    assert metadata_of("out") == metadata


def test_aligns_every_entry():
    put("in", {"a": filled("U8", 3), "b": filled("F16"), "c": filled("F64"), "d": noise(3, 3)})
    entries, (header, start) = convert("--to int4"), header_of("out")
    assert start % 8 == 0
    for name, each in entries.items():
        assert header[name]["data_offsets"][0] % each.values.itemsize == 0, name


def test_narrows_64_bit_tensors():
    put("in", {"i": stored([-(2**31), 7], "I64"), "u": stored([2**32 - 1], "U64"), "f": stored([1.003906251], "F64")})
    expected = {"i": stored([-(2**31), 7], "I32"), "u": stored([2**32 - 1], "U32"), "f": stored([1.00390625])}
    assert convert("--to int8") == expected
    # Going through fp32 would make it a tie, and give 1.
    assert convert()["f"] == stored([1 + 2**-7], "BF16")


@pytest.mark.usefixtures("small_slabs")
def test_names_the_element_that_does_not_fit_in_a_later_slab():
    put("in", {"ids": stored([0] * 257 + [2**63 - 1], "I64"), "w": stored([0] * 257 + [1e6])})
    assert "'ids': element 257 is too large" in refusal()
    assert "'w': element 257 is too large" in refusal("--to f16 --keep ids")
    out = convert("--to f16 --saturate")
    assert (out["ids"].numbers[-1], out["w"].numbers[-1]) == (2**31 - 1, 65504)


@pytest.mark.usefixtures("small_slabs")
@pytest.mark.parametrize("dtype", ["F64", "F32", "BF16", "F16"])
@pytest.mark.parametrize("to", ["f32", "bf16", "f16", "int8", "int4", "mxfp4", "nvfp4"])
def test_nan_is_an_error_in_any_tensor_that_is_not_kept(to, dtype):
    for shape in (1101, 2), (2202,):
        put("in", {"w": stored(np.reshape([0] * 2201 + [math.nan], shape), dtype)})
        assert "tensor 'w': element 2201 is NaN" in refusal(f"--to {to}")
        assert convert(f"--to {to} --keep w") == read("in")


@pytest.mark.parametrize("dtype", ["F64", "F32", "BF16", "F16"])
def test_infinity_is_allowed_where_nothing_is_quantized(dtype):
    put("in", {"mask": stored([[0, -math.inf]], dtype), "bias": stored([math.inf], dtype)})
    for to in "f32", "bf16", "f16", "bf16 --seed 1":
        out = convert(f"--to {to}")
        assert (out["mask"].numbers, out["bias"].numbers) == ([0, -math.inf], [math.inf])
    assert "'mask': element 1 is NaN or infinite" in refusal("--to int8")
    assert convert("--to int8 --keep mask")["bias"].numbers == [math.inf]
    put("in", {"mask": stored([-math.inf, math.nan], dtype)})
    assert "'mask': element 1 is NaN" in refusal()


@pytest.mark.usefixtures("small_slabs")
@pytest.mark.parametrize(("options", "seed"), [("", None), ("--seed 42", 42), ("--rounding stochastic", 0)])
@pytest.mark.parametrize(("to", "dtype"), [("bf16", "bfloat16"), ("f16", "float16")])
def test_rounds_as_one_call_on_the_tensor_would(options, seed, to, dtype):
    put("in", {"w": (tensor := noise(517))})
    draws = None if seed is None else fewbits.Stochastic(seed, fewbits.stream_of("w"))
    expected = fewbits.convert(tensor.values, dtype, stochastic=draws)
    assert convert(f"--to {to} {options} --threads 3")["w"].data == expected.tobytes()


def test_keeps_tied_weights_equal():
    embedding = noise(3, 400)
    put("alone", {"embed_tokens": embedding})
    other = embedding._replace(data=embedding.data[:-4] + bytes(4))
    put("in", {"lm_head": embedding, "embed_tokens": embedding, "other": other})
    out = convert("--seed 0")
    assert out["lm_head"] == out["embed_tokens"] == convert("--seed 0", "alone")["embed_tokens"]
    assert out["other"].data[:500] != out["embed_tokens"].data[:500]


@pytest.mark.parametrize("to", ["bf16", "f16", "int8"])
def test_keeps_the_few_fp32_tensors_of_a_16_bit_model(to):
    wide = {"gate.e_score_correction_bias": stored(7 + np.arange(256) / 1000), "mixer.A_log": noise(2, 2)}
    put("in", wide | {"w": filled("BF16", 10, 100)})
    printed = report(f"--to {to}")
    assert wide.items() <= read("out").items()
    assert "correction_bias [256] F32 kept (fp32)" in printed and "--round-all converts it" in printed
    assert {each.dtype for each in convert("--round-all").values()} == {"BF16"}
    # So many fp32 weights are a part of the model, and no exception.
    put("in", wide | {"w": filled("BF16", 10, 10)})
    assert convert()["mixer.A_log"].dtype == "BF16"


def test_keeps_a_layer_by_its_name():
    put("in", {name: noise(2, 2) for name in ("model.lm_head.weight", "model.lm_head.bias", "my_lm_head.weight")})
    assert [name for name, each in convert("--keep lm_head").items() if each.dtype == "BF16"] == ["my_lm_head.weight"]


def test_gives_each_row_of_a_stack_its_own_scale():
    sizes = np.where(np.arange(8) == 0, 300, 1)[:, None]
    put("in", {"experts": (stack := stored(noise(4, 8, 128).values * sizes))})
    report("--to int8")
    assert (abs(convert("--to f32", "out", "back")["experts"].values - stack.values) <= 0.004 * sizes).all()


@pytest.mark.parametrize(
    ("name", "shape", "rows"),
    [
        ("position_embeddings", (1, 137, 32), 137),
        ("pos_embed", (1, 4, 4, 64), 16),
        ("stem.weight", (8, 80, 3), 8),
        ("pos_conv.weight", (8, 4, 128), 8),
        ("patch.weight", (8, 3, 32, 32), 8),
    ],
)
def test_tells_stacks_from_convolutions(name, shape, rows):
    put("in", {name: noise(*shape)})
    assert convert("--to int8")[f"{name}.scales"].shape == (rows, 1)
    assert records_of("out")[name].get("rows") == (None if rows == shape[0] else rows)


def test_writes_int8_per_channel():
    put("in", {"w": stored([[[127, -2.5, 3.5]], [[0, -254, 5]]])})
    expected = {"w.codes": stored([[[127, -2, 4]], [[0, -127, 2]]], "I8"), "w.scales": stored([[1], [2]])}
    assert convert("--to int8") == expected
    records = '{"w":{"codes":"w.codes","format":"int8","group_size":3,"scales":"w.scales","shape":[2,1,3]}}'
    assert metadata_of("out") == {"fewbits.format_version": "3", "fewbits.quantized": records}


def test_writes_grouped_int4_with_rows_padded_to_bytes():
    put("in", {"w": stored([[-1, 14, 30], [0, 0, -15]])})
    assert convert("--to int4 --group-size 2") == {
        "w.codes": stored([[0xF0, 0x0F], [0, 0]], "U8"),
        "w.scales": stored([[1, 2], [1, 1]]),
        "w.zero_points": stored([[1, 0], [0, 15]], "U8"),
    }


def test_reads_fp16_and_plain_fp8():
    codes = {"F16": "003C00C0", "BF16": "803F00C0", "F8_E4M3": "38C0", "F8_E5M2": "3CC0"}
    codes |= {"F8_E4M3FNUZ": "40C8", "F8_E5M2FNUZ": "40C4"}
    put("in", {dtype: Stored(dtype, (2,), bytes.fromhex(text)) for dtype, text in codes.items()})
    assert convert("--to fp16 --plain-fp8") == dict.fromkeys(codes, stored([1, -2], "F16"))


LARGEST_ERRORS = {"f32": 0, "f16": 2**-12, "bf16": 2**-9} | dict(
    zip(FILE_FORMATS, (0.004, 0.04, 0.04, 0.08, 0.08, 0.125, 0.125, 0.0625, 0.125, 0.18, 0.25, 0.07, 0.34), strict=True)
)


@pytest.mark.parametrize("to", LARGEST_ERRORS)
def test_decodes_to_within_its_step_and_converts_to_itself_unchanged(to):
    # Odd rows, short last groups, and some of zeros.
    values = noise(21, 3, 47).values * (np.arange(21) < 16)[:, None, None]
    put("in", {"conv": stored(values), "stack": stored(values)})
    assert ("conv" in convert(f"--to {to}", out="once")) == (to not in FILE_FORMATS)
    report(f"--to {to}", "once", "twice")
    assert same_files("once", "twice")
    back = convert("--to f32", "once", "back")
    assert back.keys() == {"conv", "stack"} and metadata_of("back") == {}
    for each in back.values():
        assert each.shape == values.shape and abs(each.values - values).max() <= LARGEST_ERRORS[to]


@pytest.mark.parametrize("to", [*LARGEST_ERRORS, "int4 --group-size 10", "nvfp4 --importance importance"])
def test_slabs_and_threads_leave_no_seam(to, request):
    # The largest value is in the last slab, which is short.
    put("in", {"w": stored(noise(23, 47).values * np.arange(23)[:, None]), "long": noise(3, 301, dtype="BF16")})
    put("importance", {"w": stored(np.arange(47))})
    whole = convert(f"--to {to} --threads 1"), convert("--to f32 --threads 1", "out", "back")
    request.getfixturevalue("small_slabs")
    assert (convert(f"--to {to} --threads 3"), convert("--to f32 --threads 3", "out", "back")) == whole


def test_importance_lowers_the_error_that_it_weighs():
    importance = np.where(np.arange(128) % 16, 0.001, 1)
    put("importance", {"w": stored(importance)})
    put("in", {"w": noise(16, 128)})

    def error(options):
        report(f"--to int4 {options}")
        return ((convert("--to f32", "out", "back")["w"].values - noise(16, 128).values) ** 2 * importance).sum()

    assert error("--importance importance") < 0.75 * error("")


def test_converts_a_converted_file_as_it_would_its_decoded_values():
    put("in", {"w": noise(4, 50)})
    report("--to int4", "in", "int4")
    report("--to f32", "int4", "decoded")
    report("--to int8", "decoded", "expected")
    report("--to int8", "int4", "direct")
    assert same_files("direct", "expected")


def test_steps_around_names_that_are_taken():
    entries = {"w": stored([[254]]), "w.scales": stored([[508]]), "w.scales_2": filled("U8", 1), "w.codes": noise(1)}
    put("in", entries)
    out = convert("--to int8")
    assert (out["w.codes_2"].numbers, out["w.scales_3"].numbers) == ([127], [2])
    assert convert("--to f32", "out", "back") == entries


# Never rewrite these files. Each tensor is named after its format, and was made from sin(1.7 i + 1).
@pytest.mark.parametrize("name", ["version_1", "version_1_stacks", "version_2", "version_3"])
def test_opens_every_released_layout(name):
    put("old", (LAYOUTS / f"{name}.safetensors").read_bytes())
    decoded, expected = convert("--to f32", "old"), LAYOUTS / f"{name}_decoded.safetensors"
    assert decoded == read(expected) and len(decoded) >= 2
    assert name == "version_1" or same_files("out", expected)


def test_still_writes_the_newest_layout():
    released = read(LAYOUTS / "version_3.safetensors")
    for name, record in records_of(LAYOUTS / "version_3.safetensors").items():
        put("in", {name: stored(np.sin(1.7 * np.arange(2 * 3 * 37) + 1).reshape(2, 3, 37))})
        assert convert(f"--to {name}").items() <= released.items()
        assert records_of("out") == {name: record}


def test_requantizes_the_stacks_of_version_1_but_not_to_their_own_format():
    put("old", (LAYOUTS / "version_1_stacks.safetensors").read_bytes())
    put("decoded", (LAYOUTS / "version_1_stacks_decoded.safetensors").read_bytes())
    direct = convert("--to int4", "old", "direct")
    assert direct["int8.codes"] == convert("--to int4", "decoded")["int8.codes"]
    assert direct["int4.codes"] == read("old")["int4"] and "int4" not in direct
