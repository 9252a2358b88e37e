"""The speed targets, and whether a run meets them."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from .results import CALL, HUGE, IN_CACHE, IN_MEMORY, KI, Row, Run, size_name


@dataclass(frozen=True)
class Verdict:
    target: str
    goal: float
    # The figure for each row or other subject. It is empty if nothing was measured.
    figures: dict[str, float]
    at_most: bool = False

    def missed(self) -> dict[str, float]:
        """Worst first."""
        ordered = sorted(self.figures.items(), key=lambda item: item[1], reverse=self.at_most)
        return {name: x for name, x in ordered if (x > self.goal if self.at_most else x < self.goal)}

    def worst(self) -> float:
        return max(self.figures.values()) if self.at_most else min(self.figures.values())

    def goal_text(self) -> str:
        return f"{'≤' if self.at_most else '≥'} {self.goal:g}"


Figure = Callable[[Row], float | None]


def to_peer(row: Row) -> float | None:
    return row.to_peer


def to_limit(row: Row) -> float:
    return row.to_limit


def to_baseline(row: Row) -> float | None:
    return row.to_baseline


def if_nearest(figure: Figure) -> Figure:
    return lambda row: figure(row) if row.kind == "nearest" else None


def to_named(pattern: str) -> Figure:
    def figure(row: Row) -> float | None:
        speeds = [speed for name, speed in row.peers.items() if re.match(pattern, name)]
        return row.ours / max(speeds) if speeds else None

    return figure


def call_cost(row: Row) -> float | None:
    return CALL * row.baseline / row.ours if row.baseline else None


def stack_kib(row: Row) -> float | None:
    return None if row.stack_bytes is None else row.stack_bytes / KI


CACHE, MEMORY, BOTH = (IN_CACHE,), (IN_MEMORY,), (IN_CACHE, IN_MEMORY)
GROUPED = r"quantize/.*(axis|rows_of|channels|blocks|tiles)|dynamic/(int8_tokens|int4_blocks)"
# The name, the cases, the sizes, the figure and the goal. In an AVX2 run the peers are held to AVX2.
AT_LEAST: list[tuple[str, str, tuple[int, ...], Figure, float]] = [
    ("In cache / fastest peer", "", CACHE, to_peer, 1),
    ("fp32 to fp8 in cache / fastest peer", "convert/f32_e(4m3|5m2)$", CACHE, to_peer, 3),
    ("fp32 to e4m3 in cache / PyTorch", "convert/f32_e4m3$", CACHE, to_named("PyTorch"), 3),
    ("Checked narrowing in cache / fastest peer", "narrow/.*_checked", CACHE, to_peer, 2),
    ("Checked narrowing in cache / NumPy", "narrow/.*_checked", CACHE, to_named("NumPy"), 2),
    ("Choose and quantize per token in cache / fastest peer", "dynamic/.*tokens", CACHE, to_peer, 2),
    ("Last axis in cache / fastest peer", "quantize/int8_last_axis$", CACHE, to_peer, 20),
    ("Last axis in cache / PyTorch's kernel", "quantize/int8_last_axis$", CACHE, to_named("PyTorch$"), 20),
    ("Per-tensor int8 / XNNPACK", "^quantize/int8$", BOTH, to_named("XNNPACK"), 0.9),
    ("Nearest rounding at 64 Mi / limit", "", MEMORY, if_nearest(to_limit), 0.9),
    ("Nearest rounding at 64 Mi / fastest peer", "", MEMORY, if_nearest(to_peer), 1.15),
    ("Stochastic bf16 / Random123 loop", "stochastic/bf16$", BOTH, to_named("Random123"), 12),
    ("Stochastic bf16 / torchao", "stochastic/bf16$", BOTH, to_named("torchao"), 35),
    ("Stochastic bf16 at 64 Mi / limit", "stochastic/bf16$", MEMORY, to_limit, 0.75),
    ("Stochastic bf16, 7 rounds, at 64 Mi / limit", "stochastic/bf16_philox7", MEMORY, to_limit, 0.9),
    ("Any axis or block / per tensor", GROUPED, BOTH, to_baseline, 0.5),
    ("Shard with rows of 256 or more / whole", "shard_25[67]", BOTH, to_baseline, 0.85),
    ("Normal initialisation / PyTorch", "initialize/normal(_bf16)?$", BOTH, to_named("PyTorch"), 4),
    ("Two threads / one", "two_threads", MEMORY, to_baseline, 1.7),
    ("640 Mi / 64 Mi", "", (HUGE,), to_baseline, 0.9),
]
AT_MOST: list[tuple[str, str, tuple[int, ...], Figure, float]] = [
    ("A call on 64 elements, in elements of a long call", "", (CALL,), call_cost, 512),
    ("Stack, KiB", "", CACHE, stack_kib, 48),
]


def judge(run: Run) -> list[Verdict]:
    verdicts = []
    for table in (AT_LEAST, AT_MOST):
        for target, cases, sizes, figure, goal in table:
            figures = {
                row.case + (f" at {size_name(row.size)}" if len(sizes) > 1 else ""): value
                for row in run.rows
                if row.size in sizes and re.search(cases, row.case) and (value := figure(row)) is not None
            }
            verdicts.append(Verdict(target, goal, figures, at_most=table is AT_MOST))
    verdicts.append(Verdict("Allocation functions linked", 0, {"all cases": len(run.allocator_symbols)}, at_most=True))
    seconds = run.compile_seconds
    extra = {"three operations": seconds["three_operations"] - seconds["intrinsics_only"]} if seconds else {}
    verdicts.append(Verdict("Compile time beyond the intrinsics header, s", 1, extra, at_most=True))
    return verdicts
