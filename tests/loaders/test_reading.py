"""What other tools write, we decode as they do."""

import bitsandbytes
import pytest
import torch
from compressed_tensors import ModelCompressor
from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
from compressed_tensors.quantization.utils import calculate_qparams
from folders import convert, load, outputs, rewrite, tensors_of
from transformers import BitsAndBytesConfig, FineGrainedFP8Config
from transformers.integrations.mxfp4 import FP4_VALUES, convert_moe_packed_tensors
from zoo import make

LLAMA = "LlamaForCausalLM"


def assert_decodes_to(folder, expected):
    convert(folder / "in", "bf16", folder / "out")
    torch.testing.assert_close(load(LLAMA, folder / "out").state_dict(), expected, atol=0, rtol=0)


def own_weights(model):
    outputs(model)
    return {name: model.state_dict()[name] for name in make(LLAMA).state_dict()}


def linear_weights(tensors):
    return [name for name in tensors if name.endswith("_proj.weight")]


def calibrate(layer):
    arguments, weight = layer.quantization_scheme.weights, layer.weight.data
    rows, columns = arguments.block_structure or (1, arguments.group_size or weight.shape[1])
    if arguments.strategy == "tensor":
        rows = len(weight)
    tiles = weight.view(len(weight) // rows, rows, -1, columns)
    whole = None
    if hasattr(layer, "weight_global_scale"):
        whole = layer.weight_global_scale.data.copy_(448 * 6 / weight.abs().max().float())
    scales, zero_points = calculate_qparams(tiles.amin((1, 3)), tiles.amax((1, 3)), arguments, whole)
    layer.weight_scale.data.copy_(scales.view_as(layer.weight_scale))
    layer.weight_zero_point.data.copy_(zero_points.view_as(layer.weight_zero_point))


def group(bits, kind, strategy, activations=False, **more):
    weights = {"num_bits": bits, "type": kind, "strategy": strategy, **more}
    inputs = {"num_bits": 8, "type": kind, "strategy": "token", "dynamic": True} if activations else None
    return {"targets": ["Linear"], "weights": weights, "input_activations": inputs}


@pytest.mark.parametrize(
    "scheme",
    [
        *["W8A8", "FP8_DYNAMIC", "NVFP4A16", "MXFP4A16", "MXFP8A16"],
        group(8, "int", "channel", activations=True, symmetric=False),
        group(8, "int", "tensor", activations=True),
        group(8, "int", "channel"),
        group(8, "int", "group", group_size=32, symmetric=False),
        group(4, "int", "group", group_size=32),
        group(4, "int", "group", group_size=16, symmetric=False),
        group(2, "int", "group", group_size=16, symmetric=False),
        group(8, "float", "tensor", activations=True),
        group(8, "float", "block", activations=True, block_structure=[16, 64]),
    ],
    ids=str,
)
def test_compressed_tensors(scheme, tmp_path):
    model = make(LLAMA)
    groups = {scheme: ["Linear"]} if isinstance(scheme, str) else {"group_0": scheme}
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    for layer in model.modules():
        if hasattr(layer, "weight_scale"):
            calibrate(layer)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(tmp_path / "in", max_shard_size="5KB")
    compressor.update_config(tmp_path / "in")
    assert_decodes_to(tmp_path, own_weights(load(LLAMA, tmp_path / "in")))


@pytest.mark.parametrize("kind", ["nf4", "fp4"])
@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("storage", ["uint8", "bfloat16", "float32"])
def test_bitsandbytes(kind, is_nested, storage, tmp_path):
    make(LLAMA, intermediate_size=326).save_pretrained(tmp_path / "floats")
    settings = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type=kind, bnb_4bit_use_double_quant=is_nested, bnb_4bit_quant_storage=storage
    )
    model = load(LLAMA, tmp_path / "floats", quantization_config=settings)
    model.save_pretrained(tmp_path / "in")
    expected = load(LLAMA, tmp_path / "floats").state_dict()
    for name in linear_weights(expected):
        weight = model.get_parameter(name)
        expected[name] = bitsandbytes.functional.dequantize_4bit(weight.data, weight.quant_state)
    assert_decodes_to(tmp_path, expected)


def test_deepseeks_fp8(tmp_path):
    make(LLAMA).save_pretrained(tmp_path / "in")
    tensors = tensors_of(tmp_path / "in")
    for name in linear_weights(tensors):
        rows, columns = tensors[name].shape
        tensors[name] = (100 * torch.randn(rows, columns)).clamp(-448, 448).to(torch.float8_e4m3fn)
        tensors[f"{name}_scale_inv"] = torch.rand(rows // 32, columns // 32) / 1000
    rewrite(tmp_path / "in", tensors, {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [32, 32]})
    loaded = load(LLAMA, tmp_path / "in", quantization_config=FineGrainedFP8Config(dequantize=True))
    assert_decodes_to(tmp_path, own_weights(loaded))


def test_modelopts_nvfp4(tmp_path):
    """ModelOpt needs a GPU, so its formula stands in for it."""
    expected = make(LLAMA).state_dict()
    make(LLAMA).save_pretrained(tmp_path / "in")
    tensors = tensors_of(tmp_path / "in")
    for name in linear_weights(expected):
        codes = torch.randint(16, expected[name].shape, dtype=torch.uint8)
        scales = (448 * torch.rand(len(codes), codes.shape[1] // 16)).to(torch.float8_e4m3fn)
        whole = torch.rand(()) / 1e4
        tensors |= {name: codes[:, ::2] | codes[:, 1::2] << 4, f"{name}_scale": scales, f"{name}_scale_2": whole}
        tensors[name.replace("weight", "input_scale")] = torch.rand(())
        values = torch.tensor(FP4_VALUES)[codes.long()]
        expected[name] = (values * (scales.float() * whole).repeat_interleave(16, 1)).bfloat16()
    rewrite(tmp_path / "in", tensors, {"quant_method": "modelopt", "quant_algo": "NVFP4"})
    assert_decodes_to(tmp_path, expected)


def test_gpt_oss(tmp_path):
    model = make("GptOssForCausalLM")
    model.save_pretrained(tmp_path / "in")
    expected, tensors = model.state_dict(), tensors_of(tmp_path / "in")
    for name in [name for name in tensors if name.endswith("_proj")]:
        experts, inputs, columns = tensors.pop(name).shape
        blocks = torch.randint(256, (experts, columns, inputs // 32, 16), dtype=torch.uint8)
        scales = torch.randint(110, 125, blocks.shape[:-1], dtype=torch.uint8)
        tensors |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        expected[name] = convert_moe_packed_tensors(blocks, scales)
    rewrite(tmp_path / "in", tensors, {"quant_method": "mxfp4", "modules_to_not_convert": ["lm_head"]})
    convert(tmp_path / "in", "bf16", tmp_path / "out")
    torch.testing.assert_close(load("GptOssForCausalLM", tmp_path / "out").state_dict(), expected, atol=0, rtol=0)
