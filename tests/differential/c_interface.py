"""The C interface of shim/: NumPy arrays in, and every call repeated on each instruction set."""

import ctypes
import math

import numpy as np
from inputs import patterns
from packing import is_packed, pack, unpack


class Tensor(ctypes.Structure):
    """Mirrors `tensor` in shim/arguments.hpp."""

    _fields_ = [
        ("type", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.c_int64 * 8),
        ("strides", ctypes.c_int64 * 8),
    ]


class Call(ctypes.Structure):
    """Mirrors `call` in shim/arguments.hpp."""

    _fields_ = [
        *[(name, Tensor) for name in ("x", "y", "scales", "zero_points", "mean", "variance")],
        ("code_type", ctypes.c_char_p),
        *[(name, ctypes.c_int64) for name in ("isa", "kind", "axis", "size", "rows", "qmin", "qmax", "recipe")],
        *[(name, ctypes.c_bool) for name in ("divide", "saturate", "ceil", "decoupled", "stochastic")],
        *[(name, ctypes.c_uint64) for name in ("seed", "stream", "step")],
        *[(name, ctypes.c_double) for name in ("min_scale", "tensor_scale", "lr", "beta1", "beta2", "eps", "decay")],
    ]


def type_name(dtype):
    """As fewbits spells it."""
    name = np.dtype(dtype).name
    special = {"float64": "fp64", "float32": "fp32", "bfloat16": "bf16", "float16": "f16", "float4_e2m1fn": "e2m1"}
    return special.get(name, name.rpartition("_")[2]).encode()


class Argument:
    """An array in the form that fewbits reads and writes. Packed ones are row-major."""

    def __init__(self, array):
        self.array = array
        self.memory = pack(array) if is_packed(array.dtype) else array

    def describe(self):
        array = self.array
        steps = np.empty(array.shape, np.uint8) if is_packed(array.dtype) else array
        strides = tuple(stride // steps.itemsize for stride in steps.strides)
        return Tensor(type_name(array.dtype), self.memory.ctypes.data, array.ndim, array.shape, strides)

    def result(self):
        return unpack(self.memory, self.array.dtype, self.array.shape) if is_packed(self.array.dtype) else self.array


class Shim:
    def __init__(self, path):
        self.library = ctypes.CDLL(path)
        self.library.supported_isa.restype = ctypes.c_char_p
        names = {number: self.library.supported_isa(number) for number in range(8)}
        self.isas = {number: name.decode() for number, name in names.items() if name}

    def call(self, function, given, make_outputs, **settings):
        """Returns the outputs, after checking that they are the same on every instruction set."""
        entry = getattr(self.library, f"shim_{function}")
        entry.restype = ctypes.c_char_p
        inputs = {name: Argument(array) for name, array in given.items() if array is not None}
        agreed = None
        for number, isa in self.isas.items():
            outputs = {name: Argument(array) for name, array in make_outputs().items()}
            tensors = {name: argument.describe() for name, argument in (inputs | outputs).items()}
            message = entry(ctypes.byref(Call(isa=number, **tensors, **settings)))
            assert message is None, f"{function} failed on {isa}: {message.decode()}"
            results = [output.result() for output in outputs.values()]
            agreed = agreed or results
            for ours, scalar in zip(results, agreed, strict=True):
                assert np.array_equal(patterns(ours), patterns(scalar)), f"{function}: {isa} differs from scalar"
        return agreed

    def boxes(self, shape, mesh, placements, rank):
        """Returns a shard's offsets and shape, and the (offsets, local offsets, shape) of each of its boxes."""
        capacity, count, number = math.prod(shape), ctypes.c_uint64(), ctypes.c_int64
        rows = np.empty((2 + 3 * capacity, len(shape)), np.int64)
        lengths, ranks, pairs = (np.array(values, np.int64).ctypes for values in (shape, mesh, placements))
        self.library.shim_boxes.restype = ctypes.c_char_p
        arguments = lengths, number(len(shape)), ranks, pairs, number(len(mesh)), number(rank)
        message = self.library.shim_boxes(*arguments, rows.ctypes, ctypes.c_uint64(capacity), ctypes.byref(count))
        assert message is None, message
        assert count.value <= capacity
        return rows[0], rows[1], rows[2 : 2 + 3 * count.value].reshape(-1, 3, len(shape))
