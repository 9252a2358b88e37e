"""Resuming a run of Transformers' Trainer, which saves only the model, the optimizer and PyTorch's own generator."""

from functools import partial
from unittest import mock

import fewbits.torch
import pytest
import torch
from common import assert_same_bits, flat

pytestmark = pytest.mark.filterwarnings("ignore")


def with_torchao(parameters):
    from torchao.optim import _AdamW

    optimizer = _AdamW(parameters, lr=1e-4, bf16_stochastic_round=True)
    fewbits.torch.save_noise_with(optimizer)
    return optimizer


def run(make_optimizer, folder, **keywords):
    """As a new process would."""
    from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

    torch.manual_seed(0)
    fewbits.torch.manual_seed(0)
    sizes = {"vocab_size": 64, "hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=1, **sizes)).bfloat16()
    passages = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(64, (48, 16))]
    arguments = TrainingArguments(folder, max_steps=6, save_steps=3, use_cpu=True, report_to=[], disable_tqdm=True)
    optimizers = make_optimizer(model.parameters()), None
    Trainer(model, arguments, train_dataset=passages, optimizers=optimizers).train(**keywords)
    return flat(model.parameters())


@pytest.mark.parametrize(
    "make_optimizer",
    [
        pytest.param(with_torchao, marks=pytest.mark.slow),
        fewbits.torch.AdamW,
        partial(fewbits.torch.AdamW, moment_bits=8),
    ],
)
def test_a_resumed_run_gives_the_same_bits(make_optimizer, tmp_path):
    with mock.patch("torchao.optim.adam._fp32_to_bf16_sr", fewbits.torch.fp32_to_bf16_sr):
        expected = run(make_optimizer, tmp_path)
        assert_same_bits(run(make_optimizer, tmp_path, resume_from_checkpoint=tmp_path / "checkpoint-3"), expected)
