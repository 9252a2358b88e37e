"""Carries out a plan: reads, encodes and measures slabs on several threads, and writes them in order."""

from __future__ import annotations

import math
import os
import shutil
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from tqdm import tqdm

from .._errors import DataError, Error
from .._options import thread_count
from .._quantization import measure_error, measure_ranges
from .._schemes import by_tensor
from .._tensors import Array
from ._encodings import Encoding, as_fp32_or_16_bits
from ._options import Options
from ._output import flush
from ._plan import Conversion, Plan, PlannedFile
from ._report import Outcome
from ._tensors import ARRAY_TYPES, FLOATS, UNTOUCHED, Tensor

# Elements in a slab: enough to hide Python's cost for each call, and few enough to stay in the last cache.
SLAB = 1 << 20
_LONGEST_SLAB = 1 << 27
_ELEMENTS_AT_ONCE = 1 << 25  # over all threads, each of which holds about 16 bytes for one
_SWEPT_ROWS = 64  # that the compensating sweep takes at once
_GROUPED_ROWS = 256  # since Python takes a step for each group of columns
_LOG_SECONDS = 15

_Result = TypeVar("_Result")


class _Piece(NamedTuple):
    conversion: Conversion
    writes: list[tuple[int, Array]]
    outcome: Outcome
    bytes_read: float


class Calibrator(Protocol):
    """What the pipeline needs of `--calibrate`."""

    def takes(self, conversion: Conversion) -> bool:
        """Whether the model is to be run for it."""

    def batches(self, conversions: list[Conversion]) -> Generator[list[Conversion], None, None]:
        """Gives each conversion once. A batch's encodings have their weightings until the next is asked for."""

    def notes(self) -> list[str]:
        """What it did, for the report."""


def progress(label: str, total: float, unit: str = "B") -> tqdm:
    """A bar on standard error. A log gets it only now and then. Work comes in bursts, so its speed is the mean."""
    pace = {} if sys.stderr.isatty() else {"delay": _LOG_SECONDS, "mininterval": _LOG_SECONDS}
    return tqdm(desc=label, total=total, unit=unit, unit_scale=unit == "B", leave=False, smoothing=0, **pace)


