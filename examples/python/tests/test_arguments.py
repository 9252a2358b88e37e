"""How tensors and threads are taken, and what errors say."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
from importlib.metadata import version

import fewbits as fb
import ml_dtypes as ml
import numpy as np
import pytest
import torch

X = np.linspace(-1, 1, 64, dtype=np.float32)


def test_numpy_users_need_no_pytorch():
    program = "import fewbits, numpy, sys; fewbits.convert(numpy.ones(3), 'f16'); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
    assert fb.__version__ == version("fewbits")


def test_nothing_is_copied():
    x, out = np.ones((1024, 1024), np.float32).T, np.zeros((1024, 1024), ml.bfloat16)
    tracemalloc.start()
    fb.convert(x, out=out[::-1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 and (out == 1).all()


def test_pytorch_tensors_give_pytorch_tensors():
    x = torch.from_numpy(X).view(2, 32).requires_grad_()
    for dtype in (torch.bfloat16, torch.float8_e4m3fn):
        assert torch.equal(fb.convert(x.t(), dtype).float(), x.detach().t().to(dtype).float())
    codes, scheme = fb.quantize_dynamic(x, "e2m1", fb.mx())
    assert codes.data.dtype == torch.uint8 and scheme.scales.dtype == torch.float8_e8m0fnu
    restored = fb.dequantize(codes.data.view(torch.float4_e2m1fn_x2), scheme, torch.float16)
    assert restored.numpy().tobytes() == fb.dequantize(*fb.quantize_dynamic(X, "e2m1", fb.mx()), "f16").tobytes()
    assert fb.convert(x, "e2m3fn").unpack().tobytes() == X.astype(ml.float6_e2m3fn).tobytes()
    assert fb.convert(torch.empty(0, 3), "f16").shape == (0, 3)
    with torch.inference_mode():
        assert fb.convert(torch.tensor(1.5), "f16") == 1.5


def test_autograd_sees_a_write():
    x = torch.ones(3, requires_grad=True)
    y = (x * x).sum()
    fb.add_scaled(torch.ones(3), x, 1)
    with pytest.raises(RuntimeError, match="inplace"):
        y.backward()


def test_other_threads_run_during_a_call():
    x, out = np.ones((128, 4096), np.float32), fb.Packed(np.zeros((128, 16 * 144), np.uint8), "q4_k")
    worker = threading.Thread(target=fb.encode, args=(x,), kwargs={"out": out, "threads": 1, "isa": "scalar"})
    worker.start()
    # Only a thread that runs meanwhile can find the first block written and not the last.
    saw_it_half_done = False
    while worker.is_alive():
        saw_it_half_done |= bool(out.data[0].any() and not out.data[-1].any())
    assert saw_it_half_done


def rounded(threads=None):
    return fb.convert(np.resize(X, 300_000), "bf16", stochastic=1, threads=threads).tobytes()


@pytest.mark.filterwarnings("ignore:This process")
def test_threads_change_no_bit_and_a_fork_does_not_hang():
    assert rounded(1) == rounded(3)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(rounded).get(timeout=60) == rounded(1)


FORKING_PROGRAM = """
import ctypes, multiprocessing, sys

def work():
    import fewbits, numpy
    x = numpy.linspace(-1, 1, 2**20)
    results = {fewbits.convert(x, "bf16", stochastic=1, threads=threads).tobytes() for threads in (None, 1, 2)}
    return len(results)

