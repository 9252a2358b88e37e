"""Runs the commands that are measured."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from huggingface_hub import snapshot_download

from ..language import MODEL

CONVERTER = os.environ["CONVERTER"]


def download() -> Path:
    return Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"]))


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
    return seconds(CONVERTER, source, "--out", out, "--to", *options)
