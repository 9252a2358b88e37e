"""What happens before a kernel first runs on a device: whether Triton serves it, and the comparison with the CPU."""

import itertools
import subprocess
import sys
from contextlib import contextmanager
from unittest import mock

import fewbits
import pytest
import torch
import triton
import triton.language as tl
from device import DEVICE, assert_same, captured, kernels, moved, noting_plans
from fewbits.torch import AdamW, fp32_to_bf16_sr, gpu, make_key
from fewbits.torch.gpu import _adam_kernels, _first_use, _launching, _rounding
from fewbits.torch.gpu._adam import Variant
from samples import ordinary

LAYOUTS = "vectors", "unaligned", "strided"


@pytest.fixture(autouse=True)
def nothing_checked():
    with mock.patch.object(gpu, "_checked", set()):
        yield


@triton.jit
def truncating(patterns, draws):
    return (patterns >> 16).to(tl.int16).to(tl.bfloat16, bitcast=True)


@triton.jit
def rounding_twice(start, end, weight):
    return start + weight * (end - start)


@triton.jit
def flushing(x):
    return tl.sqrt_rn(tl.where(x < 1.2e-38, 0.0, x))


@contextmanager
def sabotaged(module, name, replacement):
    """Fresh copies of the module's functions are compiled, since Triton remembers each one's source and binaries."""
    own = {key: x for key, x in vars(module).items() if isinstance(x, type(replacement))}
    fresh = {key: triton.jit(x.fn) for key, x in own.items() if x.fn.__module__ == module.__name__}
    with mock.patch.multiple(module, **fresh | {name: replacement}), mock.patch.object(_launching, "_binaries", {}):
        yield


def ready_optimizer(dtype):
    parameter = torch.nn.Parameter(moved(ordinary((64,), 0).to(dtype)))
    parameter.grad = torch.ones_like(parameter)
    return parameter, AdamW([parameter], lr=0.1)


@pytest.mark.parametrize(
    "name, replacement, dtype",
    [
        ("to_bf16", truncating, torch.bfloat16),
        ("_interpolated", rounding_twice, torch.float32),
        ("square_root", flushing, torch.bfloat16),
    ],
    ids=["truncating", "rounding twice", "flushing"],
)
def test_a_wrong_step_is_caught_before_it_changes_anything(name, replacement, dtype):
    parameter, optimizer = ready_optimizer(dtype)
    before = parameter.detach().clone()
    with kernels():
        with sabotaged(_adam_kernels, name, replacement):
            for _ in range(2):
                with pytest.raises(RuntimeError, match="does not give the CPU's bits"):
                    optimizer.step()
        assert_same([parameter], [before])
        assert optimizer.state[parameter]["step"] == 0 and not optimizer.state[parameter]["exp_avg"].any()
        optimizer.step()
    assert (parameter < before).all()


def test_wrong_rounding_is_caught():
    with kernels(), sabotaged(_rounding, "to_bf16", truncating), pytest.raises(RuntimeError, match="CPU's bits"):
        fp32_to_bf16_sr(torch.ones(8, device=DEVICE), make_key(0))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_comparison_runs_its_own_variant(layout):
    with noting_plans() as plans:
        assert _first_use.rounding_agrees(DEVICE, layout)
        for moments in (torch.float16, torch.float32), (torch.int8, torch.uint8):
            variant = Variant(layout, (torch.float32, torch.bfloat16, *moments), "philox7", False)
            assert _first_use.adam_agrees(DEVICE, variant)
    assert [plan.launches[-1].constants for plan in plans] == [
        (layout,),
        (layout,),
        (layout, tl.float32, tl.bfloat16, tl.float16, tl.float32, "philox7", False),
        (layout, tl.float32, tl.bfloat16, tl.int8, tl.uint8, "philox7", False),
    ]


def test_a_variant_is_compared_once_and_leaves_the_generators_alone():
    _, optimizer = ready_optimizer(torch.bfloat16)
    before = torch.get_rng_state(), fewbits.torch.get_state()
    with kernels(), noting_plans() as plans:
        for _ in range(3):
            optimizer.step()
    assert len(plans) == 1 + 3
    assert all(
        itertools.starmap(torch.equal, zip(before, (torch.get_rng_state(), fewbits.torch.get_state()), strict=True))
    )


def test_the_comparison_ignores_pytorchs_defaults():
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"), torch.inference_mode():
            assert _first_use.rounding_agrees(DEVICE, "vectors")
            codes = torch.bfloat16, torch.bfloat16, torch.int8, torch.uint8
            assert _first_use.adam_agrees(DEVICE, Variant("vectors", codes, "philox10", True))
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_first_use_under_capture_asks_for_a_warm_up():
    _, optimizer = ready_optimizer(torch.bfloat16)
    with kernels():
        optimizer.step()
        gpu._checked.clear()
        with pytest.raises(fewbits.UnsupportedError, match="warm up"):
            captured(optimizer.step)


@pytest.mark.parametrize(
    "patch, cause",
    [
        (mock.patch.dict(sys.modules, triton=None), "triton"),
        (mock.patch("triton.__version__", "3.5.1"), "3.6 or later"),
        (mock.patch.object(_launching, "check_compiler", side_effect=RuntimeError("no C compiler")), "no C compiler"),
    ],
    ids=["missing", "old", "failing"],
)
def test_a_triton_that_cannot_serve_is_named(patch, cause):
    with mock.patch("torch.cuda.is_available", return_value=True), patch, pytest.warns(UserWarning, match=cause):
        assert not gpu._has_kernels.__wrapped__(0)


def test_the_environment_can_turn_the_kernels_off(monkeypatch):
    with mock.patch("torch.cuda.is_available", return_value=True), mock.patch.object(_launching, "check_compiler"):
        assert gpu._has_kernels.__wrapped__(0)
        monkeypatch.setenv("FEWBITS_TRITON", "0")
        assert not gpu._has_kernels.__wrapped__(0)


def test_the_cpu_needs_no_triton():
    """PyTorch imports it wherever it is installed, so this looks for the kernels."""
    program = """if True:
        import sys, torch, fewbits.torch
        fewbits.torch.fp32_to_bf16_sr(torch.ones(3))
        assert not [name for name in sys.modules if name.startswith("fewbits.torch.gpu.")]"""
    subprocess.run([sys.executable, "-c", program], check=True)
