"""NumPy."""

import numpy as np

from ..workload import Call, Workload, in_place

NATIVE_TYPES = {"f64", "f32", "f16", "i64", "i32"}


def checked_cast(x: np.ndarray, out: np.ndarray) -> None:
    with np.errstate(over="raise"):
        np.copyto(out, x, casting="same_kind")


def prepare(work: Workload) -> Call | None:
    generator = np.random.Generator(np.random.SFC64())  # its fastest
    match work.signature:
        case "convert", source, target if {source, target} <= NATIVE_TYPES:
            return in_place(np.copyto, work.output(), work.input(), casting="unsafe")
        case "checked", "i64", "i32":
            x = work.input()
            return lambda: x.astype(np.int32, casting="same_value")
        case "checked", "f64", "f32":
            return in_place(checked_cast, work.input(), work.output())
        case "saturate", "i64", "i32":
            return in_place(np.clip, work.input(), -(2**31), 2**31 - 1, out=work.output(), casting="unsafe")
        case "normal", _, "f32":
            return in_place(generator.standard_normal, dtype=np.float32, out=work.output())
        case "uniform", _, "f32":
            return in_place(generator.random, dtype=np.float32, out=work.output())
        case "choose", "f32", _:
            x = work.input()
            return lambda: np.asarray((x.max(initial=0) - x.min(initial=0)) / 255)
        case "ranges", "f32", _:
            x = work.input()
            return lambda: np.stack([x.min(0, initial=0), x.max(0, initial=0)], 1)
    return None


PEERS = {"NumPy": prepare}
