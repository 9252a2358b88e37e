"""Takes all passages through one block before any goes on to the next.

Each passage has the model's own `forward` in a coroutine, which pauses before a block that is not loaded. So nothing
here needs to know what a model passes between its blocks.
"""

from __future__ import annotations

import ctypes
import platform
import time
from collections.abc import Iterable
from functools import partial

import torch
from greenlet import getcurrent, greenlet

from .._loader.text import text_inputs
from .paging import PagedModel

_TRIM_SECONDS = 1


def _trim_heap() -> None:
    """What a paused passage holds pins the holes that its activations leave. glibc would keep 1.2 GB of them for 7B."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class Lockstep:
    """Call `load_next` and `advance` in turn, and `close` at the end."""

    def __init__(self, paged: PagedModel, passages: Iterable[torch.Tensor]) -> None:
        self._paged = paged
        self._block: str | None = None
        self._trimmed = time.monotonic()
        self._loaded_parts: set[torch.nn.Module] = set()
        # The block that each waits for, which is None at first.
        self._waiting: dict[greenlet, str | None] = {greenlet(partial(self._read, each)): None for each in passages}
        # On every part, since a model may call a block's parts and not the block.
        for name, block in paged.blocks.items():
            for part in block.modules():
                part.register_forward_pre_hook(partial(self._pause_for, name))

    def _read(self, tokens: torch.Tensor) -> None:
        model = self._paged.model
        model(**text_inputs(model, tokens))

    def _pause_for(self, block: str, part: torch.nn.Module, _inputs: object) -> None:
        if part not in self._loaded_parts:  # not by the block's name, since blocks may share a part
            getcurrent().parent.switch(block)

    def __bool__(self) -> bool:
        """Whether a passage has further to go."""
        return bool(self._waiting)

    def load_next(self) -> None:
        self._block = next(iter(self._waiting.values()))
        if self._block is not None:
            self._loaded_parts = set(self._paged.blocks[self._block].modules())
            self._paged.load(self._block)

    def advance(self) -> None:
        """Runs the passages that wait for the loaded block, until each needs another or ends."""
        for passage in [passage for passage, block in self._waiting.items() if block == self._block]:
            self._waiting[passage] = passage.switch()
            if passage.dead:
                del self._waiting[passage]
            if time.monotonic() > self._trimmed + _TRIM_SECONDS:
                _trim_heap()
                self._trimmed = time.monotonic()

    def close(self) -> None:
        while self._waiting:
            self._waiting.popitem()[0].throw()
