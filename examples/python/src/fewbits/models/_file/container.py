"""The safetensors container. Its own package reads the header, but can neither give fp8 to NumPy nor write in parts."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

import safetensors

from ..._errors import Error
from .._json import compact_text
from .._plan import Conversion, PlannedFile
from .._signatures import first_bytes, other_kind
from .._tensors import BITS, MOST_ENTRIES, Entry

_MOST_HEADER_BYTES = 100_000_000  # the format's own limit
_MOST_DIMENSIONS = 64


def read_safetensors(path: Path) -> tuple[dict[str, Entry], dict[str, str]]:
    """The entries, in the order of their bytes, and the metadata. The entries must cover the data exactly."""
    start = first_bytes(path)
    offset = 8 + int.from_bytes(start[:8], "little")
    entries = {}
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.offset_keys()
            if len(names) > MOST_ENTRIES:
                raise Error(f"'{path}' has {len(names)} entries, over the limit of {MOST_ENTRIES}")
            for name in names:
                array = file.get_slice(name)
                dtype, shape = array.get_dtype(), tuple(array.get_shape())
                if dtype not in BITS:
                    raise Error(f"'{path}': tensor '{name}' has the type {dtype}, which is newer than this program")
                if len(shape) > _MOST_DIMENSIONS:
                    raise Error(f"'{path}': tensor '{name}' has over {_MOST_DIMENSIONS} dimensions")
                entries[name] = Entry.of(dtype, shape, path, offset)
                offset += entries[name].nbytes
            return entries, file.metadata() or {}
    except safetensors.SafetensorError as cause:
        # A short signature could also be the start of a header's length.
        if start[8:9] != b"{" and (kind := other_kind(start)):
            raise Error(f"'{path}' is {kind}") from cause
        raise Error(f"'{path}' is truncated, broken, or not a safetensors file: {cause}") from cause


def _header_of(entries: dict[str, Entry], metadata: dict[str, str]) -> tuple[bytes, dict[str, int]]:
    """The bytes before the data, and each entry's offset. The widest types come first, so that all are aligned."""
    if "__metadata__" in entries:
        raise Error("a tensor would be named '__metadata__', which safetensors keeps for itself")
    records: dict[str, object] = {"__metadata__": metadata} if metadata else {}
    offsets, end = {}, 0
    for name in sorted(entries, key=lambda name: (-BITS[entries[name].dtype], name)):
        entry, offsets[name] = entries[name], end
        records[name] = {"dtype": entry.dtype, "shape": entry.shape, "data_offsets": (end, end + entry.nbytes)}
        end += entry.nbytes
    text = compact_text(records).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > _MOST_HEADER_BYTES:
        raise Error(f"the output's header would have {len(text)} bytes, over the limit of {_MOST_HEADER_BYTES}")
    return len(text).to_bytes(8, "little") + text, offsets


def check_entry_count(conversions: Iterable[Conversion]) -> None:
    """Raises if the output could not be read back."""
    if (count := sum(len(each.entries) for each in conversions)) > MOST_ENTRIES:
        raise Error(f"the output would have {count} entries, over the limit of {MOST_ENTRIES}")


def lay_out(
    name: str, conversions: list[Conversion], metadata: dict[str, str], entry_name: Callable[[Conversion, str], str]
) -> PlannedFile:
    """Gives the conversions their offsets. `entry_name` takes one of them and a role."""
    entries = {entry_name(each, role): entry for each in conversions for role, entry in each.entries.items()}
    header, offsets = _header_of(entries, metadata)
    for each in conversions:
        each.offsets = {role: offsets[entry_name(each, role)] for role in each.entries}
    return PlannedFile(name, header, sum(entry.nbytes for entry in entries.values()), conversions)
