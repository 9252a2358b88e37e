"""The second moments of the inputs that a model multiplies by its weights."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..._errors import Error

_aten = torch.ops.aten
_PRODUCTS = _aten.mm.default, _aten.addmm.default
_STACKED_PRODUCTS = _aten.bmm.default, _aten.baddbmm.default
# A smaller update waits for memory, as each of an expert's few tokens would.
_LEAST_ROWS = 256
_STRIP = 256


class Moments:
    """The sum of `x x^T` over a layer's inputs `x`, and each call's first input."""

    def __init__(self) -> None:
        self.count = 0
        self.firsts: list[torch.Tensor] = []
        self._pending: list[torch.Tensor] = []
        self._lower: torch.Tensor | None = None

    def add(self, rows: torch.Tensor) -> None:
        self.count += len(rows)
        self.firsts.append(rows[0].clone())
        self._pending.append(rows.clone())
        if sum(map(len, self._pending)) >= _LEAST_ROWS:
            self._fold()

    def _fold(self) -> torch.Tensor:
        """Strips that end at the diagonal take half the work of the whole product."""
        columns = len(self.firsts[0])
        if self._lower is None:
            self._lower = self.firsts[0].new_zeros(columns, columns)
        if self._pending:
            rows, self._pending = torch.cat(self._pending), []
            for start in range(0, columns, _STRIP):
                end = start + _STRIP
                self._lower[start:end, :end].addmm_(rows[:, start:end].T, rows[:, :end])
        return self._lower

    def mean(self) -> torch.Tensor:
        """It takes over the sum's memory, so call it once."""
        total, self._lower = self._fold(), None
        for start in range(_STRIP, len(total), _STRIP):
            total[:start, start : start + _STRIP] = total[start : start + _STRIP, :start].T
        return total.div_(self.count)


class Product(NamedTuple):
    matrix: torch.Tensor  # as [outputs, inputs]
    moments: Moments


class Recorder(TorchDispatchMode):
    """Watches the products themselves, since experts are no modules, and not every layer is a `Linear`.

    Matrices that get the same inputs, as those for queries, keys and values do, share their moments.
    """

    def __init__(self, matrices: Iterable[torch.Tensor], is_absent: Callable[[torch.Tensor], bool]) -> None:
        super().__init__()
        self._products: dict[int, Product] = {}  # by the matrix's address
        self._sizes = {matrix.data_ptr(): matrix.numel() for matrix in matrices}
        self._is_absent = is_absent
        # It holds the inputs, so that no others can take their address.
        self._last: tuple[torch.Tensor, int, Moments] | None = None

    def found_for(self, matrices: Iterable[torch.Tensor]) -> Product | None:
        """The first of these that was multiplied."""
        return next(filter(None, (self._products.get(matrix.data_ptr()) for matrix in matrices)), None)

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        flat = (each for given in arguments for each in (given if isinstance(given, list | tuple) else [given]))
        if any(isinstance(each, torch.Tensor) and self._is_absent(each) for each in flat):
            raise Error("the model reads a block's weights from outside that block, so it cannot run a block at a time")
        if operator in _PRODUCTS:
            self._watch(*arguments[-2:])
        elif operator in _STACKED_PRODUCTS and any(map(self._is_watched, (each[0] for each in arguments[-2:]))):
            for left, right in zip(*arguments[-2:], strict=True):
                # Such a model gives each expert all tokens, and zeros for those that were not routed to it.
                self._watch(left[left.any(1)] if self._is_watched(right) else left, right)
        return operator(*arguments, **(keywords or {}))

    def _is_watched(self, matrix: torch.Tensor) -> bool:
        return self._sizes.get(matrix.data_ptr()) == matrix.numel()

    def _watch(self, left: torch.Tensor, right: torch.Tensor) -> None:
        if self._is_watched(right) and len(left):
            self._record(right.T, left)
        elif self._is_watched(left) and right.numel():
            self._record(left, right.T)

    def _moments_that_have(self, rows: torch.Tensor) -> Moments | None:
        if self._last is None:
            return None
        last, version, moments = self._last
        return moments if rows.is_set_to(last) and rows._version == version else None

    def _record(self, matrix: torch.Tensor, rows: torch.Tensor) -> None:
        shared = self._moments_that_have(rows)
        _, moments = self._products.setdefault(matrix.data_ptr(), Product(matrix, shared or Moments()))
        if moments is not shared:
            moments.add(rows)
            self._last = rows, rows._version, moments
