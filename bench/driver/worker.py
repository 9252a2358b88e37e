"""Measures one compiler on one instruction set. Peers choose theirs as they load, so each gets its own process."""

import json
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from . import build, peers, results, terminal
from .contest import Contest
from .native import Harness, find_isa
from .results import CALL, IN_CACHE, LARGEST_CACHED, Run

# Peers that allocate get huge pages like ours, and keep them between calls.
ALLOCATOR = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"

SEARCHES = "encode_(iq|q._k)|importance|search"


@dataclass(frozen=True)
class Plan:
    compiler: str
    isa: str
    # Whether the peers are kept to AVX2 on a CPU that has more.
    avx2_only: bool
    cases: list[str]
    modules: list[str]
    sizes: list[int]
    # A pattern of names, or None for no peers.
    peers: str | None
    rounds: int
    verbose: bool
    # Whether to time from memory what takes about a second there: the worst layouts, and peers far slower than ours.
    with_slow_rows: bool
    # With --against: the commit, the modules that were built with its headers, and why the other cases were not.
    earlier_commit: str
    earlier_modules: list[str]
    not_comparable: dict[str, str]


def architecture(avx2_only: bool) -> str:
    return "x86-64-v3" if avx2_only else "native"


def environment(avx2_only: bool) -> dict[str, str]:
    settings = {
        "OMP_NUM_THREADS": "1",
        "MKL_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "GLIBC_TUNABLES": ALLOCATOR,
        "TORCHINDUCTOR_CACHE_DIR": str(build.OUTPUT / f"inductor-{architecture(avx2_only)}"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
    }
    return {**os.environ, **settings, **(peers.AVX2_ONLY if avx2_only else {})}


def is_due(case: str, size: int, plan: Plan) -> bool:
    if case.startswith(("ggml/", "weights/")):
        # A few elements are no whole block. A search is bound by arithmetic, and from memory ggml's takes 20 s.
        return size == IN_CACHE or (size > IN_CACHE and not re.search(SEARCHES, case))
    if size > LARGEST_CACHED:
        return plan.with_slow_rows or not case.startswith("layout/")
    # The second thread is started inside the call, which only a long one can hide.
    return not case.endswith("two_threads")


def measure(plan: Plan) -> Run:
    run = Run(plan.compiler, plan.isa, earlier_commit=plan.earlier_commit)
    folder = build.module_folder(plan.compiler)
    isa = find_isa(folder, plan.isa)
    assert isa is not None
    harness = Harness(folder)
    for module in plan.earlier_modules:
        harness.load(module)
    harness.call("set_cases_aside")
    for module in [*plan.modules, f"copy_loop_{architecture(plan.avx2_only)}"]:
        harness.load(module)
    if unlisted := set(harness.names("cases")) - set(build.find_cases()):
        raise SystemExit(f"Each case must start its own line in the source: {', '.join(sorted(unlisted))}")
    python_peers, run.peers = peers.load(harness, plan.peers, architecture(plan.avx2_only), plan.avx2_only)

    not_comparable = plan.not_comparable if plan.earlier_commit else None
    avx2 = find_isa(folder, "avx2") if plan.isa == "avx512" else None
    contest = Contest(harness, isa, avx2, python_peers, plan.rounds, plan.with_slow_rows, not_comparable)
    terminal.print_heading(run)
    for case in plan.cases:
        work = contest.open(case, CALL).work
        for size in [work.count] if work.fixed_size else plan.sizes:
            if is_due(case, size, plan):
                run.rows.append(contest.measure(case, size, run.find(case, IN_CACHE)))
                terminal.print_row(run.rows[-1], plan.verbose)
    return run


if __name__ == "__main__":
    results.save([measure(Plan(**json.loads(sys.argv[1])))], Path(sys.argv[2]))
