"""The commands and the Python of the manual's pages on models."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from folders import run
from gguf_models import write_runnable

pytestmark = pytest.mark.hub

ROOT = Path(__file__).resolve().parents[2]
# A block of commands or of Python, and the block of text right after it, if there is one: what it should print.
STEP = re.compile(r"```(sh|python)\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/reference/{name}.md" for name in ("models", "checkpoints", "gguf", "calibration"))]
)
def test_a_pages_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_runnable("model-bf16.gguf")
    shutil.copy(ROOT / "docs/reference/api.md", "my.txt")
    assert run("quantize", "--to", "f32", "--out", "model.safetensors")[0] == 0
    text = (ROOT / page).read_text("utf-8")
    commands = re.findall(r"^fewbits (?:quantize|evaluate|importance)\b.*", text, re.MULTILINE)
    assert commands
    for command in commands:
        status, printed = run(*shlex.split(command, comments=True)[1:])
        assert status == 0, printed
    for block in re.findall(r"```python\n(from fewbits import models.*?)```", text, re.DOTALL):
        exec(compile(block, page, "exec"), {})


def wording(text):
    """The lines without their figures, which vary with the machine and with Python's manual."""
    lines = re.sub(r"\b\d[\d.]*(e[+-]\d+)?( [kM]B)?", "0", text).splitlines()
    return [line.split() for line in lines if line != "..."]


def run_commands(block, should_fail):
    """What they print. Installing is left out, and so is llama.cpp, whose converter is in none of its packages."""
    output = ""
    for words in map(shlex.split, block.splitlines()):
        if words[0] == "fewbits":
            status, printed = run(*words[1:])
            assert status == int(should_fail), printed
            output += printed
        elif words[:3] == ["python", "-m", "pydoc"]:
            *arguments, _, path = words[1:]
            Path(path).write_bytes(subprocess.check_output([sys.executable, *arguments]))
    return output


def test_the_shipping_guide_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    page, divergences = "docs/guides/shipping.md", []
    monkeypatch.chdir(tmp_path)
    write_runnable("model-bf16.gguf")
    for language, block, shown in STEP.findall((ROOT / page).read_text("utf-8")):
        if language == "python":
            exec(compile(block, page, "exec"), {})
            printed = capsys.readouterr().out
        else:
            printed = run_commands(block, should_fail=shown.startswith("error:"))
        remaining = iter(wording(printed))
        assert all(line in remaining for line in wording(shown)), printed
        divergences += [float(line.split()[1].rstrip(",")) for line in printed.splitlines() if line.startswith("KL ")]
    plain, sampled, on_text, kept = divergences
    assert kept < on_text < sampled < 0.35 * plain