# The parent leaves GNU OpenMP a team of threads, which a child lacks.
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL).GOMP_parallel(ctypes.CDLL(None).getpid, None, 2, 0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    sys.exit(pool.apply_async(work).get(timeout=20) != 1)
"""


def test_a_forked_worker_may_be_the_first_to_import_the_package():
    # By its path, since conda gives LLVM's library the same name.
    library = subprocess.check_output(["g++", "-print-file-name=libgomp.so"], text=True).strip()
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-W", "ignore", "-c", FORKING_PROGRAM, library], env=environment, check=True)


def test_faults_in_the_data_have_an_index():
    with pytest.raises(fb.DataError, match=r"out of range.*\(index 2\)") as caught:
        fb.narrow(np.array([0, 1, 2**40, 2**41]))
    assert pickle.loads(pickle.dumps(caught.value)).index == 2
    with pytest.raises(fb.DataError, match=r"scale is invalid.*\(index 1\)"):
        fb.quantize(X, "int8", fb.per_block(np.array([1, np.nan]), size=32))


@pytest.mark.parametrize(
    "error, words, call",
    [
        (TypeError, "the input cannot be int64", lambda: fb.convert(np.arange(3), "bf16")),
        (TypeError, "the scales cannot be int64", lambda: fb.quantize(X, "int8", fb.per_token(np.arange(1)))),
        (TypeError, "'complex64' is none of", lambda: fb.convert(X.astype(np.complex64), "bf16")),
        (TypeError, "'>f4' is none of", lambda: fb.convert(X.astype(">f4"), "bf16")),
        (TypeError, "not list", lambda: fb.convert([1.0], "bf16")),
        (TypeError, "mask", lambda: fb.convert(np.ma.array(X), "bf16")),
        (TypeError, "on the CPU", lambda: fb.convert(torch.empty(3, device="meta"), "bf16")),
        (TypeError, "dense", lambda: fb.convert(torch.ones(3).to_sparse(), "bf16")),
        (TypeError, "whole elements", lambda: fb.convert(np.zeros(3, "f4,u1")["f0"], "bf16")),
        (TypeError, "one int4 to a byte", lambda: fb.quantize(X, None, fb.per_tensor(1), out=X.astype(ml.int4))),
        (TypeError, "cannot use stochastic", lambda: fb.convert(X, "fp64", stochastic=1)),
        (TypeError, "needs stochastic", lambda: fb.convert(X, "bf16", generator="ars7")),
        (TypeError, "needs a dtype", lambda: fb.convert(X)),
        (TypeError, "no option 'sead'", lambda: fb.convert(X, "bf16", sead=1)),
        (TypeError, "accumulate needs out", lambda: fb.measure_ranges(X, fb.by_token(), accumulate=True)),
        (TypeError, "importance is a tensor of fp32", lambda: fb.encode(X, "q4_0", importance=np.ones(64))),
        (ValueError, "'error' 'saturate'", lambda: fb.convert(X, "f16", overflow="clamp")),
        (ValueError, "2\\*\\*64", lambda: fb.convert(X, "f16", stochastic=-1)),
        (ValueError, "out holds f16", lambda: fb.convert(X, "bf16", out=X.astype(np.float16))),
        (ValueError, "read-only", lambda: fb.convert(X, out=np.frombuffer(bytes(128), np.float16))),
        (ValueError, "differ in shape", lambda: fb.convert(X, out=np.empty(63, np.float16))),
        (ValueError, "axis is outside", lambda: fb.choose_qparams(X, "int8", fb.per_channel(axis=1))),
        (ValueError, "block size", lambda: fb.choose_qparams(X, "int8", fb.per_block(size=0))),
        (ValueError, "not an array", lambda: fb.quantize(X, "int8", fb.per_token())),
        (ValueError, "tensor_scale", lambda: fb.quantize(X, "e2m1", fb.nvfp4(np.ones(4, ml.float8_e4m3fn)))),
        (ValueError, "multiple of 256", lambda: fb.encode(X, "q4_k")),
        (ValueError, "takes 18 bytes, not 20", lambda: fb.Packed(np.zeros(20, np.uint8), "q4_0")),
        (
            ValueError,
            "takes 0 bytes|negative",
            lambda: fb.convert(fb.Packed(np.zeros(2, np.uint8), "e2m1", (-2, -2)), "f16"),
        ),
    ],
)
def test_errors_name_the_cause(error, words, call):
    with pytest.raises(error, match=words):
        call()
