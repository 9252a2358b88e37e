"""The memory and the time of `--calibrate` on a made-up model with the blocks of Llama 2 7B, at two depths."""

import time
from collections.abc import Iterator
from pathlib import Path

import torch
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM, logging

from .. import language
from .commands import download, peak_megabytes

HEADING = ["blocks", "model, GB", "memory, GB", "seconds"]


def measure(work: Path) -> Iterator[list[str]]:
    logging.disable_progress_bar()
    tokenizer, text = AutoTokenizer.from_pretrained(download()), work / "text.txt"
    text.write_text(tokenizer.decode(language.manual(40).flatten()), "utf-8")
    for blocks in 2, 4:
        source = work / f"{blocks}-blocks"
        config = LlamaConfig(num_hidden_layers=blocks, vocab_size=len(tokenizer))
        LlamaForCausalLM._from_config(config, dtype=torch.bfloat16).save_pretrained(source)
        tokenizer.save_pretrained(source)
        start = time.perf_counter()
        memory = peak_megabytes(source, work / "out", "int4", "--calibrate", text)
        size = sum(path.stat().st_size for path in source.iterdir())
        yield [str(blocks), f"{size / 1e9:.1f}", f"{memory / 1e3:.2f}", f"{time.perf_counter() - start:.0f}"]
