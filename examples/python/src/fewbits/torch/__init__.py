"""Optimizers and a rounding function for PyTorch, whose results do not depend on how a tensor is sharded."""

from ._optimizers import Adam, AdamW
from ._rounding import draws, fp32_to_bf16_sr, get_state, make_key, manual_seed, set_state

__all__ = ["Adam", "AdamW", "draws", "fp32_to_bf16_sr", "get_state", "make_key", "manual_seed", "set_state"]
