"""Times fewbits beside its peers and a loop that only moves the same bytes, and says which targets are met.

The exit status is 0 whether or not they are. docs/reference/performance.md gives the method.
"""

import argparse
import time
from pathlib import Path

from . import build, chart, publish, results, session, terminal
from .options import pattern, positive, sizes
from .results import Run

FULL = {"sizes": "64,4Ki,128Ki,64Mi,640Mi", "compiler": "g++,clang++", "json": "results.json"}
QUICK = {"sizes": "128Ki,64Mi", "compiler": "g++", "json": "selected.json"}


def parse_arguments() -> argparse.Namespace:
    def default(option: str) -> str:
        return f"default: {FULL[option]}; with --only, {QUICK[option]}"

    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("--only", type=pattern, metavar="REGEX", help="the cases to time; only their files are built")
    add("--list", action="store_true", help="list the cases and their modules")
    add("--against", metavar="REV", help="also time that commit's library, alternately with this one")
    add("--sizes", type=sizes, help=default("sizes"))
    add("--isa", help="some of avx512,avx2,neon,scalar; default: each SIMD set that the CPU has")
    add("--compiler", help=default("compiler"))
    add("--peers", type=pattern, default="", metavar="REGEX", help="the peers to load, such as 'loop|xnnpack'")
    add("--no-peers", dest="peers", action="store_const", const=None, help="time only ours and the copy loop")
    add("--rounds", type=positive, default=5, help="three times as many in cache; default: %(default)s")
    add("--compile-time", action="store_true", help="measure compile time even with --only")
    add("--jobs", type=positive, default=build.JOBS, help="compilations at a time")
    add("--verbose", action="store_true", help="print every peer's speed, and the copy loop's tuning")
    add("--json", type=Path, metavar="FILE", help=f"where to write; under build/bench, {default('json')}")
    add("--from-json", type=Path, metavar="FILE", help="report earlier results; measure nothing")
    add("--publish", action="store_true", help="also run the other benchmarks, and rewrite the figures in the manual")
    add("--even-if-disturbed", action="store_true", help="publish a run from a busy machine; the page gives the load")
    options = parser.parse_args()
    if options.against is not None and options.from_json:
        parser.error("--against measures, and --from-json does not; a saved run keeps its comparison")
    if options.publish and options.only:
        parser.error("--publish needs every case, so it cannot go with --only")
    defaults = QUICK if options.only else FULL
    options.sizes = options.sizes or sizes(defaults["sizes"])
    options.compiler = options.compiler or defaults["compiler"]
    options.json = options.json or build.OUTPUT / defaults["json"]
    options.compile_time |= not options.only
    return options


def replay(path: Path, verbose: bool) -> list[Run]:
    runs = results.load(path)
    for run in runs:
        terminal.print_heading(run)
        for row in run.rows:
            terminal.print_row(row, verbose)
    return runs


def main() -> None:
    started = time.monotonic()
    options = parse_arguments()
    cases = build.find_cases(options.only or "")
    if options.list:
        print("\n".join(f"{name:<38}{module}" for name, module in cases.items()))
        return

    runs = []
    if options.from_json:
        runs = replay(options.from_json, options.verbose)
    else:
        for run in session.measure(cases, options):
            runs.append(run)
            results.save(runs, options.json)
    for run in runs:
        terminal.print_targets(run)
        terminal.print_comparison(run)
    if not options.from_json:
        print(f"\nWrote {options.json}, after {time.monotonic() - started:.0f} s")
        if chart.can_draw(runs[0]):
            chart.draw(runs[0], options.json.with_suffix(".svg"))
    if options.publish:
        publish.publish(runs, options.even_if_disturbed)


main()
