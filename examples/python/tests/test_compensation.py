"""Error-compensated rounding, beside the same sweep in NumPy's float64."""

import threading

import fewbits as fb
import ml_dtypes as ml
import numpy as np
import pytest
import torch

ROWS, COLUMNS = 70, 256
RANDOM = np.random.default_rng(0)
W = RANDOM.standard_normal((ROWS, COLUMNS), np.float32)
# Inputs that are correlated and of unequal size, as a layer's are.
INPUTS = RANDOM.standard_normal((1024, 24)) @ RANDOM.standard_normal((24, COLUMNS))
INPUTS = (INPUTS + RANDOM.standard_normal(INPUTS.shape)) * RANDOM.uniform(0.5, 2, COLUMNS)
H = INPUTS.T @ INPUTS / len(INPUTS)
ORDER = np.argsort(-H.diagonal())
FACTOR = np.linalg.cholesky(H[ORDER][:, ORDER][::-1, ::-1])[::-1, ::-1].astype(np.float32, order="C")
IMPORTANCE = FACTOR.diagonal()[np.argsort(ORDER)] ** 2

SCHEMES = {
    "int4": ("int4", fb.per_block("bf16", size=64)),
    "int4 by rows": ("int4", fb.per_block("f16", size=COLUMNS)),
    "zero points": ("uint4", fb.per_block("f16", "uint8", size=32)),
    "float zero points": ("uint4", fb.per_block("f16", "f16", size=32)),
    "offsets": ("uint2", fb.Scheme(fb.by_block(1, 16), offsets="fp32")),
    "int8": ("int8", fb.per_block(size=100)),
    "fp8": ("e4m3fn", fb.per_block(size=128)),
    "fp8 tiles": ("e4m3fn", fb.per_tile(rows=32, columns=48)),
    "one scale": ("int4", fb.per_tensor()),
    "columns": ("int4", fb.per_channel(axis=1)),
    "nvfp4": ("e2m1", fb.nvfp4()),
    "mx": ("e2m1", fb.mx()),
    "nf4": ("uint4", fb.Scheme(fb.by_block(1, 64), code_book=fb.NF4)),
}
EACH_SCHEME = pytest.mark.parametrize(("dtype", "kind"), SCHEMES.values(), ids=SCHEMES)
BLOCKS = ["q8_0", "q4_0", "q4_1", "q5_0", "q5_1", "q2_k", "q3_k", "q4_k", "q5_k", "q6_k", "iq4_nl", "iq4_xs", "mxfp4"]
INT4 = fb.choose_qparams(W, "int4", fb.per_block(size=64))


def searched(dtype, kind):
    return fb.choose_qparams(W, dtype, kind, search_scales=True, importance=IMPORTANCE)


def bytes_of(codes):
    return np.asarray(codes.data if isinstance(codes, fb.Packed) else codes).tobytes()


def loss(values):
    errors = values.astype(np.float64) - W
    return np.trace(errors @ H @ errors.T)


def corrected_under(values):
    """What the formula rounds at each step, in float64, if the steps before gave `values`."""
    factor = FACTOR.astype(np.float64)
    errors = (W.astype(np.float64) - values)[:, ORDER]
    return W + (errors @ np.triu(factor, 1) / factor.diagonal())[:, np.argsort(ORDER)]


@EACH_SCHEME
def test_each_code_is_the_nearest_to_the_formulas_value(dtype, kind):
    scheme = searched(dtype, kind)
    values = fb.dequantize(fb.quantize_compensated(W, dtype, scheme, FACTOR, ORDER), scheme)
    corrected = corrected_under(values)
    nearest = fb.fake_quantize(corrected.astype(np.float32), dtype, scheme)
    np.testing.assert_allclose(abs(values - corrected), abs(nearest - corrected), atol=1e-4)
    assert loss(values) < 0.5 * loss(fb.fake_quantize(W, dtype, scheme))


@pytest.mark.parametrize("dtype", BLOCKS)
def test_blocks_keep_their_scales_and_take_the_nearest_codes(dtype):
    plain = fb.encode(W, dtype, importance=IMPORTANCE)
    blocks = fb.encode_compensated(W, dtype, FACTOR, ORDER, importance=IMPORTANCE)
    values = fb.decode(blocks)
    corrected = corrected_under(values)
    # No other code of the block is nearer: try those that plain rounding and two other sweeps gave.
    for other in (
        plain,
        *(fb.encode_compensated(W, dtype, FACTOR, o, importance=IMPORTANCE) for o in (None, ORDER[::-1])),
    ):
        assert (abs(values - corrected) <= abs(fb.decode(other) - corrected) + 1e-4).all()
    assert loss(values) < 0.5 * loss(fb.decode(plain))


@EACH_SCHEME
def test_a_diagonal_factor_gives_the_codes_of_quantize(dtype, kind):
    scheme, x = searched(dtype, kind), np.where(abs(W) < 0.1, 0 * W, W)  # with zeros of both signs
    codes = fb.quantize_compensated(x, dtype, scheme, np.diag(FACTOR.diagonal()), ORDER)
    assert bytes_of(codes) == bytes_of(fb.quantize(x, dtype, scheme))


