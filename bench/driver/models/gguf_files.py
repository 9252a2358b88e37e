"""fewbits-gguf beside llama-quantize, on a real model."""

import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

from .. import language
from .commands import download, run, seconds

HEADING = ["model", "type", "tensors", "seconds: ours", "llama-quantize", "perplexity: ours", "llama-quantize"]
OURS = [sys.executable, "-m", "fewbits.gguf"]


def write_llama(folder: Path, path: Path, joined_rows: int) -> None:
    """Just enough of llama.cpp's converter, which its package lacks, for this one model."""
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    vocabulary, special = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types([3 if token in special else 1 for token in range(len(vocabulary))])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, weight in load_file(folder / "model.safetensors").items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring rows, where Transformers pairs the two halves of a head.
            weight = weight.view(-1, 2, half, weight.shape[1]).transpose(1, 2).reshape(weight.shape)
        if weight.ndim == 2:
            weight = weight.view(len(weight) // joined_rows, -1)
        add_weight(writer, names.get_name(name, try_suffixes=[".weight"]), weight)
    finish(writer)


def write_wide(path: Path) -> None:
    """Two blocks of Llama 3 8B's shapes, with random weights: every row is whole blocks of 256."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(4096)
    writer.add_block_count(2)
    writer.add_feed_forward_length(14336)
    writer.add_head_count(32)
    writer.add_head_count_kv(8)
    writer.add_layer_norm_rms_eps(1e-5)
    shapes = {"attn_q": (4096, 4096), "attn_k": (1024, 4096), "attn_v": (1024, 4096), "attn_output": (4096, 4096)}
    shapes |= {"ffn_gate": (14336, 4096), "ffn_up": (14336, 4096), "ffn_down": (4096, 14336)}
    torch.manual_seed(0)
    for block in range(2):
        for name, shape in shapes.items():
            add_weight(writer, f"blk.{block}.{name}.weight", (0.02 * torch.randn(shape)).bfloat16())
    finish(writer)


def add_weight(writer: gguf.GGUFWriter, name: str, weight: torch.Tensor) -> None:
    if weight.ndim == 1:
        writer.add_tensor(name, weight.float().numpy())
    else:
        writer.add_tensor(name, weight.view(torch.uint8).numpy(), raw_dtype=gguf.GGMLQuantizationType.BF16)


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def require_same_tensors(ours: Path, theirs: Path) -> str:
    first, second = ({tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors} for path in (ours, theirs))
    for name in first.keys() | second.keys():
        if first[name].tensor_type != second[name].tensor_type or not np.array_equal(
            first[name].data, second[name].data
        ):
            raise SystemExit(f"{name} differs from llama-quantize's")
    return f"all {len(first)} equal"


def measure(work: Path) -> Iterator[list[str]]:
    programs = Path(os.environ["GGML_LIBRARY"]).parents[1] / "bin"
    smol, joined, wide = (work / f"{name}.gguf" for name in ("SmolLM2", "joined", "wide"))
    ours, theirs, imatrix = (work / f"{name}.gguf" for name in ("ours", "theirs", "imatrix"))
    folder, threads = download(), os.cpu_count()
    write_llama(folder, smol, 1)
    write_llama(folder, joined, 4)
    write_wide(wide)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for name, tokens in zip(("calibration.txt", "test.txt"), language.passages(), strict=True):
        (work / name).write_text(tokenizer.decode(tokens.flatten()), "utf-8")
    reading = ["--ctx-size", language.LENGTH, "--threads", threads]
    run(programs / "llama-imatrix", "-m", smol, "-f", work / "calibration.txt", "-o", imatrix, *reading)

    def perplexity(path: Path) -> str:
        printed = run(programs / "llama-perplexity", "-m", path, "-f", work / "test.txt", *reading)
        return f"{float(re.findall(r'Final estimate: PPL = ([0-9.]+)', printed)[0]):.2f}"

    def race(source: Path, name: str, is_weighted: bool) -> list[str]:
        our_command = [*OURS, source, "--to", name, "--out", ours, "--threads", threads]
        their_options: list[object] = ["--pure"]
        if source == smol and name != "Q8_0":
            # Under --pure it aborts on rows that are not whole blocks. This asks for the same, with its fallback.
            their_options = ["--tensor-type", f".*={name}"]
        if is_weighted:
            our_command += ["--importance", imatrix]
            their_options += ["--imatrix", imatrix]
        times = [
            (
                seconds(*our_command),
                seconds(programs / "llama-quantize", *their_options, source, theirs, name, threads),
            )
            for _ in range(3)
        ]
        tensors = "-" if is_weighted else require_same_tensors(ours, theirs)
        return [
            name + " with importance" * is_weighted,
            tensors,
            *(f"{min(each):.1f}" for each in zip(*times, strict=True)),
        ]

    yield ["SmolLM2", "BF16", "-", "-", "-", *[perplexity(smol)] * 2]
    for name, is_weighted in ("Q8_0", False), ("Q6_K", False), ("Q4_K", False), ("Q4_K", True):
        yield ["SmolLM2", *race(smol, name, is_weighted), perplexity(ours), perplexity(theirs)]
    for source in joined, wide:
        for name in "Q8_0", "Q6_K", "Q4_K":
            yield [source.stem, *race(source, name, False), "-", "-"]
