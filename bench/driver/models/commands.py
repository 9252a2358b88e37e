"""Runs the commands that are measured."""

import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from huggingface_hub import snapshot_download

from ..language import MODEL

FEWBITS = [sys.executable, "-m", "fewbits"]
# The command, and then its peak of resident memory. The system's figure for a child would count this process too.
MEASURED = (
    "import sys, fewbits.cli; status = fewbits.cli.main(); print(open('/proc/self/status').read()); sys.exit(status)"
)


def download(name: str = MODEL) -> Path:
    return Path(snapshot_download(name, allow_patterns=["*.json", "*.safetensors", "*.txt"]))


def run(*words: object) -> str:
    """All that the command printed."""
    result = subprocess.run([*map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    printed = result.stdout.decode(errors="replace")
    if result.returncode != 0:
        raise SystemExit(f"{words[0]} failed:\n{printed[-3000:]}")
    return printed


def seconds(*words: object) -> float:
    start = time.perf_counter()
    run(*words)
    return time.perf_counter() - start


def convert(source: Path, out: Path, *options: object) -> float:
    """Replaces `out`, and returns the seconds that the command took."""
    shutil.rmtree(out, ignore_errors=True)
    os.sync()
    return seconds(*FEWBITS, "quantize", source, "--no-check", "--out", out, "--to", *options)


def peak_megabytes(source: Path, out: Path, *options: object) -> float:
    shutil.rmtree(out, ignore_errors=True)
    printed = run(sys.executable, "-c", MEASURED, "quantize", source, "--no-check", "--out", out, "--to", *options)
    return int(re.findall(r"VmHWM:\s*(\d+) kB", printed)[0]) * 1024 / 1e6
