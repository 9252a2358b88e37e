"""Against torchao's stochastic rounding and its Adam step."""

from unittest import mock

import ml_dtypes as ml
import numpy as np
import pytest
import torch
import torchao
from torch_bridge import array, tensor
from torchao.optim.adam import single_param_adam
from torchao.optim.quant_utils import _fp32_to_bf16_sr

PEER = f"torchao {torchao.__version__}"


def test_stochastic_rounding_given_our_draws(fb, inputs, same):
    for shape in inputs.shapes():
        x = inputs.floats(shape, np.float32, ml.bfloat16)
        x[np.isnan(x)] = 0
        seed, stream = (int(number) for number in inputs.rng.integers(2**64, size=2, dtype=np.uint64))
        with mock.patch("torch.randint", return_value=tensor(fb.draws(shape, seed, stream), np.int32)):
            theirs = _fp32_to_bf16_sr(tensor(x))
        same(fb.round_stochastically(x, seed, stream), array(theirs), x)


def exact_sqrt(x):
    return torch.from_numpy(np.asarray(np.sqrt(x.numpy())))


def has_exact_power(beta, step):
    return (beta ** torch.tensor(float(step))).item() == np.float32(float(np.float32(beta)) ** step)


@pytest.mark.parametrize("decoupled", [False, True], ids=["adam", "adamw"])
@pytest.mark.parametrize("state", [np.float32, ml.bfloat16])
def test_adam_step(fb, inputs, same, state, decoupled):
    """PyTorch's sqrt and pow are not correctly rounded: the first is replaced, and steps where the second errs pass."""
    for shape in inputs.shapes():
        step = int(2 ** inputs.rng.uniform(0, 12))
        betas = inputs.pick(((0.9, 0.999), (0.9, 0.95), (0.3, 0.99)))
        lr, eps, decay = inputs.pick((1e-3, 0.05)), inputs.pick((1e-8, 1e-5)), inputs.pick((0, 0.01, 0.1))
        if not all(has_exact_power(beta, step) for beta in betas):
            continue
        parameter = (inputs.normal(shape) * 0.02).astype(ml.bfloat16)
        gradient, mean = ((inputs.normal(shape) * inputs.magnitudes(shape, -20, 0)).astype(state) for _ in range(2))
        variance = inputs.magnitudes(shape, -40, 0).astype(state)
        p, m, v = tensor(parameter), tensor(mean), tensor(variance)
        with mock.patch.object(torch.Tensor, "sqrt", exact_sqrt):
            schedule = torch.tensor(lr), *betas, decay, eps
            single_param_adam(p, tensor(gradient), torch.tensor(float(step)), m, v, None, *schedule, decoupled, False)
        ours = fb.adam_step(gradient, [parameter, mean, variance], decoupled, (lr, *betas, eps, decay), step)
        for our_result, their_result in zip(ours, (p, m, v), strict=True):
            same(our_result, array(their_result), gradient)
