"""Experts that a file stacks in one tensor, as the single matrices that loaders take in a quantized form."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._tensors import Array
from .._tensors import Entry, Tensor

# A loader's names for an expert's gate, up and down matrices.
EXPERT_NAMES = ("gate_proj", "up_proj", "down_proj"), ("w1", "w3", "w2")


@dataclass(frozen=True, slots=True)
class ExpertMatrix:
    """Decodes so many `rows` of one expert's matrix, from `first_row` on."""

    stack: Tensor
    expert: int
    is_transposed: bool  # the stack has [inputs, outputs]
    first_row: int
    rows: int

    def within(self, matrix: Array) -> Array:
        """Its place in the expert's matrix, as the stack has that."""
        return (matrix.T if self.is_transposed else matrix)[self.first_row : self.first_row + self.rows]

    def __call__(self, first: int, count: int) -> Array:
        size = self.stack.size // self.stack.shape[0]
        return np.ascontiguousarray(
            self.within(self.stack.values(self.expert * size, size).reshape(self.stack.shape[1:]))
        )


def unstack(module: str, stacks: dict[str, Tensor], names: tuple[str, str, str]) -> list[Tensor] | None:
    """The matrices in `module`, or None unless `stacks` are a gate and up in halves, and a down."""
    gate_up, down = stacks.get(f"{module}.gate_up_proj"), stacks.get(f"{module}.down_proj")
    if gate_up is None or down is None or len(stacks) != 2:
        return None
    experts, first, second = down.shape
    is_transposed = gate_up.shape == (experts, second, 2 * first)
    if not is_transposed and gate_up.shape != (experts, 2 * second, first):
        return None
    hidden, inner = (second, first) if is_transposed else (first, second)
    places = (gate_up, 0, (inner, hidden)), (gate_up, inner, (inner, hidden)), (down, 0, (hidden, inner))
    matrices = []
    for expert in range(experts):
        for name, (stack, first_row, shape) in zip(names, places, strict=True):
            size, codes = shape[0] * shape[1], stack.parts["codes"]
            share = Entry(stack.storage, shape, stack.nbytes * size // stack.size, codes.path, codes.offset)
            decode = ExpertMatrix(stack, expert, is_transposed, first_row, shape[0])
            matrices.append(
                Tensor(f"{module}.{expert}.{name}.weight", shape, stack.storage, {"codes": share}, decode, size)
            )
    return matrices
