"""Times one rank's share of initialising a Llama of 70B parameters, beside two ways that PyTorch offers.

It needs 6 GB of memory and downloads nothing. One process plays the rank, in a group whose collectives do nothing.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import fewbits.torch
import torch
import torch.distributed as dist
from tabulate import tabulate
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing._internal.distributed.fake_pg import FakeStore
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedModel

LAYERS = 80


class Cost(NamedTuple):
    """Seconds, and then bytes."""

    building: float
    sharding: float
    filling: float
    held: int
    peak: int


def llama(layers: int = LAYERS, vocabulary: int = 128_256) -> PreTrainedModel:
    """With the sizes of Llama 3 70B."""
    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64, "num_key_value_heads": 8}
    config = LlamaConfig(**sizes, num_hidden_layers=layers, vocab_size=vocabulary)
    return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)


def status_bytes(field: str) -> int:
    with open("/proc/self/status", encoding="ascii") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith(field))


def on_meta() -> PreTrainedModel:
    with torch.device("meta"):
        return llama()


def by_init_weights(model: PreTrainedModel) -> None:
    model.to_empty(device="cpu").init_weights()


WAYS: dict[str, tuple[Callable[[], PreTrainedModel], Callable[[PreTrainedModel], object]]] = {
    "deferred": (lambda: fewbits.torch.deferred_init(llama), fewbits.torch.materialize_module),
    "meta device": (on_meta, by_init_weights),
    "eager, one layer": (lambda: llama(layers=1, vocabulary=8), lambda _: None),
}


def cost_of(way: str, rank: int, ranks: int) -> Cost:
    dist.init_process_group("fake", rank=rank, world_size=ranks, store=FakeStore())
    mesh, (build, fill) = init_device_mesh("cpu", (ranks,)), WAYS[way]
    on_meta()  # so that no way pays for Transformers' imports
    before, times = status_bytes("VmRSS"), [time.perf_counter()]
    model = build()
    times.append(time.perf_counter())
    for module in *model.model.layers, model:
        fully_shard(module, mesh=mesh)
    times.append(time.perf_counter())
    fill(model)
    times.append(time.perf_counter())
    held = sum(parameter.to_local().nbytes for parameter in model.parameters())
    return Cost(times[1] - times[0], times[2] - times[1], times[3] - times[2], held, status_bytes("VmHWM") - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=64)
    parser.add_argument("--rank", type=int, default=5)
    options = parser.parse_args()
    rows = []
    for way in WAYS:
        # A process each, so that each has its own peak.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            cost = pool.submit(cost_of, way, options.rank, options.ranks).result()
        rows.append([way, *cost[:3], cost.held / 1e9, cost.peak / 1e9])
    print(tabulate(rows, ["way", "build, s", "shard, s", "fill, s", "shards, GB", "peak, GB"], floatfmt=".2f"))


if __name__ == "__main__":
    main()
