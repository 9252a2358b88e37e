"""Tensors' names, and the shell patterns that pick them."""

import fnmatch
import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from .._errors import Error


@lru_cache(maxsize=256)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")


def matches(text: str, *patterns: str) -> bool:
    return _compiled(patterns).match(text) is not None


def module_of(name: str) -> str:
    """`a.b.` of `a.b.c`."""
    return name[: name.rfind(".") + 1]


def leaf_of(name: str) -> str:
    """`c` of `a.b.c`."""
    return name[name.rfind(".") + 1 :]


def without_indices(name: str) -> str:
    """The name with `*` for each index, as in `layers.*.mlp.weight`. It is a pattern for --keep."""
    return ".".join("*" if word.isdigit() else word for word in name.split("."))


def chosen_to_keep(names: Collection[str], patterns: Iterable[str], may_be_absent: Collection[str] = ()) -> set[str]:
    """The names that --keep picks. A pattern that is no tensor's whole name is tried as a layer's, at any depth."""
    kept: set[str] = set()
    for pattern in patterns:
        found = [name for name in names if name == pattern or matches(name, pattern)]
        found = found or [name for name in names if matches(f".{name}.", f"*.{pattern}.*")]
        if not found and not any(matches(f"{layer}.weight", pattern, f"{pattern}.weight") for layer in may_be_absent):
            raise Error(f"--keep '{pattern}' matches no tensor")
        kept.update(found)
    return kept


def printable(text: str) -> str:
    """So that a name from a file can neither drive the terminal nor reorder a line."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
