"""Each operation on NumPy arrays, against NumPy's own arithmetic or a known answer."""

import fewbits as fb
import ml_dtypes as ml
import numpy as np
import pytest
from numpy.testing import assert_array_equal

X = np.random.default_rng(1).standard_normal((6, 256), np.float32)
X.flags.writeable = False


def unpacked(codes):
    return codes.unpack() if isinstance(codes, fb.Packed) else codes


@pytest.mark.parametrize("isa", fb.ISAS)
@pytest.mark.parametrize(
    "dtype", [np.float64, np.float16, ml.bfloat16, ml.float8_e5m2, ml.float6_e2m3fn, ml.float4_e2m1fn]
)
def test_convert_gives_numpys_casts(dtype, isa):
    x = X.T[::-1, ::2]
    converted = fb.convert(x, dtype, isa=isa)
    assert unpacked(converted).tobytes() == x.astype(dtype).tobytes()
    assert_array_equal(fb.convert(converted, "fp32"), x.astype(dtype).astype(np.float32))


def test_the_stream_has_the_frozen_answer():
    halfway = np.full(8, 1.00390625, np.float32)
    rounded = fb.convert(halfway, "bf16", stochastic=fb.Stochastic(1, 2, 24), generator="ars7")
    assert np.packbits(rounded > 1, bitorder="little") == 0xCD


def test_draws_noise_and_boxes_agree():
    whole = fb.convert(X, "bf16", stochastic=7)
    assert_array_equal(fb.convert(X, "bf16", noise=fb.draws(X.shape, stochastic=7)), whole)
    assert not np.array_equal(fb.convert(X, "bf16", stochastic=8), whole)
    placements = [fb.Placement("shard", 1, factor=2)]
    shard = fb.find_shard(X.shape, [4], placements, rank=1)
    local = np.hstack([X[:, 32:64], X[:, 160:192]])
    parts = [fb.convert(local[box.slices], "bf16", stochastic=7, within=box.within) for box in shard.boxes]
    assert shard.shape == local.shape
    assert_array_equal(np.hstack(parts), np.hstack([whole[:, 32:64], whole[:, 160:192]]))


def test_narrow_and_widen():
    wide = np.array([-5, 2**31 - 1, 2**40])
    assert fb.narrow(wide, overflow="saturate").tolist() == [-5, 2**31 - 1, 2**31 - 1]
    assert fb.widen(fb.narrow(wide[:2])).dtype == np.int64
    assert fb.narrow(np.float64(0.1)) == np.float32(0.1)


