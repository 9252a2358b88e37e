"""Sub-byte codes between ml_dtypes' one to a byte and ONNX's packed bytes. ONNX's own code does the packing."""

import ml_dtypes
import numpy as np
from onnx import helper, numpy_helper

PACKED = (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2, ml_dtypes.float4_e2m1fn)


def is_packed(dtype):
    return np.dtype(dtype).type in PACKED


def pack(array):
    return np.frombuffer(numpy_helper.from_array(array).raw_data, np.uint8).copy()


def unpack(raw, dtype, shape):
    """Also takes the bytes of a type that is stored one to a byte."""
    if not is_packed(dtype):
        return raw.view(dtype).reshape(shape)
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return numpy_helper.to_array(helper.make_tensor("", element_type, shape, raw.tobytes(), raw=True))
