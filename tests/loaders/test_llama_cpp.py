"""llama.cpp's own programs judge our GGUF files."""

import os
import re
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from fewbits import models
from fewbits.cli import main
from fewbits.models._gguf.importance import Importance
from fewbits.models._gguf.mixes import MIXES
from fewbits.models._gguf.source import Gguf
from gguf_models import DENSE, write_dat, write_model, write_runnable

pytestmark = pytest.mark.skipif("GGML_LIBRARY" not in os.environ, reason="llama.cpp is installed with micromamba")

EXPERTS = *DENSE[:4], "ffn_gate_inp", "ffn_gate_exps", "ffn_up_exps", "ffn_down_exps"
# The architecture, its blocks, its heads for each of keys and values, its experts, its layers, and the rest.
MODELS = {
    "grouped": ("llama", 32, 4, 0, DENSE, {}),
    "tied, with rows that are not whole blocks": ("llama", 17, 1, 0, DENSE, {"is_tied": True, "columns": 96}),
    "70B": ("llama", 80, 8, 0, DENSE[2:4] + DENSE[-1:], {"is_tied": True}),
    "8 experts": ("llama", 16, 2, 8, EXPERTS, {}),
    "shared experts": ("qwen2moe", 16, 1, 4, (*EXPERTS, "ffn_down_shexp"), {}),
    "falcon": ("falcon", 32, 8, 0, ("attn_qkv", "attn_output", "ffn_up", "ffn_down"), {}),
}
WITHOUT_IMPORTANCE = [name for name in MIXES if name != "Q2_K_S"] + ["Q3_K", "Q4_K", "Q5_K"]


