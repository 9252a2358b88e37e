"""What is to be written, as decided from the headers. Each kind of model makes a plan, and one pipeline runs it."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .._errors import Error
from .._training import stream_of
from ._encodings import Encoding, Rounded
from ._options import Options
from ._tensors import Entry, Tensor


@dataclass(slots=True, eq=False)
class Conversion:
    """What becomes of one tensor. Without an encoding its bytes are copied."""

    source: Tensor
    encoding: Encoding | None = None
    remark: str = ""  # why, for the report
    is_kept: bool = False  # by the user, so that not even a NaN is an error
    may_be_infinite: bool = True  # as masks are, where they are not quantized
    offsets: dict[str, int] = field(default_factory=dict)  # of each entry, from the end of the file's header

    @property
    def entries(self) -> dict[str, Entry]:
        return self.source.parts if self.encoding is None else self.encoding.entries

    @property
    def nbytes(self) -> int:
        return sum(entry.nbytes for entry in self.entries.values())


@dataclass(eq=False)
class PlannedFile:
    """A file of tensors. That of a lone file has no name, since --out gives it one."""

    name: str
    header: bytes
    data_bytes: int
    conversions: list[Conversion]


@dataclass
class Plan:
    format: str  # in words
    files: list[PlannedFile]
    notes: list[str] = field(default_factory=list)
    # The rest of a folder, by names within it.
    texts: dict[str, bytes] = field(default_factory=dict)
    copies: dict[str, Path] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)

    @property
    def conversions(self) -> list[Conversion]:
        return [conversion for file in self.files for conversion in file.conversions]


def describe_floats(options: Options) -> str:
    return f"{options.to}, stochastic with seed {options.seed or 0}" if options.is_stochastic else options.to


def importance_note(quantized: list[Conversion], options: Options) -> list[str]:
    """Says how many of these have an importance. Raises if a file was given, and none has."""
    if not options.importance or not quantized:
        return []
    searched = sum(bool(each.encoding and each.encoding.weightings) for each in quantized)
    if searched == 0:
        raise Error(f"'{options.importance}' has no importance for any layer, such as '{quantized[-1].source.name}'")
    others = "" if searched == len(quantized) else "; the file has none for the others"
    return [f"Searched the scales of {searched} of {len(quantized)} layers by their importance{others}"]


def round_floats(conversions: Iterable[Conversion], dtype: str, options: Options) -> None:
    """Has each of these go to `dtype`, unless it is stored so."""
    changed = [each for each in conversions if each.source.storage != dtype]
    twins = _first_twins([each.source for each in changed]) if options.is_stochastic else {}
    for each in changed:
        name = each.source.name
        stream = stream_of(twins.get(name, name)) if options.is_stochastic else None
        each.encoding = Rounded(dtype, each.source.shape, options, stream)


def fingerprint(tensor: Tensor, most_bytes: int = 1 << 62) -> tuple[object, ...]:
    """Equal for tensors that are stored alike and start with the same bytes."""
    digest, step = hashlib.sha256(), 1 << 24
    for part in tensor.parts.values():
        end = min(part.nbytes, most_bytes)
        for start in range(0, end, step):
            digest.update(part.read(start, min(step, end - start)))
    return tensor.shape, tensor.storage, *((part.dtype, part.shape) for part in tensor.parts.values()), digest.digest()


def _first_twins(tensors: list[Tensor]) -> dict[str, str]:
    """The first name with each tensor's bytes. Twins share a stream of random numbers, so tied weights stay equal."""
    alike = defaultdict(list)
    for tensor in sorted(tensors, key=lambda tensor: tensor.name):
        alike[fingerprint(tensor, 4096)].append(tensor)
    first: dict[tuple[object, ...], str] = {}
    suspects = (tensor for group in alike.values() if len(group) > 1 for tensor in group)
    return {tensor.name: first.setdefault(fingerprint(tensor), tensor.name) for tensor in suspects}
