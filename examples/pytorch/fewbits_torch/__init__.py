"""The stochastic rounding of `fewbits.torch`, under the name of its own package. Both share one state."""

from fewbits.torch import draws, fp32_to_bf16_sr, get_state, make_key, manual_seed, set_state

__all__ = ["draws", "fp32_to_bf16_sr", "get_state", "make_key", "manual_seed", "set_state"]
