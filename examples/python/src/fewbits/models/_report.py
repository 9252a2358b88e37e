"""What a job did, as numbers and as text."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tabulate import tabulate

from .._native import ErrorReport
from ._names import printable, without_indices
from ._plan import Conversion
from ._tensors import MARKS

_MOST_ROWS = 1000
_WIDEST_NAME = 100


@dataclass(slots=True)
class Outcome:
    """The size and error of one tensor, or of several. Infinities, which are carried over, are not measured."""

    bytes_before: int = 0
    bytes_after: int = 0
    elements: int = 0  # that were converted
    seconds: float = 0  # of encoding, over all threads
    measured: int = 0
    max_error: float = 0
    noise_energy: float = 0
    signal_energy: float = 0

    @property
    def snr_db(self) -> float:
        if not (self.noise_energy and self.signal_energy):
            return -math.inf if self.noise_energy else math.inf
        return 10 * (math.log10(self.signal_energy) - math.log10(self.noise_energy))

    def add_error(self, error: ErrorReport) -> None:
        self.add(Outcome(0, 0, 0, 0, error.count, error.max_error, error.noise_energy, error.signal_energy))

    def add(self, other: Outcome) -> None:
        self.bytes_before += other.bytes_before
        self.bytes_after += other.bytes_after
        self.elements += other.elements
        self.seconds += other.seconds
        self.measured += other.measured
        self.max_error = max(self.max_error, other.max_error)
        self.noise_energy += other.noise_energy
        self.signal_energy += other.signal_energy

    def cells(self) -> list[str]:
        sizes = [size_text(self.bytes_before), size_text(self.bytes_after)]
        if not self.elements:
            return sizes
        speed = f"{self.elements / self.seconds / 1e9:.2f}" if self.seconds else "-"
        if not self.max_error:
            return [*sizes, "0", "0", "exact", speed]
        rms = math.sqrt(self.noise_energy / self.measured)
        return [*sizes, f"{self.max_error:.2e}", f"{rms:.2e}", f"{self.snr_db:.1f}", speed]


@dataclass
class Report:
    """`str` gives what the command prints. Each of `rows` has a label under each of `headings`."""

    headings: tuple[str, ...]
    rows: dict[tuple[str, ...], Outcome]
    total: Outcome | None = None
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        rows = list(self.rows.items())
        if self.total is not None:
            rows.append((("total", *[""] * (len(self.headings) - 1)), self.total))
        cells = [[printable(label)[:_WIDEST_NAME] for label in labels] + outcome.cells() for labels, outcome in rows]
        width = max(map(len, cells), default=0)
        headings = [*self.headings, "before", "after", "max error", "RMS error", "SNR dB", "Gvalue/s"][:width]
        sides = ["left" if column < len(self.headings) else "right" for column in range(width)]
        cells = [row + [""] * (width - len(row)) for row in cells]
        table = tabulate(cells, headings, tablefmt="plain", colalign=sides, disable_numparse=True)
        return "\n".join([table, "", *map(printable, self.notes)])


def size_text(size: int) -> str:
    for scale, unit, digits in (1e9, "GB", 2), (1e6, "MB", 1), (1e3, "kB", 1):
        if size >= scale:
            return f"{size / scale:.{digits}f} {unit}"
    return f"{size} B"


def summed(outcomes: Iterable[Outcome]) -> Outcome:
    total = Outcome()
    for each in outcomes:
        total.add(each)
    return total


def _fate(conversion: Conversion) -> str:
    remarks = filter(None, (conversion.source.mark, conversion.remark))
    return (conversion.encoding.name if conversion.encoding else "kept") + "".join(f" ({each})" for each in remarks)


def tensor_report(outcomes: Mapping[Conversion, Outcome], lists_each: bool) -> Report:
    """A row for each tensor, or for those that fare alike and whose names differ only by indices."""
    marks = Counter(each.source.mark for each in outcomes if each.source.mark)
    legend = [f"({mark}), {count} of {len(outcomes)} tensors: {MARKS[mark]}" for mark, count in sorted(marks.items())]
    total = summed(outcomes.values())
    if lists_each and len(outcomes) <= _MOST_ROWS:
        rows: dict[tuple[str, ...], Outcome] = {
            (each.source.name, str(list(each.source.shape)), each.source.storage, _fate(each)): outcome
            for each, outcome in outcomes.items()
        }
        return Report(("tensor", "shape", "from", "to"), rows, total, legend)
    kinds: dict[tuple[str, str, str], list[Outcome]] = {}
    for each, outcome in outcomes.items():
        kind = without_indices(each.source.name), each.source.storage, _fate(each)
        kinds.setdefault(kind if kind in kinds or len(kinds) < _MOST_ROWS else ("~ the others", "", ""), []).append(
            outcome
        )
    rows = {(kind[0], str(len(kinds[kind])), *kind[1:]): summed(kinds[kind]) for kind in sorted(kinds)}
    return Report(("tensors", "count", "from", "to"), rows, total, legend)
