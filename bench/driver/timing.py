"""Times several calls alternately, and keeps the best time of each."""

import math
import time

from .native import NativeCall
from .work import Call

SAMPLE_SECONDS = 250e-6
# A call that takes longer than this runs from memory, so nothing is gained by warming the cache for it.
LONG_SECONDS = 3e-3
# A call that takes longer than this sits out most rounds.
SLOW_SECONDS = 0.1


class Contestant:
    def __init__(self, call: Call, overhead: Call | None = None) -> None:
        """`overhead` is the same call on a tiny tensor; its time is taken off, so that only the kernel counts."""
        self.call = call
        self.overhead = Contestant(overhead) if overhead else None
        self.best = math.inf
        self.iterations = 1

    def elapsed(self, iterations: int) -> float:
        if isinstance(self.call, NativeCall):
            return self.call.time(iterations)
        start = time.perf_counter()
        for _ in range(iterations):
            self.call()
        return time.perf_counter() - start

    def sample(self) -> None:
        if self.best < LONG_SECONDS:
            self.elapsed(1)
        self.best = min(self.best, self.elapsed(self.iterations) / self.iterations)
        self.iterations = math.ceil(SAMPLE_SECONDS / max(self.best, 1e-9))
        if self.overhead:
            self.overhead.sample()

    def speed(self, count: int) -> float:
        """Billions of elements a second. The overhead is never taken to be more than half, in case it is noise."""
        seconds = max(self.best - self.overhead.best, self.best / 2) if self.overhead else self.best
        return count / seconds / 1e9


def alternate(contestants: list[Contestant], rounds: int) -> None:
    for index in range(rounds):
        start = index % len(contestants)
        for contestant in contestants[start:] + contestants[:start]:
            if contestant.best < SLOW_SECONDS or contestant.best == math.inf or index % 5 == 4:
                contestant.sample()