def test_the_bytes_depend_on_no_instruction_set_thread_layout_or_other_row():
    x = np.tile(W, (4, 1))
    expected = fb.encode_compensated(x, "q4_0", FACTOR, ORDER, threads=1).data
    spoiled = np.asfortranarray(np.where(np.tri(COLUMNS, k=-1, dtype=bool), np.float32("nan"), FACTOR))
    assert np.array_equal(fb.encode_compensated(x, "q4_0", spoiled, ORDER.astype(np.int32), threads=3).data, expected)
    for isa in fb.ISAS:
        assert np.array_equal(fb.encode_compensated(x[65:70], "q4_0", FACTOR, ORDER, isa=isa).data, expected[65:70])


def test_no_order_is_that_of_the_columns():
    codes = fb.quantize_compensated(W, "int4", INT4, FACTOR)
    assert bytes_of(codes) == bytes_of(fb.quantize_compensated(W, "int4", INT4, FACTOR, np.arange(COLUMNS)))


@pytest.mark.parametrize(("theirs", "ours"), [(torch.bfloat16, ml.bfloat16), (torch.float16, np.float16)])
def test_pytorch_tensors_give_the_same_codes_into_out(theirs, ours):
    x, out = torch.from_numpy(W).to(theirs), torch.empty(W.shape, dtype=torch.int8)
    arguments = torch.from_numpy(FACTOR), torch.from_numpy(ORDER)
    assert fb.quantize_compensated(x, None, fb.per_tensor(0.1), *arguments, out=out) is out
    expected = fb.quantize_compensated(W.astype(ours).astype(np.float32), "int8", fb.per_tensor(0.1), FACTOR, ORDER)
    assert np.array_equal(out, expected)
    assert isinstance(fb.encode_compensated(x, "q8_0", *arguments).data, torch.Tensor)


def test_calls_from_several_threads_do_not_disturb_each_other():
    results = {}

    def work(k):
        results[k] = [bytes_of(fb.encode_compensated(k * W, "q4_0", FACTOR, ORDER, threads=1)) for _ in range(10)]

    workers = [threading.Thread(target=work, args=(k,)) for k in (1, 3, 5)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert results == {k: [bytes_of(fb.encode_compensated(k * W, "q4_0", FACTOR, ORDER))] * 10 for k in (1, 3, 5)}


def changed(array, index, value):
    array = array.copy()
    array.flat[index] = value
    return array


CALLS = {
    "codes": lambda x, *rest, **options: fb.quantize_compensated(x, "int4", fb.per_tensor(0.5), *rest, **options),
    "blocks": lambda x, *rest, **options: fb.encode_compensated(x, "q4_0", *rest, **options),
}
EACH_CALL = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@EACH_CALL
@pytest.mark.parametrize(
    ("words", "index", "arguments"),
    [
        ("NaN or infinite", 17000, (changed(W, 17000, np.nan), FACTOR, ORDER)),
        ("NaN or infinite", ORDER[-1], (changed(W, ORDER[-1], -np.inf), FACTOR, ORDER)),
        ("upper triangle", 255, (W, changed(FACTOR, 255, np.inf), ORDER)),
        ("diagonal positive", 257, (W, changed(FACTOR, 257, 0), ORDER)),
        ("diagonal positive", 514, (W, changed(FACTOR, 514, -1), ORDER)),
        ("out of range", ORDER[1], (W, changed(changed(FACTOR, 1, 1e30), 257, 1e-30), ORDER)),
        ("permutation", 9, (W, FACTOR, changed(ORDER, 9, ORDER[2]))),
        ("permutation", 9, (W, FACTOR, changed(ORDER, 9, ORDER[9] + 2**32))),
        ("permutation", 0, (W, FACTOR, changed(ORDER, 0, -1))),
    ],
)
def test_bad_data_is_reported_with_its_index(call, words, index, arguments):
    with pytest.raises(fb.DataError, match=words) as caught:
        call(*arguments)
    assert caught.value.index == index


@EACH_CALL
@pytest.mark.parametrize(
    ("error", "words", "arguments", "options"),
    [
        (fb.Error, "rank 2", (W[0], FACTOR), {}),
        (fb.Error, "rank 2", (W[None], FACTOR, ORDER), {}),
        (fb.Error, "must be square", (W, FACTOR[1:, 1:]), {}),
        (fb.Error, "must be square", (W, FACTOR.reshape(128, 512)), {}),
        (fb.Error, "order's length", (W, FACTOR, ORDER[1:]), {}),
        (fb.UnsupportedError, "input cannot be fp64", (W.astype(np.float64), FACTOR), {}),
        (fb.UnsupportedError, "factor cannot be fp64", (W, FACTOR.astype(np.float64)), {}),
        (fb.UnsupportedError, "order cannot be fp32", (W, FACTOR, ORDER.astype(np.float32)), {}),
        (fb.UnsupportedError, "not list", (W, FACTOR, list(ORDER)), {}),
        (fb.UnsupportedError, "cannot use stochastic", (W, FACTOR), {"stochastic": 1}),
        (ValueError, "threads lies between", (W, FACTOR), {"threads": 0}),
        (ValueError, "threads takes an integer", (W, FACTOR), {"threads": "two"}),
    ],
)
def test_bad_arguments_are_refused(call, error, words, arguments, options):
    with pytest.raises(error, match=words):
        call(*arguments, **options)


@EACH_CALL
def test_no_rows_give_no_codes(call):
    assert call(W[:0], FACTOR).shape == (0, COLUMNS)