def llama(program, *words):
    command = [Path(os.environ["GGML_LIBRARY"]).parents[1] / "bin" / f"llama-{program}", *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stderr[-2000:]
    return result.stdout + result.stderr


def divergence(path, *reading):
    for _ in range(3):  # Now and then it succeeds without printing its last lines.
        if found := re.search(r"Mean +KLD: +([0-9.]+) ", llama("perplexity", "-m", path, "--kl-divergence", *reading)):
            return float(found[1])
    pytest.fail("llama-perplexity gave no KL")


def types_of(path):
    return {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


def convert_both(mix, *flags, source="in.gguf"):
    assert main(["quantize", source, "--to", mix, "--out", "ours.gguf", *flags]) == 0
    llama("quantize", *flags, source, "theirs.gguf", mix, 1)


def assert_same_file():
    if Path("ours.gguf").read_bytes() != Path("theirs.gguf").read_bytes():
        assert types_of("ours.gguf") == types_of("theirs.gguf")
        pytest.fail("the types are the same, but not the bytes")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("model", MODELS)
def test_each_mix_is_the_file_that_llama_quantize_writes(model, subtests):
    write_model(*MODELS[model])
    for mix in WITHOUT_IMPORTANCE:
        with subtests.test(mix):
            convert_both(mix)
            assert_same_file()


@pytest.mark.parametrize("model", ["grouped", "8 experts"])
@pytest.mark.parametrize("mix", ["Q2_K_S", "Q4_0", "Q5_0", "IQ4_NL", "IQ4_XS", "Q4_K_M"])
def test_with_importance_the_types_are_the_same(model, mix):
    write_dat(write_model(*MODELS[model]))
    convert_both(mix, "--imatrix", "imatrix.dat")
    assert types_of("ours.gguf") == types_of("theirs.gguf")


@pytest.mark.parametrize("model", ["grouped", "70B"])
@pytest.mark.parametrize(
    "flags",
    [
        "--token-embedding-type q8_0",
        "--output-tensor-type f16",
        "--token-embedding-type Q4_1 --output-tensor-type q5_k",
        r"--tensor-type blk\.[0-2]\.(attn_v|ffn_down)=q8_0 --tensor-type ffn_down=q5_1",
        "--tensor-type attn_v=q4_k --tensor-type token_embd=q3_k --output-tensor-type q8_0",
    ],
)
@pytest.mark.parametrize("mix", ["Q4_K_M", "BF16"])
def test_its_flags_mean_the_same(model, flags, mix):
    write_model(*MODELS[model])
    convert_both(mix, *flags.split())
    assert_same_file()


def test_quantizing_again_gives_the_same_file():
    write_model(*MODELS["shared experts"])
    llama("quantize", "in.gguf", "first.gguf", "MXFP4_MOE", 1)
    convert_both("Q4_K_M", "--allow-requantize", source="first.gguf")
    assert_same_file()


def test_split_files_go_in_and_out():
    write_model(*MODELS["grouped"])
    llama("gguf-split", "--split", "--split-max-tensors", 100, "in.gguf", "part")
    convert_both("Q4_K_M", source="part-00001-of-00003.gguf")
    assert_same_file()
    whole = {tensor.name: tensor.data.tobytes() for tensor in gguf.GGUFReader("theirs.gguf").tensors}
    for flags, first in (["--keep-split"], "kept"), (["--split-max-size", "30K"], "small"):
        assert main(["quantize", "part-00001-of-00003.gguf", "--to", "q4_k_m", "--out", f"{first}.gguf", *flags]) == 0
        parts = sorted(Path().glob(f"{first}-*"))
        assert len(parts) > 2
        llama("gguf-split", "--merge", parts[0], f"{first}.gguf")
        assert {tensor.name: tensor.data.tobytes() for tensor in gguf.GGUFReader(f"{first}.gguf").tensors} == whole


@pytest.fixture
def runnable():
    write_runnable("in.gguf")
    Path("text.txt").write_text("".join(np.random.default_rng(0).choice(list("bcdefghij"), 1100)))


def perplexity(path):
    return float(llama("perplexity", "-m", path, "-f", "text.txt", "-c", 128).rpartition("PPL = ")[2].split()[0])


@pytest.mark.parametrize("options", ["--to Q4_K_M", "--to mxfp4 --pure", "--to Q4_K_M --split-max-size 200K"])
def test_llama_cpp_runs_our_files_and_evaluate_agrees_with_it(runnable, options):
    assert main(["quantize", "in.gguf", *options.split(), "--out", "out.gguf"]) == 0
    first = min(Path().glob("out*.gguf"))
    found = models.evaluate("in.gguf", first, text="text.txt")
    assert 0 < found.kl < 0.1
    # It scores only the second half of each passage.
    assert found.perplexities == pytest.approx((perplexity("in.gguf"), perplexity(first)), rel=0.1)


def test_importance_files_are_exchanged_with_llama_cpp(runnable):
    for name, more in ("theirs.gguf", []), ("theirs.dat", ["--output-format", "dat"]):
        llama("imatrix", "-m", "in.gguf", "-f", "text.txt", "-c", 128, "-o", name, *more)
    assert main(["importance", "in.gguf", "text.txt", "--out", "ours.gguf"]) == 0
    llama("quantize", "--imatrix", "ours.gguf", "in.gguf", "by_theirs.gguf", "Q2_K_S", 1)

    def means(path):
        source = Gguf(Path("in.gguf"), models.Options())
        found = Importance(Path(path))
        return np.concatenate(
            [found.find(tensor) for name, tensor in source.tensors.items() if "attn_q" in name or "down" in name]
        )

    np.testing.assert_allclose(means("theirs.dat"), means("theirs.gguf"), rtol=1e-5)
    assert np.linalg.norm(means("ours.gguf") - means("theirs.gguf")) < 0.2 * np.linalg.norm(means("theirs.gguf"))


@pytest.mark.parametrize("mix", ["Q4_0", "Q4_K_M", "Q3_K_S", "IQ4_XS"])
def test_llama_cpp_finds_a_calibrated_file_nearer_than_its_own_of_the_same_types(runnable, mix):
    llama("imatrix", "-m", "in.gguf", "-f", "text.txt", "-c", 128, "-o", "imatrix.gguf")
    llama("quantize", "--imatrix", "imatrix.gguf", "in.gguf", "theirs.gguf", mix, 1)
    assert main(["quantize", "in.gguf", "--to", mix, "--calibrate", "text.txt", "--out", "ours.gguf"]) == 0
    assert types_of("ours.gguf") == types_of("theirs.gguf")
    reading = "-f", "text.txt", "-c", 128, "--kl-divergence-base", "logits"
    llama("perplexity", "-m", "in.gguf", *reading)
    assert divergence("ours.gguf", *reading) < 0.65 * divergence("theirs.gguf", *reading)
