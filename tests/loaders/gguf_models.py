"""Made-up GGUF models."""

import struct
from pathlib import Path

import gguf
import numpy as np

DENSE = "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def start(architecture, blocks, width, heads, kv_heads, path="in.gguf"):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(blocks)
    writer.add_context_length(128)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_eps(1e-5)
    writer.add_layer_norm_rms_eps(1e-5)
    return writer


def write_model(architecture, blocks, group, experts, layers, rest):
    """Its matrices have two rows, so it can be quantized but not run. Returns their shapes."""
    writer, columns = start(architecture, blocks, 256, 8, 8 // group), rest.get("columns", 256)
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(2)
    shapes = {f"{name}.weight": (2, columns) for name in ["token_embd", "output"][: 2 - rest.get("is_tied", 0)]}
    # Not in the order in which llama-quantize counts and writes them.
    for block in reversed(range(blocks)):
        shapes |= {f"blk.{block}.{name}.weight": (experts,) * ("exps" in name) + (2, columns) for name in layers}
        writer.add_tensor(f"blk.{block}.attn_norm.weight", np.ones((1, columns), np.float32))
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(name, random.standard_normal(shape).astype(np.float16))
    finish(writer)
    return shapes


def write_dat(shapes):
    records = [struct.pack("<i", len(shapes))]
    for name, shape in shapes.items():
        values = np.random.default_rng(1).random(np.prod(shape) // shape[-2], np.float32)
        records += [struct.pack("<i", len(name)), name.encode(), struct.pack("<ii", 3, values.size), values.tobytes()]
    Path("imatrix.dat").write_bytes(b"".join(records) + struct.pack("<ii", 3, 4) + b"text")


def write_runnable(path):
    """A random Llama whose tokens are bytes."""
    writer, random = start("llama", 2, 256, 4, 1, path), np.random.default_rng(0)
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "▁a"]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([2, 3, 3, *[6] * 256, 1, 1, 1])
    for name, token in ("unk", 0), ("bos", 1), ("eos", 2):
        getattr(writer, f"add_{name}_token_id")(token)
    rows = {"token_embd": len(tokens), "output": len(tokens)}
    rows |= {f"blk.{block}.{name}": 64 if name in DENSE[1:3] else 256 for block in range(2) for name in DENSE}
    for name, count in rows.items():
        writer.add_tensor(f"{name}.weight", (random.standard_normal((count, 256)) / 16).astype(np.float16))
    for name in "output_norm", *(f"blk.{block}.{name}_norm" for block in range(2) for name in ("attn", "ffn")):
        writer.add_tensor(f"{name}.weight", np.ones(256, np.float32))
    finish(writer)
