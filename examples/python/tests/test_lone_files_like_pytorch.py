"""Converted files, opened by the package safetensors and compared with PyTorch bit for bit."""

from pathlib import Path

import layout_reader
import pytest
import torch
import torch.ao.quantization.fx._decomposed  # registers the quantized_decomposed operators
from model_files import COMPAT, FILE_FORMATS, in_empty_folder, noise, put, report, stored  # noqa: F401
from safetensors.torch import load_file


@pytest.fixture
def original():
    """The tensors of `in`."""
    steep = stored(noise(9, 200).values ** 9 * 100)  # down to the subnormals of fp8 and fp16
    matrices = {"steep": steep, "stack": noise(2, 3, 37, dtype="BF16"), "conv": noise(4, 3, 5, 5, dtype="F16")}
    put("in", matrices | {"bias": noise(9), "ids": stored([[-5, 2**31 - 1]], "I64")})
    return load_file("in")


def converted(options, source="in", out="out"):
    report(f"{options} --round-all", source, out)
    return load_file(out)


def assert_same(ours, expected):
    assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
    assert torch.equal(ours.view(torch.uint8), expected.view(torch.uint8))


@pytest.mark.parametrize(("to", "dtype"), [("bf16", torch.bfloat16), ("f16", torch.float16)])
def test_nearest_is_pytorchs_cast(original, to, dtype):
    ours = converted(f"--to {to}")
    for name, x in original.items():
        assert_same(ours[name], x.to(dtype) if x.is_floating_point() else x.int())


def test_stochastic_bf16_is_one_of_the_two_neighbours(original):
    ours = converted("--rounding stochastic")
    for name in original.keys() - {"ids"}:
        bits, rounded = original[name].float().view(torch.int32), ours[name].view(torch.int16)
        assert ((rounded == bits >> 16) | (rounded == (bits + 0xFFFF) >> 16)).all()
    assert not torch.equal(ours["steep"], original["steep"].bfloat16())


@pytest.mark.parametrize("to", FILE_FORMATS[:5])
def test_codes_are_pytorchs_for_the_same_scales(original, to):
    ours = converted(f"--to {to}")
    for name in "steep", "stack", "conv":
        scales = ours[f"{name}.scales"]
        rows = original[name].float().reshape(len(scales), -1)
        if to == "int8":
            zeros = torch.zeros(len(scales), dtype=torch.int64)
            quantize = torch.ops.quantized_decomposed.quantize_per_channel
            expected = quantize(rows, scales[:, 0], zeros, 0, -127, 127, torch.int8)
        else:
            largest = torch.finfo(dtype := getattr(torch, f"float8_{to}")).max
            expected = (rows * scales.reciprocal()).clamp(-largest, largest).to(dtype)
        assert_same(ours[f"{name}.codes"], expected.reshape(original[name].shape))


@pytest.mark.parametrize("to", FILE_FORMATS)
def test_reads_back_as_the_manual_says(original, to):
    report(f"--to {to}")
    ours, expected = converted("--to f32", "out", "back"), layout_reader.load(Path("out"))
    assert ours.keys() == expected.keys() == original.keys()
    for name, x in expected.items():
        assert_same(ours[name], x)


@pytest.mark.parametrize("name", ["version_1", "version_1_stacks", "version_2", "version_3"])
def test_the_released_layouts_are_as_the_manual_says(name):
    decoded = layout_reader.load(COMPAT / f"safetensors_layouts/{name}.safetensors")
    for tensor, expected in load_file(COMPAT / f"safetensors_layouts/{name}_decoded.safetensors").items():
        assert_same(decoded[tensor].float(), expected)
