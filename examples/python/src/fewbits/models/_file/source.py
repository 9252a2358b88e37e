"""A lone safetensors file, and what becomes of each of its tensors."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from .._encodings import Rounded
from .._names import chosen_to_keep, matches
from .._options import PLAIN_FORMATS, Options
from .._plan import Conversion, Plan, describe_floats, importance_note, round_floats
from .._tensors import Tensor
from . import layout
from .bundles import Bundle, gather
from .floats import holds_floats, is_left_alone, mark_wide_tensors
from .importance import Importance
from .tiles import read_scaled_fp8

FORMATS = [*PLAIN_FORMATS, *("fp8" if name == "e4m3fn" else name for name in layout.FORMATS)]

_NARROWER = {"I64": "I32", "U64": "U32", "F64": "F32"}
_GROUP_SIZE = 128
_SHORTEST_ROW = 32


def _row_count(tensor: Tensor) -> int:
    """A stack of matrices has its rows along the last dimension; a convolution has one for each output channel."""
    shape = tensor.shape
    is_stack = (
        (len(shape) == 3 or shape[0] == 1) and shape[-1] >= _SHORTEST_ROW and not matches(tensor.name, "*[Cc]onv*")
    )
    return tensor.size // shape[-1] if is_stack else shape[0]


class File:
    def __init__(self, path: Path, options: Options) -> None:
        self.paths = [path]
        self.tensors, self._metadata = layout.read_tensors(path)
        self._kept = chosen_to_keep(self.tensors, options.keep)
        gather(self.tensors, self._decoded, options.plain_fp8)
        if not options.round_all:
            mark_wide_tensors(self.tensors, 0)

    def _decoded(self, found: Bundle) -> Tensor | None:
        whole = read_scaled_fp8(found, ()) if self._kept.isdisjoint((found.name, *found.parameters)) else None
        return whole and replace(whole, mark="decoded")

    def plan(self, options: Options) -> Plan:
        conversions = [Conversion(self.tensors[name], is_kept=name in self._kept) for name in sorted(self.tensors)]
        free = [
            each
            for each in conversions
            if not (each.is_kept or is_left_alone(each.source) or each.source.mark == "fp32")
        ]
        floats = [each for each in free if holds_floats(each.source)]
        for each in free:
            if each.source.storage in _NARROWER:
                each.encoding = Rounded(_NARROWER[each.source.storage], each.source.shape, options)
        if options.to in PLAIN_FORMATS:
            round_floats(floats, PLAIN_FORMATS[options.to], options)
            return Plan(describe_floats(options), [layout.lay_out_file(conversions, self._metadata)])
        name = "e4m3fn" if options.to == "fp8" else options.to
        group_size = options.group_size or _GROUP_SIZE
        importance = Importance(Path(options.importance)) if options.importance else None
        for each in floats:
            _quantize(each, name, group_size, options, importance)
        scales = {"row": " per channel", "chosen": f" in groups of {group_size}"}.get(layout.FORMATS[name].groups, "")
        notes = importance_note([each for each in floats if isinstance(each.encoding, layout.Quantized)], options)
        return Plan(name + scales, [layout.lay_out_file(conversions, self._metadata)], notes)


def _quantize(each: Conversion, name: str, group_size: int, options: Options, importance: Importance | None) -> None:
    source = each.source
    if len(source.shape) < 2:
        # Vectors are biases and norms: tiny, and sensitive to error.
        if source.decode:
            each.encoding = Rounded("F32", source.shape, options)
        return
    # Quantizing it again, only to give it other rows, would add error.
    old = layout.storage_of(source)
    if old is not None and old == layout.Storage.of(name, source.shape, old.rows, group_size):
        return
    storage = layout.Storage.of(name, source.shape, _row_count(source), group_size)
    weights = importance.find(source.name, storage.columns) if importance else None
    each.encoding = layout.Quantized(source, storage, options, weights)
