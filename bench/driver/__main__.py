"""Times fewbits beside its peers and the limit of memory, and says which targets are met.

The exit status is 0 whether or not they are: see docs/performance.md for the method.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from . import build, chart, footprint, manual, results, terminal, worker
from .native import find_isa
from .options import pattern, positive, sizes
from .results import Run

INSTRUCTION_SETS = ("avx512", "avx2", "neon", "scalar")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("--only", type=pattern, metavar="REGEX", help="the cases to time; only their files are built")
    add("--list", action="store_true", help="list the cases and their modules")
    add("--sizes", type=sizes, default="64,4Ki,128Ki,64Mi,640Mi", help="default: %(default)s")
    add("--isa", help=f"some of {','.join(INSTRUCTION_SETS)}; default: each SIMD set that the CPU has")
    add("--compiler", default="g++", help="such as g++,clang++; default: %(default)s")
    add("--peers", type=pattern, default="", metavar="REGEX", help="the peers to load, such as 'loop|xnnpack'")
    add("--no-peers", dest="peers", action="store_const", const=None, help="time only ours and the limit")
    add("--rounds", type=positive, default=5, help="times three in cache; default: %(default)s")
    add("--compile-time", action="store_true", help="measure compile time even with --only")
    add("--jobs", type=positive, default=build.JOBS, help="compilations at a time")
    add("--verbose", action="store_true", help="print every peer's speed, and the limit's tuning")
    add("--json", type=Path, default=build.OUTPUT / "results.json", help="default: build/bench/results.json")
    add("--from-json", type=Path, nargs="+", metavar="FILE", help="report earlier results; measure nothing")
    add("--publish", action="store_true", help="rewrite docs/speed.svg and the tables of docs/performance.md")
    return parser.parse_args()


def choose_instruction_sets(asked: str | None, compiler: str) -> dict[str, bool]:
    """Each set to time, and whether its peers must be held to AVX2."""
    present = [name for name in INSTRUCTION_SETS if find_isa(build.module_folder(compiler), name) is not None]
    chosen = asked.split(",") if asked else present[:-1] or present
    if lacking := set(chosen) - set(present):
        raise SystemExit(f"Cannot time {', '.join(sorted(lacking))}: this CPU has {', '.join(present)}.")
    return {name: name == "avx2" and "avx512" in present for name in chosen}


def run_worker(plan: dict[str, object], held: bool) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.json"
        command = [sys.executable, "-W", "ignore", "-m", "driver.worker", json.dumps(plan), str(path)]
        if status := subprocess.run(command, env=worker.environment(held)).returncode:
            raise SystemExit(f"The measurement failed with status {status}.")
        return results.load(path)[0]


def measure(compiler: str, cases: dict[str, str], options: argparse.Namespace) -> list[Run]:
    print(f"Building with {compiler}", file=sys.stderr)
    build.configure(compiler)
    build.make(compiler, ["isa_lookup"], options.jobs)
    instruction_sets = choose_instruction_sets(options.isa, compiler)
    modules = sorted(set(cases.values()))
    kinds = ["limit"] if options.peers is None else ["limit", "loops"]
    others = [f"{kind}_{worker.architecture(held)}" for kind in kinds for held in set(instruction_sets.values())]
    build.make(compiler, modules + others + ([] if options.peers is None else ["peer_libraries"]), options.jobs)

    compile_seconds = footprint.compile_seconds(compiler) if options.compile_time or not options.only else {}
    plan = {name: getattr(options, name) for name in ("sizes", "peers", "rounds", "verbose")}
    plan.update(compiler=compiler, cases=list(cases), modules=modules)
    runs = []
    for isa, held in instruction_sets.items():
        run = run_worker({**plan, "isa": isa, "held": held}, held)
        run.compiler_version = build.version_of(compiler)
        run.cpu = f"{footprint.cpu_name()}, {os.cpu_count()} cores"
        run.load_average = os.getloadavg()[0]
        run.compile_seconds = compile_seconds
        run.allocator_symbols = footprint.allocator_symbols(compiler, modules)
        runs.append(run)
    return runs


def publish(runs: list[Run]) -> None:
    if not runs or not chart.can_draw(runs[0]):
        raise SystemExit("Nothing was published: that needs a full run, with peers.")
    manual.rewrite(manual.timed_parts(runs))
    chart.draw(runs[0], manual.PAGE.with_name("speed.svg"))


def main() -> None:
    options = parse_arguments()
    cases = build.find_cases(options.only or "")
    if options.list:
        print("\n".join(f"{name:<38}{module}" for name, module in cases.items()))
        return

    runs = [run for path in options.from_json or [] for run in results.load(path)]
    for run in runs:
        terminal.print_heading(run)
        for row in run.rows:
            terminal.print_row(row, options.verbose)
    if not options.from_json:
        for compiler in options.compiler.split(","):
            runs += measure(compiler, cases, options)
            results.save(runs, options.json)
    for run in runs:
        terminal.print_targets(run)
    if not options.from_json:
        print(f"\nWrote {options.json}")
        if chart.can_draw(runs[0]):
            chart.draw(runs[0], options.json.with_suffix(".svg"))
    if options.publish:
        publish(runs)


main()
