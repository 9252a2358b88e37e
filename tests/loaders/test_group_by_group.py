"""Scales that are chosen on corrected weights, beside the library's sweep of the whole matrix."""

import fewbits as fb
import ml_dtypes as ml
import numpy as np
import pytest
from fewbits.models._encodings import quantize_matrix
from fewbits.models._gguf.blocks import _encode
from fewbits.models._weighting import Weighting

ROWS, COLUMNS = 70, 608  # two panels and a part
RANDOM = np.random.default_rng(0)
W = RANDOM.standard_normal((ROWS, COLUMNS), np.float32)
INPUTS = RANDOM.standard_normal((2048, 200)) @ RANDOM.standard_normal((200, COLUMNS))
INPUTS += 4 * RANDOM.standard_normal(INPUTS.shape)
H = INPUTS.T @ INPUTS / len(INPUTS)

EACH_SCHEME = pytest.mark.parametrize(
    ("dtype", "kind", "group"),
    [
        ("e2m1", fb.nvfp4(tensor_scale=2.0**-9), 16),
        ("int4", fb.per_block("bf16", size=32), 32),
        ("uint4", fb.per_block("f16", "uint8", size=16), 16),
    ],
)


def weighting(group):
    random = np.random.default_rng(1)
    order = random.permutation(random.permuted(np.arange(COLUMNS).reshape(-1, group), axis=1)).flatten()
    factor = np.linalg.cholesky(H[order][:, order][::-1, ::-1])[::-1, ::-1].astype(np.float32)
    return Weighting(factor.diagonal()[order.argsort()] ** 2, factor, order, group)


def loss(values):
    errors = values.astype(np.float64) - W
    return np.trace(errors @ H @ errors.T)


def through_blocks(values, kind, given):
    blocks = fb.encode(np.zeros_like(values), kind)
    _encode(values, blocks, given)
    return fb.decode(blocks)


@EACH_SCHEME
def test_the_codes_are_those_of_one_sweep_under_the_chosen_scales(dtype, kind, group):
    given = weighting(group)
    codes, chosen, _ = quantize_matrix(W, dtype, kind, given)
    swept = fb.quantize_compensated(W, dtype, chosen, given.factor, given.order)
    # The sums have another order, so a near tie can send a row another way.
    assert (codes.data == swept.data).all(1).sum() >= ROWS - 3


@EACH_SCHEME
@pytest.mark.parametrize("held", [np.float32, ml.bfloat16])
def test_it_beats_scales_that_are_chosen_first(dtype, kind, group, held):
    given = weighting(group)
    grouped, first = (
        quantize_matrix(W.astype(held), dtype, kind, given._replace(group=each)) for each in (group, None)
    )
    assert loss(grouped[2]()) < 0.95 * loss(first[2]())


@pytest.mark.parametrize("kind", ["q4_0", "q4_1", "q5_0", "q5_1", "iq4_nl"])
def test_it_beats_ggmls_blocks_whose_scales_are_chosen_first(kind):
    grouped, first = (through_blocks(W, kind, weighting(32)._replace(group=each)) for each in (32, None))
    assert loss(grouped) < 0.95 * loss(first)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_weight_is_reported_at_its_place_in_the_matrix(bad):
    values = W.copy()
    values[41, 301] = bad
    with pytest.raises(fb.DataError) as in_codes:
        quantize_matrix(values, "int4", fb.per_block(size=32), weighting(32))
    with pytest.raises(fb.DataError) as in_blocks:
        through_blocks(values, "q4_0", weighting(32))
    assert in_codes.value.index == in_blocks.value.index == 41 * COLUMNS + 301
