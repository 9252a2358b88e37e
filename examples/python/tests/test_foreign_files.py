"""Other tools' quantized tensors in a lone file: codes and scales are decoded together, or left untouched together."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from model_files import (
    convert,
    filled,
    in_empty_folder,  # noqa: F401
    put,
    read,
    refusal,
    report,
    stored,
)


def scales(*shape, value=3571.4):
    return stored(np.full(shape, value))


def fp8(*shape):
    return filled("F8_E4M3", *shape)


def layer(**entries):
    return {f"a.{name.replace('__', '.')}": each for name, each in entries.items()}


def decoded(entries):
    put("in", entries)
    assert "F32 (decoded)" in report("--to f32")
    ((name, out),) = read("out").items()
    assert out.shape == entries[name].shape
    return out.values


def assert_untouched(entries, options=""):
    """Beside an ordinary layer, which is still converted."""
    put("in", entries | {"other.weight": scales(2, 2)})
    for to, other in ("bf16", "other.weight"), ("int4", "other.weight.codes"):
        printed, out = report(f"--to {to} {options}"), read("out")
        assert out[other].dtype != "F32"
        for name, each in entries.items():
            assert out[name] == each, name
            assert re.search(rf"\n{name} .* kept \((quantized|scale|no scale)\)", printed), name


@pytest.mark.parametrize(
    ("dtype", "code", "name", "scale", "value"),
    [
        ("F8_E4M3", 0x7E, "weight_scale_inv", scales(1, 1, value=1e-4), 0.0448),
        ("F8_E4M3", 0x5D, "weight_scale", scales(value=0.0013), 0.0338),
        ("F8_E4M3", 0x5D, "scale_weight", scales(1, value=0.0013), 0.0338),
        ("F8_E4M3", 0x78, "weight_scale", filled("U8", 1, 1, byte=114), 0.03125),
        ("F8_E4M3", 0x78, "scale", filled("F8_E8M0", 1, 1, byte=114), 0.03125),
        ("F8_E5M2", 0x40, "weight_scale", stored([3], "BF16"), 6),
        ("F8_E4M3FNUZ", 0x48, "weight_scale", stored([3], "F16"), 6),
        ("F8_E5M2FNUZ", 0x44, "weight_scale", stored([3], "F64"), 6),
    ],
)
def test_applies_the_scale_under_each_of_its_names(dtype, code, name, scale, value):
    assert decoded(layer(weight=filled(dtype, 1, 1, byte=code), **{name: scale})).item() == pytest.approx(value)


@pytest.mark.parametrize("slab", [10, 1 << 20])
@pytest.mark.parametrize(
    ("shape", "grid", "tile"),
    [
        ((3, 5), (3,), (1, 5)),
        ((30, 300), (30, 1), (1, 300)),
        ((3, 5), (1, 5), (3, 1)),
        ((576, 200), (5, 2), (128, 128)),
        ((256, 256), (2, 2), (128, 128)),
        ((128, 320), (2, 5), (64, 64)),
        ((4, 256), (4, 2), (1, 128)),
        ((2, 500, 130), (2, 4, 2), (1, 128, 128)),
        ((3, 4, 5), (3,), (1, 4, 5)),
        ((3, 4, 5), (3, 4, 1), (1, 1, 5)),
        ((3, 4, 5), (3, 1, 5), (1, 4, 1)),
        ((2, 3, 2, 2), (2, 1, 1, 1), (1, 3, 2, 2)),
        ((6,), (2,), (3,)),
    ],
    ids=str,
)
def test_gives_each_code_the_scale_of_its_tile(monkeypatch, shape, grid, tile, slab):
    monkeypatch.setattr("fewbits.models._pipeline.SLAB", max(slab, math.prod(shape) // 20))
    values = decoded({"up": fp8(*shape), "up_scale_inv": stored(np.arange(math.prod(grid)).reshape(grid))})
    places = tuple(index // side for index, side in zip(np.indices(shape), tile, strict=True))
    assert np.array_equal(values, np.ravel_multi_index(places, (*grid, 1, 1)[: len(shape)]))


def test_reads_e8m0_blocks_of_32_with_a_short_last_one():
    values = decoded(layer(weight=fp8(2, 40), weight_scale=stored([[127, 128], [129, 130]], "U8")))
    assert values.tolist() == [[1] * 32 + [2] * 8, [4] * 32 + [8] * 8]


@pytest.mark.parametrize("to", ["bf16", "e4m3fn", "nvfp4"])
def test_quantizes_the_decoded_values_and_keeps_the_input_scale(to):
    put("in", layer(weight=fp8(2, 2, 40), weight_scale=scales(2, value=0.3), input_scale=scales(1), bias=scales(2)))
    assert convert("--to f32", out="plain")["a.input_scale"] == convert(f"--to {to}")["a.input_scale"] == scales(1)
    report(f"--to {to}", "plain", "expected")
    assert Path("out").read_bytes() == Path("expected").read_bytes()


@pytest.mark.parametrize("scale", [stored([math.nan]), stored([math.inf]), stored([255], "U8")])
def test_refuses_a_scale_that_is_not_finite(scale):
    put("in", layer(weight=fp8(2, 2), weight_scale=scale))
    assert "tensor 'a.weight': a scale is invalid" in refusal()


BYTES, WORDS, HALVES = filled("U8", 2, 8), filled("I32", 2, 8), filled("F16", 2, 2)
UNREADABLE = {
    "NVFP4": layer(
        weight_packed=BYTES, weight_scale=fp8(2, 1), weight_global_scale=scales(1), input_global_scale=scales(1)
    ),
    "int4": layer(weight_packed=WORDS, weight_scale=scales(2, 2), weight_shape=filled("I64", 2)),
    "ModelOpt": layer(weight=BYTES, weight_scale=fp8(2, 1), weight_scale_2=scales(1)),
    "MLX": layer(weight=filled("U32", 2, 8), scales=HALVES, biases=HALVES),
    "GPTQ": layer(qweight=WORDS, qzeros=filled("I32", 2, 1), scales=HALVES),
    "gpt-oss": layer(up_blocks=filled("U8", 2, 1, 16), up_scales=filled("U8", 2, 1)),
    "NF4": layer(weight=filled("BF16", 8, 1), weight__absmax=scales(1), weight__quant_map=scales(16)),
    "LLM.int8": layer(weight=filled("I8", 2, 2), SCB=scales(2)),
    "HQQ": layer(W_q=BYTES, scale=scales(2, 1), zero=scales(2, 1)),
    "EXL3": layer(trellis=filled("I16", 2, 2), suh=filled("F16", 2)),
}


@pytest.mark.parametrize("layout", UNREADABLE)
def test_leaves_layouts_that_it_cannot_decode_untouched(layout):
    assert_untouched(UNREADABLE[layout])


@pytest.mark.parametrize(
    ("shape", "parameters", "options"),
    [
        ((256, 512), layer(weight_scale=scales(4, 2)), ""),
        ((256, 512), layer(weight_scale=scales(8)), ""),
        ((256, 512), layer(weight_scale=scales(3, 3)), ""),
        ((200, 200), layer(weight_scale=scales(4, 4)), ""),  # 50, or 64?
        ((192, 192), layer(weight_scale=scales(2, 2)), ""),  # 96, or 128?
        ((192, 64), layer(weight_scale=scales(2, 1)), ""),
        ((128, 192), layer(weight_scale=scales(2, 3)), ""),  # 64, or 80?
        ((3, 200, 130), layer(weight_scale=scales(3, 2, 2)), ""),  # 128, or 112?
        ((128, 128), layer(weight_scale=filled("U8", 128, 4)), ""),  # in rows, or swizzled?
        ((256, 512), layer(weight_scale=filled("I32", 1)), ""),
        ((256, 512), layer(weight_scale=scales(2, 4), weight_zero_point=scales(2, 4)), ""),
        ((256, 512), layer(weight_scale=scales(2, 4), pre_quant_scale=scales(512)), ""),
        ((256, 512), layer(weight_scale=scales(2, 4)), "--keep a.weight"),
        ((256, 512), layer(weight_scale=scales(2, 4)), "--keep *_scale"),
        ((192, 192), layer(weight_scale=scales(2, 2)), "--plain-fp8"),
        ((2, 2), {"b.weight_scale_inv": scales(1, 1)}, ""),
        ((2, 2), {}, ""),
    ],
)
def test_leaves_fp8_untouched_if_anything_is_in_doubt(shape, parameters, options):
    assert_untouched(layer(weight=fp8(*shape)) | parameters, options)


@pytest.mark.parametrize(
    "name", ["weight_scale_inv", "weight_scale", "scale_weight", "scale", "scales", "biases", "input_scale"]
)
def test_leaves_a_scale_untouched_whose_weight_is_in_another_shard(name):
    assert_untouched({f"a.{name}": scales(2, 2)})


def test_converts_ordinary_tensors_with_such_names_and_plain_fp8_on_request():
    vectors = dict.fromkeys(("norm.scale", "block.layer_scale", "fc.biases", "logit_scale", "a.bias"), scales(2))
    put("in", vectors | {"fc.weights": scales(2, 2), "a.weight": fp8(2, 2)})
    assert "--plain-fp8 reads them" in report()
    assert [name for name, each in read("out").items() if each.dtype != "BF16"] == ["a.weight"]
    assert convert("--plain-fp8")["a.weight"] == stored(np.ones((2, 2)), "BF16")
