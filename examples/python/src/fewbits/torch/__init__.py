"""Optimizers and a rounding function for PyTorch, whose results do not depend on how a tensor is sharded."""

from .. import _recording  # noqa: F401  (registers the operator that saved traces call)
from ._optimizers import Adam, AdamW
from ._rounding import draws, fp32_to_bf16_sr, get_state, make_key, manual_seed, save_noise_with, set_state
from ._stochastic_optimizer import StochasticOptimizer

__all__ = [
    "Adam",
    "AdamW",
    "StochasticOptimizer",
    "draws",
    "fp32_to_bf16_sr",
    "get_state",
    "make_key",
    "manual_seed",
    "save_noise_with",
    "set_state",
]
