"""Rewrites the generated parts of docs/performance.md. The first run gives the detailed tables."""

import re
from collections.abc import Iterable

from .build import ROOT
from .footprint import PROBES
from .results import CALL, HUGE, IN_CACHE, IN_MEMORY, KI, Row, Run
from .targets import judge
from .terminal import number, peer_speed

PAGE = ROOT / "docs" / "performance.md"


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


def comparison(row: Row | None) -> list[str]:
    if row is None:
        return ["-"] * 5
    peer = f"{number(peer_speed(row))} {row.fastest_peer or ''}".strip()
    return [number(row.ours), peer, ratio(row.to_peer), number(row.limit), number(row.to_limit)]


def speeds(runs: list[Run]) -> str:
    run = runs[0]
    columns = ["fastest peer", "/ peer", "limit", "/ limit"]
    rows = (
        [case, *comparison(run.find(case, IN_CACHE)), *comparison(run.find(case, IN_MEMORY))] for case in run.cases()
    )
    return f"{run.title}.\n\n" + table(["case", "ours, 128 Ki", *columns, "ours, 64 Mi", *columns], rows)


def small_calls(runs: list[Run]) -> str:
    def cells(row: Row | None) -> list[str]:
        if row is None:
            return ["-"] * 2
        peer = peer_speed(row)
        return [f"{row.size / row.ours:.0f}", f"{row.size / peer:.0f} {row.fastest_peer}" if peer else "-"]

    run = runs[0]
    timed = [case for case in run.cases() if (row := run.find(case, 4 * KI)) and not row.baseline]
    rows = ([case, *cells(run.find(case, CALL)), *cells(run.find(case, 4 * KI))] for case in timed)
    return f"{run.title}.\n\n" + table(["case", "ours, 64", "fastest peer", "ours, 4 Ki", "fastest peer"], rows)


def other_builds(runs: list[Run]) -> str:
    def cell(row: Row | None) -> str:
        return f"{number(row.ours)} ({ratio(row.to_peer)})" if row else "-"

    if len(runs) == 1:
        return "No other build was measured."
    sizes = (IN_CACHE, IN_MEMORY)
    heading = [f"{run.title}, {name}" for run in runs[1:] for name in ("128 Ki", "64 Mi")]
    rows = ([case, *(cell(run.find(case, size)) for run in runs[1:] for size in sizes)] for case in runs[0].cases())
    return table(["case", *heading], rows)


def targets(runs: list[Run]) -> str:
    rows = []
    for verdicts in zip(*map(judge, runs), strict=True):
        cells = []
        for verdict in verdicts:
            missed, count = len(verdict.missed()), len(verdict.figures)
            outcome = "met" if not missed else "**missed**" if count == 1 else f"**{missed} of {count} missed**"
            cells.append(f"{outcome}, {number(verdict.worst())}" if count else "not measured")
        rows.append([verdicts[0].target, verdicts[0].goal_text(), *cells])
    return table(["target", "goal", *(run.title for run in runs)], rows)


def misses(runs: list[Run]) -> str:
    rows = [
        [verdict.target, ", ".join(f"{subject} {number(figure)}" for subject, figure in verdict.missed().items())]
        for verdict in judge(runs[0])
        if verdict.missed()
    ]
    return f"{runs[0].title}.\n\n" + (table(["target", "missed by"], rows) if rows else "None.")


def huge(runs: list[Run]) -> str:
    rows = [
        [row.case, number(row.ours), number(row.baseline), number(row.to_baseline), number(row.to_limit)]
        for row in runs[0].rows
        if row.size == HUGE
    ]
    heading = ["case", "640 Mi", "64 Mi", "ratio", "640 Mi / limit"]
    return f"{runs[0].title}.\n\n{table(heading, rows)}" if rows else "Not measured."


def variants(runs: list[Run]) -> str:
    run = runs[0]
    rows = []
    for case in run.cases():
        cached, large = run.find(case, IN_CACHE), run.find(case, IN_MEMORY)
        if large and large.baseline:
            rows.append(
                [case, large.baseline_name, number(cached.to_baseline if cached else None), number(large.to_baseline)]
            )
    return f"{run.title}.\n\n" + table(["case", "held against", "ratio, 128 Ki", "ratio, 64 Mi"], rows)


def compile_time(runs: list[Run]) -> str:
    by_compiler = {run.compiler: run.compile_seconds for run in runs if run.compile_seconds}
    rows = ([probe, *(number(seconds[probe]) for seconds in by_compiler.values())] for probe in PROBES)
    return table(["file", *by_compiler], rows)


def timed_parts(runs: list[Run]) -> dict[str, str]:
    parts = (machine, targets, misses, speeds, variants, small_calls, huge, compile_time, other_builds)
    return {part.__name__: part(runs) for part in parts}


def rewrite(parts: dict[str, str]) -> None:
    text = PAGE.read_text()
    for name, content in parts.items():
        start, end = f"<!-- generated: {name} -->", "<!-- end -->"
        found = re.search(f"{start}.*?{end}", text, re.DOTALL)
        if found is None:
            raise SystemExit(f"{PAGE} lacks the lines {start} and {end}; it is unchanged.")
        text = text.replace(found.group(), f"{start}\n{content}\n\n{end}")
    PAGE.write_text(text)
    print(f"Rewrote {PAGE}")
