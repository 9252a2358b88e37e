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


def add_byte_tokens(writer):
    """Returns their number."""
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "▁a"]
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([2, 3, 3, *[6] * 256, 1, 1, 1])
    for name, token in ("unk", 0), ("bos", 1), ("eos", 2):
        getattr(writer, f"add_{name}_token_id")(token)
    return len(tokens)


def write_runnable(path, vectors=None):
    """A random Llama whose tokens are bytes, with more `vectors` of these lengths."""
    writer, random = start("llama", 2, 256, 4, 1, path), np.random.default_rng(0)
    rows = dict.fromkeys(("token_embd", "output"), add_byte_tokens(writer))
    rows |= {f"blk.{block}.{name}": 64 if name in DENSE[1:3] else 256 for block in range(2) for name in DENSE}
    for name, count in rows.items():
        writer.add_tensor(f"{name}.weight", (random.standard_normal((count, 256)) / 16).astype(np.float16))
    for name in "output_norm", *(f"blk.{block}.{name}_norm" for block in range(2) for name in ("attn", "ffn")):
        writer.add_tensor(f"{name}.weight", np.ones(256, np.float32))
    for name, length in (vectors or {}).items():
        writer.add_tensor(name, np.ones(length, np.float32))
    finish(writer)


def write_runnable_experts(path, architecture):
    """A random qwen3moe, or a qwen35moe, whose first block has linear attention. Each block has four experts."""
    writer, random, is_hybrid = start(architecture, 2, 64, 2, 1, path), np.random.default_rng(0), "35" in architecture
    inner = 96 if is_hybrid else 768  # Transformers does not read it from a qwen3moe
    numbers = {"expert_count": 4, "expert_used_count": 2, "expert_feed_forward_length": inner}
    numbers |= {"attention.key_length": 32, "rope.dimension_count": 32}
    attention = {"attn_q": (128 if is_hybrid else 64, 64), "attn_k": (32, 64), "attn_v": (32, 64)}
    attention |= {"attn_output": (64, 64), "attn_q_norm": (32,), "attn_k_norm": (32,)}
    rest = {"attn_norm": (64,), "post_attention_norm" if is_hybrid else "ffn_norm": (64,), "ffn_gate_inp": (4, 64)}
    rest |= {"ffn_gate_exps": (4, inner, 64), "ffn_up_exps": (4, inner, 64), "ffn_down_exps": (4, 64, inner)}
    first = attention
    if is_hybrid:
        numbers |= {"full_attention_interval": 2, "expert_shared_feed_forward_length": 64, "ssm.conv_kernel": 4}
        numbers |= {"ssm.state_size": 16, "ssm.group_count": 2, "ssm.time_step_rank": 4, "ssm.inner_size": 64}
        writer.add_rope_dimension_sections([6, 5, 5, 0])
        first = {"attn_qkv": (128, 64), "attn_gate": (64, 64), "ssm_out": (64, 64), "ssm_conv1d": (128, 4)}
        first |= {"ssm_alpha": (4, 64), "ssm_beta": (4, 64), "ssm_norm": (16,)}
        rest |= {f"ffn_{name}_shexp": (64, 64) for name in ("gate", "up", "down")} | {"ffn_gate_inp_shexp": (64,)}
        for name in "ssm_a", "ssm_dt.bias":
            writer.add_tensor(f"blk.0.{name}", -np.ones(4, np.float32))
    for key, value in numbers.items():
        writer.add_uint32(f"{architecture}.{key}", value)
    writer.add_rope_freq_base(1e4)
    shapes = {"token_embd": (add_byte_tokens(writer), 64), "output_norm": (64,)}
    for block, own in enumerate((first, attention)):
        shapes |= {f"blk.{block}.{name}": shape for name, shape in (own | rest).items()}
    for name, shape in shapes.items():
        values = np.ones(shape) if "norm" in name else random.standard_normal(shape) / 8
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    finish(writer)
