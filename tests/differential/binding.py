"""fewbits' operations on NumPy arrays. Inputs and outputs are given random memory layouts on the way."""

import ml_dtypes as ml
import numpy as np
from c_interface import Shim, type_name
from groups import Groups, Kind, Scheme
from inputs import is_integer, patterns

RECIPES = ("minmax", "symmetric", "executorch")


def geometry(groups):
    return {"kind": groups.kind, "axis": groups.axis, "size": groups.size, "rows": groups.rows}


def code_range(code, qrange):
    if not is_integer(code):
        return {}
    qmin, qmax = qrange or (ml.iinfo(code).min, ml.iinfo(code).max)
    return {"qmin": qmin, "qmax": qmax}


def parameters(scheme, code):
    """Given zero points travel in the code's own type."""
    given = {"scales": np.ascontiguousarray(scheme.scales)}
    if is_integer(code):
        zero_points = np.zeros(scheme.scales.shape, int) if scheme.zero_points is None else scheme.zero_points
        given["zero_points"] = np.ascontiguousarray(zero_points, code)
    return given


def blank_parameters(shape, code, groups, scale_dtype):
    grid = groups.grid(shape)
    return {"scales": np.zeros(grid, scale_dtype)} | ({"zero_points": np.zeros(grid, "i4")} if is_integer(code) else {})


