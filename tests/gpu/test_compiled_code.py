"""What the kernels compile to, for GPUs that need not be there."""

import json
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

NVIDIA, AMD = ["sm_80", "sm_90"], ["gfx942"]
# A thread has 8 elements, and each of their two moments takes one.
FUSED_IN_A_STEP = 16


@cache
def compiled_for(target):
    program = Path(__file__).with_name("compiling.py")
    return json.loads(
        subprocess.check_output([sys.executable, program, target], env=os.environ | {"TRITON_INTERPRET": "0"})
    )


def kernels_for(target):
    return compiled_for(target)["code"]


def count(pattern, code):
    return len(re.findall(rf"^\s*(?:@!?%p\d+ )?(?:{pattern})", code, re.MULTILINE))


@pytest.mark.parametrize("target", NVIDIA)
def test_nvidias_arithmetic_is_exact(target):
    for name, code in kernels_for(target).items():
        ptx, is_step = code["ptx"], name.startswith("step")
        assert not re.findall(r"\S*\.(?:approx|full|ftz)\b\S*", ptx), name
        # Arithmetic without a stated rounding may be contracted, and that on halves is never ours.
        assert not re.findall(r"\b(?:add|sub|mul|mad)\.f(?:32|64)\S*|\b(?:add|sub|mul|fma)\S*f16\S*", ptx), name
        assert count(r"fma\.", ptx) == FUSED_IN_A_STEP * is_step, name
        assert not is_step or (count(r"sqrt\.rn\.f32", ptx) == 8 and count(r"div\.rn\.f32", ptx) >= 24), name


@pytest.mark.parametrize("target", NVIDIA)
def test_no_load_overwrites_its_own_address(target):
    """Triton clears a load's register first, and does not tell LLVM, which may keep the address there too."""
    for name, code in kernels_for(target).items():
        assert not re.findall(r"ld\.global\S* \{[^}]*(%rd\d+)\b[^}]*\}, \[ \1 ", code["ptx"]), name


@pytest.mark.parametrize("target", AMD)
def test_amds_arithmetic_is_exact(target):
    for name, code in kernels_for(target).items():
        liberties = r" (?:fast|contract|afn|arcp|reassoc|nnan|ninf|nsz) |fmuladd|amdgcn\.(?:rsq|rcp|sqrt|fdiv)|!fpmath"
        assert not re.findall(liberties, code["llir"]), name
        assembly = code["amdgcn"]
        assert re.findall(r"float_denorm_mode_(?:32|16_64) (\d)", assembly) == ["3", "3"], name
        # A correctly rounded division takes five.
        fused = count(r"v_(?:fma|fmac|fmaak|fmamk|mad|mac)(?:_mix)?_f32", assembly) + 2 * count(
            "v_pk_fma_f32", assembly
        )
        assert fused - 5 * count("v_div_fixup_f32", assembly) == FUSED_IN_A_STEP * name.startswith("step"), name


@pytest.mark.parametrize("target", NVIDIA + AMD)
def test_aligned_tensors_move_16_bytes_at_a_time(target):
    language, wide = ("ptx", r"{}\.global\.v4\.b32") if target in NVIDIA else ("amdgcn", "global_{}_dwordx4")
    load, store = map(wide.format, ("ld", "st") if target in NVIDIA else ("load", "store"))
    expected = {"round": (2, 1), "step": (4, 3), "step f16": (4, 3), "step codes": (2, 1), "step fp32 moments": (6, 5)}
    for name, counts in expected.items():
        code = kernels_for(target)[name][language]
        assert (count(load, code), count(store, code)) == counts, name
        assert not count(r"(?:ld|st)\.global\.b(?:8|16)|global_(?:load|store)_[us]?(?:byte|short)", code), name


@pytest.mark.parametrize("target", NVIDIA + AMD)
def test_elements_stay_in_their_threads_registers(target):
    for name, code in kernels_for(target).items():
        assert code["stack"] == 0, name
    for name in "round", "step", "step f16", "step codes":
        assert not re.findall(r"convert_layout.*x256x", kernels_for(target)[name]["ttgir"]), name


@pytest.mark.parametrize("target", NVIDIA)
def test_a_block_of_philox_serves_8_elements(target):
    for name, blocks in ("round", 1), ("step", 3), ("step codes", 2):
        products = count(
            r"mul\.\S+\s.*(?:-766435501|-845247145|3528531795|3449720151);", kernels_for(target)[name]["ptx"]
        )
        assert round(products / 20) == blocks, name  # The compiler shares or splits a few.


@pytest.mark.parametrize("target", NVIDIA + AMD)
def test_other_sizes_seeds_and_addresses_compile_nothing(target):
    assert compiled_for(target)["reused"] == [True] * 4
