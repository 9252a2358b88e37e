"""llama-imatrix's files: for each weight, the sums of its squared inputs, and how many tokens they came from."""

from __future__ import annotations

import math
from pathlib import Path

import gguf
import numpy as np

from ..._errors import Error
from ..._tensors import Array
from .._file.importance import checked_importance
from .._signatures import first_bytes, is_gguf
from .._tensors import FLOATS, MOST_ENTRIES, Tensor
from .container import Cursor, read_gguf

_MOST_DAT_BYTES = 1 << 32


class Importance:
    def __init__(self, path: Path) -> None:
        self._path = path
        if is_gguf(path):
            entries = read_gguf(path).entries
            self._arrays = {name: entry.values() for name, entry in entries.items() if entry.dtype in FLOATS}
            return
        if first_bytes(path)[8:9] == b"{":
            raise Error(f"'{path}' is safetensors, for a folder: run `fewbits importance` on the GGUF file")
        try:
            self._arrays = _read_dat(path)
        except Error as cause:
            raise Error(f"'{path}' is neither of llama-imatrix's files, a GGUF or a .dat: {cause}") from cause

    def find(self, tensor: Tensor) -> Array | None:
        """The mean squared inputs, with a row for each matrix of the tensor; or None."""
        name, matrices, columns = tensor.name, math.prod(tensor.shape[:-2]), tensor.shape[-1]
        sums, counts = self._arrays.get(f"{name}.in_sum2"), self._arrays.get(f"{name}.counts")
        if sums is None:
            return None
        # Experts have a count each, and other stacks of matrices share one.
        if counts is None or counts.size not in (1, matrices) or sums.size != matrices * columns:
            raise Error(f"'{self._path}' does not suit the shape of '{name}': is it the importance of another model?")
        sums = checked_importance(sums, name, self._path).reshape(matrices, columns)
        counts = checked_importance(counts, name, self._path).reshape(-1, 1)
        # The columns of an expert that no token reached count alike.
        with np.errstate(over="ignore"):
            return checked_importance(
                np.divide(sums, counts, out=np.ones_like(sums), where=counts > 0), name, self._path
            )


def _read_dat(path: Path) -> dict[str, Array]:
    """The older form: a count, and for each weight its name, its number of calls, and its values times that."""
    if not 0 < (size := path.stat().st_size) <= _MOST_DAT_BYTES:
        raise Error(f"it is empty, or over the limit of {_MOST_DAT_BYTES} bytes")
    reader, arrays = Cursor(np.memmap(path, mode="r").data, size), {}
    if not 0 < (count := reader.number("i")) <= MOST_ENTRIES:
        raise Error(f"it would have {count} entries")
    for _ in range(count):
        name = bytes(reader.bytes(reader.number("i"))).decode(errors="surrogateescape")
        arrays[f"{name}.counts"] = np.array([max(reader.number("i"), 1)], np.float32)
        arrays[f"{name}.in_sum2"] = np.frombuffer(reader.bytes(4 * reader.number("i")), np.float32).copy()
    return arrays


def write_importance(path: Path, means: dict[str, Array], passages: int, length: int) -> None:
    """As llama-imatrix writes it, so that llama-quantize reads it too."""
    writer = gguf.GGUFWriter(path, "")
    writer.kv_data[0].clear()
    writer.add_type("imatrix")
    writer.add_array("imatrix.datasets", ["text"])
    writer.add_uint32("imatrix.chunk_count", passages)
    writer.add_uint32("imatrix.chunk_size", length)
    for name, mean in sorted(means.items()):
        writer.add_tensor(f"{name}.in_sum2", mean[None] * np.float32(passages * length))
        writer.add_tensor(f"{name}.counts", np.array([[passages * length]], np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