class Fewbits:
    def __init__(self, path, inputs):
        self.shim = Shim(path)
        self.inputs = inputs

    def blank(self, shape, dtype):
        """Filled, so that an element that is not written cannot hold an earlier call's right answer."""
        array = self.inputs.empty(shape, dtype)
        patterns(array)[...] = 1
        return array

    def apply(self, function, x, dtype, given=None, more_outputs=dict, **settings):
        """Returns a tensor like `x` but of `dtype`, then any further outputs."""
        given = {"x": self.inputs.relaid(x)} | (given or {})
        return self.shim.call(function, given, lambda: {"y": self.blank(x.shape, dtype)} | more_outputs(), **settings)

    def convert(self, x, dtype, saturate=False):
        return self.apply("convert", x, dtype, saturate=saturate)[0]

    def narrow_unchecked(self, x, dtype):
        return self.apply("narrow", x, dtype)[0]

    def repack_high_first(self, codes):
        return self.apply("repack_high_first", codes, codes.dtype)[0]

    def round_stochastically(self, x, seed, stream):
        return self.apply("round_stochastically", x, ml.bfloat16, seed=seed, stream=stream)[0]

    def draws(self, shape, seed, stream):
        return self.shim.call("draws", {}, lambda: {"y": self.blank(shape, np.uint16)}, seed=seed, stream=stream)[0]

    def quantize(self, x, code, scheme, qrange=None, divide=False):
        settings = geometry(scheme.groups) | code_range(code, qrange)
        return self.apply("quantize", x, code, parameters(scheme, code), divide=divide, **settings)[0]

    def dequantize(self, codes, dtype, scheme):
        return self.apply("dequantize", codes, dtype, parameters(scheme, codes.dtype), **geometry(scheme.groups))[0]

    def fake_quantize(self, x, code, scheme, qrange):
        settings = geometry(scheme.groups) | code_range(code, qrange)
        return self.apply("fake_quantize", x, x.dtype, parameters(scheme, code), **settings)[0]

    def choose_qparams(self, x, code, groups, recipe, qrange=None, min_scale=0, scale_dtype=np.float32):
        chosen = self.shim.call(
            "choose_qparams",
            {"x": self.inputs.relaid(x)},
            lambda: blank_parameters(x.shape, code, groups, scale_dtype),
            code_type=type_name(code),
            recipe=RECIPES.index(recipe),
            min_scale=min_scale,
            **geometry(groups) | code_range(code, qrange),
        )
        return Scheme(groups, *chosen)

    def quantize_dynamic(self, x, code, groups, recipe, qrange=None, divide=False):
        codes, *chosen = self.apply(
            "quantize_dynamic",
            x,
            code,
            more_outputs=lambda: blank_parameters(x.shape, code, groups, np.float32),
            recipe=RECIPES.index(recipe),
            divide=divide,
            **geometry(groups) | code_range(code, qrange),
        )
        return codes, Scheme(groups, *chosen)

    def quantize_blocks(self, function, x, element, axis, size, scale_dtype, **settings):
        grid = Groups(Kind.BLOCK, axis, size).grid(x.shape)
        return self.apply(
            function, x, element, more_outputs=lambda: {"scales": np.zeros(grid, scale_dtype)}, axis=axis, **settings
        )

    def quantize_mx(self, x, element, axis, ceil):
        return self.quantize_blocks("quantize_mx", x, element, axis, 32, ml.float8_e8m0fnu, ceil=ceil)

    def dequantize_mx(self, codes, dtype, scales, axis):
        return self.apply("dequantize_mx", codes, dtype, {"scales": scales}, axis=axis)[0]

    def nvfp4_tensor_scale(self, x):
        given = {"x": self.inputs.relaid(x)}
        return self.shim.call("nvfp4_tensor_scale", given, lambda: {"y": np.zeros((), np.float32)})[0]

    def quantize_nvfp4(self, x, axis, scale):
        element, scale_dtype = ml.float4_e2m1fn, ml.float8_e4m3fn
        return self.quantize_blocks("quantize_nvfp4", x, element, axis, 16, scale_dtype, tensor_scale=float(scale))

    def dequantize_nvfp4(self, codes, dtype, scales, axis, scale):
        return self.apply("dequantize_nvfp4", codes, dtype, {"scales": scales}, axis=axis, tensor_scale=float(scale))[0]

    def encode(self, x, type_id, size, importance=None):
        """Returns `size` bytes of ggml's blocks."""
        given = {"x": self.inputs.relaid(x), "scales": importance}
        return self.shim.call("encode", given, lambda: {"y": np.ones(size, np.uint8)}, size=type_id)[0]

    def decode(self, blocks, type_id, shape, dtype):
        return self.shim.call("decode", {"x": blocks}, lambda: {"y": self.blank(shape, dtype)}, size=type_id)[0]

    def quantize_nf4(self, x, size):
        scales = Groups(Kind.BLOCK, -1, size).grid(x.shape)
        return self.apply("quantize_nf4", x, ml.uint4, None, lambda: {"scales": np.ones(scales, "f4")}, size=size)

    def dequantize_nf4(self, codes, dtype, scales, size):
        return self.apply("dequantize_nf4", codes, dtype, {"scales": scales}, size=size)[0]

    def quantize_under_powers(self, x, scheme):
        return self.apply("quantize_under_powers", x, np.int8, {"scales": scheme.scales}, **geometry(scheme.groups))[0]

    def quantize_under_float_zero_points(self, x, scales, zero_points, axis):
        given = {"scales": scales, "zero_points": zero_points}
        return self.apply("quantize_under_float_zero_points", x, np.uint8, given, axis=axis)[0]

    def swizzle_scales(self, scales, size):
        given = {"x": self.inputs.relaid(scales)}
        return self.shim.call("swizzle_scales", given, lambda: {"y": np.ones(size, np.uint8)})[0]

    def adam_step(self, gradient, state, decoupled, hyperparameters, step, key=None):
        """`state` is the parameter and its two moments; returns their new values. `key` is a (seed, stream)."""
        return self.shim.call(
            "adam_step",
            {"x": self.inputs.relaid(gradient)},
            lambda: dict(zip(("y", "mean", "variance"), map(self.inputs.relaid, state), strict=True)),
            decoupled=decoupled,
            step=step,
            **({"stochastic": True, "seed": key[0], "stream": key[1]} if key else {}),
            **dict(zip(("lr", "beta1", "beta2", "eps", "decay"), hyperparameters, strict=True)),
        )
