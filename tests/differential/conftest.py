"""Options, fixtures and the closing count of the differential test."""

import zlib
from collections import Counter

import fewbits
import numpy as np
import pytest
from calls import Fewbits
from huggingface_hub import hf_hub_download
from inputs import Inputs, is_integer, patterns
from safetensors.torch import load_file
from torch_adapter import array

compared = Counter()


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="of all random input")
    parser.addoption("--values", type=int, default=2_000_000, help="input values for each test")
    parser.addoption("--at-least", type=int, default=0, help="fail unless this many values were compared")


@pytest.fixture(autouse=True)
def quiet_numpy():
    """Overflow and NaN are part of the input."""
    with np.errstate(all="ignore"):
        yield


@pytest.fixture
def inputs(request):
    """Seeded by the test's name too, so that a test run alone sees the same input."""
    seed = [request.config.option.seed, zlib.crc32(request.node.name.encode())]
    return Inputs(seed, request.config.option.values)


@pytest.fixture(scope="session")
def real_weights(request):
    """The linear layers of a small language model, as bf16 matrices, cut to about --values elements each."""
    try:
        path = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    weights = [array(weight) for name, weight in sorted(load_file(path).items()) if name.endswith("proj.weight")]
    # Eight rows hold a whole number of ggml's blocks.
    return [weight[: 8 * max(request.config.option.values // (8 * weight.shape[1]), 1)] for weight in weights]


@pytest.fixture
def fb(inputs):
    return Fewbits(inputs)


@pytest.fixture
def same(request):
    """Asserts equal bits, except that any NaN equals any other, and counts the values for the module's peer."""

    def check(ours, theirs, x=None):
        theirs = np.asarray(theirs).reshape(ours.shape)
        assert ours.dtype == theirs.dtype
        differs = patterns(ours) != patterns(theirs)
        if differs.any() and not is_integer(ours.dtype):
            differs &= ~(np.isnan(ours) & np.isnan(theirs))
        if differs.any():
            first = tuple(int(i) for i in np.argwhere(differs)[0])
            given = "" if x is None else f" for {x[first]!r} ({x.dtype})"
            pytest.fail(
                f"{differs.sum()} of {ours.shape} {ours.dtype} differ; at {first}{given} "
                f"fewbits has {ours[first]!r} and the peer {theirs[first]!r}"
            )
        compared[request.module.PEER] += ours.size

    return check


def pytest_sessionfinish(session):
    if compared.total() < session.config.option.at_least and session.exitstatus == pytest.ExitCode.OK:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("values that were compared and equal")
    for peer, count in [*sorted(compared.items()), ("total", compared.total())]:
        terminalreporter.line(f"{peer:<24}{count:>15,}")
    terminalreporter.line("each on " + ", ".join(fewbits.ISAS))
    if compared.total() < config.option.at_least:
        terminalreporter.line(f"FAILED: fewer than {config.option.at_least:,} values", red=True)
