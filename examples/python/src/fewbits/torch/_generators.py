"""The library's stream in PyTorch's own integer operations. A 32-bit word is held in an int64, so nothing overflows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._options import Generator, Within

_WORD = 2**32 - 1
# The leading 64 bits of the fractions of the golden ratio and of sqrt(3), as (low, high) words.
_KEY_STEPS = ((0x7F4A7C15, 0x9E3779B9), (0x84CAA73B, 0xBB67AE85))


def _words(number: Tensor) -> tuple[Tensor, Tensor]:
    return number & _WORD, number >> 32 & _WORD


def _product(word: Tensor, multiplier: int) -> tuple[Tensor, Tensor]:
    """The low and the high word. Less 2**32, either multiplier is under 2**30 in size, so the product fits."""
    reduced = word * (multiplier - 2**32)
    return reduced & _WORD, (reduced >> 32) + word


def _philox(blocks: Tensor, key: Tensor, rounds: int) -> list[Tensor]:
    numbers = torch.arange(rounds, device=key.device)
    keys = [word + numbers * step & _WORD for word, (_, step) in zip(_words(key[0]), _KEY_STEPS, strict=True)]
    (a, b), (c, d) = _words(blocks), _words(key[1])
    for k in range(rounds):
        (first_low, first_high), (second_low, second_high) = _product(a, 0xD2511F53), _product(c, 0xCD9E8D57)
        a, b, c, d = second_high ^ b ^ keys[0][k], second_low, first_high ^ d ^ keys[1][k], first_low
    return [a, b, c, d]


def _aes_parts(mixed: bool) -> list[list[int]]:
    """For each row, what each byte there adds to its column in a round (FIPS 197, 5.1)."""

    def doubled(x: int) -> int:
        return x << 1 ^ (x >> 7) * 0x11B

    # The powers of 3 are all of the field but 0, so the inverse of the kth is the (255 - k)th.
    powers = [1]
    while len(powers) < 256:
        powers.append(powers[-1] ^ doubled(powers[-1]))
    inverses = dict(zip(powers, reversed(powers), strict=True))
    columns = []
    for x in (inverses.get(byte, 0) for byte in range(256)):
        shifts = x ^ x << 1 ^ x << 2 ^ x << 3 ^ x << 4
        substitute = (shifts ^ shifts >> 8 ^ 0x63) & 0xFF
        columns.append(doubled(substitute) * 0x01000001 ^ substitute * 0x01010100 if mixed else substitute)
    return [[(word << 8 * row | word >> 32 - 8 * row) & _WORD for word in columns] for row in range(4)]


AES_PARTS = torch.tensor([_aes_parts(mixed=True), _aes_parts(mixed=False)], dtype=torch.int64, device="cpu")


def _ars(blocks: Tensor, key: Tensor) -> list[Tensor]:
    parts, numbers = AES_PARTS.to(key.device), torch.arange(8, device=key.device)
    keys = []
    for (low, high), (low_step, high_step) in zip((_words(key[0]), (0, 0)), _KEY_STEPS, strict=True):
        sums = low + numbers * low_step
        keys += [sums & _WORD, high + numbers * high_step + (sums >> 32) & _WORD]
    counter = *_words(blocks), *_words(key[1].expand_as(blocks))
    state = [word ^ keys[column][0] for column, word in enumerate(counter)]
    for k in range(1, 8):
        old, state = state, [each[k] for each in keys]
        for column in range(4):
            for row in range(4):
                state[column] = state[column] ^ parts[k // 7, row][old[(column + row) % 4] >> 8 * row & 0xFF]
    return state


class Rows(NamedTuple):
    """A box, as runs of elements that follow each other in the stream."""

    starts: Tensor
    length: int
    start_on_blocks: bool


def rows_of(shape: Sequence[int], within: Within | None, device: torch.device) -> Rows:
    """The longest runs: dimensions that the box holds whole join the one before them."""
    starts = torch.zeros(1, dtype=torch.int64, device=device)
    if within is None or not shape:
        return Rows(starts, math.prod(shape), True)
    outer = max((d for d, size in enumerate(shape) if size != within.global_shape[d]), default=0)
    strides = [math.prod(within.global_shape[d + 1 :]) for d in range(len(shape))]
    first = sum(offset * stride for offset, stride in zip(within.offsets, strides, strict=True))
    for d in range(outer):
        starts = (starts[:, None] + torch.arange(shape[d], device=device) * strides[d]).flatten()
    return Rows(starts + first, math.prod(shape[outer:]), math.gcd(first, *strides[:outer]) % 8 == 0)


def draws_for(rows: Rows, key: Tensor, generator: Generator = "philox10") -> Tensor:
    """A matrix of int32. `key` is a seed and a stream, on the rows' device. Each block is computed once for its row."""
    starts = rows.starts[:, None]
    count = (rows.length + (7 if rows.start_on_blocks else 14)) // 8
    blocks = (starts >> 3) + torch.arange(count, device=key.device)
    words = _ars(blocks, key) if generator == "ars7" else _philox(blocks, key, 7 if generator == "philox7" else 10)
    halves = torch.stack([(word >> shift).short() for word in words for shift in (0, 16)], -1).flatten(1)
    if not rows.start_on_blocks:
        halves = halves.gather(1, (starts & 7) + torch.arange(rows.length, device=key.device))
    return halves[:, : rows.length].int() & 0xFFFF
