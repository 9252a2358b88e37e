"""What the tests of deferred modules share."""

import torch
from fewbits.torch import deferred_init, materialize_module
from torch import nn
from torch.distributed.tensor import DTensor


class Holder(nn.Module):
    """Its buffers are what `make` returns: a tensor, which is called x, or a dictionary."""

    def __init__(self, make):
        super().__init__()
        made = make()
        for name, x in (made if isinstance(made, dict) else {"x": made}).items():
            self.register_buffer(name, x)


def built(constructor, *arguments, seed=0, **keywords):
    return materialize_module(deferred_init(constructor, *arguments, **keywords), seed=seed)


def tensors_of(module):
    """Whole, under each of their names, with the buffers that are not saved."""
    named = *module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)
    return {name: x.full_tensor().detach() if isinstance(x, DTensor) else x.detach() for name, x in named}


def assert_same(ours, expected):
    torch.testing.assert_close(ours, expected, rtol=0, atol=0, equal_nan=True)


def assert_same_distribution(ours, expected, name=""):
    """By the two-sample Kolmogorov-Smirnov test at a level of 1e-6, which is exact for constants."""
    assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype), name
    a, b = (x.detach().double().flatten().sort().values for x in (ours, expected))
    points = torch.cat([a, b])
    gap = (torch.searchsorted(a, points, right=True) - torch.searchsorted(b, points, right=True)).abs().max() / len(a)
    assert gap <= (0 if b[0] == b[-1] and len(b) > 1 else 3.81 / len(a) ** 0.5), name
