"""An input is an outline in JSON, since nearly every edit of a model's own bytes would break its offsets.

    {"options": [FORMAT, FLAG...], "files": {NAME: CONTENT}, "damage": [[NAME, POSITION, NUMBER]...]}

Each target says what a content is. Damage is done to the finished bytes: a number is written over them, and null ends
the file. A tensor is [TYPE, SHAPE], and may go on with what fills it: numbers, text for bytes, or an object for JSON.
"""

import json
import math
from pathlib import Path

import numpy as np
from fewbits.models._tensors import ARRAY_TYPES

_MOST_BYTES = 1 << 17


def tensor_bytes(dtype: str, size: int, filling: object = None) -> bytes:
    if not 0 <= size <= _MOST_BYTES:
        raise ValueError("too large to be quick")
    if isinstance(filling, dict):
        return json.dumps(filling).encode()
    if isinstance(filling, str):
        pattern = filling.encode("latin-1")
    else:
        with np.errstate(all="ignore"):
            numbers = np.array([1, 3, 0.25, 2, 17, 0, 5] if filling is None else filling)
            pattern = numbers.astype(ARRAY_TYPES.get(dtype, "uint8")).tobytes()
    return (pattern * math.ceil(size / len(pattern)))[:size]


def write_files(target, outline: dict, folder: Path) -> None:
    """Only names that the target lists are written. Raises on an outline that makes no sense."""
    files = {name: target.FILES[name](content) for name, content in outline["files"].items() if name in target.FILES}
    for name, position, number in outline.get("damage", ()):
        data, start = files[name], position % len(files[name])
        patch = b"" if number is None else (number % 2**64).to_bytes(8, "little").rstrip(b"\0") or b"\0"
        files[name] = data[:start] + (patch and patch + data[start + len(patch) :])
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
