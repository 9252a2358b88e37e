"""Our layout of quantized tensors in a lone file. It is released: read docs/reference/checkpoints.md first."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from itertools import accumulate, count
from operator import mul
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from ..._dtypes import find_dtype
from ..._errors import Error
from ..._quantization import dequantize
from ..._schemes import Scheme, mx, nvfp4, per_block
from ..._tensors import Array
from .._encodings import Encoded, Encoding, as_fp32, padded_rows, quantize_matrix, unpadded_rows
from .._json import as_object, compact_text, count_field, parse_object, shape_field, string_field
from .._options import Options
from .._plan import Conversion, PlannedFile
from .._tensors import Entry, Shape, Tensor, divide_up
from .._weighting import Weighting
from .container import check_entry_count, lay_out, read_safetensors

_VERSION_KEY, _RECORDS_KEY = "fewbits.format_version", "fewbits.quantized"
# Version 2 adds `rows` to a record. Version 3 adds `codes`: until then they lay under the tensor's own name.
_VERSIONS = "1", "2", "3"


class Format(NamedTuple):
    code: str
    code_dtype: str
    groups: Literal["row", "chosen", "mx", "nvfp4"]  # "chosen" groups have the user's size, and zero points


FORMATS = {
    "int8": Format("int8", "I8", "row"),
    "e4m3fn": Format("e4m3fn", "F8_E4M3", "row"),
    "e4m3fnuz": Format("e4m3fnuz", "F8_E4M3FNUZ", "row"),
    "e5m2": Format("e5m2", "F8_E5M2", "row"),
    "e5m2fnuz": Format("e5m2fnuz", "F8_E5M2FNUZ", "row"),
    "mxfp8": Format("e4m3fn", "F8_E4M3", "mx"),
    "mxfp8-e5m2": Format("e5m2", "F8_E5M2", "mx"),
    "mxfp6": Format("e2m3fn", "U8", "mx"),
    "mxfp6-e3m2": Format("e3m2fn", "U8", "mx"),
    "nvfp4": Format("e2m1", "U8", "nvfp4"),
    "mxfp4": Format("e2m1", "U8", "mx"),
    "int4": Format("uint4", "U8", "chosen"),
    "int2": Format("uint2", "U8", "chosen"),
}


@dataclass(frozen=True, slots=True)
class Storage:
    """A tensor as a matrix of `rows`, along which groups share a scale."""

    format: str
    shape: Shape
    rows: int
    group_size: int

    @classmethod
    def of(cls, name: str, shape: Shape, rows: int, chosen_size: int) -> Storage:
        columns = math.prod(shape) // rows
        sizes = {"row": columns, "chosen": min(chosen_size, columns), "mx": 32, "nvfp4": 16}
        return cls(name, shape, rows, sizes[FORMATS[name].groups])

    @property
    def columns(self) -> int:
        return math.prod(self.shape) // self.rows

    def entries(self) -> dict[str, Entry]:
        code, dtype, groups = FORMATS[self.format]
        per_byte, grid = find_dtype(code).values, (self.rows, divide_up(self.columns, self.group_size))
        entries = {
            "codes": Entry.of(dtype, self.shape if per_byte == 1 else (self.rows, divide_up(self.columns, per_byte))),
            # MX's e8m0 is stored as bytes, which every reader opens.
            "scales": Entry.of({"mx": "U8", "nvfp4": "F8_E4M3"}.get(groups, "F32"), grid),
        }
        if groups == "chosen":
            entries["zero_points"] = Entry.of("U8", grid)
        if groups == "nvfp4":
            entries["tensor_scale"] = Entry.of("F32", ())
        return entries


class Quantized(Encoding):
    def __init__(self, source: Tensor, storage: Storage, options: Options, importance: Array | None) -> None:
        self.name, self.entries, self.unit = storage.format, storage.entries(), storage.columns
        self.storage, self._options = storage, options
        self.weightings = () if importance is None else [Weighting(importance)]
        if storage.format == "nvfp4":
            self.shares_scale_with = (source,)

    def encode(self, values: Array, first: int) -> Encoded:
        code, _, groups = FORMATS[self.name]
        scheme = per_block("fp32", "uint8" if groups == "chosen" else None, size=self.storage.group_size)
        if groups in ("mx", "nvfp4"):
            scheme = mx() if groups == "mx" else nvfp4(tensor_scale=self.tensor_scale())
        matrix = as_fp32(values, self._options).reshape(-1, self.unit)
        qrange = (-127, 127) if code == "int8" else None
        codes, chosen, decoded = quantize_matrix(matrix, code, scheme, self.weighting(), qrange=qrange)
        parts = {"codes": padded_rows(codes, find_dtype(code).values), "scales": chosen.scales}
        if groups == "chosen":
            parts["zero_points"] = chosen.zero_points
        if groups == "nvfp4":
            parts["tensor_scale"] = np.array([chosen.tensor_scale], np.float32)
        return Encoded(parts, decoded)


@dataclass(frozen=True, slots=True)
class Decoder:
    storage: Storage
    parts: dict[str, Entry]

    def __call__(self, first: int, rows: int) -> Array:
        storage, (code, _, groups) = self.storage, FORMATS[self.storage.format]
        arrays = {role: part.rows(first, rows, storage.rows) for role, part in self.parts.items() if part.shape}
        scheme: Scheme = per_block(arrays["scales"], arrays.get("zero_points"), size=storage.group_size)
        if groups == "mx":
            scheme = mx(arrays["scales"].view("float8_e8m0fnu"))
        elif groups == "nvfp4":
            scheme = nvfp4(arrays["scales"], float(self.parts["tensor_scale"].values()[0]))
        return dequantize(unpadded_rows(arrays["codes"], code, storage.columns), scheme, threads=1)


def storage_of(tensor: Tensor) -> Storage | None:
    """None unless the tensor is in this layout."""
    return tensor.decode.storage if isinstance(tensor.decode, Decoder) else None


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A file's tensors, of which ours are put together, and the rest of its metadata."""
    entries, metadata = read_safetensors(path)
    version, records = metadata.pop(_VERSION_KEY, None), metadata.pop(_RECORDS_KEY, None)
    if version is not None and version not in _VERSIONS:
        raise Error(f"'{path}' has fewbits format version '{version}'; this program reads {', '.join(_VERSIONS)}")
    if version is None and records is not None:
        raise Error(f"the metadata of '{path}' has '{_RECORDS_KEY}' but no '{_VERSION_KEY}'")
    listed = {} if records is None else parse_object(records, f"the metadata's '{_RECORDS_KEY}'")
    tensors = {name: _claim(name, record, int(version or 0), entries) for name, record in listed.items()}
    if twice := tensors.keys() & entries.keys():
        raise Error(f"'{path}' has '{min(twice)}' both as codes and as floats")
    return tensors | {name: Tensor.plain(name, entry) for name, entry in entries.items()}, metadata


