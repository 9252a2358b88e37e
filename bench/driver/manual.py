"""Rewrites the generated parts of docs/reference/performance.md. The first run gives the tables."""

import re
from collections.abc import Iterable
from pathlib import Path

from .build import ROOT
from .footprint import PROBES
from .results import CALL, IN_CACHE, IN_MEMORY, Row, Run
from .terminal import number

PAGE = ROOT / "docs" / "reference" / "performance.md"


def table(heading: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join("| " + " | ".join(cells) + " |" for cells in [heading, ["---"] * len(heading), *rows])


def ratio(value: float | None) -> str:
    """A loss is bold."""
    return f"**{number(value)}**" if value is not None and value < 1 else number(value)


def machine(runs: list[Run]) -> str:
    compilers = dict.fromkeys(run.compiler_version for run in runs)
    peers = ", ".join(f"{name} {state}" for name, state in runs[0].peers.items() if state != "built here")
    load = max(run.other_load or 0 for run in runs)
    lines = [f"CPU: {runs[0].cpu}. Cores that other processes kept busy: up to {load:.2f}."]
    lines += [f"Not timed: {isa}, which this CPU lacks." for isa in runs[0].absent_isas]
    lines += [f"Compilers: {'; '.join(compilers)}.", f"Peers: {peers}."]
    rejected = {(name, row.case): why for run in runs for row in run.rows for name, why in row.rejected.items()}
    lines += [f"Left out: {name} on `{case}` ({why})." for (name, case), why in rejected.items()]
    return "\n".join(f"- {line}" for line in lines)


def against_peers(row: Row) -> str:
    return "; ".join(f"{ratio(row.to_named(name))} {name}" for name in row.shown_peers) or "-"


def standing(run: Run, size: int) -> str:
    """How many cases some peer wins, and the worst of them."""
    rows = [row for row in run.rows if row.size == size and row.peers]
    lost = sorted((to, row.case) for row in rows if (to := row.ours / max(row.peers.values())) < 1)
    worst = f" (at worst {ratio(lost[0][0])}, `{lost[0][1]}`)" if lost else ""
    return f"{len(lost)} of {len(rows)}{worst}"


def losses(runs: list[Run]) -> str:
    return "\n".join(
        f"- {run.title}: {standing(run, IN_CACHE)} in cache; {standing(run, IN_MEMORY)} from memory." for run in runs
    )


def speeds(runs: list[Run]) -> str:
    def cells(case: str) -> list[str]:
        cached, large = both = run.find(case, IN_CACHE), run.find(case, IN_MEMORY)
        figures = [cell for row in both for cell in ([number(row.ours), against_peers(row)] if row else ["-", "-"])]
        baseline = next((row.baseline_name for row in (cached, large) if row), "")
        to_baseline = ", ".join(number(row.to_baseline if row else None) for row in both)
        return [
            case,
            *figures,
            number(large.to_limit if large else None),
            f"{to_baseline} {baseline}" if baseline else "",
        ]

    run = runs[0]
    heading = ["case", "in cache", "/ peer", "from memory", "/ peer", "/ limit", "/ plainer case"]
    cases = dict.fromkeys(row.case for row in run.rows if not row.fixed_size)
    return f"{run.title}.\n\n" + table(heading, map(cells, cases))


def short_calls(runs: list[Run]) -> str:
    def cells(row: Row) -> list[str]:
        peers = "; ".join(f"{row.nanoseconds(row.peers[name]):.0f} {name}" for name in row.shown_peers)
        return [row.case, f"{row.nanoseconds(row.ours):.0f}", peers or "-", against_peers(row)]

    run = runs[0]
    calls = (cells(row) for row in run.rows if row.fixed_size)
    text = f"{run.title}.\n\n" + table(["case", "ours, ns", "peers, ns", "speed / peer"], calls)
    if times := sorted((row.nanoseconds(row.ours), row.case) for row in run.rows if row.size == CALL):
        quickest, median, slowest = (f"{times[at][0]:.0f} ns (`{times[at][1]}`)" for at in (0, len(times) // 2, -1))
        text += f"\n\nOn 64 elements, the other cases take from {quickest} to {slowest}. The median is {median}."
    return text


def compile_time(runs: list[Run]) -> str:
    by_compiler = {run.compiler: run.compile_seconds for run in runs if run.compile_seconds}
    rows = ([probe, *(number(seconds[probe]) for seconds in by_compiler.values())] for probe in PROBES)
    return table(["file", *by_compiler], rows)


def timed_parts(runs: list[Run]) -> dict[str, str]:
    parts = (machine, losses, speeds, short_calls, compile_time)
    return {part.__name__: part(runs) for part in parts}


def rewrite(parts: dict[str, str], page: Path = PAGE) -> None:
    text = page.read_text()
    for name, content in parts.items():
        start, end = f"<!-- generated: {name} -->", "<!-- end -->"
        found = re.search(f"{start}.*?{end}", text, re.DOTALL)
        if found is None:
            raise SystemExit(f"{page} lacks the lines {start} and {end}; it is unchanged.")
        text = text.replace(found.group(), f"{start}\n{content}\n\n{end}")
    page.write_text(text)
    print(f"Rewrote {page}")
