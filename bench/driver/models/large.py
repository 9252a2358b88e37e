"""Made-up sharded models of 1 GB and of 10 GB: the speed and the memory of converting each."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import torch
from safetensors.torch import save_file

from .commands import FEWBITS, convert, peak_megabytes, seconds

HEADING = ["`--to`", "model, GB", "GB/s, writing nothing", "writing", "reading from the disk too", "memory, MB"]
SHAPES = {f"self_attn.{name}_proj": (2048, 2048) for name in "qkvo"}
SHAPES |= {"mlp.gate_proj": (5504, 2048), "mlp.up_proj": (5504, 2048), "mlp.down_proj": (2048, 5504)}
LAYERS_IN_A_SHARD = 5


def write_model(folder: Path, shards: int) -> int:
    """Returns its bytes: half a GB to a shard."""
    folder.mkdir()
    torch.manual_seed(0)
    values = (0.02 * torch.randn(1 << 24)).bfloat16()
    files: dict[str, str] = {}
    for shard in range(shards):
        tensors = {
            f"model.layers.{layer}.{name}.weight": values[layer:][: rows * columns].view(rows, columns).clone()
            for layer in range(shard * LAYERS_IN_A_SHARD, (shard + 1) * LAYERS_IN_A_SHARD)
            for name, (rows, columns) in SHAPES.items()
        }
        file = f"model-{shard + 1:05}-of-{shards:05}.safetensors"
        save_file(tensors, folder / file)
        files |= dict.fromkeys(tensors, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", "dtype": "bfloat16"}))
    os.sync()
    return sum(path.stat().st_size for path in folder.iterdir())


def forget(folder: Path) -> None:
    """Takes the files out of the system's cache."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def trial(source: Path, out: Path, name: str) -> tuple[float, float, float]:
    """The seconds for each of the table's speeds."""
    forget(source)
    cold = convert(source, out, name)
    return seconds(*FEWBITS, "quantize", source, "--to", name), convert(source, out, name), cold


def measure(work: Path) -> Iterator[list[str]]:
    sizes = {work / f"{shards}-shards": write_model(work / f"{shards}-shards", shards) for shards in (2, 20)}
    for name in "int4", "nvfp4":
        # In turns, since the disk's speed drifts.
        trials = [{source: trial(source, work / "out", name) for source in sizes} for _ in range(5)]
        for source, size in sizes.items():
            times = zip(*(each[source] for each in trials), strict=True)
            speeds = [f"{size / median(column) / 1e9:.2f}" for column in times]
            yield [f"`{name}`", f"{size / 1e9:.1f}", *speeds, f"{peak_megabytes(source, work / 'out', name):.0f}"]
