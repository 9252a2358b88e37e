"""Runs ExecuTorch's quantized kernels: through PyTorch, where its wheel registers most of them, or as a program."""

import importlib.metadata

import pytest
import torch
import torch_adapter  # noqa: F401  (the kernels attach to operators that it registers)

# The second needs the first.
LIBRARIES = ("extension/pybindings/_portable_lib*", "kernels/quantized/libquantized_ops_aot_lib.*")


def load_kernels():
    """Returns ExecuTorch's version, or None if it is not installed or its wheel lacks the kernels."""
    try:
        wheel = importlib.metadata.distribution("executorch")
    except importlib.metadata.PackageNotFoundError:
        return None
    for pattern in LIBRARIES:
        found = [path for path in wheel.locate_file("executorch").glob(pattern) if path.suffix in (".so", ".dylib")]
        if not found:
            return None
        torch.ops.load_library(found[0])
    return wheel.version


VERSION = load_kernels()
requires_kernels = pytest.mark.skipif(VERSION is None, reason="no ExecuTorch wheel with the quantized kernels")


def run_embedding(operator_name, weight, scales, zero_points, qrange, indices):
    """Exports one embedding operator, and runs it in ExecuTorch's own runtime: PyTorch cannot call those kernels."""
    from executorch.exir import EdgeCompileConfig, to_edge
    from executorch.extension.pybindings.portable_lib import _load_for_executorch_from_buffer

    operator = getattr(torch.ops.quantized_decomposed, operator_name)

    class Lookup(torch.nn.Module):
        def forward(self, weight, scales, zero_points, indices):
            return operator(weight, scales, zero_points, *qrange, indices)

    tensors = weight, scales, zero_points, indices
    edge = to_edge(torch.export.export(Lookup(), tensors), compile_config=EdgeCompileConfig(_check_ir_validity=False))
    program = edge.to_executorch().buffer
    return _load_for_executorch_from_buffer(program).forward(tensors)[0].clone()
