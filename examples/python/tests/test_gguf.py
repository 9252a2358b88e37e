"""fewbits-gguf, on small files. `bench/models gguf` compares it with llama.cpp's own programs."""

import os
import signal
import subprocess
import sys

import fewbits as fb
import gguf
import ml_dtypes
import numpy as np
import pytest
from fewbits.gguf import _convert
from fewbits.gguf.__main__ import main
from fewbits.gguf._types import TYPES

Type, Value = gguf.GGMLQuantizationType, gguf.GGUFValueType


def weights(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def write(path, tensors, prepare=lambda writer: None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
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
    monkeypatch.setattr(signal, "signal", lambda *_: None)


def convert(*options):
    assert main(["in", "--out", "out", *options]) == 0
    return {tensor.name: tensor for tensor in gguf.GGUFReader("out").tensors}


@pytest.fixture
def refusal(capsys):
    def run(*options):
        before = sorted(os.listdir())
        assert main(["in", "--out", "out", "--to", "q8_0", *options]) == 1
        assert sorted(os.listdir()) == before
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize("name", TYPES)
def test_each_type_is_read_by_the_package_gguf(name, monkeypatch):
    monkeypatch.setattr(_convert, "_PIECE", 512)
    values = weights(2, 5, 256).astype(ml_dtypes.bfloat16)
    write("in", {"blk.0.ffn_up_exps.weight": (values.view(np.uint8), Type.BF16)})
    tensor = convert("--to", name.upper())["blk.0.ffn_up_exps.weight"]
    assert (tensor.tensor_type.name.lower(), tensor.shape.tolist()) == (name, [256, 5, 2])
    expected = values.astype(np.float32) if "q" not in name else fb.decode(fb.encode(values, name))
    np.testing.assert_allclose(gguf.dequantize(tensor.data, tensor.tensor_type), expected, atol=1e-7)
    file_type = gguf.LlamaFileType(gguf.GGUFReader("out").fields["general.file_type"].contents())
    assert name.upper() in file_type.name


def test_overrides_fallbacks_and_what_is_kept():
    shapes = {"a": (2, 256), "b": (2, 256), "c": (2, 256), "d": (2, 96), "e": (2, 7), "ffn_gate_inp": (2, 256)}
    write("in", {f"{name}.weight": weights(*shape) for name, shape in {**shapes, "vector": (256,)}.items()})
    for options, expected in [
        ([], "Q4_K Q4_K Q4_K Q5_0 F16 F32 F32"),
        (["--fallback", "iq4_nl"], "Q4_K Q4_K Q4_K IQ4_NL F16 F32 F32"),
        (["--override", "b*=keep", "--override", "[bcd]*=q6_k"], "Q4_K F32 Q6_K Q8_0 F16 F32 F32"),
    ]:
        assert " ".join(tensor.tensor_type.name for tensor in convert("--to", "q4_k", *options).values()) == expected


@pytest.mark.parametrize("kind", [Type.Q4_0, Type.MXFP4])
def test_quantized_input_is_decoded(kind):
    blocks = gguf.quantize(weights(3, 64), kind)
    write("in", {"a.weight": (blocks, kind)})
    np.testing.assert_array_equal(convert("--to", "f32")["a.weight"].data, gguf.dequantize(blocks, kind))


def test_the_metadata_keeps_its_bytes_and_the_data_its_alignment():
    def prepare(writer):
        writer.add_custom_alignment(128)
        writer.add_key_value("tokens", [b"caf\xc3", b"", b"\0"], Value.ARRAY, Value.STRING)
        writer.add_key_value("small", [1, 2], Value.ARRAY, Value.UINT8)
        writer.add_key_value("nothing", "", Value.STRING)
        writer.add_bool("flag", True)
        writer.add_float32("eps", 1e-5)

    write("in", {"a.weight": weights(3, 32), "ids": np.arange(5, dtype=np.int32)}, prepare)
    tensors = convert("--to", "q8_0")
    assert tensors["ids"].data.tolist() == [0, 1, 2, 3, 4] and tensors["ids"].data_offset % 128 == 0
    assert tensors["a.weight"].data.tobytes() == gguf.quantize(weights(3, 32), Type.Q8_0).tobytes()
    before, after = (gguf.GGUFReader(name).fields for name in ("in", "out"))
    for key in before.keys() - {"GGUF.kv_count"}:
        assert b"".join(map(bytes, before[key].parts)) == b"".join(map(bytes, after[key].parts)), key


def test_each_expert_is_searched_by_its_own_importance(refusal):
    values, sums = weights(3, 4, 256), weights(3, 256) ** 4
    write("in", {"a.weight": values, "b.weight": values})
    write("imatrix", {"a.weight.in_sum2": sums, "a.weight.counts": np.float32([[2], [4], [0]])})
    tensors = convert("--to", "q4_k", "--importance", "imatrix")
    for expert, importance in enumerate([sums[0] / 2, sums[1] / 4, np.ones(256, np.float32)]):
        expected = fb.encode(values[expert], "q4_k", importance=importance)
        np.testing.assert_array_equal(tensors["a.weight"].data[expert], expected.data)
    np.testing.assert_array_equal(tensors["b.weight"].data, fb.encode(values, "q4_k").data)
    write("imatrix", {"a.weight.in_sum2": sums.ravel(), "a.weight.counts": np.float32([2])})
    shared = convert("--to", "q4_k", "--importance", "imatrix")["a.weight"].data
    np.testing.assert_array_equal(shared[2], fb.encode(values[2], "q4_k", importance=sums[2] / 2).data)
    for name, given, words in [("a", sums[:2], "another model"), ("a", -sums, "negative"), ("c", sums, "any tensor")]:
        write("imatrix", {f"{name}.weight.in_sum2": given, f"{name}.weight.counts": np.ones((3, 1), np.float32)})
        assert words in refusal("--importance", "imatrix")


def test_a_failure_names_its_cause_and_leaves_the_old_file(refusal, tmp_path):
    (tmp_path / "out").write_text("precious")
    assert "No such file" in refusal()
    write("in", {"a\x1b.weight": np.float32([[1] * 32, [1e6] * 31 + [np.nan]])})
    assert "'a\\x1b.weight', in rows 0 to 1" in refusal()
    assert "(index 32)" in refusal("--to", "f16")
    assert "matches no weight matrix" in refusal("--override", "typo=f16")
    assert "names an input" in refusal("--out", "in")
    assert "does not exist" in refusal("--out", "absent/out")
    (tmp_path / "old.dat").write_bytes(bytes(8))
    assert "llama-imatrix --in-file" in refusal("--importance", "old.dat")
    whole = (tmp_path / "in").read_bytes()
    for length in range(0, len(whole), 7):
        (tmp_path / "in").write_bytes(whole[:length])
        assert ("truncated" if length else "not a GGUF file") in refusal()
    write("in", {"a.weight": weights(2, 32)}, lambda writer: writer.add_uint16("split.count", 2))
    assert "--merge" in refusal()
    write("in", {"a.weight": weights(2, 32)}, endianess=gguf.GGUFEndian.BIG)
    assert "big-endian" in refusal()
    write("in", {"a.weight": weights(2, 32)})
    (tmp_path / "out").chmod(0o444)
    assert "read-only" in refusal()
    assert (tmp_path / "out").read_text() == "precious"


def test_a_signal_leaves_nothing():
    write("in", {"a.weight": weights(2, 32)})
    program = """import runpy, signal, fewbits.gguf._convert as module
module.encode = lambda *_, **__: signal.raise_signal(signal.SIGTERM)
runpy.run_module("fewbits.gguf", run_name="__main__")"""
    assert subprocess.run([sys.executable, "-c", program, "in", "--to", "q8_0", "--out", "out"]).returncode == 143
    assert os.listdir() == ["in"]


@pytest.mark.parametrize("options", ["--to q4_k_m", "--to q8_0 --override q8_0", "--to q8_0 --threads 0", ""])
def test_bad_usage(options):
    with pytest.raises(SystemExit, match="2"):
        main(["in", "--out", "out", *options.split()])
