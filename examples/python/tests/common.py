"""What the checks share."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from unittest import mock

import fewbits
import torch
import torch.distributed.checkpoint as checkpoint
from fewbits.torch import AdamW
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.utils._pytree import tree_map_only


def weights(*shape: int) -> torch.Tensor:
    """The same in every process, whatever the state of its own generator."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(1))


def model(dtype: torch.dtype = torch.bfloat16) -> list[torch.nn.Parameter]:
    return [torch.nn.Parameter(weights(*shape).to(dtype)) for shape in ((33, 70), (576,), ())]


def large_model(dtype: torch.dtype = torch.bfloat16) -> list[torch.nn.Parameter]:
    """All but the last are large enough for 8-bit moments."""
    shapes = (9, 601), (64, 64), (2, 4, 512), (8, 60, 3, 3), (70,)
    return [torch.nn.Parameter(weights(*shape).to(dtype)) for shape in shapes]


def parameters_of(optimizer: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def gradient_for(parameter: torch.Tensor, step: int) -> torch.Tensor:
    """The same under every release of PyTorch, since saved results depend on it."""
    out = torch.empty(parameter.shape, dtype=parameter.dtype)
    return fewbits.materialize(parameter.shape, fewbits.init.normal(), seed=step, out=out)


def flat(tensors: Iterable[torch.Tensor]) -> torch.Tensor:
    return torch.cat([x.detach().flatten() for x in tensors])


def train(optimizer: torch.optim.Optimizer, steps: Iterable[int], scale: float = 1.0, **options) -> torch.Tensor:
    """Returns all of the weights."""
    for step in steps:
        for parameter in parameters_of(optimizer):
            parameter.grad = gradient_for(parameter, step) * scale
        optimizer.step(**options)
    return flat(parameters_of(optimizer))


def assert_same_bits(ours: torch.Tensor, expected: torch.Tensor, dtype: torch.dtype = torch.bfloat16) -> None:
    assert ours.dtype == expected.dtype == dtype
    patterns = torch.int16 if dtype.itemsize == 2 else torch.int32
    torch.testing.assert_close(ours.view(patterns), expected.view(patterns), rtol=0, atol=0)


def assert_same_state(ours: torch.optim.Optimizer, expected: torch.optim.Optimizer) -> None:
    """Parameters and states alike, byte for byte."""

    def bytes_of(optimizer):
        states = [{"parameter": p, **optimizer.state[p]} for p in parameters_of(optimizer)]
        return tree_map_only(torch.Tensor, lambda x: x.detach().flatten().contiguous().view(torch.uint8), states)

    torch.testing.assert_close(bytes_of(ours), bytes_of(expected), rtol=0, atol=0)


def on_any_device(is_forced: bool = True) -> AbstractContextManager:
    """Sends tensors on the CPU the way of those on a GPU."""
    return mock.patch("fewbits.torch._any_device.is_forced", is_forced)


class Run:
    """What torch.distributed.checkpoint saves and loads."""

    def __init__(self, kind=AdamW, dtype=torch.bfloat16, options=None, parameters=None, **settings):
        self.module, self.options = torch.nn.ParameterList(parameters or model(dtype)), options
        self.optimizer = kind(self.module.parameters(), **settings)

    def state(self):
        states = get_state_dict(self.module, self.optimizer, options=self.options)
        return dict(zip(("model", "optimizer"), states, strict=True))

    def resume(self, folder, is_partial=False):
        state = self.state()
        checkpoint.load(
            state, checkpoint_id=folder, planner=checkpoint.DefaultLoadPlanner(allow_partial_load=is_partial)
        )
        states = {"model_state_dict": state["model"], "optim_state_dict": state["optimizer"]}
        set_state_dict(self.module, self.optimizer, **states, options=self.options)
        return self.optimizer
