"""The code of docs/reference/gpu.md, and the program that times the kernels."""

import timing
import torch
from device import DEVICE, kernels, needs_gpu, noting_plans
from test_frozen_programs import examples_of

PAGE = "docs/reference/gpu.md"


def run_examples(with_graphs):
    examples = [code for code, _ in examples_of(PAGE) if ("CUDAGraph" in code) == with_graphs]
    with kernels(), noting_plans() as plans:
        for code in examples:
            exec(compile(code, PAGE, "exec"), {})
    assert plans


def test_the_examples_run_the_kernels():
    run_examples(with_graphs=False)


@needs_gpu
def test_the_examples_with_graphs_run():
    run_examples(with_graphs=True)


def test_the_timing_lists_every_contender(capsys):
    with kernels(), torch.compiler.set_stance("force_eager"):
        timing.report(DEVICE, {"tiny": [(16, 256)]}, elements=64, rounds=1)
    printed = capsys.readouterr().out
    assert all(f"| {name} " in printed for name in (*timing.OPTIMIZERS, *timing.ROUNDINGS))
