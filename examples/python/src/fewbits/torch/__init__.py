"""Optimizers, rounding, quantizing and initialising for PyTorch, whose results do not depend on the sharding."""

from .. import _operators, _recording  # noqa: F401  (they register the operators that saved traces call)
from ._deferred import deferred_init, is_deferred, is_random, materialize_module, materialize_tensor
from ._fake_quantize import fake_quantize
from ._optimizers import Adam, AdamW
from ._rounding import draws, fp32_to_bf16_sr, get_state, make_key, manual_seed, save_noise_with, set_state
from ._stochastic_optimizer import StochasticOptimizer

__all__ = [
    "Adam",
    "AdamW",
    "StochasticOptimizer",
    "deferred_init",
    "draws",
    "fake_quantize",
    "fp32_to_bf16_sr",
    "get_state",
    "is_deferred",
    "is_random",
    "make_key",
    "manual_seed",
    "materialize_module",
    "materialize_tensor",
    "save_noise_with",
    "set_state",
]
