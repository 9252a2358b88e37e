"""GGUF files. tests/loaders compares the mixes with llama.cpp's own programs."""

import hashlib
import json
import os
import struct
import subprocess
import sys
import tracemalloc
from pathlib import Path

import fewbits as fb
import gguf
import ml_dtypes
import numpy as np
import pytest
from fewbits.cli import main
from fewbits.models import _pipeline
from fewbits.models._gguf.mixes import TYPES

Type, Value = gguf.GGMLQuantizationType, gguf.GGUFValueType
RECORDED = json.loads((Path(__file__).resolve().parents[3] / "tests/compat/gguf_digests_0_2.json").read_text())


def weights(*shape):
    return fb.materialize(shape, fb.init.normal(), seed=sum(shape))


def write(path, tensors, prepare=lambda writer: None, architecture="llama", **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    prepare(writer)
    for name, values in tensors.items():
        data, kind = values if isinstance(values, tuple) else (values, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def convert(*options):
    assert main(["quantize", "in", "--out", "out", *options]) == 0
    return {tensor.name: tensor for tensor in gguf.GGUFReader("out").tensors}


def types(*options):
    return " ".join(tensor.tensor_type.name for tensor in convert(*options).values())


@pytest.fixture
def refusal(capsys):
    def run(*options, source="in"):
        before = sorted(os.listdir())
        assert main(["quantize", source, "--out", "out", "--to", "q8_0", *options]) == 1
        assert sorted(os.listdir()) == before
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize("name", TYPES)
def test_each_type_is_read_by_the_package_gguf(name, monkeypatch):
    monkeypatch.setattr(_pipeline, "SLAB", 512)
    values = weights(2, 5, 256).astype(ml_dtypes.bfloat16)
    write("in", {"blk.0.ffn_up_exps.weight": (values.view(np.uint8), Type.BF16)})
    tensor = convert("--to", name, "--pure")["blk.0.ffn_up_exps.weight"]
    assert (tensor.tensor_type.name, tensor.shape.tolist()) == (name, [256, 5, 2])
    expected = (
        values.astype(np.float32) if name in ("F32", "F16", "BF16") else fb.decode(fb.encode(values, name.lower()))
    )
    np.testing.assert_allclose(gguf.dequantize(tensor.data, tensor.tensor_type), expected, atol=1e-7)
    assert name in gguf.LlamaFileType(gguf.GGUFReader("out").fields["general.file_type"].contents()).name


def write_recorded_input():
    shapes = {"output": (3, 256), "blk.1.ffn_down": (3, 96), "blk.0.attn_v": (1, 3, 256), "token_embd": (3, 7)}
    write("in", {f"{name}.weight": weights(*shape) for name, shape in {**shapes, "output_norm": (256,)}.items()})


@pytest.mark.parametrize("options", RECORDED)
def test_pure_gives_the_files_of_version_0_2(options):
    write_recorded_input()
    convert("--pure", *options.split())
    assert hashlib.sha256(Path("out").read_bytes()).hexdigest()[:16] == RECORDED[options]


def test_overrides_fallbacks_and_what_is_kept():
    shapes = {"a": (2, 256), "b": (2, 256), "c": (2, 256), "d": (2, 96), "e": (2, 7), "ffn_gate_inp": (2, 256)}
    write("in", {f"{name}.weight": weights(*shape) for name, shape in {**shapes, "vector": (256,)}.items()})
    for options, expected in [
        ([], "Q4_K Q4_K Q4_K Q5_0 F16 F32 F32"),
        (["--threads", "2000"], "Q4_K Q4_K Q4_K Q5_0 F16 F32 F32"),
        (["--keep", "c"], "Q4_K Q4_K F32 Q5_0 F16 F32 F32"),
        (["--fallback", "iq4_nl"], "Q4_K Q4_K Q4_K IQ4_NL F16 F32 F32"),
        (["--override", "b*=keep", "--override", "[bcd]*=q6_k"], "Q4_K F32 Q6_K Q8_0 F16 F32 F32"),
        (["--to", "bfloat16", "--override", "b*=q4_0"], "BF16 Q4_0 BF16 BF16 BF16 F32 F32"),
    ]:
        assert types("--to", "q4_k", *options) == expected


@pytest.mark.parametrize(
    ("architecture", "layer", "expected"),
    [
        *(("clip", name, "F32") for name in ("a.blk.0.conv_dw", "a.conv1d.1", "v.conv2d_spatial", "a.rvq.codebook")),
        *(("clip", name, "F32") for name in ("a.gen.wav.quant.0", "mm.a.code_embd")),
        *(("llama", f"blk.0.{name}", "F32") for name in ("engram_gate", "indexer.k_proj", "indexer.q_proj")),
        ("limite", "blk.0.attn_gate", "F32"),
        ("inkling2-loop", "blk.0.k_conv", "F32"),
        ("glm5-next", "blk.0.ssm_g_b", "F32"),
        ("glm5-next", "blk.0.attn_q_a", "Q8_0"),
        ("muse-spark", "blk.0.attn_gate", "Q8_0"),
        ("llama", "blk.0.attn_gate", "Q4_0"),
    ],
)
def test_what_llama_cpp_needs_wide_stays_so(architecture, layer, expected):
    write("in", {f"{layer}.weight": weights(2, 32), "other.weight": weights(2, 32)}, architecture=architecture)
    assert convert("--to", "q4_0")[f"{layer}.weight"].tensor_type.name == expected


@pytest.mark.parametrize("kind", [Type.Q4_0, Type.MXFP4, Type.TQ2_0])
def test_quantized_input_is_decoded_but_quantized_again_only_on_request(kind, refusal):
    blocks = gguf.quantize(weights(3, 256), kind)
    write("in", {"a.weight": (blocks, kind), "b.weight": weights(3, 256)})
    assert "--allow-requantize" in refusal()
    np.testing.assert_array_equal(convert("--to", "f32")["a.weight"].data, gguf.dequantize(blocks, kind))
    assert types("--to", "q8_0", "--allow-requantize") == "Q8_0 Q8_0"
    assert types("--to", "q8_0", "--keep", "a.weight") == f"{kind.name} Q8_0"


def test_the_metadata_keeps_its_bytes_and_the_data_its_alignment():
    def prepare(writer):
        writer.add_custom_alignment(128)
        writer.add_key_value("tokens", [b"caf\xc3", b"", b"\0"], Value.ARRAY, Value.STRING)
        writer.add_key_value("small", [1, 2], Value.ARRAY, Value.UINT8)
        writer.add_key_value("nothing", "", Value.STRING)
        writer.add_bool("flag", True)
        writer.add_float32("eps", 1e-5)

    write("in", {"a.weight": weights(3, 32), "ids": np.arange(5, dtype=np.int32)}, prepare)
    # The package cannot write an empty list.
    listed = b"small" + struct.pack("<IIQ", Value.ARRAY, Value.UINT8, 2) + b"\1\2"
    whole = (
        Path("in")
        .read_bytes()
        .replace(b"\5" + bytes(7) + listed, b"\7" + bytes(7) + b"empty__" + listed[5:13] + bytes(8))
    )
    Path("in").write_bytes(whole)
    tensors = convert("--to", "q8_0")
    assert tensors["ids"].data.tolist() == [0, 1, 2, 3, 4] and tensors["ids"].data_offset % 128 == 0
    assert tensors["a.weight"].data.tobytes() == gguf.quantize(weights(3, 32), Type.Q8_0).tobytes()
    before, after = (gguf.GGUFReader(name).fields for name in ("in", "out"))
    assert "empty__" in before
    for key in before.keys() - {"GGUF.kv_count"}:
        assert b"".join(map(bytes, before[key].parts)) == b"".join(map(bytes, after[key].parts)), key


@pytest.mark.parametrize("slab", [3 * 256, 1 << 20])
def test_each_expert_is_searched_by_its_own_importance(refusal, slab, monkeypatch):
    monkeypatch.setattr(_pipeline, "SLAB", slab)
    values, sums = weights(3, 4, 256), weights(3, 256) ** 4
    write("in", {"a.weight": values, "b.weight": values})
    write("imatrix", {"a.weight.in_sum2": sums, "a.weight.counts": np.float32([[2], [4], [0]])})
    tensors = convert("--to", "q4_k", "--importance", "imatrix")
    for expert, importance in enumerate([sums[0] / 2, sums[1] / 4, np.ones(256, np.float32)]):
        expected = fb.encode(values[expert], "q4_k", importance=importance)
        np.testing.assert_array_equal(tensors["a.weight"].data[expert], expected.data)
    np.testing.assert_array_equal(tensors["b.weight"].data, fb.encode(values, "q4_k").data)
    write("imatrix", {"a.weight.in_sum2": sums.ravel(), "a.weight.counts": np.float32([2])})
    Path("old.dat").write_bytes(struct.pack("<ii8sii", 1, 8, b"a.weight", 2, sums.size) + sums.tobytes())
    for file in "imatrix", "old.dat":
        shared = convert("--to", "q4_k", "--imatrix", file)["a.weight"].data
        np.testing.assert_array_equal(shared[2], fb.encode(values[2], "q4_k", importance=sums[2] / 2).data)
    for name, given, words in [("a", sums[:2], "another model"), ("a", -sums, "negative"), ("c", sums, "any layer")]:
        write("imatrix", {f"{name}.weight.in_sum2": given, f"{name}.weight.counts": np.ones((3, 1), np.float32)})
        assert words in refusal("--importance", "imatrix")
    os.truncate("old.dat", 100)
    assert "neither of llama-imatrix's files" in refusal("--importance", "old.dat")


def test_a_failure_names_its_cause_and_leaves_the_old_file(refusal, tmp_path):
    (tmp_path / "out").write_text("precious")
    assert "No such file" in refusal(source="in.gguf")
    write("in", {"a\x1b.weight": np.float32([[1] * 32, [1e6] * 31 + [np.nan]])})
    assert "'a\\x1b.weight': element 63 is NaN" in refusal()
    assert "element 32 is too large" in refusal("--to", "f16")
    assert "matches no weight matrix" in refusal("--override", "typo=f16")
    assert "names an input" in refusal("--out", "in")
    assert "needs an importance file" in refusal("--to", "q2_k_s")
    write("in", {"token_embd.weight": weights(2, 32)})
    assert "not whole blocks of Q6_K" in refusal("--token-embedding-type", "q6_k")
    write("in", {"a.weight": weights(2, 32)}, endianess=gguf.GGUFEndian.BIG)
    assert "big-endian" in refusal()
    write("in", {"a.weight": weights(2, 32)})
    (tmp_path / "out").chmod(0o444)
    assert "read-only" in refusal()
    assert (tmp_path / "out").read_text() == "precious"


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("name", "shape"), [("output_norm.weight", (8,)), ("falls_back_to_f16.weight", (2, 4))])
def test_what_is_not_finite_is_an_error_in_any_tensor(value, name, shape, refusal):
    write("in", {"a.weight": weights(2, 32), name: np.float32([0] * 5 + [value, 0, 0]).reshape(shape)})
    assert f"'{name}': element 5 is NaN or infinite" in refusal()
    assert convert("--to", "q8_0", "--keep", name)[name].tensor_type == Type.F32


def test_a_file_that_ggml_refuses_is_refused(refusal):
    write("in", {"a.weight": weights(2, 32), "b.weight": weights(4, 32)})
    whole = Path("in").read_bytes()
    first, second = struct.pack("<QQIQ", 32, 2, Type.F32, 0), struct.pack("<QQIQ", 32, 4, Type.F32, 256)
    for old, new, words in [
        (second, struct.pack("<QQIQ", 32, 4, Type.F32, 128), "starts at 128, not at 256"),
        (second, struct.pack("<QQIQ", 32, 4, Type.F32, 260), "starts at 260"),
        (first, struct.pack("<QQIQ", 32, 2, Type.F16, 0), "starts at 256, not at 128"),
        (second, struct.pack("<QQIQ", 32, 4, Type.F16, 256), "last 256 bytes belong to no tensor"),
        (first, struct.pack("<QQIQ", 32, 2, Type.Q4_K, 0), "not whole blocks"),
        (first, struct.pack("<QQIQ", 32, 2, 999, 0), "the type 999"),
        (b"b.weight", b"a.weight", "twice"),
        (b"GGUF\3", b"GGUF\1", "version 1"),
    ]:
        Path("in").write_bytes(whole.replace(old, new))
        assert words in refusal()
    for length in range(4, len(whole), 7):
        Path("in").write_bytes(whole[:length])
        assert "truncated" in refusal()


@pytest.mark.parametrize("items", [[b"token"] * 3, [1, 2, 3]], ids=["strings", "numbers"])
def test_a_flipped_bit_in_a_lists_length_is_refused_without_memory(items, refusal):
    write("in", {"a.weight": np.zeros((1 << 12, 256), np.float32)}, lambda writer: writer.add_array("list", items))
    whole = Path("in").read_bytes()
    place = whole.index(b"list") + 12
    for bit in 10, 19, 23, 40, 63:
        Path("in").write_bytes(whole[:place] + struct.pack("<Q", 3 ^ 1 << bit) + whole[place + 8 :])
        tracemalloc.start()
        message, peak = refusal(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert "cannot read 'in'" in message and peak < 2 * len(whole)


def test_a_split_model_is_read_from_any_part_and_must_be_whole(refusal):
    write("in", {f"blk.{block}.a.weight": weights(2 + block, 32) for block in range(3)})
    convert("--to", "q8_0")
    expected, parts = Path("out").read_bytes(), [f"part-0000{number}-of-00003.gguf" for number in (1, 2, 3)]
    assert main(["quantize", "in", "--to", "f32", "--split-max-size", "0.3K", "--out", "part.gguf"]) == 0
    for part in parts:
        assert main(["quantize", part, "--to", "q8_0", "--out", "out"]) == 0
        assert Path("out").read_bytes() == expected
    assert "names an input" in refusal("--keep-split", "--out", "part.gguf", source=parts[0])
    os.replace(parts[2], parts[1])
    assert "is not part 2" in refusal(source=parts[0])
    os.remove(parts[1])
    assert f"'{parts[1]}': No such file" in refusal(source=parts[0])
    os.replace(parts[0], "in")
    assert "is one of 3 parts" in refusal()


def test_the_released_name_runs_the_same_program_without_pytorch():
    write("in", {"a.weight": weights(2, 32)})
    command = [sys.executable, "-X", "importtime", "-m", "fewbits.gguf", "in", "--to", "Q4_K_M", "--out", "theirs"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    convert("--to", "q4_k")
    assert Path("theirs").read_bytes() == Path("out").read_bytes()
    assert "gguf" in imports and "torch" not in imports


@pytest.mark.parametrize(
    "options",
    ["--to int4", "--override q8_0", "--threads 0", "--tensor-type (=q8_0", "--fallback q4_k_m", "--group-size 32"],
)
def test_bad_usage(options):
    write("in", {"a.weight": weights(2, 32)})
    with pytest.raises(SystemExit, match="2"):
        main(["quantize", "in", "--to", "q8_0", "--out", "out", *options.split()])
