"""Loads ExecuTorch's quantized kernels into PyTorch, without importing its Python package and what that needs."""

import importlib.metadata

import pytest
import torch
import torch_bridge  # noqa: F401  (the kernels attach to operators that it registers)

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
