"""Replays the seeds of tests/fuzz, and some edits of them, without the fuzzer."""

import importlib
import sys
from collections import Counter
from pathlib import Path

import pytest

FUZZ = Path(__file__).parents[3] / "tests" / "fuzz"
TARGETS = "gguf", "safetensors", "folder"
sys.path.append(str(FUZZ / "models"))

from mutations import Mutator  # noqa: E402
from trial import trial  # noqa: E402


@pytest.fixture(autouse=True)
def without_flushing(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


@pytest.mark.parametrize(
    "seed",
    [path for name in TARGETS for path in sorted((FUZZ / "seeds" / name).iterdir())],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_a_seed_is_converted_unless_its_name_says_refused(seed):
    outcome = trial(importlib.import_module(f"{seed.parent.name}_target"), seed.read_bytes())
    assert outcome == ("refused" if seed.name.startswith("refused_") else "converted")


@pytest.mark.parametrize("name", TARGETS)
def test_edited_seeds_are_converted_or_refused(name):
    target = importlib.import_module(f"{name}_target")
    mutate = Mutator(target)
    inputs = (mutate(mutate.seeds[number % len(mutate.seeds)], 8192, number) for number in range(200))
    outcomes = Counter(trial(target, data) for data in inputs)
    assert min(outcomes["converted"], outcomes["refused"]) >= 20, outcomes
