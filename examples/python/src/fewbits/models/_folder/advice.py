"""Finds options that work, for a model that was refused. Only what has just been tried is advised."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from ..._errors import Error
from .._options import Options, flag
from .selection import UnsuitableError

_MOST_ADVISED = 2
_NEAREST = {8: ("fp8", "int8", "int4", "mxfp4", "nf4", "nvfp4"), 4: ("int4", "mxfp4", "nvfp4", "nf4", "fp8", "int8")}


def _changed(options: Options, changes: dict[str, Any]) -> Options:
    if changes.get("to", options.to) != options.to:
        options = replace(options, group_size=None, zero_points=False, weights_only=False, rounding=None, seed=None)
    if changes.get("to") in ("bf16", "f32"):
        options = replace(options, importance=None, quantize_head=False, quantize_towers=False)
    if changes.get("to") in ("bf16", "f32", "nf4"):
        options = replace(options, dequantize=False)
    return replace(options, **changes)


def _flags(options: Options) -> str:
    """Those that decide what is written."""
    words = ["--to", options.to]
    for name in options.given():
        value = getattr(options, name)
        if name in ("zero_points", "weights_only", "quantize_head", "quantize_towers", "dequantize"):
            words.append(flag(name))
        elif name in ("group_size", "keep"):
            words += [word for each in (value if name == "keep" else [value]) for word in (flag(name), str(each))]
    return shlex.join(words)


def with_advice(cause: UnsuitableError, options: Options, attempt: Callable[[Options], object]) -> Error:
    """The error to raise. `attempt` raises `Error` unless the options work."""

    def working(candidates: list[dict[str, Any]]) -> Iterator[str]:
        for candidate in dict.fromkeys(_changed(options, changes) for changes in candidates):
            try:
                if candidate != options:
                    attempt(candidate)
                    yield _flags(candidate)
            except Error:
                continue

    formats = [{"to": name} for name in _NEAREST[8 if "8" in options.to else 4]] * (
        "4" in options.to or "8" in options.to
    )
    found = list(islice(working([*cause.remedies, *formats]), _MOST_ADVISED))
    found = found or list(islice(working([{"to": "bf16"}, {"to": "f32"}]), 1))
    advice = f" What works: {'; or '.join(found)}" if found else ""
    return Error(f"{cause}. Nothing was written.{advice}")
