"""Stochastic rounding from fp32 to bf16: the kernel, and the plan of its launch."""

import triton
import triton.language as tl
from torch import Tensor

from ..._keys import signed
from ..._options import Stochastic, Within
from ._floats import INFINITY, MAGNITUDE, to_bf16
from ._geometry import Layout, geometry_of
from ._launching import Launch, Plan, pointer_to
from ._noise import Key, draws_at
from ._tiles import BLOCKS_IN_TILE, locate, pointers_in, positions_in


@triton.jit
def round_tiles(
    source: tl.tensor,
    target: tl.tensor,
    key_address: tl.tensor,
    seed: tl.tensor,
    stream: tl.tensor,
    geometry: tl.tuple,
    layout: tl.constexpr,
) -> None:
    """The seed and the stream are read at `key_address`, unless that is 0."""
    if key_address != 0:
        seed, stream = tl.load(pointer_to(key_address, tl.int64)), tl.load(pointer_to(key_address, tl.int64) + 1)
    tile = locate(geometry, tl.program_id(0), layout)
    patterns = tl.load(pointers_in(geometry, tile, 0, source, tl.int32, layout), tile.has_element)
    patterns = tl.where(patterns & MAGNITUDE > INFINITY, patterns & -0x10000 | 0x00400000, patterns)
    key = Key(seed.to(tl.uint64), stream.to(tl.uint64))
    rounded = to_bf16(patterns, draws_at(positions_in(geometry, tile, layout), key, "philox10", None))
    tl.store(pointers_in(geometry, tile, 1, target, tl.bfloat16, layout), rounded, tile.has_element)


def plan_rounding(x: Tensor, out: Tensor, key: Tensor | Stochastic, within: Within | None) -> tuple[Plan, Layout]:
    """For tensors with elements. Also says which variant of the kernel it launches."""
    addresses = x.data_ptr(), out.data_ptr()
    layout, blocks, geometry = geometry_of(x.shape, (x.stride(), out.stride()), addresses, within)
    if isinstance(key, Tensor):
        key = key.to(x.device).contiguous()
        noise = key.data_ptr(), 0, 0
    else:
        noise = 0, signed(key.seed), signed(key.stream)
    launch = Launch(round_tiles, -(-blocks // BLOCKS_IN_TILE.value), (*addresses, *noise, geometry), (layout,))
    return Plan(x.device, [launch], (x, out, key)), layout
