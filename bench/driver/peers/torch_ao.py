"""torchao, eager and under torch.compile. It is imported only for its own jobs, since that takes seconds."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from ..work import Call, Work
from .pytorch import adam_tensors, input_of, output_of, tensor_of

Function = Callable[..., Any]


@cache
def functions() -> dict[tuple[str, str, str], Function]:
    from torchao.optim.adam import single_param_adam
    from torchao.optim.quant_utils import _fp32_to_bf16_sr
    from torchao.prototype.mx_formats.mx_tensor import to_dtype, to_mx
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize

    def round_into(x: torch.Tensor, out: torch.Tensor) -> None:
        out.copy_(_fp32_to_bf16_sr(x))

    def adamw(
        tensors: list[torch.Tensor], step: torch.Tensor, lr: torch.Tensor, settings: tuple[float, ...], stochastic: bool
    ) -> None:
        parameter, gradient, *moments = tensors
        single_param_adam(parameter, gradient, step, *moments, None, lr, *settings, True, stochastic)

    fp8, fp4 = torch.float8_e4m3fn, torch.float4_e2m1fn_x2
    # The scales are returned too, or the compiler would not store them.
    return {
        ("stochastic", "f32", "bf16"): round_into,
        ("adamw", "bf16", "bf16"): adamw,
        ("adamw_stochastic", "bf16", "bf16"): adamw,
        ("to_mx", "f32", "e4m3"): lambda x: to_mx(x, fp8, 32),
        ("to_mx", "f32", "e2m1"): lambda x: to_mx(x, fp4, 32),
        ("to_nvfp4", "f32", "e2m1"): lambda x: nvfp4_quantize(x),
        ("from_blocks", "e4m3", "f32"): lambda x, scales: to_dtype(x, scales, fp8, 32, torch.float32),
        ("from_blocks", "e2m1", "f32"): lambda x, scales: to_dtype(x, scales, fp4, 32, torch.float32),
    }


@cache
def compiled(function: Function) -> Function:
    return torch.compile(function, fullgraph=True)


def any_length(tensor: torch.Tensor) -> torch.Tensor:
    """Lets one compilation serve every size."""
    torch._dynamo.mark_dynamic(tensor, 0)
    return tensor


def arguments(work: Work) -> list[Any] | None:
    def in_rows(tensor: torch.Tensor) -> torch.Tensor:
        return any_length(tensor.view(work.count // 32, -1).detach())

    match work.job:
        case "stochastic", "f32", "bf16":
            return [any_length(each.view(-1).detach()) for each in (input_of(work), output_of(work))]
        case "adamw" | "adamw_stochastic", _, _:
            c = work.constants
            settings = tuple(c[name] for name in ("beta1", "beta2", "weight_decay", "epsilon"))
            scalars = [torch.tensor(float(c[name])) for name in ("step", "learning_rate")]
            tensors = [any_length(each.detach()) for each in adam_tensors(work)]
            return [tensors, *scalars, settings, work.operation == "adamw_stochastic"]
        case "to_mx" | "to_nvfp4", _, _:
            return [in_rows(input_of(work))]
        case "from_blocks", _, _ if work.scale_type == "e8m0":
            return [in_rows(input_of(work)), in_rows(tensor_of(work.scales(), "u8").view(torch.float8_e8m0fnu))]
    return None


def prepare(work: Work, compile_first: bool) -> Call | None:
    given = arguments(work)
    if given is None:
        return None
    function = functions()[work.job]
    call = partial(compiled(function) if compile_first else function, *given)
    return (lambda: call()[1]) if work.operation.startswith("to_") else call


PEERS = {"torchao": partial(prepare, compile_first=False), "torchao compiled": partial(prepare, compile_first=True)}