def _declared_storage(record: dict[str, Any], version: int, subject: str) -> Storage:
    name, shape = string_field(record, "format", subject), shape_field(record, "shape", subject)
    if name not in FORMATS:
        raise Error(f"{subject}: unknown format '{name}'")
    rows = count_field(record, "rows", subject) if version > 1 and "rows" in record else shape[0]
    if rows not in accumulate(shape[:-1], mul):
        raise Error(f"{subject}: {rows} rows are not a product of its first dimensions")
    size = count_field(record, "group_size", subject)
    if (storage := Storage.of(name, shape, rows, size)).group_size != size:
        raise Error(f"{subject}: {name} cannot have groups of {size} here")
    return storage


def _claim(name: str, record: Any, version: int, unclaimed: dict[str, Entry]) -> Tensor:
    """Takes the entries that a record names out of `unclaimed`, so that no two tensors can share one."""
    subject = f"quantized tensor '{name}'"
    if name == "__metadata__" or name != name.encode(errors="replace").decode():
        raise Error(f"{subject}: a tensor in safetensors cannot have that name")
    storage, parts = _declared_storage(as_object(record, subject), version, subject), {}
    for role, expected in storage.entries().items():
        part = name if role == "codes" and version < 3 else string_field(record, role, subject)
        if part not in unclaimed:
            raise Error(f"{subject}: its {role}, '{part}', are missing or belong to another")
        parts[role] = unclaimed.pop(part)
        if (parts[role].dtype, parts[role].shape) != (expected.dtype, expected.shape):
            raise Error(f"{subject}: its {role} should be {expected.dtype} {list(expected.shape)}")
    return Tensor(name, storage.shape, storage.format, parts, Decoder(storage, parts), storage.columns)


def _free_name(wanted: str, taken: Collection[str]) -> str:
    names = (wanted if number == 1 else f"{wanted}_{number}" for number in count(1))
    return next(name for name in names if name not in taken)


def lay_out_file(conversions: list[Conversion], metadata: dict[str, str]) -> PlannedFile:
    """Codes never lie under their tensor's name, where a loader would take them for its values."""
    check_entry_count(conversions)
    taken = {each.source.name for each in conversions}
    records: dict[str, dict[str, Any]] = {}
    for each in conversions:
        name, encoding = each.source.name, each.encoding
        storage = encoding.storage if isinstance(encoding, Quantized) else None if encoding else storage_of(each.source)
        if storage is None:
            continue
        records[name] = {"format": storage.format, "shape": storage.shape, "group_size": storage.group_size}
        if storage.rows != storage.shape[0]:
            records[name]["rows"] = storage.rows
        for role in each.entries:
            records[name][role] = _free_name(f"{name}.{role}", taken)
            taken.add(records[name][role])
    if records:
        metadata = metadata | {_VERSION_KEY: _VERSIONS[-1], _RECORDS_KEY: compact_text(records)}

    def entry_name(each: Conversion, role: str) -> str:
        return records[each.source.name][role] if each.source.name in records else each.source.name

    return lay_out("", conversions, metadata, entry_name)
