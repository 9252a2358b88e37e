"""Where each matrix of a file lies among a running model's parameters."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

import torch

from .._folder.experts import ExpertMatrix
from .._folder.plan import stored_tensor
from .._loader.loading import as_torch
from .._plan import Conversion


class Place(NamedTuple):
    """One matrix of a conversion's tensor, which may be a stack."""

    conversion: Conversion
    number: int
    targets: tuple[str, ...]  # several if the loader splits it
    expert: int | None

    def among(self, parameters: dict[str, torch.Tensor]) -> Iterator[torch.Tensor]:
        """The matrices that hold it, or hold a part of it."""
        for held in (parameters[name] for name in self.targets if name in parameters):
            if held.ndim == 2:
                yield held
            elif held.ndim == 3 and self.expert is not None and self.expert < len(held):
                yield held[self.expert]

    def _stored(self) -> torch.Tensor:
        source, encoding = self.conversion.source, self.conversion.encoding
        size = math.prod(source.shape[-2:])
        matrix = as_torch(source.values(self.number * size, size).reshape(source.shape[-2:]))
        return matrix.T if encoding and encoding.is_transposed else matrix

    def columns_in(self, used: torch.Tensor) -> torch.Tensor | None:
        """For each column of the file's matrix, its place in the one that the model `used`; or None if that is another.

        Names only say where to look: a loader may join matrices, and reorder their rows or columns.
        """
        stored = self._stored().to(used.device)
        if stored.shape[1] != used.shape[1]:
            return None
        part, whole = sorted((stored, used), key=len)
        row = part[part.amax(1).argmax()].to(whole.dtype)
        if (whole == row).all(1).any():
            return torch.arange(len(row), device=used.device)
        if stored.shape != used.shape:
            return None
        # Sums of integers do not depend on the order of the rows.
        ours, theirs = (each.float().view(torch.int32).sum(0).sort() for each in (stored, used))
        is_same = torch.equal(ours.values, theirs.values) and ours.values.diff().all()
        return theirs.indices[ours.indices.argsort()] if is_same else None


def places_of(conversion: Conversion, targets: dict[str, tuple[str, ...]]) -> list[Place]:
    source = conversion.source
    found = targets[stored_tensor(source).name]
    if len(source.shape) > 2:
        return [Place(conversion, number, found, number) for number in range(math.prod(source.shape[:-2]))]
    if isinstance(source.decode, ExpertMatrix):
        return [Place(conversion, 0, found, source.decode.expert)]
    named = re.search(r"\.experts\.(?:expert_)?([0-9]{1,9})\.", source.name)
    return [Place(conversion, 0, found, int(named[1]) if named else None)]
