"""In a kernel: the library's random stream."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from .._generators import AES_PARTS
from ._tiles import BLOCK, BLOCKS_IN_TILE

# As words, two tables of 256 columns: what a byte of the first row adds in one of AES's rounds, and in its last.
AES_TABLES: list[int] = AES_PARTS[:, 0].int().flatten().view(torch.int64).tolist()


class Key(NamedTuple):
    """A seed and a stream, which are uint64."""

    seed: tl.tensor
    stream: tl.tensor


@triton.jit
def _halves(word: tl.tensor) -> tl.tuple:
    return word.to(tl.uint32), (word >> 32).to(tl.uint32)


@triton.jit
def _philox(key: Key, counter: tl.tensor, rounds: tl.constexpr) -> tl.tuple:
    """`tl.philox` gives the same, but takes two instructions for each product."""
    a, b = _halves(counter)
    c, d = _halves(key.stream)
    low_key, high_key = _halves(key.seed)
    for _ in tl.static_range(rounds):
        first, second = _halves(a.to(tl.uint64) * 0xD2511F53), _halves(c.to(tl.uint64) * 0xCD9E8D57)
        a, b, c, d = second[1] ^ b ^ low_key, second[0], first[1] ^ d ^ high_key, first[0]
        low_key, high_key = low_key + 0x9E3779B9, high_key + 0xBB67AE85
    return a, b, c, d


@triton.jit
def key_of_step(key: Key, step: tl.tensor) -> Key:
    """As in describe/steps.hpp. Each output adds its slot to the stream."""
    a, b, c, d = _philox(key, step.to(tl.uint64), 10)
    return Key(b.to(tl.uint64) << 32 | a.to(tl.uint64), d.to(tl.uint64) << 32 | c.to(tl.uint64))


@triton.jit
def _aes_column(table: tl.tensor, columns: tl.tuple) -> tl.tensor:
    """From row `k` of the `k`th of `columns`. A later row adds what the first would, rotated."""
    mixed = tl.load(table + (columns[0] & 0xFF).to(tl.int32))
    for row in tl.static_range(1, 4):
        part = tl.load(table + (columns[row] >> 8 * row & 0xFF).to(tl.int32))
        mixed ^= part << 8 * row | part >> 32 - 8 * row
    return mixed


@triton.jit
def _ars(key: Key, counter: tl.tensor, tables: tl.tensor) -> tl.tuple:
    low_key, high_key = key.seed, tl.full((), 0, tl.uint64)
    a, b = _halves(counter ^ low_key)
    c, d = _halves(tl.zeros_like(counter) + key.stream)
    for number in range(7):
        low_key += 0x9E3779B97F4A7C15
        high_key += 0xBB67AE8584CAA73B
        keys = _halves(low_key) + _halves(high_key)
        table = tables + number // 6 * 256
        a, b, c, d = (
            _aes_column(table, (a, b, c, d)) ^ keys[0],
            _aes_column(table, (b, c, d, a)) ^ keys[1],
            _aes_column(table, (c, d, a, b)) ^ keys[2],
            _aes_column(table, (d, a, b, c)) ^ keys[3],
        )
    return a, b, c, d


@triton.jit
def _generated(key: Key, counter: tl.tensor, generator: tl.constexpr, tables: tl.tensor) -> tl.tuple:
    if generator == "ars7":
        words = _ars(key, counter.to(tl.uint64), tables)
    else:
        words = _philox(key, counter.to(tl.uint64), 7 if generator == "philox7" else 10)
    return words


@triton.jit
def draws_at(positions: tl.tensor, key: Key, generator: tl.constexpr, tables: tl.tensor) -> tl.tensor:
    """A tile of int32, for what `positions_in` gave. Only "ars7" reads `tables`, a pointer to AES_TABLES as uint32."""
    if positions.shape[1] == 1:
        a, b, c, d = _generated(key, (positions >> 3) + tl.arange(0, BLOCK // 8)[None, :], generator, tables)
        words = tl.join(tl.join(a, c), tl.join(b, d))
        draws = tl.reshape(tl.join(words & 0xFFFF, words >> 16), (BLOCKS_IN_TILE, BLOCK))
    else:
        a, b, c, d = _generated(key, positions >> 3, generator, tables)
        place = positions.to(tl.uint32) & 7
        word = tl.where(place < 4, tl.where(place < 2, a, b), tl.where(place < 6, c, d))
        draws = word >> (place & 1) * 16 & 0xFFFF
    return draws.to(tl.int32)
