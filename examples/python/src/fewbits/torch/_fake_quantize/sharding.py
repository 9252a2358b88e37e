"""Gives each rank a part of a DTensor that it can quantize alone, with the bits that one process would get."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard

from ..._errors import UnsupportedError
from ..._schemes import Scheme, is_given
from .._placements import describe, whole_of
from .groups import counts, extents
from .values import POSITION

# With any of these a rank would need its part of another array, so the ranks take the whole tensor.
_WHOLE_OPTIONS = "noise", "importance", "within"


def from_first_rank(key: Tensor, x: DTensor) -> Tensor:
    """The ranks of a mesh must share their noise, but their generators often differ. Each of them must call this."""
    mesh, coordinate = x.device_mesh, x.device_mesh.get_coordinate()
    own = (key * int(sum(coordinate) == 0)).to(mesh.device_type)
    return DTensor.from_local(own, mesh, [Partial()] * mesh.ndim, run_check=False).full_tensor()


def whole_scheme(scheme: Scheme) -> Scheme:
    """With plain tensors in place of any DTensors."""
    return replace(scheme, **{name: whole_of(each) for name, each in scheme._arrays().items()})


def _can_be_cut(array: Any, grid: list[int]) -> bool:
    """Any other shape is left for the library to judge, which must then see it whole."""
    if not isinstance(array, Tensor):
        return False
    lengths = [length for length in array.shape if length != 1]
    return lengths in ([length for length in grid if length != 1], [math.prod(grid)])


def _needs_whole(x: DTensor, scheme: Scheme, options: dict[str, Any]) -> bool:
    if any(options.get(name) is not None for name in _WHOLE_OPTIONS):
        return True
    if scheme.by.kind == "tensor" and is_given(scheme.scales):
        return False
    if not scheme.by.grid(x.shape):
        return True
    if not is_given(scheme.scales):
        return scheme._chooses_tensor_scale()
    return not all(_can_be_cut(each, counts(scheme.by, x.shape)) for each in scheme._parameters().values())


def _working_placements(x: DTensor, scheme: Scheme, options: dict[str, Any]) -> list[Placement]:
    """Those of `x`, but replicated where it is a partial sum or its shards would cut a group."""
    if any(type(each) is not Shard and not (each.is_replicate() or each.is_partial()) for each in x.placements):
        raise UnsupportedError("fewbits: fake_quantize takes no strided shard; pass full_tensor()")
    if _needs_whole(x, scheme, options):
        return [Replicate()] * x.device_mesh.ndim
    lengths = extents(scheme.by, x.ndim)

    def keeps_shards(d: int) -> bool:
        extent = lengths[d]
        if extent is None:
            return is_given(scheme.scales)
        ranks = math.prod([x.device_mesh.size(k) for k, each in enumerate(x.placements) if each.is_shard(d)])
        return extent == 1 or x.shape[d] % (extent * ranks) == 0

    return [each if each.is_shard() and keeps_shards(each.dim) else Replicate() for each in x.placements]


def _local_part(array: Any, x: DTensor, lengths: list[int | None], grid: list[int]) -> Any:
    """The parameters of this rank's groups. Ranks that share a group each have a part of its gradient."""
    if not isinstance(array, Tensor):
        return array
    mesh = x.device_mesh
    if not (isinstance(array, DTensor) and array.device_mesh == mesh and list(array.shape) == grid):
        array = DTensor.from_local(whole_of(array).reshape(grid), mesh, [Replicate()] * mesh.ndim, run_check=False)
    shares = [each.is_shard() and lengths[each.dim] is None for each in x.placements]
    placements = [Replicate() if shares[k] else each for k, each in enumerate(x.placements)]
    gradients = [Partial() if shares[k] else each for k, each in enumerate(x.placements)]
    return array.redistribute(mesh, placements).to_local(grad_placements=gradients)


def _local_scheme(scheme: Scheme, x: DTensor) -> Scheme:
    if not any(each.is_shard() for each in x.placements):
        return whole_scheme(scheme)
    lengths, grid = extents(scheme.by, x.ndim), counts(scheme.by, x.shape)
    arrays = {name: _local_part(each, x, lengths, grid) for name, each in scheme._parameters().items()}
    tensor_scale = _local_part(scheme.tensor_scale, x, [None] * x.ndim, [1])
    return replace(scheme, **arrays, tensor_scale=tensor_scale, code_book=whole_of(scheme.code_book))


class Part:
    """This rank's `values`, with the `scheme`, `options` and `position` to quantize them under."""

    def __init__(self, x: DTensor, scheme: Scheme, options: dict[str, Any]) -> None:
        self._given = x
        self._working = x.redistribute(x.device_mesh, _working_placements(x, scheme, options))
        self.values, self.scheme = self._working.to_local(), _local_scheme(scheme, self._working)
        self.options = {name: whole_of(value) for name, value in options.items()}
        self.position: dict[str, Any] = {}
        if any(each.is_shard() for each in self._working.placements):
            place = describe(self._working, x.device_mesh.get_coordinate())
            self.position = dict(zip(POSITION, (x.shape, *place), strict=True))

    def joined(self, values: Tensor) -> DTensor:
        """The ranks' results, placed as the input was, except that a partial sum is now replicated."""
        x, mesh = self._given, self._given.device_mesh
        strides = torch.empty(x.shape, device="meta").stride()
        y = DTensor.from_local(values, mesh, self._working.placements, run_check=False, shape=x.shape, stride=strides)
        return y.redistribute(mesh, [Replicate() if each.is_partial() else each for each in x.placements])
