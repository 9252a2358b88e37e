"""Finds the cases in the sources, and builds the modules that a run needs."""

import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OUTPUT = ROOT / "build" / "bench"


def find_cases() -> dict[str, str]:
    """Each case's module. Read from the sources, so that a filter builds only the files that it matches."""
    found = {}
    for source in sorted((ROOT / "bench" / "cases").glob("*.cpp")):
        for name in re.findall(r'^\s*\{"(\w+/\w+)",', source.read_text(), re.MULTILINE):
            found[name] = f"cases_{source.stem}"
    return dict(sorted(found.items(), key=lambda item: item[0].split("/")[0]))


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


def configure(compiler: str) -> None:
    if shutil.which(compiler) is None:
        raise SystemExit(f"There is no compiler called {compiler}.")
    settings = {
        "CMAKE_CXX_COMPILER": compiler,
        "CMAKE_CXX_FLAGS": "-O2",
        "CMAKE_BUILD_TYPE": "",
        "FEWBITS_BUILD_TESTS": "OFF",
        "FEWBITS_BUILD_EXAMPLES": "OFF",
        "FEWBITS_BUILD_BENCHMARKS": "ON",
    }
    options = [f"-D{name}={value}" for name, value in settings.items()]
    run_quietly(["cmake", "-S", str(ROOT), "-B", str(folder_of(compiler)), "-G", "Ninja", *options])


def make(compiler: str, targets: list[str], jobs: int) -> None:
    run_quietly(["cmake", "--build", str(folder_of(compiler)), "--parallel", str(jobs), "--target", *targets])
