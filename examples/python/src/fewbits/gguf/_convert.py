"""Plans each tensor's type, then writes the tensors a few rows at a time."""

import argparse
import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import BinaryIO

import gguf
import numpy as np

from .._conversion import convert, decode, encode
from .._dtypes import find_dtype
from .._errors import DataError, Error
from .._tensors import Array, Packed
from ._files import copy_metadata, read_gguf, replacing
from ._importance import Importance
from ._types import FLOATS, TYPES, fitting_type, is_weight_matrix

_PIECE = 1 << 22  # values
_LONG_JOB = 256 << 20  # bytes


def printable(text: str) -> str:
    """So that a name from a file can neither drive the terminal nor reorder a line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _values(rows: Array, stored: gguf.GGMLQuantizationType, threads: int | None) -> Array:
    name = stored.name.lower()
    if name in FLOATS:
        return rows.view(find_dtype(FLOATS[name]).array_name)
    if name in TYPES:
        return decode(Packed(rows, name), threads=threads)
    return rows if name == "f64" else gguf.dequantize(rows, stored)


@dataclass
class _Job:
    """One tensor. `GGUFWriter` takes it for an array, of which it uses `nbytes` and `tofile`."""

    source: gguf.ReaderTensor
    type: gguf.GGMLQuantizationType
    is_fallback: bool = False
    importance: Array | None = None
    threads: int | None = None

    @property
    def nbytes(self) -> int:
        values, size = gguf.GGML_QUANT_SIZES[self.type]
        return self.source.n_elements // values * size

    def tofile(self, file: BinaryIO) -> None:
        if self.type == self.source.tensor_type:
            file.write(self.source.data)
            return
        for first, rows, importance in self._pieces():
            try:
                file.write(self._encode(_values(rows, self.source.tensor_type, self.threads), importance))
            except DataError as cause:
                where = f"rows {first} to {first + len(rows) - 1}"
                raise Error(f"tensor '{self.source.name}', in {where}: {cause}") from cause
            except NotImplementedError as cause:
                raise Error(f"tensor '{self.source.name}': {cause}") from cause

    def _pieces(self) -> Iterator[tuple[int, Array, Array | None]]:
        matrices = self.source.data.reshape(-1, *self.source.data.shape[-2:])
        step = max(1, _PIECE // int(self.source.shape[0]))
        for index, matrix in enumerate(matrices):
            importance = None if self.importance is None else self.importance[index]
            for first in range(0, len(matrix), step):
                yield index * len(matrix) + first, matrix[first : first + step], importance

    def _encode(self, values: Array, importance: Array | None) -> Array:
        name = self.type.name.lower()
        if name in FLOATS:
            return convert(values, FLOATS[name], overflow="error", threads=self.threads).view(np.uint8)
        return encode(values, name, importance=importance, threads=self.threads).data


def _plan(reader: gguf.GGUFReader, options: argparse.Namespace) -> list[_Job]:
    jobs = [_Job(tensor, tensor.tensor_type, threads=options.threads) for tensor in reader.tensors]
    matrices = [
        job
        for job in jobs
        if is_weight_matrix(job.source.name, job.source.shape.tolist()) and job.source.data.dtype.kind != "i"
    ]
    if not matrices:
        raise Error(f"'{options.model}' has no weight matrix")
    for pattern, _ in options.override:
        if not any(fnmatchcase(job.source.name, pattern) for job in matrices):
            raise Error(f"--override '{pattern}' matches no weight matrix, such as '{matrices[-1].source.name}'")
    importance = Importance(options.importance) if options.importance else None
    is_known = False
    for job in matrices:
        name, shape = job.source.name, job.source.shape.tolist()
        wanted = next((kind for pattern, kind in options.override if fnmatchcase(name, pattern)), options.to)
        found = importance.find(name, shape) if importance else None
        is_known |= found is not None
        if wanted != "keep":
            chosen = fitting_type(wanted, shape[0], options.fallback)
            job.type, job.is_fallback = gguf.GGMLQuantizationType[chosen.upper()], chosen != wanted
            job.importance = None if chosen in FLOATS or job.type == job.source.tensor_type else found
    if importance and not is_known:
        raise Error(f"'{options.importance}' has no importance for any tensor, such as '{matrices[-1].source.name}'")
    return jobs


def _write(writer: gguf.GGUFWriter, jobs: list[_Job]) -> None:
    for job in jobs:
        writer.add_tensor_info(job.source.name, job.source.shape.tolist()[::-1], np.float32, job.nbytes, job.type)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    total, done = sum(job.source.n_bytes for job in jobs), 0
    for job in jobs:
        writer.write_tensor_data(job)
        shown, done = 10 * done // total, done + job.source.n_bytes
        if total >= _LONG_JOB and 10 * done // total != shown:
            print(f"converting: {10 * done // total * 10}%", file=sys.stderr)


def _table(jobs: list[_Job]) -> str:
    kinds = defaultdict(list)
    for job in jobs:
        fate = "kept" if job.type == job.source.tensor_type else job.type.name
        fate += " (fallback)" * job.is_fallback + " (searched)" * (job.importance is not None)
        kinds[printable(re.sub(r"\b\d+\b", "*", job.source.name)), job.source.tensor_type.name, fate].append(job)
    rows = [["tensors", "count", "from", "to", "before", "after"]]
    for (name, before, after), members in [*sorted(kinds.items()), (("total", "", ""), jobs)]:
        sizes = sum(job.source.n_bytes for job in members), sum(job.nbytes for job in members)
        rows.append([name, str(len(members)), before, after, *(f"{size / 1e6:.1f} MB" for size in sizes)])
    widths = [min(100, max(map(len, column))) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map("{:{}{}}".format, row, "<<<<>>", widths)) for row in rows)


def convert_file(options: argparse.Namespace) -> str:
    """Carries out the command line, and returns its report. If it raises, what was at `out` is untouched."""
    start = time.monotonic()
    reader = read_gguf(options.model, "make one from a model's folder with llama.cpp's convert_hf_to_gguf.py")
    for path in filter(None, (options.model, options.importance)):
        if options.out.exists() and options.out.samefile(path):
            raise Error("--out names an input, which would be lost for good: choose another file")
    parts = reader.get_field("split.count")
    if parts is not None and parts.contents() not in (0, 1):
        raise Error(f"'{options.model}' is one part of a model: join them with llama-gguf-split --merge")
    jobs = _plan(reader, options)
    with replacing(options.out) as path:
        writer = gguf.GGUFWriter(path, "")
        empty = copy_metadata(reader, writer, ("general.file_type", "general.quantization_version", "quantize.imatrix"))
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        writer.add_file_type(TYPES[options.to])
        try:
            _write(writer, jobs)
        finally:
            writer.close()
    notes = [printable(f"Left out the key '{key}', an empty list") for key in empty]
    ending = printable(f"Wrote {options.out} in {time.monotonic() - start:.2f} s")
    return "\n".join([_table(jobs), "", *notes, ending])
