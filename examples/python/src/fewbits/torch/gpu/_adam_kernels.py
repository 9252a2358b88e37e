"""Adam's two kernels: one counts the step and derives its constants, and the other updates the elements.

They share a table of words, which `_adam.py` lays out. The arithmetic is that of element/adam.hpp.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from ._codes import decoded, encoded, load_scales, store_scales
from ._floats import INFINITY, QUIET_NAN, bits, from_bits, is_finite, square_root, to_bf16, to_f16, widened
from ._launching import THREADS, load_words, pointer_to
from ._noise import Key, draws_at, key_of_step
from ._tiles import Tile, load_geometry, locate, pointers_in, positions_in, tile_count

# A number is two words: one of these, and then the bits of an fp64 or an address.
IMMEDIATE, AT_FP32, AT_FP64 = map(tl.constexpr, range(3))
# A part's words. The geometry is an index in the table, and the addresses are those of its five tensors.
_FIRST_PROGRAM, _PARAMETER_NUMBER, _GEOMETRY, _ADDRESSES = map(tl.constexpr, range(4))
PART_WORDS = tl.constexpr(8)
# What `begin_steps` leaves for each parameter.
_IS_TAKEN, _SEED, _STREAM, _CONSTANTS = map(tl.constexpr, range(4))
STEP_WORDS = tl.constexpr(11)

PARAMETERS_IN_PROGRAM = tl.constexpr(THREADS)
# Enough to make light of a program's search for its part.
TILES_IN_PROGRAM = tl.constexpr(8)
_PARAMETER_SLOT, _FIRST_MOMENT_SLOT, _SECOND_MOMENT_SLOT = map(tl.constexpr, (1, 2, 3))


class Constants(NamedTuple):
    """As `adam_constants`."""

    gradient_factor: tl.tensor
    learning_rate: tl.tensor
    decay: tl.tensor
    weight1: tl.tensor
    weight2: tl.tensor
    correction1: tl.tensor
    root_correction2: tl.tensor
    epsilon: tl.tensor


@triton.jit
def _number(numbers: tl.tuple, k: tl.constexpr) -> tl.tensor:
    """It has masks and no branches, under which Triton 3.6 clears the fp64's address before it loads from there."""
    kind, word = numbers[2 * k], numbers[2 * k + 1]
    single = tl.load(pointer_to(word, tl.float32), kind == AT_FP32).to(tl.float64)
    double = tl.load(pointer_to(word, tl.float64), kind == AT_FP64)
    return tl.where(kind == AT_FP32, single, tl.where(kind == AT_FP64, double, word.to(tl.float64, bitcast=True)))


@triton.jit
def _not_negative(number: tl.tensor) -> tl.tensor:
    return tl.where(number < 0, 0.0, number.to(tl.float32))


@triton.jit
def _bias_correction(beta: tl.tensor, steps: tl.tensor) -> tl.tensor:
    square, product = beta.to(tl.float32).to(tl.float64), tl.full(steps.shape, 1, tl.float64)
    most = tl.max(steps, 0)
    while most > 0:
        product = tl.where(steps & 1 != 0, product * square, product)
        square, steps, most = square * square, steps >> 1, most >> 1
    return 1.0 - product.to(tl.float32)


@triton.jit
def _constants_of(numbers: tl.tuple, steps: tl.tensor, is_decoupled: tl.tensor, maximize: tl.tensor) -> Constants:
    rate, beta1, beta2 = _not_negative(_number(numbers, 0)), _number(numbers, 1), _number(numbers, 2)
    decay = _not_negative(_number(numbers, 4))
    factor = (_number(numbers, 5) / _number(numbers, 6)).to(tl.float32)
    return Constants(
        factor * tl.where(maximize != 0, -1.0, 1.0),
        rate,
        tl.where(is_decoupled != 0, rate * decay, decay),
        (1.0 - beta1).to(tl.float32),
        (1.0 - beta2).to(tl.float32),
        _bias_correction(beta1, steps),
        square_root(_bias_correction(beta2, steps)),
        _number(numbers, 3).to(tl.float32),
    )


