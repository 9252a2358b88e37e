"""The command `fewbits`: its usage, its report, and the calls behind it."""

import math
import os
import re
import sys
from pathlib import Path

import fewbits
import numpy as np
import pytest
from fewbits import models
from fewbits.models._report import size_text
from model_files import (
    FILE_FORMATS,
    command,
    convert,
    files_in,
    filled,
    in_empty_folder,  # noqa: F401
    matrices,
    noise,
    put,
    put_model,
    python,
    read,
    refusal,
    report,
    stored,
)

FILE = "in/model.safetensors"


def test_runs_on_the_built_in_model():
    status, printed, logged = command("quantize")
    assert (status, logged, os.listdir()) == (0, "", [])
    assert re.search(r"position_ids +\[1, 512\] +I64 +I32 +4.1 kB +2.0 kB +0 +0 +exact", printed)
    assert "this is the built-in one\nFormat: bf16\n" in printed
    assert f"Instruction set: {fewbits._native.ISAS[-1]}\nNothing was written" in printed


@pytest.mark.parametrize("line", ["--version", "quantize --version", "evaluate --version"])
def test_says_its_version(line):
    assert command(line) == (0, f"fewbits {fewbits.__version__}\n", "")


def test_reports_the_error_of_each_tensor():
    # bf16 drops the 2^-10 from one value of four, and the infinity does not count.
    put("in", {"w\x1b": stored([1 + 2**-10, 1, 1, 1, math.inf])})
    assert "\nw\\x1b [5] F32 BF16 20 B 10 B 9.77e-04 4.88e-04 66.2 " in report()


def test_reports_a_folders_tensors_by_patterns_for_keep():
    put_model(matrices("h.0.up", "h.1.up", "h.0.down"))
    assert "\nh.*.up.weight 2 F32 int8 1.0 kB 288 B " in report("--to int8")
    assert "\nh.*.up.weight 2 F32 kept 1.0 kB 1.0 kB\n" in report("--to int8 --keep h.*.up.weight")


def test_escapes_what_could_drive_the_terminal_or_reorder_a_line():
    put("in", {"caf\u00e9\x9b-\u202e": stored([1e6])})
    printed = report(out="\x1b\x9b")
    assert "caf\u00e9\\x9b-\\u202e" in printed and "Wrote \\x1b\\x9b" in printed
    assert "'caf\u00e9\\x9b-\\u202e'" in refusal("--to f16")


def test_shows_progress_on_long_jobs_only(monkeypatch):
    put("in", matrices("a"))
    assert command("quantize in").logged == ""
    bar = models._pipeline.tqdm
    monkeypatch.setattr(models._pipeline, "tqdm", lambda **options: bar(**options | {"delay": 0, "mininterval": 0}))
    done = command("quantize in")
    assert "converting: 100%" in done.logged and "converting" not in done.printed


def test_a_model_that_was_taken_for_the_text_is_pointed_out():
    status, _, logged = command("quantize --to int4 --calibrate in")
    assert status == 2 and "--calibrate needs a model: name it first" in logged


def test_a_dry_run_does_not_calibrate():
    put_model(matrices("a"))
    status, printed, _ = command("quantize in --to int8 --calibrate in/config.json --dry-run")
    assert status == 0 and "Would calibrate on the text in/config.json" in printed
    assert "'absent.txt': No such file" in refusal("--to int8 --calibrate absent.txt --dry-run", "in")


