"""Each way of installing, from a clone of the last commit, into an environment that then runs outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[3]
USE = "import fewbits, numpy; assert fewbits.convert(numpy.ones(3), 'bf16').tolist() == [1, 1, 1]"


@pytest.fixture
def run(tmp_path):
    """Runs the new environment's Python. It sees the peers, so that PyTorch is not fetched again."""
    subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", tmp_path / "venv"], check=True)
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    # Unoptimised, since that compiles four times as fast.
    environment = os.environ | {"PYTHONPATH": "", "SKBUILD_CMAKE_DEFINE": "CMAKE_CXX_FLAGS_RELEASE=-O0"}
    return lambda *words: subprocess.run(
        [tmp_path / "venv/bin/python", *words], cwd=tmp_path, env=environment, check=True
    )


def check_the_command(run, folder):
    run("venv/bin/fewbits", "quantize", "--to", "int4", "--out", "int4.safetensors")
    run("venv/bin/fewbits-gguf", "int4.safetensors", "--out", "bf16.safetensors")
    assert (folder / "bf16.safetensors").stat().st_size > 3 * (folder / "int4.safetensors").stat().st_size


def test_a_wheel_from_the_sdist(run, tmp_path):
    run("-m", "pip", "install", "--quiet", "build")
    run("-m", "build", "--sdist", "--outdir", "dist", "clone/examples/python")
    (tmp_path / "clone").rename(tmp_path / "gone")
    run("-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", "dist", *tmp_path.glob("dist/*.tar.gz"))
    run("-m", "pip", "install", "--quiet", *tmp_path.glob("dist/*.whl"))
    run("-c", USE)
    check_the_command(run, tmp_path)
    assert {"py.typed", "_native.pyi"} <= {file.name for file in tmp_path.glob("venv/lib/*/site-packages/fewbits/*")}


def test_a_git_url(run, tmp_path):
    run("-m", "pip", "install", "--quiet", f"git+{(tmp_path / 'clone').as_uri()}#subdirectory=examples/python")
    run("-c", USE)
    check_the_command(run, tmp_path)
