"""JSON from files, which may hold anything."""

import json
from pathlib import Path
from typing import Any

from .._errors import Error
from ._signatures import LFS_POINTER, first_bytes
from ._tensors import Shape


def parse_object(text: str | bytes, subject: str) -> dict[str, Any]:
    """Bytes may be UTF-8 or UTF-16, and Python's `Infinity` and `NaN` may stand for numbers."""
    try:
        found = json.loads(text)
    except RecursionError as cause:
        raise Error(f"{subject} nests too deeply") from cause
    except ValueError as cause:
        raise Error(f"{subject} is not valid JSON: {cause}") from cause
    return as_object(found, subject)


def read_object(path: Path, most_bytes: int) -> dict[str, Any]:
    if first_bytes(path).startswith(LFS_POINTER):
        raise Error(f"'{path}' is a Git LFS pointer: run git lfs pull")
    if path.stat().st_size > most_bytes:
        raise Error(f"'{path}' has {path.stat().st_size} bytes, over the limit of {most_bytes}")
    return parse_object(path.read_bytes(), f"'{path}'")


def file_text(content: dict[str, Any], sort_keys: bool) -> bytes:
    """As Transformers saves it."""
    text = json.dumps(content, indent=2, sort_keys=sort_keys, ensure_ascii=False)
    return f"{text}\n".encode(errors="backslashreplace")


def compact_text(content: dict[str, Any]) -> str:
    return json.dumps(content, sort_keys=True, separators=(",", ":"), ensure_ascii=False)


def as_object(found: Any, subject: str) -> dict[str, Any]:
    if not isinstance(found, dict):
        raise Error(f"{subject} is not a JSON object")
    return found


def string_field(record: dict[str, Any], key: str, subject: str) -> str:
    if not isinstance(record.get(key), str):
        raise Error(f"{subject}: '{key}' is not a string")
    return record[key]


def is_count(value: Any) -> bool:
    return type(value) is int and 0 < value < 2**56


def count_field(record: dict[str, Any], key: str, subject: str) -> int:
    if not is_count(record.get(key)):
        raise Error(f"{subject}: '{key}' is not a whole number above 0")
    return record[key]


def shape_field(record: dict[str, Any], key: str, subject: str) -> Shape:
    found = record.get(key)
    if not (isinstance(found, list) and 0 < len(found) <= 64 and all(map(is_count, found))):
        raise Error(f"{subject}: '{key}' is not a list of whole numbers above 0")
    return tuple(found)
