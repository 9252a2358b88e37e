"""8-bit moments: which parameters have them, how they lie on a mesh, and how they convert to and from floats.

A block never crosses a row, and a rank holds only whole blocks. So the state is the same on every mesh. Saved states
depend on the rule for rows.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Placement, Shard, zeros

from .._errors import Error, UnsupportedError
from .._training import MOMENT_BLOCK, dequantize_moments, moment_scales_shape, quantize_moments
from ._placements import copy_like, local_of, placed_like

# Not PyTorch's keys, under which its own Adam would take the codes for moments.
CODES = ("exp_avg_codes", "exp_avg_sq_codes", "moment_scales")
CODE_DTYPES = (torch.int8, torch.uint8, torch.float32)

# Under these, codes would save little.
_FEWEST_ELEMENTS = 4096
_SHORTEST_ROW = 64


@lru_cache(maxsize=1024)
def row_dimension(shape: torch.Size) -> int:
    """Where a row begins: it is the fewest last dimensions that fill a block, and never has the first."""
    return max((d for d in range(1, len(shape)) if math.prod(shape[d:]) >= MOMENT_BLOCK), default=1)


def as_rows(shape: torch.Size) -> torch.Size:
    first = row_dimension(shape)
    return torch.Size((*shape[:first], math.prod(shape[first:])))


@lru_cache(maxsize=1024)
def suits_codes(shape: torch.Size) -> bool:
    return len(shape) >= 2 and shape.numel() >= _FEWEST_ELEMENTS and as_rows(shape)[-1] >= _SHORTEST_ROW


@lru_cache(maxsize=1024)
def code_shapes(shape: torch.Size) -> tuple[tuple[int, ...], ...]:
    """For each of `CODES`."""
    return shape, shape, moment_scales_shape(as_rows(shape))


def check_codes(codes: Sequence[Tensor], shape: torch.Size) -> None:
    """For a parameter of `shape`."""
    for name, x, dtype, expected in zip(CODES, codes, CODE_DTYPES, code_shapes(shape), strict=True):
        if x.dtype != dtype or x.shape != expected:
            raise Error(
                f"fewbits: {name} is {x.dtype} of shape {tuple(x.shape)}, where a parameter of shape {tuple(shape)} "
                f"has {dtype} of shape {tuple(expected)}"
            )


def code_placements(parameter: DTensor) -> tuple[Placement, ...]:
    """The parameter's, unless they cut a block. The ranks that share a row then divide the rows among them."""
    first, given = row_dimension(parameter.shape), parameter.placements
    dimensions = [getattr(each, "dim", 0) for each in given]
    strided = {d for d, each in zip(dimensions, given, strict=True) if d > 0 and type(each) is not Shard}
    cuts = [k for k, d in enumerate(dimensions) if d >= first or d in strided]
    pieces = math.prod(map(parameter.device_mesh.size, cuts))
    is_even = all(given[k] == Shard(first) for k in cuts) and not strided and parameter.shape[first] % pieces == 0
    if pieces == 1 or (is_even and as_rows(parameter.shape)[-1] // pieces % MOMENT_BLOCK == 0):
        return given
    if type(given[cuts[-1]]) is not Shard:
        raise UnsupportedError(
            f"fewbits: 8-bit moments need whole rows, which PyTorch cannot gather from {given}; "
            "put this parameter in a group with moment_bits=16"
        )
    return tuple(Shard(0) if k in cuts else each for k, each in enumerate(given))


def new_codes(parameter: Tensor) -> list[Tensor]:
    """Contiguous zeros for each of `CODES`, which stand for moments of 0."""
    kinds = zip(code_shapes(parameter.shape), CODE_DTYPES, strict=True)
    if not isinstance(parameter, DTensor):
        return [torch.zeros(shape, dtype=dtype, device=parameter.device) for shape, dtype in kinds]
    mesh, placements = parameter.device_mesh, code_placements(parameter)
    made = (zeros(shape, dtype=dtype, device_mesh=mesh, placements=placements) for shape, dtype in kinds)
    return [x.to(parameter.device) for x in made]  # FSDP2 may keep a parameter off its mesh's device.


def _local_rows_on_cpu(x: Tensor) -> Tensor:
    return local_of(x).flatten(row_dimension(x.shape)).cpu()


def _fill_locally(tensors: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    for local, value in zip(map(local_of, tensors), values, strict=True):
        local.copy_(value.view(local.shape))


def encoded(parameter: Tensor, moments: Sequence[Tensor]) -> list[Tensor]:
    """The nearest codes for a parameter's two moments, which may lie on any mesh and device."""
    codes = new_codes(parameter)
    floats = [copy_like(codes[0], x, torch.float32) for x in moments]
    if local_of(codes[0]).numel():
        _fill_locally(codes, quantize_moments(*map(_local_rows_on_cpu, floats)))
    return codes


def decoded(parameter: Tensor, codes: Sequence[Tensor]) -> list[Tensor]:
    """The two moments in fp32, placed like the parameter. `codes` are placed as `new_codes` does."""
    moments = [torch.empty_like(codes[0], dtype=torch.float32) for _ in range(2)]
    if local_of(codes[0]).numel():
        first, second = map(_local_rows_on_cpu, codes[:2])
        _fill_locally(moments, dequantize_moments(first, second, local_of(codes[2]).cpu()))
    return [placed_like(parameter, x) for x in moments]
