"""Against torchao's stochastic rounding and its Adam step."""

from unittest import mock

import ml_dtypes as ml
import numpy as np
import pytest
import torch
import torchao
from torch_adapter import array, tensor
from torchao.optim.adam import single_param_adam
from torchao.optim.quant_utils import _fp32_to_bf16_sr

PEER = f"torchao {torchao.__version__}"


def random_key(inputs):
    return tuple(int(number) for number in inputs.rng.integers(2**64, size=2, dtype=np.uint64))


def given_draws(fb, shape, key):
    return mock.patch("torch.randint", return_value=tensor(fb.draws(shape, *key), np.int32))


def test_stochastic_rounding_given_our_draws(fb, inputs, same):
    for shape in inputs.shapes():
        x = inputs.floats(shape, np.float32, ml.bfloat16)
        x[np.isnan(x)] = 0
        key = random_key(inputs)
        with given_draws(fb, shape, key):
            theirs = _fp32_to_bf16_sr(tensor(x))
        same(fb.round_stochastically(x, *key), array(theirs), x)


def exact_sqrt(x):
    return torch.from_numpy(np.asarray(np.sqrt(x.numpy())))


def has_exact_power(beta, step):
    return (beta ** torch.tensor(float(step))).item() == np.float32(float(np.float32(beta)) ** step)


def parameter_key(fb, key, step):
    """A step's key is block `step` of the tensor's stream, and the parameter takes the stream after that one."""
    seed, stream = np.ascontiguousarray(fb.draws((8 * (step + 1),), *key)[-8:]).view(np.uint64).tolist()
    return seed, (stream + 1) % 2**64


@pytest.mark.parametrize("decoupled", [False, True], ids=["adam", "adamw"])
@pytest.mark.parametrize(("state", "stochastic"), [(np.float32, False), (ml.bfloat16, False), (np.float32, True)])
def test_adam_step(fb, inputs, same, state, stochastic, decoupled):
    """PyTorch's sqrt and pow are not correctly rounded, so this replaces sqrt and avoids steps at which pow errs."""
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
        key, hyperparameters = random_key(inputs), (lr, *betas, eps, decay)
        with mock.patch.object(torch.Tensor, "sqrt", exact_sqrt), given_draws(fb, shape, parameter_key(fb, key, step)):
            settings = torch.tensor(lr), *betas, decay, eps, decoupled, stochastic
            single_param_adam(p, tensor(gradient), torch.tensor(float(step)), m, v, None, *settings)
        before = [parameter, mean, variance]
        ours = fb.adam_step(gradient, before, decoupled, hyperparameters, step, key if stochastic else None)
        for our_result, their_result in zip(ours, (p, m, v), strict=True):
            same(our_result, array(their_result), gradient)
