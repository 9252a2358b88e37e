"""PyTorch: its own kernel where it has one ("PyTorch"), and in-place tensor operations ("PyTorch ops")."""

from functools import partial

import numpy as np
import torch

from ..results import NEAREST_ADAMW
from ..workload import Call, Workload, in_place

TYPES = {
    "f64": torch.float64,
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3": torch.float8_e4m3fn,
    "e5m2": torch.float8_e5m2,
    "i64": torch.int64,
    "i32": torch.int32,
    "i8": torch.int8,
    "u8": torch.uint8,
}
QUANTIZED = {"i8": torch.qint8, "u8": torch.quint8, "u4": torch.quint4x2}

torch.set_num_threads(1)
torch.set_grad_enabled(False)


def tensor_of(array: np.ndarray, type_name: str) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    return tensor.view(TYPES.get(type_name, tensor.dtype))


def input_of(work: Workload) -> torch.Tensor:
    return tensor_of(work.input(), work.in_type)


def output_of(work: Workload) -> torch.Tensor:
    return tensor_of(work.output(), work.out_type)


def adam_tensors(work: Workload) -> list[torch.Tensor]:
    """The parameter, the gradient and the two moments."""
    states = [tensor_of(each, work.out_type) for each in work.flat_output().reshape(3, -1)]
    return [states[0], input_of(work).view(-1), *states[1:]]


def as_channels(work: Workload) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, int] | None:
    """The input, scales, zero points and axis, if the groups can be seen as channels."""
    if work.group_rows == 1:
        x, axis = input_of(work).view(work.groups, -1), 0
    elif work.group_rows == work.rows:
        x, axis = input_of(work), 1
    else:
        return None
    return (
        x,
        torch.from_numpy(work.scales()).view(-1).double(),
        torch.from_numpy(work.zero_points()).view(-1).long(),
        axis,
    )


def quantize(work: Workload) -> Call | None:
    if work.is_flat:
        return partial(torch.quantize_per_tensor, input_of(work), work.scale, work.zero_point, QUANTIZED[work.out_type])
    channels = as_channels(work) if work.scales_address else None
    return partial(torch.quantize_per_channel, *channels, QUANTIZED[work.out_type]) if channels else None


def dequantize(work: Workload) -> Call | None:
    if work.is_flat:
        return torch._make_per_tensor_quantized_tensor(input_of(work), work.scale, work.zero_point).dequantize
    channels = as_channels(work)
    return torch._make_per_channel_quantized_tensor(*channels).dequantize if channels else None


def fused_adamw(work: Workload) -> Call:
    c = work.constants
    lists = [[each] for each in adam_tensors(work)]
    settings = {"lr": c["learning_rate"], "beta1": c["beta1"], "beta2": c["beta2"], "eps": c["epsilon"]}
    steps = [torch.tensor(float(c["step"]))]
    return in_place(
        torch._fused_adamw_,
        *lists,
        [],
        steps,
        **settings,
        weight_decay=c["weight_decay"],
        amsgrad=False,
        maximize=False,
    )


def prepare_kernel(work: Workload) -> Call | None:
    match work.signature:
        case "convert", source, target if {source, target} <= TYPES.keys():
            return in_place(output_of(work).copy_, input_of(work))
        case "quantize", "f32", "i8" | "u8" | "u4":
            return quantize(work)
        case "dequantize", "i8", "f32":
            return dequantize(work)
        case "dynamic", "f32", "u8":
            return partial(torch.quantize_per_tensor_dynamic, input_of(work), torch.quint8, False)
        case "choose", _, _:
            x = input_of(work)
            return lambda: np.array(torch._choose_qparams_per_tensor(x)[0], np.float32)
        case "fake_quantize", _, _:
            return partial(
                torch.fake_quantize_per_tensor_affine, input_of(work), work.scale, work.zero_point, -128, 127
            )
        case "normal", _, _:
            return in_place(output_of(work).normal_)
        case "uniform", _, _:
            return in_place(output_of(work).uniform_)
        case "truncated_normal", _, _:
            return in_place(torch.nn.init.trunc_normal_, output_of(work))
        case "adamw", _, _:
            return fused_adamw(work)
    return None


def prepare_operations(work: Workload) -> Call | None:
    operations = ("quantize", "dequantize", "dynamic")
    if work.operation not in operations or not {work.in_type, work.out_type} <= TYPES.keys():
        return None
    bands, runs = work.grid
    shape = (bands, work.group_rows, runs, work.group_cols)
    x, out = input_of(work).view(shape), output_of(work).view(shape)
    scales = torch.from_numpy(work.scales()).view(bands, 1, runs, 1)
    zero_points = torch.from_numpy(work.zero_points()).view(scales.shape).float()
    scratch = torch.empty(shape)
    magnitudes = scratch if work.in_type == "f32" else torch.empty_like(x)

    def to_fp8() -> None:
        if work.operation == "dynamic":
            torch.div(torch.abs(x, out=magnitudes).amax((1, 3), keepdim=True).float(), 448, out=scales)
        out.copy_(torch.mul(x, 1 / scales, out=scratch).clamp_(-448, 448))

    def to_int8() -> None:
        out.copy_(torch.mul(x, 1 / scales, out=scratch).round_().add_(zero_points).clamp_(-128, 127))

    def from_int8() -> None:
        out.copy_(x).sub_(zero_points).mul_(scales)

    calls = {
        ("quantize", "f32", "e4m3"): to_fp8,
        ("dynamic", "f32", "e4m3"): to_fp8,
        ("dynamic", "bf16", "e4m3"): to_fp8,
        ("quantize", "f32", "i8"): to_int8,
        ("dequantize", "i8", "f32"): from_int8,
    }
    return calls.get(work.signature)


def prepare_nearest_adamw(work: Workload) -> Call | None:
    """Its fused step cannot round stochastically, so it does less than the workload."""
    return fused_adamw(work) if work.operation == "adamw_stochastic" else None


PEERS = {"PyTorch": prepare_kernel, "PyTorch ops": prepare_operations, NEAREST_ADAMW: prepare_nearest_adamw}
