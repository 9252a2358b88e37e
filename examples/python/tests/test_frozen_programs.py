"""The Python programs of tests/compat, and those of the manual."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]


@pytest.mark.parametrize("program", sorted(ROOT.glob("tests/compat/*.py")), ids=lambda path: path.name)
def test_a_frozen_program_passes(program):
    runpy.run_path(str(program))


@pytest.mark.parametrize("page", ["README.md", "docs/reference/python.md", "docs/reference/pytorch.md"])
@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_the_manuals_code_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        exec(compile(block, page, "exec"), {})