@pytest.mark.parametrize(
    "scheme, grid",
    [
        (fb.per_tensor("fp32", "int8"), ()),
        (fb.per_channel("fp32", "int32", axis=1), (256,)),
        (fb.per_token("fp32", np.int8), (6, 1)),
        (fb.per_block("fp32", "int4", size=128), (6, 2)),
        (fb.per_tile("fp32", "int8", rows=3, columns=64), (2, 4)),
    ],
)
def test_quantizing_follows_the_formula(scheme, grid):
    codes, chosen = fb.quantize_dynamic(X, "int4", scheme, arithmetic="divide")
    assert chosen.scales.shape == chosen.zero_points.shape == grid

    def spread(array):
        array = np.atleast_2d(unpacked(array)).astype(np.float32)
        return np.kron(array, np.ones((6 // array.shape[0], 256 // array.shape[1]), np.float32))

    scales, zeros = spread(chosen.scales), spread(chosen.zero_points)
    expected = np.clip(np.rint(X / scales) + zeros, -8, 7)
    assert_array_equal(codes.unpack().astype(np.float32), expected)
    assert_array_equal(fb.quantize(X, "int4", chosen, arithmetic="divide").data, codes.data)
    assert_array_equal(fb.dequantize(codes, chosen), (expected - zeros) * scales)
    assert_array_equal(fb.fake_quantize(X, "int4", chosen, arithmetic="divide"), (expected - zeros) * scales)
    assert_array_equal(fb.choose_qparams(X, "int4", scheme).scales, chosen.scales)
    ranges = fb.merge_ranges(fb.measure_ranges(X / 2, scheme.by), fb.measure_ranges(X, scheme.by))
    assert_array_equal(fb.choose_qparams_from_ranges(ranges, "int4", scheme).scales, chosen.scales)


def test_given_numbers_and_outputs():
    x, out = np.array([-1, 0.26, 100], np.float32), np.zeros(3, np.uint8)
    assert fb.quantize(x, None, fb.per_tensor(0.25, 4), out=out, qrange=(0, 127)) is out
    assert out.tolist() == [0, 5, 127]
    assert fb.requantize(out, fb.per_tensor(0.25, 4), "int8", fb.per_tensor(0.125)).tolist() == [-8, 2, 127]
    assert fb.dequantize(out, fb.per_tensor(0.25, 4), out=np.ones(3), accumulate=True).tolist() == [0, 1.25, 31.75]
    assert fb.measure_quantization_error(x, "int8", fb.per_tensor(0.25)).clipped == 1
    scales = np.zeros(1, np.float16)
    assert fb.choose_qparams(x, "int8", fb.per_token(scales), qrange=(-100, 100)).scales is scales and scales == 1


@pytest.mark.parametrize(
    "dtype, scheme, least_snr",
    [
        ("e4m3fn", fb.mx(rule="ceil"), 30),
        ("e2m1", fb.mx(), 17),
        ("e2m1", fb.nvfp4(), 19),
        ("uint4", fb.Scheme(fb.by_block(-1, 64), code_book=fb.NF4), 19),
        ("uint4", fb.Scheme(fb.by_block(-1, 32), "f16", offsets="f16"), 21),
        ("uint4", fb.per_block("bf16", "bf16", size=32), 21),
    ],
)
def test_formats_come_back_and_a_search_gains(dtype, scheme, least_snr):
    plain = fb.measure_error(X, fb.dequantize(*fb.quantize_dynamic(X, dtype, scheme)))
    weights = np.ones(256, np.float32)
    searched = fb.dequantize(*fb.quantize_dynamic(X, dtype, scheme, search_scales=True, importance=weights))
    assert plain.count == X.size and least_snr < plain.snr_db <= fb.measure_error(X, searched).snr_db < least_snr + 5


def test_signed_peak_gives_negative_scales():
    scales = fb.choose_qparams(X, "int4", fb.per_token(), recipe="signed_peak").scales
    assert_array_equal(scales[:, 0], X[np.arange(6), np.abs(X).argmax(1)] / -8)


def test_ggml_blocks_have_their_layout():
    blocks = fb.encode(X, "q8_0")
    assert blocks.shape == X.shape and blocks.data.shape == (6, 8 * 34)
    fields = blocks.data.reshape(-1, 34)
    values = fields[:, :2].copy().view(np.float16).astype(np.float32) * fields[:, 2:].view(np.int8)
    assert_array_equal(fb.decode(fb.Packed(blocks.data, "q8_0")), values.reshape(X.shape))
    assert fb.measure_error(X, fb.decode(fb.encode(X.astype(ml.bfloat16), "q4_k"), "f16")).snr_db > 21


def test_ggmls_mxfp4_has_17_bytes_and_ties_towards_zero():
    x = np.zeros(32, np.float32)
    x[[0, 1, 16, 17]] = 12, 3.5, -7, -0.5
    blocks = fb.encode(x, "mxfp4")
    assert blocks.data.tolist() == [128, 0xD7, 0x03] + 14 * [0]
    assert fb.decode(fb.Packed(blocks.data, "mxfp4"))[[0, 1, 16, 17]].tolist() == [12, 3, -6, 0]


def test_packing_and_swizzling():
    codes = np.array([1, -2, 3], ml.int4)
    assert fb.pack(codes).data.tolist() == [0xE1, 0x03]
    assert_array_equal(fb.pack(codes).unpack(), codes)
    assert fb.repack(codes, "low_first", "high_first").data.tolist() == [0x1E, 0x30]
    scales = np.arange(200, dtype=np.uint8).reshape(40, 5)
    tiles = fb.swizzle_scales(scales)
    assert tiles.shape == (1024,) and tiles[16 * 1 + 4 + 2] == scales[33, 2]
    assert_array_equal(fb.unswizzle_scales(tiles, scales.shape), scales)


def test_materialize_gives_any_part_of_the_whole():
    initializer, stream = fb.init.kaiming_normal(fan="out"), fb.stream_of("a")
    whole = fb.materialize((200, 50), initializer, seed=3, stream=stream)
    part = np.empty((2, 5), np.float32)
    fb.materialize((200, 50), initializer, seed=3, stream=stream, within=((200, 50), (7, 9)), out=part)
    assert stream == 0xAF63DC4C8601EC8C and whole.std() == pytest.approx(0.1, rel=0.03)
    assert_array_equal(part, whole[7:9, 9:14])
    assert fb.materialize((), fb.init.constant(0.1), "f16") == np.float16(0.1)


def test_updates_work_in_place():
    p, m, v = np.ones(3, np.float32), np.zeros(3, ml.bfloat16), np.zeros(3, np.float32)
    fb.adam_step(np.array([8, -8, 0], np.float16), p, m, v, lr=0.5, step=1, gradient_factor=0.125)
    assert p == pytest.approx([0.5, 1.5, 1], abs=1e-5) and v == pytest.approx([1e-3, 1e-3, 0])
    assert fb.add_scaled(np.ones(3, np.float16), v, 2) is v and v[2] == 2
