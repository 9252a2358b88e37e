"""The commands of release 0.2's converter still write what it wrote.

The digests are from that program, which was in C++: `python test_recorded_bytes.py PROGRAM` prints them. Never make
them with the package.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import fewbits
import pytest
from model_files import (
    COMPAT,
    FILE_FORMATS,
    FOLDER_FORMATS,
    file_of,
    files_in,
    in_empty_folder,  # noqa: F401
    metadata_of,
    put,
    put_model,
    read,
    read_json,
    report,
    stored,
)

ROUNDINGS = [
    f"{to} --rounding {how}" for to in ("bf16", "f16") for how in ("nearest", "stochastic", "stochastic --seed 7")
]
LAYER_FORMATS = [*FOLDER_FORMATS[:8], "fp8 --weights-only", "int4", "int4 --group-size 64 --zero-points"]

# An input, and the options of each conversion in turn.
COMMANDS = [
    *(f"file: --to {to}" for to in (*ROUNDINGS, *FILE_FORMATS, "f32", "fp32", "f16", "fp16", "fp8", "bf16 --seed 7")),
    *(f"file: --to {to} | --to f32" for to in FILE_FORMATS),
    *(f"file: --to {to} --group-size {size}" for to in ("int4", "int2") for size in (7, 32)),
    "file: --to int8 --keep *.bias --keep conv*",
    "file: --to int4 | --to nvfp4",
    "file: --to mxfp4 | --seed 0",
    *(
        f"16-bit file: --to {to} {more}".strip()
        for to in ("f16", "f32", "int8", "nvfp4")
        for more in ("", "--round-all")
    ),
    *(f"large values: --to {to} --saturate" for to in ("f16", "f32", "bf16 --seed 0", "int8")),
    *(f"foreign file: --to {to}" for to in ("f32", "bf16 --seed 0", "int4", "f16 --keep a.*")),
    *(f"built-in: --to {to}" for to in ("bf16 --rounding stochastic", "bf16 --rounding nearest", "int8")),
    *(f"{model}: --to {to}" for model in ("folder", "shards") for to in (*ROUNDINGS, *LAYER_FORMATS, "f32", "bf16")),
    *(f"folder: --to {to} --importance importance" for to in LAYER_FORMATS),
    *(f"shards: --to {to} --importance importance" for to in ("nvfp4", "int4")),
    *(f"folder: --to {to} | --to bf16" for to in LAYER_FORMATS),
    *(f"shards: --to {to} | --to f32" for to in LAYER_FORMATS),
    *(f"folder: --to {to} {more}" for to in ("int8", "nf4") for more in ("--quantize-head", "--keep *.down_proj.*")),
    "folder: --to f16 --round-all --saturate",
    "folder: --to f16 --keep *norm*",
    "folder: --to mxfp4 --threads 3",
    "shards: --to nf4 | --to nvfp4",
]


def normal(name, *shape, dtype="F32", size=0.02):
    values = fewbits.materialize(shape, fewbits.init.normal(0, size), seed=1, stream=fewbits.stream_of(name))
    return {name: stored(values, dtype)}


def lone_file(dtype):
    entries = normal("embed.weight", 9, 200, dtype=dtype) | normal("experts", 2, 3, 37, dtype=dtype)
    entries |= normal("conv.weight", 4, 3, 3, 3, dtype=dtype) | normal("wide", 2, 5, dtype="F64")
    entries |= normal("fc.bias", 9) | normal("A_log", 2, 2) | normal("logit_scale") | {"head": entries["embed.weight"]}
    return entries | {"ids": stored([[1, -2]], "I64"), "count": stored([3], "U64"), "mask": stored([1, 0], "BOOL")}


def foreign_file():
    entries = normal("a.weight", 130, 256, dtype="F8_E4M3", size=50) | normal(
        "b.weight", 3, 40, dtype="F8_E5M2", size=9
    )
    entries |= {
        "a.weight_scale_inv": stored([[0.1, 0.2], [0.3, 0.4]]),
        "b.weight_scale": stored([[1], [2], [3]], "BF16"),
    }
    return entries | normal("b.input_scale", 1) | normal("c.scales", 2, 2) | {"c.qweight": stored([[1, 2]], "I32")}


def put_llama(dtype, shards, /, **config):
    layers = [f"self_attn.{x}_proj" for x in "qkvo"] + [
        f"mlp.{x}" for x in ("gate_proj", "up_proj", "down_proj", "gate")
    ]
    names = [f"{name}.weight" for name in ("model.embed_tokens", "lm_head", *(f"model.layers.0.{x}" for x in layers))]
    tensors = [normal(name, 3 + k, 128, dtype=dtype, size=0.01 * (k + 1)) for k, name in enumerate(names)]
    tensors += [normal("model.norm.weight", 128, dtype=dtype), normal("model.layers.0.mlp.gate.bias", 12)]
    put_model(
        *({k: v for each in tensors[first::shards] for k, v in each.items()} for first in range(shards)), **config
    )
    put("in/tokenizer.json", "{}")
    put("importance", {name: stored(normal(name, 128)[name].values ** 2) for name in names[:-3]})


INPUTS = {
    "built-in": lambda: None,
    "file": lambda: put("in", file_of(lone_file("F32"), {"format": "pt", "note": "caf\u00e9"})),
    "16-bit file": lambda: put("in", lone_file("BF16")),
    "large values": lambda: put(
        "in", {"w": stored([[1e5, -1e300, 1]], "F64"), "ids": stored([2**40, -(2**40)], "I64")}
    ),
    "foreign file": lambda: put("in", foreign_file()),
    "folder": lambda: put_llama("BF16", 1, model_type="llama", torch_dtype="bfloat16", rms_norm_eps=1e-05),
    "shards": lambda: put_llama("F32", 3, dtype="float32", text_config={"dtype": "float32", "name": "caf\u00e9"}),
}


def digest(content):
    return hashlib.sha256(content).hexdigest()[:16]


def file_digest(path):
    """Of the whole file, or else of its entries by role, since layout 3 renamed the codes."""
    metadata, entries = metadata_of(path), read(path)
    if metadata.pop("fewbits.format_version", None) is None:
        return digest(Path(path).read_bytes())
    records = json.loads(metadata.pop("fewbits.quantized"))
    for name, record in records.items():
        record.setdefault("codes", name)
        for role in record.keys() & {"codes", "scales", "zero_points", "tensor_scale"}:
            record[role] = entries.pop(record[role])
    return digest(json.dumps([metadata, records, entries], sort_keys=True, default=bytes.hex).encode())


def folder_digests(path):
    """Since then, the patterns of `ignore` start at a dot, and a quantized head is among the targets."""
    files = files_in(path)
    files["config.json"] = re.sub(
        rb'(?<="Linear"),\s*"re:\.\*lm_head\$"', b"", files["config.json"].replace(rb"re:(.*\\.)?", b"re:.*")
    )
    return " ".join(f"{name}={digest(content)}" for name, content in files.items())


def digest_after(line, convert):
    model, steps = line.split(": ")
    INPUTS[model]()
    source = "" if model == "built-in" else "in"
    for number, options in enumerate(steps.split(" | ")):
        convert(options, source, source := f"out{number}")
    return folder_digests(source) if os.path.isdir(source) else file_digest(source)


@pytest.fixture(scope="module")
def recorded():
    digests = read_json(COMPAT / "converter_digests_0_2.json")
    assert [*digests] == COMMANDS
    return digests


@pytest.mark.parametrize("line", COMMANDS)
def test_writes_what_was_recorded(recorded, line):
    assert digest_after(line, report) == recorded[line]


def record(program):
    def convert(options, source, out):
        subprocess.run([program, *shlex.split(f"{source} {options} --out {out}")], check=True, capture_output=True)

    for line in COMMANDS:
        os.chdir(folder := tempfile.mkdtemp())
        yield line, digest_after(line, convert)
        shutil.rmtree(folder)


if __name__ == "__main__":
    print(json.dumps(dict(record(os.path.abspath(sys.argv[1]))), indent=2))
