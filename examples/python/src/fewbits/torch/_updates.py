"""What a step of Adam hands to the code for a device other than the CPU."""

from typing import NamedTuple, TypeAlias

from torch import Tensor

from .._options import Generator, Within

# A tensor has one element, and is on the parameters' device, where only a kernel may read it.
Number: TypeAlias = float | Tensor


class Settings(NamedTuple):
    """What the parameters of a group share."""

    is_decoupled: bool
    hyperparameters: list[Number]  # lr, the two betas, eps and the weight decay
    gradient_factor: Number
    maximize: bool
    seed: int
    generator: Generator
    # GradScaler's. The gradients' factor is divided by the first, and the second skips the step unless it is 0.
    grad_scale: Tensor | None = None
    found_inf: Tensor | None = None


class Part(NamedTuple):
    """A box of a parameter, in plain tensors of one shape on one device.

    With `scales` the moments are 8-bit codes. All five tensors are then contiguous, and the box holds whole blocks.
    """

    gradient: Tensor
    parameter: Tensor
    first: Tensor
    second: Tensor
    scales: Tensor | None
    within: Within | None


class Update(NamedTuple):
    """A parameter's step. A rank that holds none of the parameter has no parts, but still counts."""

    counter: Tensor  # of the steps taken so far
    stream: int
    parts: list[Part]
