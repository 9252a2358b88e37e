"""Prints a run's table and its targets."""

from .results import REFERENCE_PEERS, Row, Run, size_name
from .targets import judge

COLUMNS = "{:<36} {:>6} {:>7} {:>7} {:<16} {:>7} {:>6} {:>6} {:>8} {:>6} {:>8}"


def number(value: float | None) -> str:
    """About three digits, and a dash for what was not measured."""
    if value is None:
        return "-"
    if isinstance(value, int):
        return str(value)
    return f"{value:.{3 if 0 < value < 0.1 else 2 if value < 10 else 1 if value < 100 else 0}f}"


def print_heading(run: Run) -> None:
    print(f"\n{run.title}: billions of elements a second, or the time of a call")
    print("Peers:", "; ".join(f"{name} ({state})" for name, state in run.peers.items()) or "not run")
    ratios = "/peer", "/copy", "/simpler", "/AVX2", f"/{run.earlier_commit[:7]}" if run.earlier_commit else ""
    print(COLUMNS.format("operation", "size", "ours", "peer", "", "copy", *ratios).rstrip(), flush=True)


def print_row(row: Row, verbose: bool) -> None:
    def pace(speed: float | None) -> str:
        return f"{row.nanoseconds(speed):.0f} ns" if speed and row.fixed_size else number(speed)

    peer = row.fastest_peer or ""
    speeds = pace(row.ours), pace(row.peers.get(peer)), peer, pace(row.copy_loop)
    ratios = map(number, (row.to_peer, row.to_copy_loop, row.to_baseline, row.to_avx2))
    to_earlier = number(row.to_earlier) if row.to_earlier or row.earlier_remark else ""
    print(COLUMNS.format(row.case, size_name(row.size), *speeds, *ratios, to_earlier).rstrip(), flush=True)
    for name in REFERENCE_PEERS:
        if name in row.peers:
            cells = "", "", "", pace(row.peers[name]), name, "", number(row.to_named(name)), "", "", "", ""
            print(COLUMNS.format(*cells).rstrip())
    if row.earlier_remark:
        print(f"    the earlier commit {row.earlier_remark}")
    if verbose:
        print("   ", "; ".join([*(f"{name} {pace(x)}" for name, x in row.peers.items()), row.copy_loop_tuning]))
    for name, reason in row.rejected.items():
        print(f"    {name} is left out: {reason}")


def print_comparison(run: Run) -> None:
    """Sums up the column that --against adds."""
    ratios = sorted((row.to_earlier, f"{row.case} at {size_name(row.size)}") for row in run.rows if row.to_earlier)
    if ratios:
        print(f"\n{run.title}: speed / that of {run.earlier_commit[:7]}, over {len(ratios)} rows")
        for name, at in {"lowest": 0, "median": len(ratios) // 2, "highest": -1}.items():
            print(f"{name:<8}{number(ratios[at][0]):>6}  {ratios[at][1]}")


def print_targets(run: Run) -> None:
    print(f"\n{run.title}: targets")
    verdicts = judge(run)
    for verdict in verdicts:
        if not verdict.figures:
            continue
        missed = verdict.missed()
        count = f"{len(verdict.figures) - len(missed)} of {len(verdict.figures)}"
        outcome = "MISSED" if missed else "met"
        goal = f"{'required' if verdict.required else 'estimate':<9}{verdict.target} {verdict.goal_text()}"
        print(f"{outcome:<7}{goal}: {count} met, worst {number(verdict.worst())}")
        for subject, figure in missed.items():
            print(f"{number(figure):>14}  {subject}")
    if unmeasured := [verdict.target for verdict in verdicts if not verdict.figures]:
        print(f"Not measured: {'; '.join(unmeasured) if len(unmeasured) < 6 else f'{len(unmeasured)} targets'}")
    if run.absent_isas:
        print(f"Not timed, because this CPU lacks it: {', '.join(run.absent_isas)}")
    if run.was_disturbed:
        print(f"UNRELIABLE: other processes kept {run.other_load:.1f} cores busy during this run.")
    if run.compile_seconds:
        print("Compile time:", ", ".join(f"{name} {seconds:.2f} s" for name, seconds in run.compile_seconds.items()))
