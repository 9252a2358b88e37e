"""What a matrix's inputs say about how to round it, and the choice of scales on weights that are already corrected."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._errors import DataError
from .._tensors import Array

# Groups of these lengths are taken one at a time. Longer ones gain no more than they lose in the order of the columns.
SHORT_GROUPS = 16, 32
_PANEL = 256  # steps that share one product with all earlier errors

_Result = TypeVar("_Result")


class Weighting(NamedTuple):
    """Each column's importance, and perhaps the `factor` and the `order` with which to compensate errors."""

    importance: Array
    factor: Array | None = None
    order: Array | None = None
    group: int | None = None  # the length of the groups of columns that `order` keeps together, for `group_by_group`


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController  # of the extra that calibration needs

    return ThreadpoolController().select(user_api="blas")


def group_by_group(
    matrix: Array, weighting: Weighting, encode: Callable[[Array, Weighting], tuple[_Result, Array]]
) -> list[_Result]:
    """Has `encode` round each group of columns, after moving its weights to make up for the earlier groups' errors.

    A search finds scales that suit the very values that it sees, so it gains more on those that will be rounded.
    `encode` returns its result and the decoded values. The results come back in the order of the columns.
    """
    with _blas().limit(limits=1):  # the pipeline has a thread on each core already
        results = dict(_take_groups(matrix, weighting, encode))
    return [results[first] for first in sorted(results)]


def _take_groups(
    matrix: Array, weighting: Weighting, encode: Callable[[Array, Weighting], tuple[_Result, Array]]
) -> Iterator[tuple[int, _Result]]:
    importance, factor, order, length = weighting
    assert factor is not None and order is not None and length is not None
    errors = np.empty(matrix.shape, np.float32)  # by step
    for step in range(0, len(order), length):
        panel = step - step % _PANEL
        if step == panel:
            earlier = errors[:, :panel] @ factor[:panel, panel : panel + _PANEL]
        steps, first = slice(step, step + length), int(order[step]) // length * length
        columns = slice(first, first + length)
        own_factor, own_order = factor[steps, steps], order[steps] - first
        sums = earlier[:, step - panel : step - panel + length] + errors[:, panel:step] @ factor[panel:step, steps]
        weights = matrix[:, columns].astype(np.float32)
        corrected = weights - sums @ np.linalg.inv(own_factor)[:, own_order.argsort()]
        own = Weighting(importance[columns], own_factor, own_order)
        try:
            result, decoded = encode(corrected.astype(matrix.dtype), own)
        except DataError as cause:
            row, column = divmod(cause.index, length)
            raise DataError(cause.args[0], row * len(order) + first + column) from cause
        errors[:, steps] = (decoded - weights)[:, own_order]
        yield first, result