@triton.jit
def begin_steps(
    parameters: tl.tensor,
    count: tl.tensor,
    results: tl.tensor,
    seed: tl.tensor,
    is_decoupled: tl.tensor,
    maximize: tl.tensor,
    numbers: tl.tuple,
) -> None:
    """At `parameters` are the address of each one's counter, and its stream.

    `numbers` are lr, the two betas, eps, the weight decay, the gradients' factor, grad_scale and found_inf.
    """
    own = tl.program_id(0) * PARAMETERS_IN_PROGRAM + tl.arange(0, PARAMETERS_IN_PROGRAM)
    exists = own < count
    words = pointer_to(parameters, tl.int64) + 2 * own
    counters = pointer_to(tl.load(words, exists, 0), tl.float64)
    steps = tl.load(counters, exists, 0.0).to(tl.int64) + 1
    is_taken = _number(numbers, 7) == 0
    tl.store(counters, steps.to(tl.float64), exists & is_taken)

    key = key_of_step(Key(seed.to(tl.uint64), tl.load(words + 1, exists, 0).to(tl.uint64)), steps)
    constants = _constants_of(numbers, steps, is_decoupled, maximize)
    result = pointer_to(results, tl.int64) + own * STEP_WORDS
    tl.store(result + _IS_TAKEN, is_taken.to(tl.int64), exists)
    tl.store(result + _SEED, key.seed.to(tl.int64), exists)
    tl.store(result + _STREAM, key.stream.to(tl.int64), exists)
    for k in tl.static_range(len(constants)):
        tl.store(result + _CONSTANTS + k, bits(constants[k]).to(tl.int64), exists)


@triton.jit
def _load_constants(words: tl.tensor) -> Constants:
    c = [from_bits(word.to(tl.int32)) for word in load_words(words, 8)]
    return Constants(c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7])


@triton.jit
def _interpolated(start: tl.tensor, end: tl.tensor, weight: tl.tensor) -> tl.tensor:
    is_near = weight < 0.5
    part = tl.broadcast_to(tl.where(is_near, weight, weight - 1.0), start.shape)
    return tl.fma(part, end - start, tl.where(is_near, start, end))


@triton.jit
def _after_step(
    g: tl.tensor, p: tl.tensor, m: tl.tensor, old_v: tl.tensor, c: Constants, is_decoupled: tl.constexpr
) -> tl.tuple:
    g *= c.gradient_factor
    if is_decoupled:
        p -= c.decay * p
    else:
        g += c.decay * p
    m, v = _interpolated(m, g, c.weight1), _interpolated(old_v, g * g, c.weight2)
    if tl.max(tl.max(bits(v).to(tl.uint32), 1), 0) >= INFINITY:  # which is rare
        overflowed = is_finite(g) & ~is_finite(v)
        careful = tl.where(bits(old_v) == INFINITY, old_v, (1.0 - c.weight2) * old_v + c.weight2 * g * g)
        v = tl.where(overflowed, careful, v)
        m = tl.where(overflowed & (bits(v) == INFINITY), 0.0, m)
    denominator = tl.div_rn(square_root(v), c.root_correction2) + c.epsilon
    return p - tl.div_rn(c.learning_rate * tl.div_rn(m, c.correction1), denominator), m, v


@triton.jit
def _draws_of(slot: tl.constexpr, noise: tl.tuple, generator: tl.constexpr) -> tl.tensor:
    positions, key, tables = noise
    return draws_at(positions, Key(key.seed, key.stream + slot), generator, tables)


@triton.jit
def _store_rounded(
    pointers: tl.tensor, x: tl.tensor, tile: Tile, slot: tl.constexpr, noise: tl.tuple, generator: tl.constexpr
) -> None:
    dtype: tl.constexpr = pointers.dtype.element_ty
    if dtype == tl.float16 and slot == _FIRST_MOMENT_SLOT:
        x = tl.where(is_finite(x), tl.minimum(tl.maximum(x, -65504.0), 65504.0), x)
    # Devices differ in the NaNs that they make.
    patterns = tl.where(x == x, bits(x), QUIET_NAN)
    if dtype == tl.float32:
        rounded = from_bits(patterns)
    elif dtype == tl.bfloat16:
        rounded = to_bf16(patterns, _draws_of(slot, noise, generator))
    else:
        rounded = to_f16(patterns, _draws_of(slot, noise, generator), slot == _SECOND_MOMENT_SLOT)
    tl.store(pointers, rounded, tile.has_element)


