"""Compares a variant of a kernel with the CPU's, on small tensors of its own."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import _conversion, _training
from ..._keys import signed
from ..._options import Stochastic, Within
from .._updates import Part, Settings, Update
from ._adam import Variant, plan_steps
from ._geometry import Layout
from ._rounding import plan_rounding

_KEY = Stochastic(0xFEDCBA9876543210, 0x89ABCDEF01234567)
_STEP = 1234
_HYPERPARAMETERS, _GRADIENT_FACTOR = (2**-7, 0.9, 0.999, 1e-30, 0.1), 0.3
_EDGES = 0.0, -0.0, math.inf, -math.inf, math.nan, 1e-44, 1e-39, 1e-20, 1e-7, 65504.0, 2e19, 3.3e38


def _box(layout: Layout) -> tuple[tuple[int, ...], Within]:
    """Its rows end in a short block, and it lies past 2**32 of the generator's. Odd rows start inside one of those."""
    length = 299 if layout == "strided" else 296
    return (2, 2, length), Within((2**24, 3, 2048 + length), (2**24 - 2, 1, 2048))


def _values(shape: Sequence[int], seed: int) -> Tensor:
    """Ordinary ones, except that the last row has special ones, and sizes from all of fp32's range."""
    random = np.random.default_rng(seed)
    values = random.standard_normal(shape)
    last = values.reshape(-1, shape[-1])[-1]
    last *= 2.0 ** random.integers(-150, 124, len(last))
    last[:128] = random.choice(_EDGES, 128)
    return torch.from_numpy(values).float()


def _copy_on(device: torch.device, x: Tensor, layout: Layout) -> Tensor:
    start = 1 if layout == "unaligned" else 0
    return torch.empty(start + x.numel(), dtype=x.dtype, device=device)[start:].view(x.shape).copy_(x)


def _are_same(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    pairs = zip(found, expected, strict=True)
    return all(torch.equal(x.cpu().view(torch.uint8), y.view(torch.uint8)) for x, y in pairs)


def rounding_agrees(device: torch.device, layout: Layout) -> bool:
    """With a key on the host, and with one on the device."""
    shape, within = _box(layout)
    x = _values(shape, 0)
    expected = torch.zeros_like(x, dtype=torch.bfloat16)
    source, *targets = (_copy_on(device, each, layout) for each in (x, expected, expected))
    _conversion.convert(x, out=expected, stochastic=_KEY, within=within)
    on_device = torch.tensor([signed(_KEY.seed), signed(_KEY.stream)], device=device)
    for target, key in zip(targets, (_KEY, on_device), strict=True):
        plan_rounding(source, target, key, within)[0].run()
    return _are_same(targets, [expected, expected])


def _adam_tensors(shape: Sequence[int], dtypes: Sequence[torch.dtype]) -> list[Tensor]:
    g, p, m, v = (_values(shape, seed) for seed in range(4))
    if dtypes[2] == torch.int8:
        return [g.to(dtypes[0]), p.to(dtypes[1]), *_training.quantize_moments(m, v.abs())]
    return [x.to(dtype) for x, dtype in zip((g, p, m, v.abs()), dtypes, strict=True)]


def _step_on_cpu(part: Part, variant: Variant) -> None:
    lr, beta1, beta2, eps, decay = _HYPERPARAMETERS
    noise: dict[str, Any] = {"stochastic": _KEY, "generator": variant.generator, "within": part.within}
    _training.adam_step(
        part.gradient,
        part.parameter,
        part.first,
        part.second,
        scales=part.scales,
        lr=lr,
        betas=(beta1, beta2),
        eps=eps,
        weight_decay=decay,
        decoupled=variant.is_decoupled,
        gradient_factor=_GRADIENT_FACTOR,
        step=_STEP,
        **(noise if set(variant.dtypes[1:]) != {torch.float32} else {}),
    )


def _part_of(tensors: list[Tensor], within: Within) -> Part:
    gradient, parameter, first, second, *scales = tensors
    return Part(gradient, parameter, first, second, scales[0] if scales else None, within)


def adam_agrees(device: torch.device, variant: Variant) -> bool:
    """On two parameters that share a launch, with settings of each kind."""
    shape, within = _box(variant.layout)
    expected = _adam_tensors(shape, variant.dtypes)
    copies = [[_copy_on(device, x, variant.layout) for x in expected] for _ in range(2)]
    _step_on_cpu(_part_of(expected, within), variant)

    single, double = (partial(torch.tensor, dtype=dtype, device=device) for dtype in (torch.float32, torch.float64))
    numbers = [single(_HYPERPARAMETERS[0]), double(_HYPERPARAMETERS[1]), *_HYPERPARAMETERS[2:]]
    settings = Settings(variant.is_decoupled, numbers, _GRADIENT_FACTOR, False, _KEY.seed, variant.generator)
    updates = [Update(double(_STEP - 1), _KEY.stream, [_part_of(tensors, within)]) for tensors in copies]
    plan_steps(updates, settings)[0].run()
    return all(update.counter.item() == _STEP for update in updates) and all(_are_same(x, expected) for x in copies)
