"""Runs the benchmarks that have scripts of their own, so that a page's figures all come from one run."""

import os
import subprocess
import sys

from .build import ROOT

NAMES = ("optimizer", "runtime", "values")


def output_of(script: str, **environment: str) -> str:
    print(f"Running bench/{script}", file=sys.stderr)
    done = subprocess.run([ROOT / "bench" / script], stdout=subprocess.PIPE, text=True, env=os.environ | environment)
    if done.returncode != 0:
        raise SystemExit(f"{done.stdout}\nbench/{script} failed with status {done.returncode}.")
    return done.stdout.strip()


def tables(compiler: str, instruction_sets: list[str]) -> dict[str, str]:
    """The Markdown that each script prints."""
    found = {script: output_of(script, CXX=compiler) for script in NAMES}
    if "avx512" in instruction_sets:
        found["optimizer"] += "\n\n" + output_of(
            "optimizer", CXX=compiler, FEWBITS_ISA="avx2", ATEN_CPU_CAPABILITY="avx2"
        )
    return found
