"""`convert` against ml_dtypes, and against NumPy for its own three float types."""

import ml_dtypes as ml
import numpy as np
import pytest
from inputs import every_encoding

PEER = f"ml_dtypes {ml.__version__}"

WITHOUT_NAN = (ml.float6_e2m3fn, ml.float6_e3m2fn, ml.float4_e2m1fn)
NARROW = (
    ml.bfloat16,
    np.float16,
    ml.float8_e4m3fn,
    ml.float8_e5m2,
    ml.float8_e4m3fnuz,
    ml.float8_e5m2fnuz,
    ml.float8_e8m0fnu,
    *WITHOUT_NAN,
)


@pytest.mark.parametrize("source", NARROW)
def test_every_encoding_decodes(fb, same, source):
    x = every_encoding(source)
    same(fb.convert(x, np.float32), x.astype(np.float32), x)


@pytest.mark.parametrize("target", NARROW)
@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_nearest(fb, inputs, same, source, target):
    for shape in inputs.shapes(max_rank=8):
        x = inputs.floats(shape, source, target)
        if target in WITHOUT_NAN:
            x[np.isnan(x)] = 0
        same(fb.convert(x, target), x.astype(target), x)


@pytest.mark.parametrize(
    ("source", "target"),
    [(ml.bfloat16, np.float16), (np.float16, ml.bfloat16), (ml.bfloat16, ml.float8_e4m3fn)],
)
def test_every_encoding_between_narrow_types(fb, same, source, target):
    x = every_encoding(source)
    same(fb.convert(x, target), x.astype(target), x)


@pytest.mark.parametrize(("source", "target"), [(np.float64, np.float32), (np.float32, np.float64)])
def test_wide_types(fb, inputs, same, source, target):
    for shape in inputs.shapes():
        x = inputs.floats(shape, source, target)
        same(fb.convert(x, target), x.astype(target), x)
