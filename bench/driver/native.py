"""The C interface of harness/c_interface.cpp."""

import ctypes
import json
import weakref
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from .workload import Workload

SIGNATURES: dict[str, tuple[Any, ...]] = {
    "take_error": (c_char_p,),
    "cases": (c_char_p,),
    "peers": (c_char_p,),
    "set_cases_aside": (None,),
    "open": (c_void_p, c_char_p, c_int64, c_int),
    "close": (None, c_void_p),
    "reset_output": (None, c_void_p),
    "describe": (c_char_p, c_void_p),
    "prepare_case": (c_void_p, c_void_p, c_char_p, c_bool),
    "prepare_peer": (c_void_p, c_void_p, c_char_p),
    "release": (None, c_void_p),
    "time": (c_double, c_void_p, c_int64),
    "stack_depth": (c_size_t, c_void_p),
}


def find_isa(folder: Path, name: str) -> int | None:
    """The library's number for an instruction set, if this CPU has it."""
    number = ctypes.CDLL(str(folder / "isa_lookup.so")).bench_find_isa(name.encode())
    return number if number >= 0 else None


def default_isa(folder: Path) -> str:
    """The name of the instruction set that calls use on this CPU unless told otherwise."""
    function = ctypes.CDLL(str(folder / "isa_lookup.so")).bench_default_isa
    function.restype = c_char_p
    return str(function().decode())


class Harness:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.library = ctypes.CDLL(str(next(folder.glob("libbench_harness.*"))))
        for name, (result, *arguments) in SIGNATURES.items():
            function = getattr(self.library, f"bench_{name}")
            function.restype, function.argtypes = result, arguments

    def call(self, name: str, *arguments: Any) -> Any:
        result = getattr(self.library, f"bench_{name}")(*arguments)
        if not result and (error := self.library.bench_take_error()):
            raise RuntimeError(error.decode())
        return result

    def load(self, module: str) -> None:
        """Adds a module's cases or peers to the tables. It lends no symbol to another, so two builds stay apart."""
        ctypes.CDLL(str(self.folder / f"{module}.so"), ctypes.RTLD_LOCAL)

    def names(self, table: str) -> list[str]:
        """The names in the table of "cases" or of "peers"."""
        return list(dict.fromkeys(json.loads(self.call(table))))


class Fixture:
    def __init__(self, harness: Harness, case: str, size: int, isa: int) -> None:
        self.harness = harness
        self.case = case
        self.handle = harness.call("open", case.encode(), size, isa)
        weakref.finalize(self, harness.call, "close", self.handle)
        self.work = Workload(**json.loads(harness.call("describe", self.handle)))

    def reset_output(self) -> None:
        self.harness.call("reset_output", self.handle)

    def ours(self, earlier: bool = False) -> "NativeCall":
        return NativeCall(self, self.harness.call("prepare_case", self.handle, self.case.encode(), earlier))

    def peer(self, name: str) -> "NativeCall | None":
        handle = self.harness.call("prepare_peer", self.handle, name.encode())
        return NativeCall(self, handle) if handle else None


class NativeCall:
    def __init__(self, fixture: Fixture, handle: int) -> None:
        self.fixture = fixture
        self.handle = handle
        weakref.finalize(self, fixture.harness.call, "release", handle)

    def __call__(self) -> None:
        self.time(1)

    def time(self, iterations: int) -> float:
        return self.fixture.harness.call("time", self.handle, iterations)

    def stack_depth(self) -> int:
        return self.fixture.harness.call("stack_depth", self.handle)
