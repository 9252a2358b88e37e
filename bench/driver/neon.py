"""Estimates NEON's speed, which emulation cannot time.

Counts the instructions that a call executes under qemu, and has llvm-mca schedule that same sequence.
"""

import argparse
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass

from . import build, emulator, markdown, performance_page
from .emulator import Instruction
from .options import pattern
from .results import KI

MAIN_CASES = (
    r"^(convert/f32_(bf16|e4m3)|stochastic/bf16(_ars7)?|(de)?quantize/int8|dynamic/int8_tokens"
    r"|update/adamw_stochastic)$"
)
# The figures are the difference between two calls, which leaves out what a call costs whatever its size.
SHORT, LONG = 4 * KI, 8 * KI
CORES = ("neoverse-n1", "neoverse-v2")


@dataclass
class Cost:
    instructions: Counter[str]
    cycles: list[int]


def find_mca() -> tuple[str, list[str]]:
    """The program, and those of the cores that it knows."""
    mca = shutil.which("llvm-mca-19") or shutil.which("llvm-mca")
    if mca is None:
        raise SystemExit("There is no llvm-mca; it comes with LLVM.")
    known = subprocess.run([mca, "-mtriple=aarch64", "-mcpu=help"], input="", capture_output=True, text=True)
    return mca, [core for core in CORES if core in known.stdout + known.stderr]


def as_assembly(instruction: Instruction) -> str:
    """Targets of jumps mean nothing in a trace, and llvm-mca would charge a call 100 cycles."""
    if re.match(r"(bl|blr|br|ret)\b", instruction.text):
        return "b ."
    return re.sub(r"\w+ <.*|//.*", lambda found: "" if found[0].startswith("//") else ".", instruction.text)


def loop_name(function: str) -> str:
    """A kernel's bare name. The checks and the loops around the kernels count as one."""
    found = re.search(r"detail::neon::\(anonymous namespace\)::(\w+)[<(]", function)
    return found[1] if found else "other"


def cost_of(trace: list[Instruction], mca: str, cores: list[str]) -> Cost:
    lines = {instruction: as_assembly(instruction) for instruction in set(trace)}
    source = build.OUTPUT / "trace.s"
    source.write_text("".join(f"{lines[instruction]}\n" for instruction in trace))
    cycles = []
    for core in cores:
        options = ["-mtriple=aarch64", f"-mcpu={core}", "-mattr=+aes", "-iterations=1"]
        report = build.run_quietly([mca, *options, "-all-views=false", "-summary-view", str(source)])
        figures = dict(re.findall(r"^(Instructions|Total Cycles): +(\d+)$", report, re.MULTILINE))
        if int(figures.get("Instructions", 0)) != len(trace):
            raise SystemExit(f"{report[:2000]}\nllvm-mca did not take all of {source}.")
        cycles.append(int(figures["Total Cycles"]))
    counts: Counter[str] = Counter()
    for function, count in Counter(instruction.function for instruction in trace).items():
        counts[loop_name(function)] += count
    return Cost(counts, cycles)


def cells(case: str, short: Cost, long: Cost) -> list[str]:
    def each(amount: int) -> str:
        return f"{amount / (LONG - SHORT):.2f}"

    added = long.instructions - short.instructions
    loops = [f"{name} {each(count)}" for name, count in added.most_common() if count >= added.total() / 20]
    total = long.instructions.total() - short.instructions.total()
    cycles = [each(more - fewer) for fewer, more in zip(short.cycles, long.cycles, strict=True)]
    return [case, each(total), *cycles, ", ".join(loops)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/neon", description=__doc__)
    add = parser.add_argument
    add("--only", type=pattern, default=MAIN_CASES, metavar="REGEX", help="the cases; default: the main ones")
    add("--compiler", choices=("g++", "clang++"), default="g++", help="default: %(default)s")
    add("--publish", action="store_true", help="rewrite the NEON table of docs/reference/performance.md")
    options = parser.parse_args()
    # Threads would interleave their logs, and the calls of a decode step have only one size.
    found = build.find_cases(options.only)
    cases = {name: module for name, module in found.items() if not re.search("threads|^decode/", name)}
    if not cases:
        raise SystemExit("Cases on two threads or of a fixed size cannot be counted.")
    mca, cores = find_mca()

    program, objects = emulator.build_program(options.compiler, sorted(set(cases.values())))
    calls = [(case, size) for case in cases for size in (SHORT, LONG)]
    costs = [cost_of(trace, mca, cores) for trace in emulator.traces(program, objects, calls)]
    rows = [cells(*each) for each in zip(cases, costs[::2], costs[1::2], strict=True)]

    tools = [build.version_of(command) for command in (emulator.compiler_command(options.compiler)[0], mca)]
    heading = ["case", "instructions", *(f"estimated cycles, {core}" for core in cores)]
    caption = f"For each element; estimates, not timings. {'; '.join(tools)}.\n\n"
    print(caption + markdown.table([*heading, "instructions by loop"], rows))
    if options.publish:
        text = caption + markdown.table(heading, (row[:-1] for row in rows))
        markdown.rewrite({performance_page.PAGE: {"neon": text}})


if __name__ == "__main__":
    main()
