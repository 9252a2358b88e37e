"""llama-imatrix's file: for each weight, the sums of its squared inputs, and how many tokens they came from."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .._errors import Error
from .._tensors import Array
from ._files import read_gguf


class Importance:
    def __init__(self, path: Path) -> None:
        reader = read_gguf(path, "if it is an old .dat file, run llama-imatrix --in-file OLD -o NEW.gguf")
        self._path = path
        self._arrays = {tensor.name: tensor.data for tensor in reader.tensors}

    def find(self, name: str, shape: Sequence[int]) -> Array | None:
        """The mean squared inputs, with a row for each matrix of a tensor of GGUF's `shape`; or None."""
        sums, counts = self._arrays.get(f"{name}.in_sum2"), self._arrays.get(f"{name}.counts")
        if sums is None:
            return None
        matrices, columns = math.prod(shape[2:]), shape[0]
        # Experts have a count each, and other stacks of matrices share one.
        if counts is None or counts.size not in (1, matrices) or sums.size != matrices * columns:
            raise Error(f"'{self._path}' does not suit the shape of '{name}': is it the importance of another model?")
        if not all(np.isfinite(array).all() and array.min() >= 0 for array in (sums, counts)):
            raise Error(f"'{self._path}' has an importance for '{name}' that is negative, NaN or infinite")
        sums, counts = sums.astype(np.float32).reshape(matrices, columns), counts.reshape(-1, 1)
        # The columns of an expert that no token reached count alike.
        return np.divide(sums, counts, out=np.ones_like(sums), where=counts > 0)
