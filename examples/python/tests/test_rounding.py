"""fp32_to_bf16_sr on plain tensors, in one process."""

from unittest import mock

import fewbits.torch
import pytest
import torch
from common import assert_same_bits, model, weights
from fewbits.torch import fp32_to_bf16_sr, make_key


@pytest.mark.slow
def test_torchao_gives_our_bits_when_fed_our_draws() -> None:
    from torchao.optim.quant_utils import _fp32_to_bf16_sr

    patterns = torch.randint(-(2**31), 2**31, (1 << 22,), generator=torch.Generator().manual_seed(2))
    x = patterns.int().view(torch.float32)
    x = x[x.isfinite()]
    key = make_key(2**64 - 5, 2**63)
    with mock.patch("torch.randint", return_value=fewbits.torch.draws(x.shape, key)):
        theirs = _fp32_to_bf16_sr(x)
    assert_same_bits(fp32_to_bf16_sr(x, key), theirs)


def test_nan_stays_nan() -> None:
    x = torch.tensor([0x7F800001, 0x7FFFFFFF], dtype=torch.int32).view(torch.float32).repeat(100)
    assert fp32_to_bf16_sr(x).isnan().all()


def test_layout_does_not_change_the_result() -> None:
    x, key = weights(6, 5, 8, 9), make_key(3)
    layouts = x.permute(2, 0, 3, 1), x[1:, :, ::3], x[:, :1].expand(6, 4, 8, 9), x[0, 0, 0, 0], x[:0]
    for strided in (*layouts, x.contiguous(memory_format=torch.channels_last), x.clone().requires_grad_()):
        assert_same_bits(fp32_to_bf16_sr(strided, key), fp32_to_bf16_sr(strided.contiguous(), key))


@pytest.mark.parametrize("compiled", [pytest.param(False, id="eager"), pytest.param(True, marks=pytest.mark.slow)])
def test_each_call_takes_the_next_stream_and_can_resume(compiled: bool) -> None:
    def twice(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return fp32_to_bf16_sr(x), fp32_to_bf16_sr(x)

    run = torch.compile(twice, fullgraph=True) if compiled else twice
    x = weights(33, 70)
    fewbits.torch.manual_seed(9)
    results = list(run(x))
    saved = fewbits.torch.get_state()
    results += run(x)
    for stream, result in enumerate(results):
        assert_same_bits(result, fp32_to_bf16_sr(x, make_key(9, stream)))
    assert not torch.equal(results[0], results[1])
    fewbits.torch.set_state(saved)
    assert_same_bits(run(x)[0], results[2])


@pytest.mark.parametrize("is_hooked_first", [True, False])
def test_an_optimizers_state_can_carry_the_next_key(is_hooked_first: bool) -> None:
    optimizer, resumed = torch.optim.SGD(model()), torch.optim.SGD(model())
    fewbits.torch.save_noise_with(optimizer)
    fewbits.torch.set_state(make_key(2**64 - 1, 5))
    saved = optimizer.state_dict()
    fewbits.torch.manual_seed(0)
    if is_hooked_first:
        fewbits.torch.save_noise_with(resumed)
    resumed.load_state_dict(saved)
    if not is_hooked_first:
        fewbits.torch.save_noise_with(resumed)
    assert torch.equal(fewbits.torch.get_state(), make_key(2**64 - 1, 5))
    assert resumed.param_groups[0].keys() == optimizer.param_groups[0].keys()


@pytest.mark.slow
def test_compiles_with_symbolic_shapes() -> None:
    compiled, key = torch.compile(fp32_to_bf16_sr, fullgraph=True, dynamic=True), make_key(4)
    for shape in ((5, 33), (70, 9)):
        assert_same_bits(compiled(weights(*shape), key), fp32_to_bf16_sr(weights(*shape), key))


def test_bad_arguments_are_named() -> None:
    with pytest.raises(TypeError, match="float32"):
        fp32_to_bf16_sr(weights(3).double())
    with pytest.raises(ValueError, match="make_key"):
        fp32_to_bf16_sr(weights(3), torch.zeros(3))
    with pytest.raises(ValueError, match="rank is over 8"):
        fp32_to_bf16_sr(weights(*[1] * 9))
    with pytest.raises(ValueError, match="seed"):
        make_key(-1)