def test_running_out_of_memory_is_an_error(monkeypatch):
    put("in", matrices("a"))
    monkeypatch.setattr(models._pipeline, "_encode", lambda *_: np.empty(2**62, np.uint8))
    assert refusal() == "error: out of memory\n"


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("", "--to int3", "'int3' is not one of"),
        ("", "--to int4 --group-size 0", "--group-size is a whole number from 1"),
        ("", "--seed=-1", "'-1' is not a whole number"),
        ("", f"--seed {2**64}", "--seed is a whole number from 0"),
        ("", "--group-size 32", "int4, int2 only"),
        ("", "--to int8 --rounding stochastic", "bf16 and f16 only"),
        ("", "--to int8 --seed 1", "bf16 and f16 only"),
        ("", "--compare", "--compare excludes --out"),
        ("in", "--to int2", "not one of: f32 f16 bf16 int8 fp8 fp8-block int4 nvfp4 mxfp4 nf4; it needs a safetensors"),
        ("in", "--to int8 --zero-points", "--zero-points applies to int4"),
        ("in", "--to nf4 --weights-only", "int8, fp8, fp8-block only"),
        ("in", "--to nf4 --group-size 32", "int4, int2 only"),
        ("in", "--to int8 --rounding stochastic", "bf16 and f16 only"),
        ("in", "--rounding nearest --seed 1", "stochastic rounding only"),
        ("in", f"--importance {FILE}", "formats with scales only"),
        ("in", "--threads 0", "from 1"),
        (FILE, "--to int4 --calibrate", "--calibrate applies to a model's folder or a GGUF file only"),
        ("in", "--calibrate", "--calibrate applies to formats with scales only"),
        ("in", f"--to int4 --calibrate --importance {FILE}", "--calibrate excludes --importance"),
        ("in", "--to int4 --calibrate=", "--calibrate takes the name of a text file"),
        ("in", "--to int4 --calibrate --tokens 0", "--tokens is a whole number from 1"),
        ("in", "--to int4 --calibrate --encoding utf-16", "--encoding applies to --calibrate with a text only"),
        ("in", "--to int4 --tokens 100", "--tokens applies to --calibrate only"),
        ("in", "--to int4 --device cpu", "--device applies to --calibrate only"),
        ("in", "--pure", "a GGUF file only"),
        (FILE, "--to nf4", "needs a model's folder"),
        (FILE, "--to int4 --quantize-head", "folder only"),
    ],
)
def test_explains_bad_usage(source, options, words):
    put_model(matrices("a"))
    assert words in refusal(options, source, status=2)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("./absent", "'absent': No such file"),
        ("absent.safetensors", "No such file"),
        (".", "is a folder without a config.json"),
        ("empty", "'empty' is truncated"),
        ("pipe", "not a regular file"),
        ("in --keep=typo", "--keep 'typo' matches no tensor"),
    ],
)
def test_explains_bad_input(source, words):
    put("empty", "")
    put("in", matrices("a"))
    os.mkfifo("pipe")
    assert words in refusal(source=source)


@pytest.mark.parametrize(
    ("source", "name", "meaning"),
    [
        (FILE, "INT4", "int4"),
        (FILE, "bfloat16", "bf16"),
        (FILE, "fp32", "f32"),
        (FILE, "Fp16", "f16"),
        (FILE, "fp8", "e4m3fn"),
        (FILE, "MXFP8_E5M2", "mxfp8-e5m2"),
        ("in", "W4A16", "int4"),
        ("in", "W4A16_ASYM", "int4 --zero-points"),
        ("in", "W8A16", "int8 --weights-only"),
        ("in", "W8A8", "int8"),
        ("in", "FP8_BLOCK", "fp8-block"),
        ("in", "FP8_DYNAMIC", "fp8"),
    ],
)
def test_knows_formats_under_other_names(source, name, meaning):
    put_model(matrices("a", shape=(4, 128)))
    assert convert(f"--to {name}", source) == convert(f"--to {meaning}", source)


def test_compares_all_formats_and_says_which_cannot_hold_the_model():
    put("in", {"w": stored([[1e6, 3]])})
    printed = report("--compare", out=None)
    for name in *FILE_FORMATS, "bf16", "bf16, stochastic with seed 0":
        assert f"\n{name} " in printed
    assert "\nf16 failed: tensor 'w': element 0 is too large" in printed
    assert os.listdir() == ["in"]


def test_compares_a_folders_formats_without_writing():
    put_model(matrices("a", shape=(2, 48)))
    printed = report("--compare", out=None)
    assert "\nnvfp4 384 B 58 B " in printed
    assert "\nmxfp4 failed: 'a.weight' has rows of 48" in printed
    assert "Nothing was written" in report("--to int8", out=None)
    assert os.listdir() == ["in"]


def test_a_comparison_has_the_figures_of_real_runs():
    put_model(matrices("a", shape=(8, 128)))
    rows = models.compare("in").rows
    for label, options in ("nf4", {"to": "nf4"}), ("int4 in groups of 128 with zero points", {"to": "w4a16_asym"}):
        total = models.quantize("in", **options).total
        assert (rows[label,].bytes_after, rows[label,].snr_db) == (total.bytes_after, total.snr_db)


