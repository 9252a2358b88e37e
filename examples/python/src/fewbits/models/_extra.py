"""Imports that a plain installation lacks."""

from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import Error


@contextmanager
def needs_extra(subject: str, otherwise: str = "") -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as cause:
        raise Error(f"{subject} needs '{cause.name}': install fewbits with its extra [models]{otherwise}") from cause
