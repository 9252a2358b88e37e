"""A model in several GGUF files, named and keyed as llama-gguf-split does it."""

from __future__ import annotations

import re
from pathlib import Path

from gguf import GGUFValueType

from ..._errors import Error
from .._options import Options
from .._plan import Conversion
from .._tensors import MOST_ENTRIES
from .container import Field, Header, read_gguf

_NUMBER, _COUNT, _TENSORS = b"split.no", b"split.count", b"split.tensors.count"
_MOST_PARTS = 10_000


def part_name(name: str, number: int, count: int) -> str:
    return f"{name.removesuffix('.gguf')}-{number + 1:05}-of-{count:05}.gguf"


def _value(header: Header, key: bytes) -> object:
    return header.fields[key].value if key in header.fields else None


def read_parts(path: Path) -> tuple[Header, list[Path]]:
    """The whole model of which `path` is a part or all, without the keys of its splitting; and its files."""
    whole, paths = read_gguf(path), [path]
    if (count := _value(whole, _COUNT)) not in (None, 0, 1):
        named = re.fullmatch(r"(.*)-[0-9]{5}-of-([0-9]{5})\.gguf", path.name, re.DOTALL)
        if named is None or int(named[2]) != count or int(named[2]) > _MOST_PARTS:
            raise Error(
                f"'{path}' is one of {count!r} parts. They must be at most {_MOST_PARTS}, and named as in "
                f"{part_name('model', 0, 2)}"
            )
        paths = [path.with_name(part_name(named[1], number, int(named[2]))) for number in range(int(named[2]))]
        whole = _joined(paths)
    whole.fields = {key: field for key, field in whole.fields.items() if key not in (_NUMBER, _COUNT, _TENSORS)}
    return whole, paths


def _joined(paths: list[Path]) -> Header:
    whole = Header({}, {})
    for number, path in enumerate(paths):
        part = read_gguf(path)
        if (_value(part, _NUMBER), _value(part, _COUNT)) != (
            number,
            len(paths),
        ) or part.entries.keys() & whole.entries.keys():
            raise Error(f"'{path}' is not part {number + 1} of this model")
        whole.fields = whole.fields or part.fields
        whole.entries |= part.entries
        if len(whole.entries) > MOST_ENTRIES:
            raise Error(f"the model has more than {MOST_ENTRIES} tensors")
    if _value(whole, _TENSORS) != len(whole.entries):
        raise Error(f"the parts of '{paths[0]}' have {len(whole.entries)} tensors, not {_value(whole, _TENSORS)!r}")
    return whole


def split(
    conversions: list[Conversion], fields: dict[bytes, Field], inputs: list[Path], options: Options
) -> list[tuple[list[Conversion], dict[bytes, Field]]]:
    """The tensors and keys of each file to write."""
    groups: list[list[Conversion]] = [[]]
    if options.keep_split:
        by_path: dict[Path | None, list[Conversion]] = {path: [] for path in inputs}
        for each in conversions:
            by_path[each.source.parts["codes"].path].append(each)
        groups = list(by_path.values())
    else:
        size = 0
        for each in conversions:
            if options.split_max_size and groups[-1] and size + each.nbytes > options.split_max_size:
                groups.append([])
                size = 0
            groups[-1].append(each)
            size += each.nbytes
    if len(groups) == 1:
        return [(conversions, fields)]
    if len(groups) > _MOST_PARTS:
        raise Error(f"the output would have {len(groups)} parts, over the limit of {_MOST_PARTS}")
    in_each = {key: field for key, field in fields.items() if key == b"general.alignment"}
    counts = {
        _COUNT: Field.number(GGUFValueType.UINT16, len(groups)),
        _TENSORS: Field.number(GGUFValueType.INT32, len(conversions)),
    }
    return [
        (group, (in_each if number else fields) | {_NUMBER: Field.number(GGUFValueType.UINT16, number)} | counts)
        for number, group in enumerate(groups)
    ]