def test_a_comparisons_group_size_is_for_integers_only():
    put_model(matrices("a", shape=(4, 64)) | matrices("b", shape=(4, 24)))
    printed = report("--compare --group-size 8", out=None)
    assert "\nint4 in groups of 8 " in printed and "failed" not in printed


@pytest.mark.parametrize(("source", "to"), [("in/part0.safetensors", "int4"), ("in", "nf4"), ("in", "bf16")])
def test_a_dry_run_lists_the_sizes_of_a_real_one(source, to):
    put_model(matrices("a"), matrices("b"))
    put("in/vocab.txt", "a")
    printed = report(f"--to {to} --dry-run", source, "new/out")
    assert os.listdir() == ["in"]
    assert ("Would copy: vocab.txt" in printed) == (source == "in")
    report(f"--to {to}", source, "new/out")
    sizes = {f"new/{name}": size_text(len(data)) for name, data in files_in("new").items() if "vocab" not in name}
    assert dict(re.findall(r"Would write (\S+) \((.*)\)", printed)) == sizes


@pytest.mark.parametrize(("source", "to"), [(FILE, "int2"), ("in", "nf4"), ("in", "f16")])
def test_load_decodes_what_is_quantized(source, to):
    others = {"ids": stored([1, 2], "I32"), "scalar": stored(3, "F16"), "empty": filled("F32", 0, 2)}
    put_model(matrices("a") | others)
    report(f"--to {to}", source)
    loaded, expected = models.load("out"), convert("--to f32", "out", "back")
    assert loaded.keys() == expected.keys()
    assert (loaded["a.weight"].dtype, loaded["ids"].dtype) == (np.float16 if to == "f16" else np.float32, np.int32)
    for name, each in expected.items():
        assert np.array_equal(loaded[name], each.values), name


def test_load_refuses_codes_that_it_cannot_decode():
    put("in", {"a.qweight": filled("I32", 2, 2), "a.scales": noise(2, 2)})
    with pytest.raises(fewbits.Error, match="cannot decode"):
        models.load("in")


def test_evaluate_compares_the_weights_of_lone_files():
    put("in", {"a": stored([[3, 0]]), "b": stored([4]), "ids": stored([1], "I32")})
    put("other", {"a": stored([[3, 0.5]], "BF16"), "b": stored([4])})
    assert command("evaluate in other") == (0, "error of weights 10.00% (20.0 dB)\n", "")
    assert command("evaluate in in").printed == "error of weights 0.00%\n"
    put("other", {"a": stored([3, 0]), "b": stored([4])})
    assert "no tensor 'a' of floats in the shape [1, 2]" in command("evaluate in other").logged
    put("in", matrices("a"))
    snr = models.quantize("in", to="int4", out="out").total.snr_db
    assert models.evaluate("in", "out").errors["weights"] == pytest.approx(10 ** (-snr / 20))


def test_converting_does_not_import_pytorch():
    put_model(matrices("a"))
    done = python(f"""
import sys
from fewbits.cli import main
for line in "--dry-run", "{FILE} --to int4 --out file", "in --to nf4 --no-check --out folder":
    assert main(["quantize", *line.split()]) == 0
assert not sys.modules.keys() & {{"torch", "transformers", "huggingface_hub"}}
""")
    assert done.returncode == 0, done.stderr
    assert "a.weight.codes" in read("file")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("quantize in --out out", r"checking a folder needs '\w+.*': install .* \[models\], or add --no-check"),
        ("evaluate in in", r"evaluate needs '\w+.*': install fewbits with its extra \[models\]"),
        ("importance in in/config.json --out out", r"importance needs '\w+.*': install .* \[models\]"),
        ("quantize owner/model", r"there is no file or folder 'owner/model', and the Hub needs 'huggingface_hub'.*"),
    ],
)
def test_says_which_extra_is_missing(monkeypatch, line, words):
    put_model(matrices("a"))
    for name in [name for name in sys.modules if name.startswith("fewbits.models._loader")]:
        monkeypatch.delitem(sys.modules, name)
    for name in {"torch", "transformers", "accelerate"} | {name for name in sys.modules if "transformers." in name}:
        monkeypatch.setitem(sys.modules, name, None)
    done = command(line)
    assert done.status == 1 and re.fullmatch(f"error: {words}\n", done.logged), done.logged
    assert list(Path().iterdir()) == [Path("in")]
