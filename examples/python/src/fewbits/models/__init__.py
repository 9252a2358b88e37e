"""The jobs of the command `fewbits`, as calls. Only checking a folder and running a model import PyTorch."""

from ._evaluation import Evaluation
from ._measure import evaluate, importance, load
from ._options import Options, UsageError
from ._quantize import compare, quantize
from ._report import Outcome, Report

__all__ = [
    "Evaluation",
    "Options",
    "Outcome",
    "Report",
    "UsageError",
    "compare",
    "evaluate",
    "importance",
    "load",
    "quantize",
]
