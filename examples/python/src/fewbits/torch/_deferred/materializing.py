"""Gives deferred tensors their memory and their values."""

from typing import TypeAlias, TypeVar

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from ..._errors import Error, UnsupportedError
from ..._numbers import seed_number
from ..._options import Within
from .._interrupts import holding_interrupts
from .._placements import REPLICATED, describe, shard_of
from .constructing import ELSEWHERE
from .draws import Draw, Source
from .evaluation import depends_on_seed, evaluate_into, really
from .names import deferred_parts, give_names, have_clashing_names, named_tensors, note_sharing
from .nodes import Context, ancestors
from .operands import on_meta
from .storage import content_of, on_storage, read, record_of, region_of
from .tensor import Deferred, become, is_constructing

_Module = TypeVar("_Module", bound=nn.Module)
_Device: TypeAlias = torch.device | str | int | None


def is_deferred(item: Tensor | nn.Module) -> bool:
    """Whether the tensor, or any tensor of the module, has yet to be materialized."""
    tensors = named_tensors(item).values() if isinstance(item, nn.Module) else [item]
    return any(map(deferred_parts, tensors))


def is_random(tensor: Tensor) -> bool:
    """Whether `tensor` is deferred, and its values will depend on the seed."""
    _check_kind(tensor, Tensor)
    nodes = [read(part) for part in deferred_parts(tensor)]
    # Of a DTensor it is asked for the whole tensor, of which this rank's elements may all be constant.
    return any(node.may_be_random if isinstance(tensor, DTensor) else depends_on_seed(node) for node in nodes)


def _shards_so_far(x: DTensor, coordinate: list[int]) -> dict[tuple[int, ...], Within]:
    """By their shapes. FSDP2 shards a tensor again by putting its dimensions of the mesh in front."""
    mesh_shape, pairs, rank = describe(x, coordinate)
    shards = (shard_of(x.shape, mesh_shape, [REPLICATED, 1] * k + pairs[2 * k :], rank) for k in range(len(mesh_shape)))
    return {shard.shape: shard.boxes[0].within for shard in shards if len(shard.boxes) == 1}


def _drawn_on_shard(x: Tensor, local: Deferred) -> dict[Source, Within]:
    """Where in the whole tensor lies each draw that was made after sharding.

    A shard is cut from a node with all of the tensor's elements, so earlier draws are reached only through that node.
    """
    coordinate = x.device_mesh.get_coordinate() if isinstance(x, DTensor) else None
    if coordinate is None or not local.numel():
        return {}
    places = {}
    for node in ancestors(read(local), smaller_than=x.numel()):
        if node.source is not None:
            shards = _shards_so_far(x, coordinate)
            if not isinstance(node, Draw) or node.shape not in shards:
                raise Error(f"{node.source.operation} was applied to its shard alone. Do that before sharding")
            places[node.source] = shards[node.shape]
    return places


def _device_for(x: Tensor, part: Deferred, device: _Device) -> torch.device:
    wanted = part.device if device is None else torch.device(device)
    if part is x:
        return wanted
    if wanted.type != part.device.type or wanted.index not in (None, part.device.index):
        raise Error(f"it is a {type(x).__name__} on {part.device}, and so cannot go to {wanted}")
    return part.device


def _values(x: Deferred, context: Context, device: torch.device) -> Tensor:
    """Only the elements of `x`, unless other tensors need the rest of its storage."""
    record, content = record_of(x), content_of(x)
    if record.real is None:
        if not record.is_shared and not (x.numel() == content.numel and region_of(x).is_dense()):
            return evaluate_into(torch.empty_like(on_meta(x), device=device), read(x), context)
        record.real = evaluate_into(torch.empty(content.shape, dtype=x.dtype, device=device), content, context)
    return on_storage(record.real.untyped_storage(), x)


def _refuse_gradient(name: str, x: Tensor) -> None:
    def refuse(_: Tensor) -> None:
        raise UnsupportedError(
            f"fewbits: {name} was computed from parameters while they were deferred, and cannot pass a gradient to "
            "them. Compute it in forward, or detach it"
        )

    x.register_hook(torch.utils.hooks.unserializable_hook(refuse))


def _materialize(name: str, x: Tensor, seed: int, device: _Device) -> None:
    for part in deferred_parts(x):
        is_computed, gradient = not part.is_leaf, part.grad if part.is_leaf else None
        try:
            with really():
                real = _values(part, Context(seed, _drawn_on_shard(x, part)), _device_for(x, part, device))
        except Error as error:
            cause = str(error).removeprefix("fewbits: ")
            raise Error(f"fewbits: {name} cannot be materialized: {cause}") from error
        with holding_interrupts():
            record_of(part).is_materialized = True
            become(part, real)
            if is_computed and part is x:
                _refuse_gradient(name, part)
            if gradient is not None:
                _materialize(f"{name}.grad", gradient, seed, device)
                part.grad = gradient


def _check_kind(item: object, kind: type) -> None:
    if not isinstance(item, kind):
        raise UnsupportedError(f"fewbits: expected a {kind.__name__}, not {type(item).__name__}")


def _checked(seed: int) -> int:
    if is_constructing():
        raise UnsupportedError("fewbits: nothing can be materialized until deferred_init returns, and it has its name")
    return seed_number(seed, "seed")


def _check_can_be_filled(module: nn.Module) -> None:
    for name, x in (*module.named_parameters(), *module.named_buffers()):
        if x.is_meta:
            raise Error(f"fewbits: {name} is on the meta device, which records nothing; defer it for a real device")
    for name, each in module.named_modules():
        if isinstance(each, torch.jit.ScriptModule) and is_deferred(each):
            raise Error(f"fewbits: {name or 'the module'} was scripted while it was deferred; materialize it first")


def materialize_tensor(tensor: Tensor, seed: int = 0, device: _Device = None) -> Tensor:
    """Materializes one tensor in place, with the values that `materialize_module` would give it, and returns it."""
    _check_kind(tensor, Tensor)
    seed = _checked(seed)
    if parts := deferred_parts(tensor):
        label = record_of(parts[0]).label
        _materialize("the tensor" if label is None else label.name, tensor, seed, device)
    return tensor


def materialize_module(module: _Module, seed: int = 0, device: _Device = None) -> _Module:
    """Gives each deferred tensor of `module` its values, in place, and returns `module`, which may be a submodule.

    A DTensor gets only this rank's shard, and nothing is communicated: give every rank the same `seed`. The values
    depend on it and on each tensor's name. Without `device`, a tensor goes where it says that it is.

    Raises Error for a tensor that the constructor leaves unwritten. That one and the later ones stay deferred.
    """
    _check_kind(module, nn.Module)
    seed = _checked(seed)
    _check_can_be_filled(module)
    tensors = named_tensors(module)
    if have_clashing_names(tensors):
        give_names(tensors)
    note_sharing(tensors)
    for name, x in tensors.items():
        _materialize(name, x, seed, device)
    for each in module.modules():
        vars(each).pop(ELSEWHERE, None)
    return module
