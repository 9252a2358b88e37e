"""Builds what a run needs, and starts a worker for each compiler and instruction set."""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from . import build, earlier, footprint, machine, results, scripts, worker
from .native import default_isa, find_isa
from .results import CALL, HUGE, SIMPLE_CALL, Row, Run

HUGE_CASES = ("convert/f32_bf16", "stochastic/bf16", "quantize/int8", "quantize/int8_last_axis", "dequantize/int8")
# Those cases keep an fp32 input, an int8 input and an fp32 output, and the last replaces one half its size.
HUGE_BYTES = 12 * HUGE


def present_sets(compiler: str) -> list[str]:
    folder = build.module_folder(compiler)
    return [name for name in [*machine.SIMD_SETS, "scalar"] if find_isa(folder, name) is not None]


def choose_sets(asked: str | None, present: list[str]) -> dict[str, bool]:
    """Each instruction set to time, and whether its peers must be limited to AVX2."""
    chosen = asked.split(",") if asked else present[:-1] or present
    if lacking := set(chosen) - set(present):
        raise SystemExit(f"Cannot time {', '.join(sorted(lacking))}: this CPU has {', '.join(present)}.")
    return {name: name == "avx2" and "avx512" in present for name in chosen}


def run_worker(plan: worker.Plan) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "run.json"
        command = [sys.executable, "-W", "ignore", "-m", "driver.worker", json.dumps(asdict(plan)), str(path)]
        if status := subprocess.run(command, env=worker.environment(plan.avx2_only)).returncode:
            raise SystemExit(f"The measurement failed with status {status}.")
        return results.load(path)[0]


def huge_rows(plan: worker.Plan) -> list[Row]:
    """They get a worker without peers, which holds no other memory."""
    cases = [case for case in plan.cases if case in HUGE_CASES]
    available = machine.available_bytes()
    if not cases:
        print(f"640 Mi is skipped: it is only for {', '.join(HUGE_CASES)}.")
    elif available is not None and available < HUGE_BYTES:
        print(f"640 Mi is skipped: it needs {HUGE_BYTES / 1e9:.1f} GB, and {available / 1e9:.1f} GB are free.")
    else:
        return run_worker(replace(plan, cases=cases, sizes=[HUGE], peers=None)).rows
    return []


def build_modules(compiler: str, modules: list[str], choices: set[bool], options: argparse.Namespace) -> None:
    kinds = ["copy_loop"] if options.peers is None else ["copy_loop", "loops"]
    others = [f"{kind}_{worker.architecture(avx2_only)}" for kind in kinds for avx2_only in choices]
    build.make(compiler, modules + others + ([] if options.peers is None else ["peer_libraries"]), options.jobs)


def measure(cases: dict[str, str], options: argparse.Namespace) -> Iterator[Run]:
    modules = build.modules_for([*cases, SIMPLE_CALL] if CALL in options.sizes else list(cases))
    compared = sorted(set(cases.values()))
    sizes = [size for size in options.sizes if size != HUGE]
    is_first = True
    against = None if options.against is None else earlier.unpack(options.against)
    for compiler in options.compiler.split(","):
        print(f"Building with {compiler}", file=sys.stderr)
        build.configure(compiler, against.include if against else None)
        build.make(compiler, ["isa_lookup"], options.jobs)
        present = present_sets(compiler)
        chosen = choose_sets(options.isa, present)
        build_modules(compiler, modules, set(chosen.values()), options)
        errors = earlier.build_modules(compiler, compared, options.jobs) if against else {}
        compile_seconds = footprint.compile_seconds(compiler) if options.compile_time else {}
        for isa, avx2_only in chosen.items():
            plan = worker.Plan(
                compiler=compiler,
                isa=isa,
                avx2_only=avx2_only,
                cases=list(cases),
                modules=modules,
                sizes=sizes,
                peers=options.peers,
                rounds=options.rounds,
                verbose=options.verbose,
                with_slow_rows=is_first or options.only is not None,
                earlier_commit=against.commit if against else "",
                earlier_modules=[earlier.module_of(module) for module in compared if against and module not in errors],
                not_comparable={case: errors[module] for case, module in cases.items() if module in errors},
            )
            meter = machine.LoadMeter()
            tables = scripts.tables(compiler, present) if options.publish and is_first else {}
            run = run_worker(plan) if sizes else Run(compiler, isa, earlier_commit=plan.earlier_commit)
            if is_first and HUGE in options.sizes:
                run.rows += huge_rows(plan)
            is_first = False
            run.other_load = meter.other_load()
            run.compiler_version = build.version_of(compiler)
            run.cpu = machine.cpu_name()
            run.default_isa = default_isa(build.module_folder(compiler))
            run.command = shlex.join(["bench/run", *sys.argv[1:]])
            run.script_tables = tables
            run.absent_isas = [name for name in machine.SIMD_SETS if name not in present]
            run.compile_seconds = compile_seconds
            run.allocator_symbols = footprint.allocator_symbols(compiler, modules)
            yield run
