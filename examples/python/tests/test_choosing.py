"""What choosing promises: no bias under stochastic rounding, and parameters that suit the data."""

import dataclasses

import fewbits as fb
import ml_dtypes as ml
import numpy as np
import pytest

X = fb.materialize((8, 256), fb.init.normal(), seed=1)
EACH_ISA = pytest.mark.parametrize("isa", fb.ISAS)


def snr(x, codes, scheme):
    return fb.measure_error(x, fb.dequantize(codes, scheme)).snr_db


@EACH_ISA
@pytest.mark.parametrize(
    "dtype, scheme",
    [
        ("e2m1", fb.mx()),
        ("e4m3fn", fb.mx()),
        ("e2m1", fb.nvfp4()),
        ("int4", fb.per_block(size=32)),
        ("uint4", fb.per_block("bf16", "uint4", size=32)),
    ],
    ids=["mxfp4", "mxfp8", "nvfp4", "int4", "uint4"],
)
def test_the_mean_of_stochastic_roundings_is_within_the_sampling_error(dtype, scheme, isa):
    rounds = [fb.dequantize(*fb.quantize_dynamic(X, dtype, scheme, stochastic=k, isa=isa)) for k in range(2000)]
    errors = np.array(rounds, np.float64) - X
    assert np.linalg.norm(errors.mean(0)) < 1.1 * np.sqrt(errors.var(0).sum() / len(rounds))


def test_a_rule_that_is_named_stands():
    named, nearest = (
        fb.quantize_dynamic(X, "e2m1", fb.mx(rule="floor"), stochastic=1),
        fb.choose_qparams(X, "e2m1", fb.mx()),
    )
    assert named[1].scales.tobytes() == nearest.scales.tobytes()


@pytest.mark.parametrize("switch", [False, True, np.True_, (True, 0), (1, False)], ids=repr)
def test_a_bool_is_no_seed(switch):
    with pytest.raises(fb.UnsupportedError, match="stochastic takes a number"):
        fb.convert(X, "bf16", stochastic=switch)


@EACH_ISA
@pytest.mark.parametrize("factor", [50, 1 / 5000])
def test_nvfp4s_tensor_scale_is_chosen_again_unless_it_was_given(factor, isa):
    other = X * np.float32(factor)
    _, scheme = fb.quantize_dynamic(X, "e2m1", fb.nvfp4(), isa=isa)
    codes, again = fb.quantize_dynamic(other, "e2m1", scheme, isa=isa)
    assert again.tensor_scale == fb.nvfp4_tensor_scale(other) and snr(other, codes, again) > 20
    # The first scheme shares the block scales that were overwritten, so it follows.
    assert snr(other, codes, scheme) > 20
    assert fb.choose_qparams(X, "e2m1", again, isa=isa).tensor_scale == fb.nvfp4_tensor_scale(X)
    for given in fb.nvfp4(tensor_scale=0.25), dataclasses.replace(again, tensor_scale=0.25):
        _, kept = fb.quantize_dynamic(X, "e2m1", given, isa=isa)
        assert fb.choose_qparams(other, "e2m1", kept, isa=isa).tensor_scale == 0.25


@EACH_ISA
@pytest.mark.parametrize("dtype", [np.float16, ml.bfloat16])
def test_the_largest_value_comes_back_finite_through_its_range(dtype, isa):
    x = np.array([-ml.finfo(dtype).max, 1], dtype)
    scheme = fb.choose_qparams_from_ranges(fb.measure_ranges(x, fb.by_tensor()), "int8", fb.per_tensor(), isa=isa)
    assert np.isfinite(fb.fake_quantize(x, "int8", scheme, isa=isa)).all()


def test_a_bias_that_does_not_fit_can_be_an_error():
    with pytest.raises(fb.DataError, match=r"out of range.*index 1"):
        fb.quantize(np.array([1, 50], np.float32), "int32", fb.per_tensor(1e-8), overflow="error")