def run(
    plan: Plan, options: Options, folder: Path | None, calibrator: Calibrator | None = None
) -> dict[Conversion, Outcome]:
    """Writes the plan's files into `folder`, or nowhere. A `calibrator` adds to the plan's notes.

    Without one, the bytes do not depend on the number of threads.
    """
    conversions = plan.conversions
    outcomes = {each: Outcome(each.source.nbytes, each.nbytes) for each in conversions}
    longest = max([SLAB, *(_slab_length(each.source, each.encoding) for each in conversions if each.encoding)])
    threads = max(1, min(options.threads or thread_count(None), _ELEMENTS_AT_ONCE // longest))
    calibrated = dict.fromkeys(filter(calibrator.takes, conversions) if calibrator else ())
    file_of = {each: file for file in plan.files for each in file.conversions}
    peaks: dict[Tensor, float] = {}
    with ThreadPoolExecutor(threads) as pool, ThreadPoolExecutor(1) as flusher:
        in_order = partial(_in_order, pool, 2 * threads)

        def convert(batch: list[Conversion]) -> Iterator[int]:
            """Gives the bytes that were read, piece by piece."""
            # For each batch in turn, so that the second reading finds it in the system's cache.
            _measure_peaks(batch, peaks, options, in_order)
            pieces = in_order(task for each in batch for task in _tasks(each))
            for piece in pieces if folder is None else _written(pieces, file_of, folder):
                outcomes[piece.conversion].add(piece.outcome)
                yield int(piece.bytes_read)

        if folder is not None:
            for file in plan.files:
                start_file(file, folder)
        if calibrator:
            with closing(calibrator.batches(list(calibrated))) as batches, _bar("calibrating", calibrated) as bar:
                for batch in batches:
                    # All at once, since most of a block's time comes before its first piece.
                    bar.update(sum(convert(batch)))
            plan.notes += calibrator.notes()
        flushes = []
        with _bar("converting", (each for each in conversions if each not in calibrated)) as bar:
            for file in plan.files:
                for count in convert([each for each in file.conversions if each not in calibrated]):
                    bar.update(count)
                if folder is not None:
                    flushes.append(flusher.submit(flush, folder / file.name))
            for each in flushes:
                each.result()
    if folder is not None:
        write_other_files(plan, folder)
    return outcomes


def _bar(label: str, conversions: Iterable[Conversion]) -> tqdm:
    return progress(label, sum(each.source.nbytes for each in conversions))


def write_other_files(plan: Plan, folder: Path) -> None:
    """Writes all of a folder but its weights."""
    for name in *plan.texts, *plan.copies:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name in plan.texts:
            (folder / name).write_bytes(plan.texts[name])
        else:
            shutil.copyfile(plan.copies[name], folder / name)
        flush(folder / name)


def _in_order(pool: ThreadPoolExecutor, ahead: int, tasks: Iterable[Callable[[], _Result]]) -> Iterator[_Result]:
    """As `pool.map`, but without holding every task and result at once."""
    pending: deque[Future[_Result]] = deque()
    for task in tasks:
        pending.append(pool.submit(task))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def start_file(file: PlannedFile, folder: Path) -> None:
    """Writes its header, and gives it its size."""
    with (folder / file.name).open("wb") as out:
        out.write(file.header)
        out.truncate(len(file.header) + file.data_bytes)


def _written(pieces: Iterator[_Piece], file_of: dict[Conversion, PlannedFile], folder: Path) -> Iterator[_Piece]:
    for file, group in groupby(pieces, lambda piece: file_of[piece.conversion]):
        with (folder / file.name).open("r+b") as out:
            for piece in group:
                for offset, data in piece.writes:
                    out.seek(len(file.header) + offset, os.SEEK_SET)
                    out.write(data)
                yield piece


def _slab_length(source: Tensor, encoding: Encoding | None) -> int:
    unit = math.lcm(source.unit, encoding.unit if encoding else 1)
    if encoding and any(each and each.factor is not None for each in encoding.weightings):
        unit = math.lcm(unit, (_GROUPED_ROWS if encoding.short_group else _SWEPT_ROWS) * source.shape[-1])
    length = min(max(SLAB // unit, 1) * unit, source.size)
    if length > _LONGEST_SLAB:
        raise Error(f"tensor '{source.name}' needs {length} elements at a time, over the limit of {_LONGEST_SLAB}")
    return length


def _slabs(total: int, length: int) -> Iterator[tuple[int, int]]:
    return ((first, min(length, total - first)) for first in range(0, total, max(length, 1)))


def _tasks(conversion: Conversion) -> Iterator[Callable[[], _Piece]]:
    source, encoding = conversion.source, conversion.encoding
    if encoding is None:
        for role, part in source.parts.items():
            yield from (partial(_copy, conversion, role, *slab) for slab in _slabs(part.nbytes, 8 * SLAB))
    else:
        slabs = _slabs(source.size, _slab_length(source, encoding))
        yield from (partial(_encode, conversion, encoding, *slab) for slab in slabs)


def _copy(conversion: Conversion, role: str, start: int, count: int) -> _Piece:
    source = conversion.source
    data = source.parts[role].read(start, count)
    if source.storage in FLOATS and not conversion.is_kept and source.mark not in UNTOUCHED:
        values = data.view(ARRAY_TYPES[source.storage])
        _check_finite(conversion, values, start // values.itemsize)
    return _Piece(conversion, [(conversion.offsets[role] + start, data)], Outcome(), count)


def _encode(conversion: Conversion, encoding: Encoding, first: int, count: int) -> _Piece:
    source = conversion.source
    values = source.values(first, count)
    if values.itemsize == 1:  # plain fp8, which cannot be measured as it is
        values = values.astype(np.float32)
    started = time.perf_counter()
    try:
        parts, decoded = encoding.encode(values, first)
    except DataError as cause:
        raise _bad_element(source, values, first, cause.index) from cause
    outcome = Outcome(elements=count, seconds=time.perf_counter() - started)
    if decoded is not None:
        outcome.add_error(measure_error(values, decoded().reshape(-1), threads=1))
    if outcome.measured < count and values.dtype.kind not in "iu":
        _check_finite(conversion, values, first)
    writes = []
    for role, array in parts.items():
        data, whole = array.reshape(-1).view(np.uint8), encoding.entries[role].nbytes
        # Only the last slab may be short or padded, and it ends where the entry does.
        if first + count == source.size:
            writes.append((conversion.offsets[role] + whole - data.size, data))
        elif data.size < whole:
            writes.append((conversion.offsets[role] + first // count * data.size, data))
    return _Piece(conversion, writes, outcome, source.nbytes * count / source.size)


def _bad_element(source: Tensor, values: Array, first: int, index: int) -> Error:
    where = f"tensor '{source.name}': element {first + index}"
    if math.isfinite(values[index]):
        return Error(f"{where} is too large for its new type (--keep leaves a tensor alone, --saturate clamps)")
    return Error(f"{where} is NaN or infinite (--keep leaves a tensor alone)")


def _check_finite(conversion: Conversion, values: Array, first: int) -> None:
    try:
        measure_ranges(values, by_tensor(), threads=1)
    except DataError as cause:
        if not conversion.may_be_infinite:
            raise _bad_element(conversion.source, values, first, cause.index) from cause
        with np.errstate(invalid="ignore"):  # a signalling NaN
            is_nan = np.isnan(values)
        if is_nan.any():
            raise _bad_element(conversion.source, values, first, int(is_nan.argmax())) from cause


def _peak(source: Tensor, options: Options, first: int, count: int) -> tuple[Tensor, float]:
    values = source.values(first, count)
    try:
        ends = measure_ranges(as_fp32_or_16_bits(values, options), by_tensor(), threads=1)
    except DataError as cause:
        raise _bad_element(source, values, first, cause.index) from cause
    return source, float(abs(ends).max())


def _measure_peaks(
    batch: list[Conversion],
    peaks: dict[Tensor, float],
    options: Options,
    in_order: Callable[[Iterable[Callable[[], tuple[Tensor, float]]]], Iterator[tuple[Tensor, float]]],
) -> None:
    encodings = [each.encoding for each in batch if each.encoding and each.encoding.shares_scale_with]
    new = dict.fromkeys(tensor for each in encodings for tensor in each.shares_scale_with if tensor not in peaks)
    tasks = (
        partial(_peak, each, options, *slab) for each in new for slab in _slabs(each.size, _slab_length(each, None))
    )
    for tensor, peak in in_order(tasks):
        peaks[tensor] = max(peaks.get(tensor, 0), peak)
    for each in encodings:
        each.peak = max(peaks[tensor] for tensor in each.shares_scale_with)
