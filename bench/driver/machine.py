"""The machine that a run is measured on."""

import os
import platform
import re
import time
from pathlib import Path

SIMD_SETS = {"x86_64": ["avx512", "avx2"], "aarch64": ["neon"], "arm64": ["neon"]}.get(platform.machine(), [])


def system_file(name: str) -> str:
    """Empty where there is no /proc."""
    path = Path("/proc") / name
    return path.read_text() if path.exists() else ""


def cpu_name() -> str:
    first = dict(re.findall(r"^(.+?)\s*: (.*)$", system_file("cpuinfo").split("\n\n")[0], re.MULTILINE))
    try:
        name = f"{first['model name']} (family {first['cpu family']}, model {first['model']})"
    except KeyError:
        name = platform.machine()
    return f"{name}, {os.cpu_count()} cores"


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
