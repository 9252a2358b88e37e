"""Against bitsandbytes' NF4, on the CPU."""

import bitsandbytes
import ml_dtypes as ml
import numpy as np
import pytest
from bitsandbytes.functional import dequantize_4bit, get_4bit_type, quantize_4bit
from groups import Groups, Kind
from packing import pack
from torch_adapter import array, tensor

PEER = f"bitsandbytes {bitsandbytes.__version__}"


def compare(fb, same, x, size):
    packed, state = quantize_4bit(tensor(x), blocksize=size, quant_type="nf4")
    codes, scales = fb.quantize_nf4(x, size)
    same(scales, array(state.absmax))
    same(pack(fb.repack_high_first(codes)), array(packed))
    same(fb.dequantize_nf4(codes, x.dtype, scales, size), array(dequantize_4bit(packed, state)), x)


def test_real_weights(fb, inputs, same, real_weights):
    for size in (64, 64, 128):
        compare(fb, same, inputs.pick(real_weights).ravel(), size)


@pytest.mark.parametrize("dtype", [np.float32, ml.bfloat16, np.float16])
def test_zeros_and_ties(fb, inputs, same, dtype):
    levels = array(get_4bit_type("nf4", device="cpu"))
    shape = (inputs.budget // 128, 64)
    x = inputs.activations(shape, Groups(Kind.TOKEN))
    x[::3] = inputs.perturbed(inputs.rng.choice((levels[1:] + levels[:-1]) / 2, x[::3].shape))
    x[::3, 0] = 1
    x[::7] = 0
    compare(fb, same, x.astype(dtype).ravel(), 64)
