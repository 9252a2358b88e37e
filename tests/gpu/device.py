"""Where the tests run the kernels: on a GPU, or on the CPU through Triton's interpreter."""

import os
from contextlib import contextmanager
from unittest import mock

import pytest
import torch
from fewbits.torch import gpu
from fewbits.torch.gpu import _adam
from fewbits.torch.gpu._launching import Plan
from torch.utils._python_dispatch import TorchDispatchMode

IS_INTERPRETED = os.environ["TRITON_INTERPRET"] == "1"
DEVICE = torch.device("cpu") if IS_INTERPRETED else torch.device("cuda", 0)
needs_gpu = pytest.mark.skipif(IS_INTERPRETED, reason="needs a GPU")

if IS_INTERPRETED:
    import interpreter

    interpreter.mend()
else:
    assert gpu.serves(torch.empty(1, device=DEVICE)), "the kernels cannot run on this device"


def kernels():
    """Inside it, tensors on DEVICE take the kernels."""
    return mock.patch.object(gpu, "is_forced", IS_INTERPRETED)


def whole_storage(x):
    return torch.empty(0, dtype=x.dtype, device=x.device).set_(x.untyped_storage())


def moved(x):
    """A copy on DEVICE, at the same place in a copy of its storage."""
    return whole_storage(x).to(DEVICE, copy=True).as_strided(x.shape, x.stride(), x.storage_offset())


def assert_same(found, expected):
    """Two lists of tensors, bit for bit."""
    patterns = {1: torch.int8, 2: torch.int16, 4: torch.int32}
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.dtype == theirs.dtype
        kind = patterns[ours.itemsize]
        torch.testing.assert_close(ours.detach().cpu().view(kind), theirs.detach().cpu().view(kind), rtol=0, atol=0)


@contextmanager
def noting_plans(runs=True):
    """Gives the list of the plans that are run."""
    plans, run = [], Plan.run

    def note(plan):
        plans.append(plan._replace(memory=None))
        if runs:
            run(plan)

    with mock.patch.object(Plan, "run", note):
        yield plans


def _recorded(function):
    """Like a graph, it keeps the launches' arguments, and memory that others may write between replays."""
    tables, new_table = [], _adam.new_table

    def kept_table(*arguments):
        tables.append(new_table(*arguments))
        return tables[-1]

    with (
        mock.patch.object(_adam, "new_table", kept_table),
        mock.patch.object(gpu, "is_capturing", return_value=True),
        noting_plans(runs=False) as plans,
    ):
        function()

    def replay():
        for table in tables:
            table.zero_()
        for plan in plans:
            plan.run()

    return replay


def captured(function):
    """Returns what replays the function's work: a CUDA graph, or a stand-in for one."""
    if IS_INTERPRETED:
        return _recorded(function)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        function()
    return graph.replay


class _RefusingReads(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        assert operator not in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.is_nonzero.default)
        return operator(*arguments, **(keywords or {}))


@contextmanager
def never_waiting():
    """The host may not read a tensor's value."""
    if IS_INTERPRETED:
        with _RefusingReads(), mock.patch.object(torch.Tensor, "tolist", side_effect=AssertionError):
            yield
        return
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")
