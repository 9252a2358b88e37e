"""Builds cases for AArch64, and lists the instructions that their calls execute under qemu."""

import re
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import build

TRIPLE = "aarch64-linux-gnu"
HARNESS = ("trace_main", "data", "fixture", "registry", "workload")
MARK = "bench_trace_mark"
# The calls reach these in the C library. The rest of it only sets cases up, and logging that would take minutes.
LIBRARY_FUNCTIONS = re.compile(r"_*mem(cpy|move|set)\w*")


@dataclass(frozen=True)
class Instruction:
    text: str
    function: str


def compiler_command(compiler: str) -> list[str]:
    return [compiler, f"--target={TRIPLE}"] if "clang" in compiler else [f"{TRIPLE}-{compiler}"]


def build_program(compiler: str, modules: list[str]) -> tuple[Path, list[Path]]:
    """The program, and the object files of its cases."""
    folder = build.OUTPUT / f"neon-{Path(compiler).name}"
    folder.mkdir(parents=True, exist_ok=True)
    bench = build.ROOT / "bench"
    command = [*compiler_command(compiler), "-std=c++17", "-O2", f"-I{bench}", f"-I{build.ROOT / 'include'}"]

    def compile_one(source: Path) -> Path:
        output = folder / f"{source.parent.name}_{source.stem}.o"
        build.run_quietly([*command, "-c", str(source), "-o", str(output)])
        return output

    sources = [bench / "cases" / f"{module.removeprefix('cases_')}.cpp" for module in modules]
    with ThreadPoolExecutor(build.JOBS) as pool:
        objects = list(pool.map(compile_one, sources + [bench / "harness" / f"{name}.cpp" for name in HARNESS]))
    program = folder / "trace"
    build.run_quietly([*command, "-static", "-pthread", *map(str, objects), "-o", str(program)])
    return program, objects[: len(sources)]


def functions_of(file: Path) -> list[tuple[int, int, str]]:
    """Each function's address, size and name, by address."""
    listing = build.run_quietly([f"{TRIPLE}-nm", "--print-size", "--numeric-sort", "--demangle", str(file)])
    found = re.findall(r"^(\w+) (\w+) [tTW] (.*)$", listing, re.MULTILINE)
    return [(int(address, 16), int(size, 16), name) for address, size, name in found]


def logged_ranges(program: Path, cases: list[Path]) -> list[range]:
    wanted = {MARK, *(name for file in cases for _, _, name in functions_of(file))}
    ranges: list[range] = []
    for address, size, name in functions_of(program):
        if name in wanted or LIBRARY_FUNCTIONS.fullmatch(name):
            # qemu searches the ranges at every instruction, so neighbours are joined.
            start = ranges.pop().start if ranges and address <= ranges[-1].stop + 64 else address
            ranges.append(range(start, address + size))
    return ranges


def disassemble(program: Path) -> dict[int, Instruction]:
    listing = build.run_quietly([f"{TRIPLE}-objdump", "-d", "--demangle", "--no-show-raw-insn", str(program)])
    instructions, function = {}, ""
    for line in listing.splitlines():
        if found := re.fullmatch(r"\w+ <(.*)>:", line):
            function = found[1]
        elif found := re.fullmatch(r" +(\w+):\t(.*)", line):
            instructions[int(found[1], 16)] = Instruction(found[2], function)
    return instructions


def traces(program: Path, cases: list[Path], calls: list[tuple[str, int]]) -> Iterator[list[Instruction]]:
    """What each call, a case at a size, executes."""
    code = disassemble(program)
    mark = next(address for address, _, name in functions_of(program) if name == MARK)
    usage = subprocess.run(["qemu-aarch64", "-h"], capture_output=True, text=True).stdout
    command = ["qemu-aarch64", "-one-insn-per-tb" if "-one-insn-per-tb" in usage else "-singlestep"]
    command += ["-cpu", "neoverse-n1", "-d", "exec,nochain", "-D", "/dev/stdout"]
    command += ["-dfilter", ",".join(f"{part.start:#x}+{len(part):#x}" for part in logged_ranges(program, cases))]
    command += [str(program), *(str(word) for call in calls for word in call)]
    trace: list[Instruction] | None = None
    with subprocess.Popen(command, stdout=subprocess.PIPE) as emulator:
        for line in emulator.stdout or ():
            address = int(line.split(b"/", 2)[1], 16)
            if address == mark:
                if trace is not None:
                    yield trace
                trace = [] if trace is None else None
            elif trace is not None:
                trace.append(code[address])
    if emulator.returncode != 0:
        raise SystemExit(f"{program} failed under qemu with status {emulator.returncode}.")
