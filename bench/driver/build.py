"""Finds the cases in the sources, and builds the modules that a run needs."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
MANUAL = ROOT / "docs" / "reference"
OUTPUT = Path(os.environ.get("FEWBITS_BUILD_DIR", ROOT / "build")).resolve() / "bench"
JOBS = int(os.environ.get("FEWBITS_JOBS", 1))


def declared_cases() -> Iterator[tuple[str, str, str]]:
    """Each case's name, module and the rest of its line. Read from the sources, so that few files need building."""
    for source in sorted((ROOT / "bench" / "cases").glob("*.cpp")):
        for name, rest in re.findall(r'^\s*\{"(\w+/\w+)",(.*?)\},$', source.read_text(), re.MULTILINE | re.DOTALL):
            yield name, f"cases_{source.stem}", rest


def find_cases(pattern: str = "") -> dict[str, str]:
    """Each matching case's module."""
    found = {name: module for name, module, _ in declared_cases() if re.search(pattern, name)}
    if not found:
        raise SystemExit(f"No case matches {pattern}; bench/run --list shows them.")
    return dict(sorted(found.items(), key=lambda item: item[0].split("/")[0]))


def modules_for(cases: list[str]) -> list[str]:
    """The modules of these cases, and of those that they are compared with."""
    baselines = [
        each for name, _, rest in declared_cases() if name in cases for each in re.findall(r'against\("(.*?)"', rest)
    ]
    return sorted({module for name, module, _ in declared_cases() if name in cases + baselines})


def folder_of(compiler: str) -> Path:
    return OUTPUT / Path(compiler).name


def module_folder(compiler: str) -> Path:
    return folder_of(compiler) / "bench"


def run_quietly(command: list[str]) -> str:
    """The command's output, which is shown only if it fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{done.stdout}\nFailed: {' '.join(command)}")
    return done.stdout


def version_of(program: str) -> str:
    return run_quietly([program, "--version"]).splitlines()[0]


def configure(compiler: str, earlier_include: Path | None) -> None:
    if shutil.which(compiler) is None:
        raise SystemExit(f"There is no compiler called {compiler}.")
    settings = {
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_CXX_FLAGS": "-O2",
        "CMAKE_BUILD_TYPE": "",
        "FEWBITS_BUILD_TESTS": "OFF",
        "FEWBITS_BUILD_EXAMPLES": "OFF",
        "FEWBITS_BUILD_BENCHMARKS": "ON",
        "FEWBITS_BENCH_EARLIER_INCLUDE": str(earlier_include or ""),
    }
    options = [f"-D{name}={value}" for name, value in settings.items()]
    run_quietly(["cmake", "-S", str(ROOT), "-B", str(folder_of(compiler)), "-G", "Ninja", *options])


def make_command(compiler: str, targets: list[str], jobs: int) -> list[str]:
    return ["cmake", "--build", str(folder_of(compiler)), "--parallel", str(jobs), "--target", *targets]


def make(compiler: str, targets: list[str], jobs: int) -> None:
    run_quietly(make_command(compiler, targets, jobs))
