"""What the library costs apart from speed: compile time, and calls to an allocator."""

import math
import re
import resource

from . import build

ALLOCATOR = re.compile(r"\b(_Zn[wa]\w+|malloc|calloc|realloc|aligned_alloc|posix_memalign|memalign|mmap|sbrk)\b")
PROBES = ("intrinsics_only", "header_only", "three_operations")


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    build.run_quietly(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compile_seconds(compiler: str) -> dict[str, float]:
    """The best of three compilations of each file in bench/probes."""
    best = dict.fromkeys(PROBES, math.inf)
    flags = ["-std=c++17", "-O2", "-c", "-I", str(build.ROOT / "include"), "-o", str(build.OUTPUT / "probe.o")]
    for _ in range(3):
        for probe in PROBES:
            source = build.ROOT / "bench" / "probes" / f"{probe}.cpp"
            best[probe] = min(best[probe], cpu_seconds([compiler, *flags, str(source)]))
    return best


def allocator_symbols(compiler: str, modules: list[str]) -> list[str]:
    """The allocation functions that the cases link to. They hold little but our calls, so none means no heap."""
    paths = [str(build.module_folder(compiler) / f"{module}.so") for module in modules]
    return sorted(set(ALLOCATOR.findall(build.run_quietly(["nm", "-u", *paths]))))