@triton.jit
def _step_tile(
    pointers: tl.tuple,
    scales: tl.tensor,
    tile: Tile,
    constants: Constants,
    noise: tl.tuple,
    generator: tl.constexpr,
    is_decoupled: tl.constexpr,
) -> None:
    g, p = widened(tl.load(pointers[0], tile.has_element)), widened(tl.load(pointers[1], tile.has_element))
    first, second = tl.load(pointers[2], tile.has_element), tl.load(pointers[3], tile.has_element)
    if first.dtype == tl.int8:
        own = scales + tile.block.to(tl.int64) * 3
        m, v = decoded(first, second, load_scales(own, tile.has_block))
        p, m, v = _after_step(g, p, m, v, constants, is_decoupled)
        first, second, new = encoded(m, v, _draws_of(_SECOND_MOMENT_SLOT, noise, generator) ^ 0xFFFF, tile.has_element)
        tl.store(pointers[2], first, tile.has_element)
        tl.store(pointers[3], second, tile.has_element)
        store_scales(own, new, tile.has_block)
    else:
        p, m, v = _after_step(g, p, widened(first), widened(second), constants, is_decoupled)
        _store_rounded(pointers[2], m, tile, _FIRST_MOMENT_SLOT, noise, generator)
        _store_rounded(pointers[3], v, tile, _SECOND_MOMENT_SLOT, noise, generator)
    _store_rounded(pointers[1], p, tile, _PARAMETER_SLOT, noise, generator)


@triton.jit
def _own_part(parts: tl.tensor, count: tl.tensor) -> tl.tensor:
    """The last one whose first program is not after this one."""
    low, high = tl.full((), 0, tl.int32), count.to(tl.int32)
    while high - low > 1:
        middle = (low + high) >> 1
        has_started = tl.load(parts + middle * PART_WORDS + _FIRST_PROGRAM) <= tl.program_id(0)
        low, high = tl.where(has_started, middle, low), tl.where(has_started, high, middle)
    return parts + low * PART_WORDS


@triton.jit
def step_parts(
    table: tl.tensor,
    parts: tl.tensor,
    count: tl.tensor,
    steps: tl.tensor,
    layout: tl.constexpr,
    gradient_type: tl.constexpr,
    parameter_type: tl.constexpr,
    first_type: tl.constexpr,
    second_type: tl.constexpr,
    generator: tl.constexpr,
    is_decoupled: tl.constexpr,
) -> None:
    """`steps` is where `begin_steps` left its results. For "ars7", the table starts with AES_TABLES."""
    part = _own_part(pointer_to(parts, tl.int64), count)
    step = pointer_to(steps, tl.int64) + tl.load(part + _PARAMETER_NUMBER) * STEP_WORDS
    key = Key(tl.load(step + _SEED).to(tl.uint64), tl.load(step + _STREAM).to(tl.uint64))
    constants = _load_constants(step + _CONSTANTS)
    described = pointer_to(table, tl.int64) + tl.load(part + _GEOMETRY)
    geometry = load_geometry(described, 4, layout)
    gradient, parameter, first, second, scales = load_words(part + _ADDRESSES, 5)

    start = (tl.program_id(0) - tl.load(part + _FIRST_PROGRAM).to(tl.int32)) * TILES_IN_PROGRAM
    end = tl.where(tl.load(step + _IS_TAKEN) != 0, tl.minimum(start + TILES_IN_PROGRAM, tile_count(geometry)), start)
    for number in range(start, end):
        if layout == "strided":
            geometry = load_geometry(described, 4, layout)  # too long to stay in registers
        tile = locate(geometry, number, layout)
        pointers = (
            pointers_in(geometry, tile, 0, gradient, gradient_type, layout),
            pointers_in(geometry, tile, 1, parameter, parameter_type, layout),
            pointers_in(geometry, tile, 2, first, first_type, layout),
            pointers_in(geometry, tile, 3, second, second_type, layout),
        )
        noise = positions_in(geometry, tile, layout), key, pointer_to(table, tl.uint32)
        _step_tile(pointers, pointer_to(scales, tl.int32), tile, constants, noise, generator, is_decoupled)
