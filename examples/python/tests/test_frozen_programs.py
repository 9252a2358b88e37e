"""The Python programs of tests/compat, and those of the manual."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import fewbits.torch
import pytest

ROOT = Path(__file__).resolve().parents[3]
# A Python block, and the block of text right after it, if there is one: what the page says that it prints.
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
DECIMAL = re.compile(r"\d+\.\d+")
REFERENCE_PAGES = "python", "pytorch", "quantized-training", "stochastic-optimizer", "deferred-modules"


def examples_of(page):
    examples = EXAMPLE.findall((ROOT / page).read_text("utf-8"))
    assert examples
    return examples


def assert_as_shown(printed, shown):
    """Decimals need only be close, since PyTorch's matrix products differ between CPUs."""
    assert DECIMAL.split(printed) == DECIMAL.split(shown)
    found, expected = ([float(number) for number in DECIMAL.findall(text)] for text in (printed, shown))
    assert found == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("program", sorted(ROOT.glob("tests/compat/*.py")), ids=lambda path: path.name)
def test_a_frozen_program_passes(program):
    runpy.run_path(str(program))


@pytest.mark.parametrize("page", ["README.md", *(f"docs/reference/{name}.md" for name in REFERENCE_PAGES)])
@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_the_manuals_code_runs(page, capsys):
    for code, shown in examples_of(page):
        exec(compile(code, page, "exec"), {})
        printed = capsys.readouterr().out
        if shown:
            assert_as_shown(printed, shown)


GUIDE = "docs/guides/training.md"
# A block that starts processes has to be a file.
PROGRAMS = [(code, shown) for code, shown in examples_of(GUIDE) if "__main__" in code]


def test_the_training_guide_prints_what_it_shows(tmp_path, monkeypatch, capfd):
    """Its blocks share their names, as in a notebook."""
    names = {}
    monkeypatch.chdir(tmp_path)
    fewbits.torch.manual_seed(0)  # as in a new process
    for code, shown in (example for example in examples_of(GUIDE) if example not in PROGRAMS):
        exec(compile(code, GUIDE, "exec"), names)
        printed = capfd.readouterr().out
        if "Trainer" in code:  # which prints its timings
            assert int(names["trainer"].optimizer.state_dict()["state"][0]["step"]) == 6
            assert "moment_scales" in names["trainer"].optimizer.state_dict()["state"][0]
        else:
            assert_as_shown(printed, shown)


@pytest.mark.parametrize(("code", "shown"), PROGRAMS, ids=["fsdp", "deferred"])
def test_a_program_of_the_training_guide_prints_what_it_shows(code, shown, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    (tmp_path / "program.py").write_text(code, "utf-8")
    printed = subprocess.check_output([sys.executable, "program.py"], cwd=tmp_path, text=True, timeout=600)
    assert shown and shown in printed  # among gloo's own lines
