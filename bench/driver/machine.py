"""The machine that a run is measured on."""

import os
import platform
import re
import time
from pathlib import Path

SIMD_SETS = {"x86_64": ["avx512", "avx2"], "aarch64": ["neon"], "arm64": ["neon"]}.get(platform.machine(), [])
# A virtual machine may call any of these just "AMD EPYC". Each has its family, and its ranges of models.
ZEN = (
    ("Zen 3", 0x19, ((0x00, 0x0F), (0x20, 0x5F))),
    ("Zen 4", 0x19, ((0x10, 0x1F), (0x60, 0xAF))),
    ("Zen 5", 0x1A, ((0x00, 0x2F), (0x40, 0x4F), (0x60, 0x7F))),
)


def system_file(name: str) -> str:
    """Empty where there is no /proc."""
    path = Path("/proc") / name
    return path.read_text() if path.exists() else ""


def amd_generation(family: int, model: int) -> str:
    """Empty if it is unknown."""
    found = (name for name, each, spans in ZEN if each == family and any(low <= model <= high for low, high in spans))
    return next(found, "")


def cpu_name() -> str:
    first = dict(re.findall(r"^(.+?)\s*: (.*)$", system_file("cpuinfo").split("\n\n")[0], re.MULTILINE))
    try:
        name, family, model = first["model name"], int(first["cpu family"]), int(first["model"])
    except KeyError:
        return f"{platform.machine()} CPU ({os.cpu_count()} cores)"
    generation = amd_generation(family, model) if first.get("vendor_id") == "AuthenticAMD" else ""
    kind = "virtual cores" if "hypervisor" in first.get("flags", "").split() else "cores"
    facts = generation, f"family {family}, model {model}", f"{os.cpu_count()} {kind}"
    return f"{name} ({'; '.join(filter(None, facts))})"


def available_bytes() -> int | None:
    found = re.search(r"MemAvailable: +(\d+) kB", system_file("meminfo"))
    return int(found[1]) * 1024 if found else None


def seconds_of_others() -> float | None:
    """The CPU time so far of everything but this process and its finished children."""
    ticks = [int(word) for word in system_file("stat").split()[1:9]]
    if not ticks:
        return None
    idle, waiting = ticks[3:5]
    return (sum(ticks) - idle - waiting) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


class LoadMeter:
    def __init__(self) -> None:
        self.started = time.monotonic()
        self.seconds = seconds_of_others()

    def other_load(self) -> float | None:
        """How many cores other processes have kept busy, on average, since this was made."""
        now = seconds_of_others()
        if now is None or self.seconds is None:
            return None
        return max(now - self.seconds, 0) / (time.monotonic() - self.started)
