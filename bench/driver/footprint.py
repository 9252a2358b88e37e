"""What the library costs apart from speed: compile time, and calls to an allocator."""

import math
import re
import resource
from pathlib import Path

from . import build

ALLOCATOR = re.compile(r"\b(_Zn[wa]\w+|malloc|calloc|realloc|aligned_alloc|posix_memalign|memalign|mmap|sbrk)\b")
# The files that are compiled, and what each holds. All but the last are in bench/probes.
PROBES = {
    "intrinsics_only": "only the compiler's intrinsics header",
    "header_only": "only `fewbits.hpp`",
    "three_operations": "a stochastic `convert`, and a per-tensor `quantize` and `dequantize`",
    "readme": "the README's example (linked too)",
}


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    build.run_quietly(command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def write_readme_example() -> Path:
    found = re.search(r"```cpp\n(.*?)```", build.README.read_text(), re.DOTALL)
    if found is None:
        raise SystemExit(f"{build.README} has no C++ example to compile.")
    source = build.OUTPUT / "readme.cpp"
    source.write_text(found[1])
    return source


def compile_seconds(compiler: str) -> dict[str, float]:
    """The best of three compilations of each probe."""
    best = dict.fromkeys(PROBES, math.inf)
    flags = ["-std=c++17", "-O2", "-I", str(build.ROOT / "include"), "-o", str(build.OUTPUT / "probe.out")]
    inputs = {probe: ["-c", str(build.ROOT / "bench" / "probes" / f"{probe}.cpp")] for probe in PROBES}
    inputs["readme"] = [str(write_readme_example())]
    for _ in range(3):
        for probe, arguments in inputs.items():
            best[probe] = min(best[probe], cpu_seconds([compiler, *flags, *arguments]))
    return best


def allocator_symbols(compiler: str, modules: list[str]) -> list[str]:
    """The allocation functions that the cases link to. They hold little but our calls, so none means no heap."""
    paths = [str(build.module_folder(compiler) / f"{module}.so") for module in modules]
    return sorted(set(ALLOCATOR.findall(build.run_quietly(["nm", "-u", *paths]))))
