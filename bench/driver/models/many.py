"""Made-up models of very many tiny experts: how time and memory grow with the number of tensors."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from .commands import convert, peak_megabytes

HEADING = ["tensors", "seconds to `int4`", "memory, MB"]


def measure(work: Path) -> Iterator[list[str]]:
    values = np.random.default_rng(0).standard_normal((8, 128)).astype(np.float16)
    for blocks in 3, 30, 300:
        source = work / str(blocks)
        source.mkdir()
        names = [
            f"model.layers.{block}.mlp.experts.{expert}.{layer}_proj.weight"
            for block in range(blocks)
            for expert in range(100)
            for layer in ("gate", "up", "down")
        ]
        save_file(dict.fromkeys(names, values), source / "model.safetensors")
        (source / "config.json").write_text(json.dumps({"model_type": "qwen3_moe"}))
        taken = min(convert(source, work / "out", "int4") for _ in range(3))
        yield [f"{len(names):,}", f"{taken:.1f}", f"{peak_megabytes(source, work / 'out', 'int4'):.0f}"]
