"""The commands and the Python of the manual's pages on models."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from folders import run
from gguf_models import write_runnable

pytestmark = pytest.mark.hub

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/reference/models.md", "docs/reference/checkpoints.md", "docs/reference/gguf.md"])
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
