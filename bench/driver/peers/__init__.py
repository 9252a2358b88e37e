"""The peers. Each Python module here has PEERS, from a name to the function that prepares its call."""

import importlib
import importlib.metadata
import re
import shutil
import subprocess

from ..native import Harness
from ..results import HAND_LOOP
from ..workload import Prepare

AVX2_ONLY = {
    "FEWBITS_BENCH_AVX2_ONLY": "1",  # read by our adapters for XNNPACK and NumKong
    "ATEN_CPU_CAPABILITY": "avx2",
    "DNNL_MAX_CPU_ISA": "AVX2",
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
WITHOUT_ISA_CAP = ("ONNX Runtime", "pi-quant")

# A peer's module (built by CMake) and Debian package.
NATIVE = {
    HAND_LOOP: ("hand_{}", None),
    "plain loop": ("loops_{}", None),
    "Eigen": ("loops_{}", "libeigen3-dev"),
    "Random123 loop": ("loops_{}", "librandom123-dev"),
    "XNNPACK": ("library_xnnpack", "libxnnpack-dev"),
    "oneDNN": ("library_onednn", "libdnnl-dev"),
}
# A peer's module here, and its distribution. Without one, the module has a VERSION.
PYTHON = {
    "PyTorch": ("pytorch", "torch"),
    "torchao": ("torch_ao", "torchao"),
    "ONNX Runtime": ("onnx_runtime", "onnxruntime"),
    "NumPy": ("num_py", "numpy"),
    "ml_dtypes": ("mldtypes", "ml_dtypes"),
    "NumKong": ("num_kong", "numkong"),
    "pi-quant": ("pi_quant", "pypiquant"),
    "ggml": ("ggml", None),
}


def debian_version(package: str | None) -> str:
    if package is None or shutil.which("dpkg-query") is None:
        return "built here"
    found = subprocess.run(["dpkg-query", "-W", "-f", "${Version}", package], capture_output=True, text=True)
    return found.stdout or "built here"


def load(
    harness: Harness, pattern: str | None, architecture: str, avx2_only: bool
) -> tuple[dict[str, Prepare], dict[str, str]]:
    """Loads the peers that match. Returns the Python ones, and each peer's version or why it is absent."""
    loaded: dict[str, Prepare] = {}
    states = {}
    for name in [*NATIVE, *PYTHON]:
        if pattern is None or not re.search(pattern, name, re.IGNORECASE):
            continue
        try:
            if avx2_only and name in WITHOUT_ISA_CAP:
                states[name] = "left out: cannot be limited to AVX2"
            elif name in NATIVE:
                module, package = NATIVE[name]
                harness.load(module.format(architecture))
                states[name] = debian_version(package) if name in harness.names("peers") else "missing"
            else:
                module, distribution = PYTHON[name]
                adapter = importlib.import_module(f"{__name__}.{module}")
                states[name] = importlib.metadata.version(distribution) if distribution else adapter.VERSION
                loaded.update(adapter.PEERS)
        except (ImportError, OSError):
            states[name] = "missing"
    return loaded, states
