"""torchao, eager and under torch.compile. It is imported only for its own workloads, since that takes seconds."""

import ctypes
import logging
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

from ..workload import Call, Workload
from .pytorch import adam_tensors, input_of, output_of, tensor_of

Function = Callable[..., Any]

# A failed compilation is reported in its row; its log is hundreds of lines.
logging.disable(logging.CRITICAL)


@cache
def functions() -> dict[tuple[str, str, str], Function]:
    from torchao.optim.adam import single_param_adam
    from torchao.optim.quant_utils import _fp32_to_bf16_sr
    from torchao.prototype.mx_formats.kernels import f4_unpacked_to_f32, unpack_uint4
    from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize

    def round_into(x: torch.Tensor, out: torch.Tensor) -> None:
        out.copy_(_fp32_to_bf16_sr(x))

    def adamw(
        tensors: list[torch.Tensor], step: torch.Tensor, lr: torch.Tensor, settings: tuple[float, ...], stochastic: bool
    ) -> None:
        parameter, gradient, *moments = tensors
        single_param_adam(parameter, gradient, step, *moments, None, lr, *settings, True, stochastic)

    def dequantize(x: torch.Tensor, scales: torch.Tensor, out: torch.Tensor) -> None:
        if scales.dtype == fp8:  # NVFP4Tensor.dequantize, without the tensor subclass
            out.copy_(f4_unpacked_to_f32(unpack_uint4(x)) * scales.float())
        else:
            out.copy_(to_dtype(x, scales, fp8 if x.dtype == fp8 else fp4, 32, out.dtype))

    fp8, fp4 = torch.float8_e4m3fn, torch.float4_e2m1fn_x2
    # The scales are returned too, or the compiler would not store them.
    to_blocks: dict[tuple[str, str], Function] = {
        ("to_mx", "e4m3"): lambda x: to_mx(x, fp8, 32),
        ("to_mx", "e2m1"): lambda x: to_mx(x, fp4, 32),
        ("to_nvfp4", "e2m1"): lambda x: nvfp4_quantize(x),
    }
    return {
        ("stochastic", "f32", "bf16"): round_into,
        ("adamw", "bf16", "bf16"): adamw,
        ("adamw_stochastic", "bf16", "bf16"): adamw,
        **{(name, value, code): each for (name, code), each in to_blocks.items() for value in ("f32", "bf16")},
        **{("from_blocks", code, value): dequantize for code in ("e4m3", "e2m1") for value in ("f32", "bf16")},
    }


@cache
def allow_vector_code() -> None:
    """conda-forge's PyTorch keeps SLEEF apart, where compiled code cannot see it, and then silently stays scalar."""
    from torch._inductor import config, cpu_vec_isa

    for library in Path(sys.prefix).glob("lib/libsleef.so*"):
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)
        config.cpp.vec_isa_ok = True
    if not cpu_vec_isa.pick_vec_isa():
        raise RuntimeError("torch.compile finds no vector instructions, so this would not be its best case")


@cache
def compiled(function: Function) -> Function:
    allow_vector_code()
    return torch.compile(function, fullgraph=True)


def any_length(tensor: torch.Tensor) -> torch.Tensor:
    """Lets one compilation serve every size."""
    torch._dynamo.mark_dynamic(tensor, 0)
    return tensor


def arguments(work: Workload) -> list[Any] | None:
    def in_blocks(tensor: torch.Tensor) -> torch.Tensor:
        return any_length(tensor.view(work.groups, -1).detach())

    match work.signature:
        case "stochastic", "f32", "bf16":
            return [any_length(each.view(-1).detach()) for each in (input_of(work), output_of(work))]
        case "adamw" | "adamw_stochastic", _, _:
            c = work.constants
            settings = tuple(c[name] for name in ("beta1", "beta2", "weight_decay", "epsilon"))
            scalars = [torch.tensor(float(c[name])) for name in ("step", "learning_rate")]
            tensors = [any_length(each.detach()) for each in adam_tensors(work)]
            return [tensors, *scalars, settings, work.operation == "adamw_stochastic"]
        case "to_mx" | "to_nvfp4", _, _:
            return [in_blocks(input_of(work))]
        case "from_blocks", _, _:
            scales = tensor_of(work.scales(), work.scale_type)
            return [in_blocks(each) for each in (input_of(work), scales, output_of(work))]
    return None


def prepare(work: Workload, compile_first: bool) -> Call | None:
    given = arguments(work)
    # The pinned torch.compile has no CPU type for the e8m0 scales that to_mx makes.
    if given is None or (compile_first and work.operation == "to_mx"):
        return None
    function = functions()[work.signature]
    call = partial(compiled(function) if compile_first else function, *given)
    return (lambda: call()[1]) if work.operation.startswith("to_") else call


PEERS = {"torchao": partial(prepare, compile_first=False), "torchao compiled": partial(prepare, compile_first=True)}
