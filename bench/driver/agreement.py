"""Checks that a peer computes the same workload as fewbits."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from .native import Fixture
from .workload import PACKED_TYPES, Call, Workload, storage_of

MOST_COMPARED = 1 << 17
SIGN_BITS = {"f64": 63, "f32": 31, "f16": 15, "bf16": 15, "e4m3": 7, "e5m2": 7, "e2m3": 5, "e2m1": 3}


def as_array(result: Any) -> np.ndarray:
    """The bytes of an array or of a PyTorch tensor."""
    if isinstance(result, np.ndarray):
        return np.ascontiguousarray(result).reshape(-1).view(np.uint8)
    import torch

    plain = result.int_repr() if result.is_quantized else result
    return plain.contiguous().reshape(-1).view(torch.uint8).numpy()


def positions(work: Workload) -> np.ndarray:
    """The elements that are compared: all of a small output, and an even spread of a large one."""
    count = work.flat_output().size if work.kind == "summary" else work.count
    indices = np.arange(0, count, 1 if count <= MOST_COMPARED else count // MOST_COMPARED | 1)
    return indices // work.cols * work.out_stride + indices % work.cols


def sample(work: Workload, result: Any = None) -> np.ndarray:
    data = work.flat_output() if result is None else as_array(result).view(storage_of(work.out_type))
    at = positions(work)
    if work.out_type in PACKED_TYPES and data.size < work.count:  # ml_dtypes gives each a byte.
        return (data[at // 2] >> (at % 2 * 4) & 15).astype(np.uint8)
    return data[at]


def values(elements: np.ndarray, type_name: str) -> np.ndarray:
    return ((elements.astype(np.uint32) << 16).view(np.float32) if type_name == "bf16" else elements).astype(float)


def ranks(elements: np.ndarray, type_name: str) -> np.ndarray:
    """Integers that differ by one between neighbouring values of the type."""
    if type_name not in SIGN_BITS:
        return (elements ^ 8 if type_name == "i4" else elements).astype(np.int64)
    bits = elements.view(f"u{elements.itemsize}").astype(np.uint64)
    magnitude = (bits & np.uint64((1 << SIGN_BITS[type_name]) - 1)).astype(np.int64)
    return np.where(bits >> np.uint64(SIGN_BITS[type_name]), -magnitude, magnitude)


def rms(x: np.ndarray) -> float:
    return math.sqrt(np.mean(np.square(x)))


def gives_our_bytes(fixture: Fixture, call: Call) -> bool:
    """Compares the whole output, and the parameters where the workload chooses them."""
    work = fixture.work
    written = [work.flat_output(), *([work.scales(), work.zero_points()] if work.chooses_parameters else [])]
    outputs = [array.reshape(-1).view(np.uint8) for array in written]

    def run_afresh(each: Call) -> None:
        for output in outputs:
            output.fill(77)
        if work.kind == "update":
            fixture.reset_output()
        each()

    run_afresh(fixture.ours())
    ours = [output.copy() for output in outputs]
    run_afresh(call)
    return all(map(np.array_equal, ours, outputs))


class Expectation:
    """Our output for a fixture, to compare the peers' with."""

    def __init__(self, fixture: Fixture) -> None:
        self.fixture = fixture
        self.work = fixture.work

    @cached_property
    def before_and_after(self) -> tuple[np.ndarray, np.ndarray]:
        """Left until a peer needs it, since a slow case's call takes a second from memory."""
        self.prepare_output()
        before = sample(self.work)
        self.fixture.ours()()
        return before, sample(self.work)

    def prepare_output(self) -> None:
        """Makes sure that a call which writes nothing does not pass."""
        if self.work.kind == "update":
            self.fixture.reset_output()
        else:
            at = positions(self.work)
            self.work.flat_output()[at // 2 if self.work.out_type in PACKED_TYPES else at] = 77

    def objection(self, call: Call, exact: bool) -> str | None:
        """Runs a peer once. None if it agrees with us."""
        if exact or self.work.operation in ("encode", "decode"):
            return None if gives_our_bytes(self.fixture, call) else "other bytes"
        if self.work.operation == "encode_weighted":
            return self.weighted_objection(call)
        before, ours = self.before_and_after
        self.prepare_output()
        theirs = sample(self.work, call())
        if self.work.kind in ("nearest", "stochastic"):
            return self.rounding_objection(ours, theirs)
        before, ours, theirs = (values(each, self.work.out_type) for each in (before, ours, theirs))
        if self.work.kind == "summary":
            return None if np.allclose(theirs, ours, rtol=0.02) else "other figures"
        if self.work.kind == "update":
            return None if rms(theirs - ours) <= 0.2 * rms(ours - before) else "another update"
        tolerance = 6 * ours.std() / math.sqrt(ours.size)
        alike = abs(theirs.mean() - ours.mean()) < tolerance and abs(theirs.std() - ours.std()) < tolerance
        return None if alike else "another distribution"

    def weighted_objection(self, call: Call) -> str | None:
        from .peers.ggml import weighted_error

        self.fixture.ours()()
        ours = weighted_error(self.work)
        self.work.flat_output().fill(0)
        call()
        return None if ours <= weighted_error(self.work) else "less weighted error than ours"

    def rounding_objection(self, ours: np.ndarray, theirs: np.ndarray) -> str | None:
        steps = np.abs(ranks(theirs, self.work.out_type) - ranks(ours, self.work.out_type))
        share = np.count_nonzero(steps) / steps.size
        # Ties and double rounding move a few values by a step. Independent draws move a third, where rounding to
        # nearest in their place would move a quarter.
        noise = 2 / math.sqrt(steps.size)
        other_draws = self.work.kind == "stochastic" and abs(share - 1 / 3) <= 0.02 + noise
        if steps.max() <= 1 and (share <= 0.01 + noise or other_draws):
            return None
        return f"{share:.1%} of the values differ, by up to {steps.max()} steps"
