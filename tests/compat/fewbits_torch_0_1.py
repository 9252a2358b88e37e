"""A program written against fewbits_torch 0.1. It is frozen: if it stops passing, mend the package."""

import fewbits_torch
import torch

# Halfway between 1 and the next bf16, so an element goes up if its draw is under 8000 in hexadecimal.
x = torch.full((4, 8), 1.00390625)
key = fewbits_torch.make_key(1, stream=2)
y = fewbits_torch.fp32_to_bf16_sr(x, key)
assert y.dtype == torch.bfloat16 and torch.equal(y > 1, fewbits_torch.draws(x.shape, key) < 0x8000)

fewbits_torch.manual_seed(1)
fewbits_torch.fp32_to_bf16_sr(x)
fewbits_torch.fp32_to_bf16_sr(x)
state = fewbits_torch.get_state()
assert state.tolist() == [1, 2] and torch.equal(fewbits_torch.fp32_to_bf16_sr(x), y)
fewbits_torch.set_state(state)
assert torch.equal(fewbits_torch.fp32_to_bf16_sr(x), y)
