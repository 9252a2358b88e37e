"""`fewbits quantize` beside llama-quantize, on a real model."""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import gguf
import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer

from .. import language
from .commands import FEWBITS, download, run, seconds

HEADING = ["model", "mix", "MB", "seconds, ours", "seconds, llama-quantize", "KL, ours", "KL, llama-quantize"]


def write_llama(folder: Path, path: Path) -> None:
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


def llama(program: str) -> Path:
    return Path(os.environ["GGML_LIBRARY"]).parents[1] / "bin" / f"llama-{program}"


def reading(text: Path) -> list[object]:
    return ["-f", text, "--ctx-size", language.LENGTH, "--threads", os.cpu_count()]


def judge(original: Path, text: Path) -> Callable[[Path], str]:
    """What gives a file's KL divergence from the original, by llama-perplexity."""
    judging = [*reading(text), "--kl-divergence-base", text.with_suffix(".logits")]
    run(llama("perplexity"), "-m", original, *judging)

    def divergence(path: Path) -> str:
        for _ in range(3):  # Now and then it succeeds without printing its last lines.
            printed = run(llama("perplexity"), "-m", path, "--kl-divergence", *judging)
            if found := re.search(r"Mean +KLD: +([0-9.]+) ", printed):
                return f"{float(found[1]):.4f}"
        raise SystemExit(f"llama-perplexity gave no KL:\n{printed[-3000:]}")

    return divergence


def measure(work: Path) -> Iterator[list[str]]:
    smol, wide, ours, theirs, imatrix = (
        work / f"{name}.gguf" for name in ("SmolLM2", "wide", "ours", "theirs", "imatrix")
    )
    folder, threads = download(), os.cpu_count()
    write_llama(folder, smol)
    write_wide(wide)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for name, tokens in zip(("calibration.txt", "test.txt"), language.passages(), strict=True):
        (work / name).write_text(tokenizer.decode(tokens.flatten()), "utf-8")
    run(llama("imatrix"), "-m", smol, "-o", imatrix, *reading(work / "calibration.txt"))
    divergence = judge(smol, work / "test.txt")

    def race(source: Path, name: str, is_weighted: bool) -> list[str]:
        flags = ["--imatrix", imatrix] * is_weighted
        times = [
            (
                seconds(*FEWBITS, "quantize", source, "--to", name, "--out", ours, "--threads", threads, *flags),
                seconds(llama("quantize"), *flags, source, theirs, name, threads),
            )
            for _ in range(3)
        ]
        if not is_weighted and ours.read_bytes() != theirs.read_bytes():
            raise SystemExit(f"{name} differs from llama-quantize's")
        row = [source.stem, name + " with importance" * is_weighted, f"{ours.stat().st_size / 1e6:.0f}"]
        return [*row, *(f"{min(each):.1f}" for each in zip(*times, strict=True))]

    for name, is_weighted in ("Q8_0", False), ("Q6_K", False), ("Q4_K_M", False), ("Q4_K_M", True):
        yield [*race(smol, name, is_weighted), divergence(ours), divergence(theirs)]
    for name in "Q8_0", "Q6_K", "Q4_K_M":
        yield [*race(wide, name, False), "-", "-"]
