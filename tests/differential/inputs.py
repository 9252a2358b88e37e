"""Seeded random shapes, memory layouts, schemes and values, biased towards those on which implementations differ."""

import math
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
from groups import Groups, Kind, Scheme

AWKWARD_LENGTHS = (1, 2, 3, 7, 9, 15, 16, 17, 31, 32, 33, 49, 63, 64, 65, 127, 129)
BLOCK_SIZES = (2, 3, 16, 24, 32, 64, 128)


def is_integer(dtype):
    return "int" in np.dtype(dtype).name


def patterns(array):
    """The same memory as unsigned integers."""
    return array.view(f"u{array.itemsize}")


def every_encoding(dtype):
    return np.arange(1 << ml_dtypes.finfo(dtype).bits, dtype=f"u{np.dtype(dtype).itemsize}").view(dtype)


@dataclass(frozen=True)
class Case:
    """The arguments of one call to quantize, and codes to dequantize under the same scheme."""

    x: np.ndarray
    codes: np.ndarray
    scheme: Scheme
    qrange: tuple[int, int] | None


class Inputs:
    def __init__(self, seed, budget):
        self.rng = np.random.default_rng(seed)
        self.budget = budget

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def shapes(self, min_rank=1, max_rank=5):
        """Yields shapes, from a few elements to a few hundred thousand, until they hold the budget."""
        remaining = self.budget
        # A small budget gets small shapes, so that it still holds several.
        largest = np.clip(math.log2(self.budget) - 2, 3, 18)
        while remaining > 0:
            target = 2 ** self.rng.uniform(3, largest)
            shape = []
            for _ in range(self.rng.integers(min_rank, max_rank + 1) - 1):
                shape.append(self.pick([n for n in AWKWARD_LENGTHS if n * math.prod(shape) <= target]))
            shape.append(int(target / math.prod(shape)))
            self.rng.shuffle(shape)
            remaining -= math.prod(shape)
            yield tuple(shape)

    def empty(self, shape, dtype):
        """Uninitialised memory that is row-major, permuted, or a stepped slice of something larger."""
        layout = self.pick(("row-major", "row-major", "permuted", "sliced"))
        if layout == "row-major" or not shape:
            return np.empty(math.prod(shape) + 1, dtype)[1:].reshape(shape)
        order = self.rng.permutation(len(shape))
        lengths = [shape[axis] for axis in order]
        index = [slice(None)] * len(shape)
        if layout == "sliced":
            axis, step = self.rng.integers(len(shape)), self.pick((1, 2))
            lengths[axis] = lengths[axis] * step + 1
            index[axis] = slice(1, None, step)
        return np.empty(lengths, dtype)[tuple(index)].transpose(np.argsort(order))

    def in_random_layout(self, array):
        copy = self.empty(array.shape, array.dtype)
        copy[...] = array
        return copy

    def magnitudes(self, shape, lowest, highest):
        """Positive fp32 numbers with a uniform exponent."""
        return np.asarray(np.exp2(self.rng.uniform(lowest, highest, shape)), np.float32)

    def normal(self, shape):
        return self.rng.standard_normal(shape, np.float32)

    def perturbed(self, x):
        """Moves each nonzero value by up to two units in its last place."""
        steps = self.rng.integers(-2, 3, x.shape, np.int8) * (x != 0)
        return np.asarray(x.view(f"i{x.itemsize}") + steps).view(x.dtype)

    def ties(self, shape, target):
        """Points halfway between neighbouring values of a format, as fp64."""
        if is_integer(target):
            limits = ml_dtypes.iinfo(target)
            extent = min(limits.max - limits.min, 1 << 22)
            return self.rng.integers(-extent, extent, shape) + 0.5
        values = every_encoding(target).astype(np.float64)
        values = np.unique(values[np.isfinite(values)])
        below = self.rng.integers(len(values) - 1, size=shape)
        return (values[below] + values[below + 1]) / 2

    def floats(self, shape, source, target):
        """Input for a conversion: near the target's ties, or any bit pattern at all."""
        if np.dtype(source).itemsize >= 4 > np.dtype(target).itemsize and self.pick((True, False)):
            return self.perturbed(self.ties(shape, target).astype(source))
        size = math.prod(shape) * np.dtype(source).itemsize
        return np.frombuffer(self.rng.bytes(size), source).reshape(shape).copy()

    def activations(self, shape, groups, lowest=-12, highest=8):
        """Finite input for choosing parameters: each group has a magnitude and a centre of its own."""
        grid = groups.grid(shape)
        centres = groups.broadcast(self.normal(grid) * self.pick((0, 1, 4)), shape)
        x = np.asarray((self.normal(shape) + centres) * groups.broadcast(self.magnitudes(grid, lowest, highest), shape))
        return x.astype(ml_dtypes.bfloat16).astype(np.float32) if self.pick((True, False)) else x

    def groups(self, shape, kind, whole=False):
        """`whole` rules out a short last block, for the peers that have none."""

        def size(length):
            return self.pick([n for n in (*BLOCK_SIZES, length) if not whole or length % n == 0])

        if kind == Kind.TILE:
            return Groups(kind, size=size(shape[-1]), rows=size(shape[-2]))
        if kind in (Kind.TENSOR, Kind.TOKEN):
            return Groups(kind)
        axis = int(self.rng.integers(-len(shape), len(shape)))
        return Groups(kind, axis, size(shape[axis]))

    def qrange(self, code):
        limits = ml_dtypes.iinfo(code)
        lo, hi = int(limits.min), int(limits.max)
        return self.pick(((lo, hi), (lo, hi), (lo + 1, hi), (lo // 2, hi // 2)))

    def case(self, shape, groups, code, value=np.float32, narrowed=False):
        """Scales are fp32; zero points have the code's type, and float codes have none."""
        grid = groups.grid(shape)
        scales = self.magnitudes(grid, -12, -2)
        if self.pick((True, False)):
            # With few significant bits in both operands, exact ties are common.
            scales = scales.astype(ml_dtypes.bfloat16).astype(np.float32)
        if is_integer(code):
            limits = ml_dtypes.iinfo(code)
            qrange = self.qrange(code) if narrowed else (int(limits.min), int(limits.max))
            # Sums stay under 2^24, past which the peers' own are inexact: see test_peer_faults.py.
            lo, hi = max(qrange[0], -(1 << 22)), min(qrange[1], 1 << 22)
            zero_points, codes = (np.asarray(self.rng.integers(lo, hi + 1, s)).astype(code) for s in (grid, shape))
            extent = hi - lo
        else:
            qrange, zero_points, extent = None, None, float(ml_dtypes.finfo(code).max)
            codes = self.rng.choice(every_encoding(code), shape)
        flavour = self.pick(("near-tie", "bf16-valued", "normal"))
        steps = self.ties(shape, code) if flavour == "near-tie" else self.normal(shape) * (extent / 3)
        steps = steps.clip(-(1 << 23), 1 << 23)  # keeps those sums under 2^24
        x = self.perturbed(np.asarray(steps * groups.broadcast(scales, shape), np.float32))
        if flavour == "bf16-valued":
            x = x.astype(ml_dtypes.bfloat16)
        return Case(x.astype(value), np.asarray(codes), Scheme(groups, scales, zero_points), qrange)

    def with_fp64_scales(self, case):
        """Moves the scales by about one fp32 step, to numbers that fp32 does not hold."""
        scales = case.scheme.scales * self.rng.uniform(1 - 1e-7, 1 + 1e-7, case.scheme.scales.shape)
        return replace(case, scheme=replace(case.scheme, scales=scales))

    def cases(self, kind, codes, values=(np.float32,), narrowed=False, whole=False):
        """Yields cases of one scheme over random shapes and types."""
        for shape in self.shapes(min_rank=2 if kind == Kind.TILE else 1):
            code = self.pick(codes)
            # With wider codes, the peers lose bits in 16-bit arithmetic, or overflow on infinity.
            value = self.pick(values) if code in (np.int8, np.uint8) else np.float32
            yield self.case(shape, self.groups(shape, kind, whole), code, value, narrowed)
