"""A model that is too large to load, cut down to its first blocks."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from .._folder.config import sections_of
from .._names import without_indices

_DEPTHS = (
    *("num_hidden_layers", "num_layers", "n_layer", "n_layers", "depth"),
    *("encoder_layers", "decoder_layers", "num_decoder_layers"),
)
_LEAST_BLOCKS = 2  # vision towers give their last block but one


def available_memory() -> int:
    """The system's, or a container's limit if that is less."""
    limits = [psutil.virtual_memory().available]
    for path in "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes":
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def blocks_with_every_kind(names: Iterable[str]) -> int:
    """How many it takes to have each kind of tensor, since some models have experts or attention only in later ones."""
    first: dict[str, int] = {}
    for name in names:
        if found := re.search(r"\.([0-9]{1,4})\.", f".{name}"):
            kind = without_indices(name)
            first[kind] = min(first.get(kind, int(found[1])), int(found[1]))
    return max(_LEAST_BLOCKS, 1 + max(first.values(), default=0))


def shortened(content: dict[str, Any], blocks: int) -> dict[str, Any]:
    """A config with at most so many blocks in each stack, and their settings."""
    root = copy.deepcopy(content)
    for section in sections_of(root):
        depths = {key: section[key] for key in _DEPTHS if type(section.get(key)) is int and section[key] > blocks}
        for key, value in section.items():
            has_one_for_each = isinstance(value, list) or (isinstance(value, str) and key.endswith("_pattern"))
            if has_one_for_each and len(value) in depths.values():
                section[key] = value[:blocks]
        section |= dict.fromkeys(depths, blocks)
    return root
