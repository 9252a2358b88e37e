"""Compiles and launches kernels whose every argument is a 64-bit word, or a tuple of words.

Triton would compile a kernel again for a number of another size or divisibility. So each is compiled once, for words
about which it can assume nothing, and that binary is launched directly.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor

Argument: TypeAlias = int | tuple[int, ...]

THREADS = 128
# A launch takes 4 KB of arguments, some of which the driver needs.
WORDS_AT_ONCE = 448
_ANY_WORD = 2**62 + 1

_binaries: dict[tuple[Any, ...], Any] = {}


class Launch(NamedTuple):
    """A kernel's arguments, which come before its constants. Each tuple has one length for the same constants."""

    kernel: Callable[..., None]
    programs: int
    arguments: tuple[Argument, ...]
    constants: tuple[Any, ...] = ()


def _made_current(device: torch.device) -> AbstractContextManager[Any]:
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


def compiled(launch: Launch) -> Any:
    """The kernel's binary for the current device."""
    kernel: Any = launch.kernel
    examples = ((_ANY_WORD,) * len(each) if isinstance(each, tuple) else _ANY_WORD for each in launch.arguments)
    warps = THREADS // triton.runtime.driver.active.get_current_target().warp_size
    return kernel.warmup(*examples, *launch.constants, grid=(1,), num_warps=warps, enable_fp_fusion=False)


class Plan(NamedTuple):
    """Launches on one device. On the CPU, Triton's interpreter must be on."""

    device: torch.device
    launches: list[Launch]
    memory: object  # keeps alive what their addresses refer to

    def run(self) -> None:
        """Queues them on the device's current stream."""
        with _made_current(self.device):
            for launch in self.launches:
                key = self.device, id(launch.kernel), launch.constants
                if key not in _binaries:
                    _binaries[key] = launch.kernel if self.device.type == "cpu" else compiled(launch)
                _binaries[key][launch.programs, 1, 1](*launch.arguments, *launch.constants)


@triton.jit
def pointer_to(address: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    return address.to(tl.pointer_type(dtype))


@triton.jit
def load_words(pointer: tl.tensor, count: tl.constexpr) -> tl.tuple:
    words = (tl.load(pointer),)
    for k in tl.static_range(1, count):
        words = words + (tl.load(pointer + k),)  # type: ignore[assignment]
    return words


@triton.jit
def _write_words(address: tl.tensor, words: tl.tuple) -> None:
    for k in tl.static_range(len(words)):
        tl.store(pointer_to(address, tl.int64) + k, words[k])


def writing(address: int, words: list[int]) -> list[Launch]:
    """Launches that write `words`, and zeros up to a multiple of WORDS_AT_ONCE.

    Unlike a copy from the host, they never wait, and a graph that captures them holds the words itself.
    """
    padded = words + [0] * (-len(words) % WORDS_AT_ONCE)
    return [
        Launch(_write_words, 1, (address + 8 * start, tuple(padded[start : start + WORDS_AT_ONCE])))
        for start in range(0, len(padded), WORDS_AT_ONCE)
    ]


def new_table(words: int, device: torch.device) -> Tensor:
    """Room for `writing` so many words."""
    return torch.empty(words + -words % WORDS_AT_ONCE, dtype=torch.int64, device=device)


def check_compiler(device: torch.device) -> None:
    """Raises whatever keeps Triton from compiling for `device`, such as the lack of a C compiler."""
    with _made_current(device):
        if compiled(*writing(0, [0])) is None:
            raise RuntimeError("Triton's interpreter is on")
