"""Times several calls alternately, and keeps the best time of each."""

import math
import resource
import time
from typing import Any

from .native import NativeCall
from .workload import Call

SAMPLE_SECONDS = 250e-6
# A call that takes longer than this runs from memory, so nothing is gained by warming the cache for it.
LONG_SECONDS = 3e-3
# A contestant that has used this much time for each round that is planned sits out the rest.
ROUND_SECONDS = 0.1


def page_faults() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt


class Contestant:
    def __init__(self, call: Call, overhead: Call | None = None) -> None:
        """`overhead` is the same call on a tiny tensor; its time is taken off, so that only the kernel counts."""
        self.call = call
        self.overhead = Contestant(overhead) if overhead else None
        self.best = math.inf
        self.iterations = 1
        self.spent = 0.0
        # Those that compete with this one to be the fastest of their kind.
        self.rivals: list[Contestant] = []

    def elapsed(self, iterations: int) -> float:
        if isinstance(self.call, NativeCall):
            return self.call.time(iterations)
        start = time.perf_counter()
        for _ in range(iterations):
            self.call()
        return time.perf_counter() - start

    def first_call(self) -> Any:
        """The call's result. A long call counts as a sample too, unless it had to fetch fresh memory or code."""
        faults, start = page_faults(), time.perf_counter()
        result = self.call()
        seconds = time.perf_counter() - start
        if seconds > ROUND_SECONDS and page_faults() - faults < 32 and not self.overhead:
            self.best = self.spent = seconds
        return result

    def sample(self) -> None:
        if self.best < LONG_SECONDS:
            self.elapsed(1)
        seconds = self.elapsed(self.iterations)
        self.spent += seconds
        self.best = min(self.best, seconds / self.iterations)
        self.iterations = math.ceil(SAMPLE_SECONDS / max(self.best, 1e-9))
        if self.overhead:
            self.overhead.sample()

    def is_outclassed(self) -> bool:
        """Whether more samples would be slow to take, and could hardly make it the fastest."""
        return self.best > LONG_SECONDS and any(self.best > 1.5 * rival.best for rival in self.rivals)

    def speed(self, count: int) -> float:
        """Billions of elements a second. The overhead is never taken to be more than half, in case it is noise."""
        seconds = max(self.best - self.overhead.best, self.best / 2) if self.overhead else self.best
        return count / seconds / 1e9


def alternate(contestants: list[Contestant], rounds: int) -> None:
    budget = rounds * ROUND_SECONDS
    for index in range(rounds):
        start = index % len(contestants)
        for contestant in contestants[start:] + contestants[:start]:
            if contestant.spent < budget and (index == 0 or not contestant.is_outclassed()):
                contestant.sample()
