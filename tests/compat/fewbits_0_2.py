"""A program written against the package fewbits of version 0.2. It is frozen: if it stops passing, mend the package."""

import fewbits as fb
import fewbits.torch
import numpy as np
import torch

x = fb.materialize((4, 32), fb.init.uniform(-1, 1), "fp32", seed=1, stream=fb.stream_of("x"))
box = fb.find_shard(x.shape, [2], [fb.Placement("shard", 0)], rank=1).boxes[0]
rounded = fb.convert(x, "bf16", stochastic=fb.Stochastic(seed=1, stream=2), generator="ars7")
assert (fb.convert(x[2:], "bf16", stochastic=(1, 2), generator="ars7", within=box.within) == rounded[2:]).all()
assert (fb.narrow(fb.widen(x)) == x).all() and fb.draws((2,), stochastic=0).dtype == np.uint16

for dtype, wanted in (
    ("int8", fb.per_tensor("fp32", "int8")),
    ("int8", fb.per_channel(axis=0)),
    ("e4m3fn", fb.per_token()),
    ("int4", fb.per_block("f16", "int4", size=16, axis=1)),
    ("int8", fb.per_tile(rows=2, columns=16)),
    ("e2m1", fb.mx(rule="ceil")),
    ("e2m1", fb.nvfp4(rule="nvidia")),
    ("uint4", fb.Scheme(fb.by_block(1, 32), code_book=fb.NF4)),
    ("uint4", fb.Scheme(fb.by_token(), "f16", offsets="f16")),
):
    codes, scheme = fb.quantize_dynamic(x, dtype, wanted)
    restored = fb.dequantize(fb.quantize(x, dtype, fb.choose_qparams(x, dtype, wanted)), scheme)
    assert (restored == fb.fake_quantize(x, dtype, scheme)).all() and codes.shape == x.shape
    assert fb.measure_error(x, restored).snr_db == fb.measure_quantization_error(x, dtype, scheme).snr_db > 15

ranges = fb.merge_ranges(fb.measure_ranges(x, fb.by_tensor()), np.array([-2, 2], np.float32))
scheme = fb.choose_qparams_from_ranges(ranges, "int8", fb.per_tensor(), qrange=(-64, 64))
nibbles = fb.requantize(fb.quantize(x, "int8", scheme), scheme, "int4", fb.per_tensor(1.0, 0))
assert scheme.scales == 1 / 32 and (fb.pack(nibbles.unpack()).data == nibbles.data).all()
assert fb.repack(nibbles, "low_first", "ggml").dtype == "int4" and fb.nvfp4_tensor_scale(x) > 0
assert fb.measure_error(x, fb.decode(fb.Packed(fb.encode(x, "q8_0").data, "q8_0"))).max_error < 0.01
assert (fb.unswizzle_scales(fb.swizzle_scales(nibbles.data), (4, 16)) == nibbles.data).all()

state = [fb.add_scaled(x, np.zeros_like(x), 1), np.zeros_like(x), np.zeros_like(x)]
try:
    fb.adam_step(x * np.inf, *state, lr=0.1, decoupled=True, step=1, non_finite="error")
    raise AssertionError
except fb.DataError as error:
    assert error.index == 0 and isinstance(error, fb.Error) and (state[0] == x).all()

parameter = torch.nn.Parameter(torch.ones(32, dtype=torch.bfloat16))
parameter.grad = torch.ones_like(parameter)
fewbits.torch.AdamW([parameter], lr=2**-9, weight_decay=0, seed=0, generator="ars7").step()
assert sum(int(value < 1) << i for i, value in enumerate(parameter)) == 0x9C5D2D49
fewbits.torch.Adam([parameter], moment_dtype=torch.float32).step(gradient_factor=0.5)
