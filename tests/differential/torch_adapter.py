"""NumPy arrays, ml_dtypes' included, to and from PyTorch tensors."""

import numpy as np
import torch

# Registers the quantized_decomposed operators.
import torch.ao.quantization.fx._decomposed

decomposed = torch.ops.quantized_decomposed


def torch_dtype(dtype):
    return getattr(torch, np.dtype(dtype).name)


def tensor(array, dtype=None):
    """A row-major copy, converted to `dtype` by NumPy first if that is given."""
    array = np.array(array, dtype, order="C")
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(torch_dtype(array.dtype))


def array(source, dtype=None):
    """The tensor's bits, as its own type or as `dtype`."""
    bits = source.contiguous().view(getattr(torch, f"int{8 * source.itemsize}")).numpy()
    return bits.view(dtype or str(source.dtype).removeprefix("torch."))


def scalar_parameters(case):
    return case.scheme.scales.item(), case.scheme.zero_points.item()


def tensor_parameters(case, scale_dtype, shape=(-1,)):
    scheme = case.scheme
    return tensor(scheme.scales.reshape(shape), scale_dtype), tensor(scheme.zero_points.reshape(shape), np.int64)


def code_arguments(case):
    """The (quant_min, quant_max, dtype) that most quantized_decomposed operators end with."""
    return *case.qrange, torch_dtype(case.codes.dtype)


def positive_axis(case):
    return case.scheme.groups.axis % case.x.ndim
