"""Random values, whose streams are named after the tensors that end up with them."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import torch
from torch import Tensor

from ... import init
from ..._options import Within
from ..._training import materialize, stream_of
from .boxes import Box, shape_of
from .nodes import Context, Node

_serials = itertools.count()


@dataclass(eq=False)
class Source:
    """The random numbers of one call. It gets its name once it is known which tensor they end up in."""

    operation: str
    name: str = ""
    serial: int = field(default_factory=lambda: next(_serials))

    @property
    def stream(self) -> int:
        return stream_of(self.name)


@dataclass(eq=False)
class Label:
    """A tensor's name, which goes with it when it is converted or sharded, and names what is drawn for it."""

    name: str
    # Sets the draws of a deep copy apart from those of the original.
    suffix: str = ""
    sources: int = 0
    copies: int = 0

    def adopt(self, source: Source) -> None:
        source.name = self.name + self.suffix + (f"#{self.sources}" if self.sources else "")
        self.sources += 1

    def for_copy(self) -> Label:
        self.copies += 1
        return Label(self.name, f"{self.suffix}~{self.copies}")


class Draw(Node):
    """One of the library's initializers."""

    source: Source

    def __init__(self, like: Tensor | Node, initializer: init.Initializer, source: Source) -> None:
        self.initializer, self.source = initializer, source
        super().__init__(like.shape, like.dtype)

    def compute(self, box: Box, parts: list[Any], context: Context) -> Tensor:
        return self.fill(torch.empty(shape_of(box), dtype=self.dtype, device="cpu"), box, context)

    def fill(self, out: Tensor, box: Box, context: Context) -> Tensor:
        shape, corner = context.shards.get(self.source, (self.shape, [0] * len(box)))
        within = Within(shape, [start + x.start for start, x in zip(corner, box, strict=True)])
        materialize(shape, self.initializer, seed=context.seed, stream=self.source.stream, out=out, within=within)
        if self.initializer.kind == "uniform" and self.dtype.itemsize == 2:
            # Rounding may reach the upper bound, which PyTorch leaves out, so that log(1 - u) is finite.
            lo, hi = torch.tensor(self.initializer.numbers, dtype=self.dtype, device="cpu")
            out.clamp_(max=torch.nextafter(hi, lo).item())
        return out


def erfinv_of(node: Node) -> Node | None:
    """If `node` is uniform, the truncated normal that `trunc_normal_` means by its erfinv.

    PyTorch's erfinv differs between CPUs, and is infinite wherever the uniform value has been rounded to -1.
    """
    if not isinstance(node, Draw) or node.initializer.kind != "uniform":
        return None
    lo, hi = ((1 + end) / 2 for end in node.initializer.numbers)
    if not 0 <= lo < hi <= 1:
        return None
    normal = NormalDist(0, math.sqrt(0.5))
    bounds = -math.inf if lo == 0 else normal.inv_cdf(lo), math.inf if hi == 1 else normal.inv_cdf(hi)
    return Draw(node, init.truncated_normal(0, normal.stdev, *bounds), node.source)
