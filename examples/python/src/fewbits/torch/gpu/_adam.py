"""Plans a step of Adam: the table that its kernels read, and their launches.

Each step has a table of its own, which its first launches write. So a graph that captures them holds all that it needs
but the tensors, and nothing that happens between its replays can change it.
"""

import struct
from collections import defaultdict
from typing import NamedTuple

import torch
import triton.language as tl
from torch import Tensor

from ..._keys import signed
from ..._options import Generator
from .._updates import Number, Settings, Update
from . import _adam_kernels as kernels
from ._geometry import Layout, geometry_of
from ._launching import Launch, Plan, new_table, writing
from ._noise import AES_TABLES
from ._tiles import BLOCKS_IN_TILE

_TYPES = {
    torch.float32: tl.float32,
    torch.bfloat16: tl.bfloat16,
    torch.float16: tl.float16,
    torch.int8: tl.int8,
    torch.uint8: tl.uint8,
}
_BLOCKS_IN_PROGRAM = BLOCKS_IN_TILE.value * kernels.TILES_IN_PROGRAM.value


class Variant(NamedTuple):
    """What a step's kernel is compiled for."""

    layout: Layout
    dtypes: tuple[torch.dtype, ...]  # of the gradient, the parameter and the moments
    generator: Generator
    is_decoupled: bool


class _Parts:
    """Those that share a launch."""

    def __init__(self) -> None:
        self.words: list[int] = []
        self.programs = 0

    def add(self, parameter_number: int, geometry_index: int, addresses: list[int], blocks: int) -> None:
        self.words += self.programs, parameter_number, geometry_index, *addresses
        self.programs += -(-blocks // _BLOCKS_IN_PROGRAM)


def _gathered(updates: list[Update], words: list[int]) -> dict[tuple[int, Layout, tuple[torch.dtype, ...]], _Parts]:
    """By their turn, layout and types. Parameters with one address take turns. Adds each geometry to `words`, once."""
    gathered: dict[tuple[int, Layout, tuple[torch.dtype, ...]], _Parts] = defaultdict(_Parts)
    indices: dict[tuple[int, ...], int] = {}
    turns: dict[int, int] = {}
    for number, update in enumerate(updates):
        for g, p, m, v, scales, within in update.parts:
            if p.numel() == 0:
                continue
            addresses = [g.data_ptr(), p.data_ptr(), m.data_ptr(), v.data_ptr()]
            strides = g.stride(), p.stride(), m.stride(), v.stride()
            layout, blocks, described = geometry_of(p.shape, strides, addresses, within, scales is not None)
            if (index := indices.get(described)) is None:
                index = indices[described] = len(words)
                words += described
            turn = turns[addresses[1]] = turns.get(addresses[1], 0) + 1
            addresses.append(0 if scales is None else scales.data_ptr())
            gathered[turn, layout, (g.dtype, p.dtype, m.dtype, v.dtype)].add(number, index, addresses, blocks)
    return gathered


def _readable(number: Number) -> Number:
    if not isinstance(number, Tensor):
        return number
    return (number if number.dtype == torch.float32 else number.double()).resolve_neg()


def _numbers(settings: Settings) -> list[Number]:
    scale = 1.0 if settings.grad_scale is None else settings.grad_scale
    found_inf = 0.0 if settings.found_inf is None else settings.found_inf
    return [_readable(each) for each in (*settings.hyperparameters, settings.gradient_factor, scale, found_inf)]


def _words_of(number: Number) -> tuple[int, int]:
    if isinstance(number, Tensor):
        return (kernels.AT_FP32 if number.dtype == torch.float32 else kernels.AT_FP64).value, number.data_ptr()
    return kernels.IMMEDIATE.value, struct.unpack("q", struct.pack("d", number))[0]


def _beginning(parameters: int, count: int, steps: int, settings: Settings, numbers: list[Number]) -> Launch:
    shared = signed(int(settings.seed)), int(settings.is_decoupled), int(settings.maximize)
    arguments = parameters, count, steps, *shared, tuple(word for number in numbers for word in _words_of(number))
    return Launch(kernels.begin_steps, -(-count // kernels.PARAMETERS_IN_PROGRAM.value), arguments)


def plan_steps(updates: list[Update], settings: Settings) -> tuple[Plan, set[Variant]]:
    """For at least one update. Also says which variants of the kernel it launches."""
    device, numbers = updates[0].counter.device, _numbers(settings)
    words = list(AES_TABLES) if settings.generator == "ars7" else []
    parameters = len(words)
    for update in updates:
        words += update.counter.data_ptr(), signed(update.stream)
    gathered = sorted(_gathered(updates, words).items(), key=lambda item: item[0][0])
    starts = []
    for _, parts in gathered:
        starts.append(len(words))
        words += parts.words
    table = new_table(len(words) + len(updates) * kernels.STEP_WORDS.value, device)
    address = table.data_ptr()
    steps = address + 8 * len(words)

    launches = [*writing(address, words), _beginning(address + 8 * parameters, len(updates), steps, settings, numbers)]
    variants = set()
    for ((_, layout, dtypes), parts), start in zip(gathered, starts, strict=True):
        variants.add(Variant(layout, dtypes, settings.generator, settings.is_decoupled))
        arguments = address, address + 8 * start, len(parts.words) // kernels.PART_WORDS.value, steps
        constants = layout, *(_TYPES[dtype] for dtype in dtypes), settings.generator, settings.is_decoupled
        launches.append(Launch(kernels.step_parts, parts.programs, arguments, constants))
    return Plan(device, launches, (table, numbers, updates)), variants
