"""A program written against what version 0.3 adds. It is frozen: if it stops passing, mend the package."""

import fewbits as fb
import numpy as np

# Under this factor, every step makes up for all the errors so far.
w, factor = np.array([[0.25] * 31 + [-8]], np.float32), np.ones((32, 32), np.float32)
codes = fb.quantize_compensated(w, "int8", fb.per_tensor(1.0), factor)
assert codes[0, :4].tolist() == [0, 0, 1, 0] and codes.sum() == 0
blocks = fb.encode_compensated(w, "q4_0", factor, np.arange(32))
assert (fb.decode(blocks) == codes).all()
