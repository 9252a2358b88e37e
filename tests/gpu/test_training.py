"""Training loops on a GPU, as a user writes them. A copy on the CPU takes the same gradients, and must keep in step."""

import copy
import io

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from device import DEVICE, assert_same, captured, needs_gpu
from fewbits.torch import AdamW, deferred_init, materialize_module
from fewbits.torch._placements import whole_of
from samples import ordinary
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.fsdp import fully_shard

pytestmark = needs_gpu

LR, STEPS = 2**-7, 20


def network(dtype=torch.bfloat16):
    return nn.Sequential(nn.Linear(256, 96), nn.LayerNorm(96), nn.GELU(), nn.Linear(96, 7)).to(dtype)


def built(dtype=torch.bfloat16, device=DEVICE):
    return materialize_module(deferred_init(network, dtype), device=device)


def batch(dtype=torch.bfloat16):
    return ordinary((64, 256), 0).to(DEVICE, dtype), torch.arange(64, device=DEVICE) % 7


def loss_of(model, inputs, labels):
    return nn.functional.cross_entropy(model(inputs).float(), labels)


def weights_of(model):
    return [whole_of(p.detach()) for p in model.parameters()]


class Shadow:
    def __init__(self, dtype=torch.bfloat16, **settings):
        self.model = built(dtype, "cpu")
        self.optimizer = AdamW(self.model.parameters(), LR, **settings)

    def follow(self, model, factor=1.0):
        for ours, theirs in zip(self.model.parameters(), model.parameters(), strict=True):
            ours.grad = whole_of(theirs.grad).cpu()
        self.optimizer.step(gradient_factor=factor)
        assert_same(weights_of(model), weights_of(self.model))


def train(model, optimizer, shadow):
    """Returns the last loss over the first."""
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        losses.append(loss_of(model, *batch()))
        losses[-1].backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        shadow.follow(model)
    return (losses[-1] / losses[0]).item()


@pytest.mark.parametrize("bits", [16, 8])
def test_a_compiled_model_learns_and_resumes(bits):
    model, shadow, file = built(), Shadow(moment_bits=bits), io.BytesIO()
    optimizer = AdamW(model.parameters(), LR, moment_bits=bits)
    assert train(torch.compile(model), optimizer, shadow) < 0.1
    torch.save(optimizer.state_dict(), file)
    for location in "cpu", None:
        resumed = copy.deepcopy(model)
        optimizer = AdamW(resumed.parameters(), moment_bits=bits)
        optimizer.load_state_dict(torch.load(io.BytesIO(file.getvalue()), location))
        train(resumed, optimizer, copy.deepcopy(shadow))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_autocast_learns_under_a_scaler_that_starts_too_high(dtype):
    model, shadow, scaler = built(dtype), Shadow(dtype), torch.amp.GradScaler(DEVICE.type, init_scale=2.0**24)
    optimizer, losses = AdamW(model.parameters(), LR), []
    for _ in range(2 * STEPS):
        optimizer.zero_grad()
        with torch.autocast(DEVICE.type, torch.float16):
            losses.append(loss_of(model, *batch(dtype)))
        scaler.scale(losses[-1]).backward()
        scaler.step(optimizer)
        if all(p.grad.isfinite().all() for p in model.parameters()):
            shadow.follow(model, 1 / scaler.get_scale())
        scaler.update()
    assert scaler.get_scale() < 2**24 and losses[-1] < 0.1 * losses[0]


def test_a_graph_replays_the_forward_pass_the_backward_pass_and_the_step():
    model, shadow, given = built(), Shadow(), batch()
    optimizer = AdamW(model.parameters(), LR)

    def step():
        optimizer.zero_grad()
        loss_of(model, *given).backward()
        optimizer.step()

    with torch.cuda.stream(torch.cuda.Stream()):  # where PyTorch wants a backward pass warmed up
        torch.cuda.synchronize()
        step()
        shadow.follow(model)
    replay = captured(step)
    for _ in range(STEPS):
        replay()
        shadow.follow(model)
    assert loss_of(model, *given) < 0.1


@pytest.fixture
def one_rank(tmp_path, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    dist.init_process_group("nccl", (tmp_path / "store").as_uri(), world_size=1, rank=0, device_id=DEVICE)
    yield
    dist.destroy_process_group()


def test_ddp_steps_from_its_buckets(one_rank):
    model = nn.parallel.DistributedDataParallel(built(), gradient_as_bucket_view=True)
    assert train(model, AdamW(model.parameters(), LR), Shadow()) < 0.1


@pytest.mark.parametrize("bits", [16, 8])
def test_a_deferred_model_learns_and_resumes_under_fsdp2(one_rank, tmp_path, bits):
    def started(seed):
        model = materialize_module(fully_shard(deferred_init(network)), seed, DEVICE)
        return model, AdamW(model.parameters(), LR, moment_bits=bits)

    def state_of(run):
        return dict(zip(("model_state_dict", "optim_state_dict"), get_state_dict(*run), strict=True))

    first, second, shadow = started(0), started(1), Shadow(moment_bits=bits)
    assert train(*first, shadow) < 0.1
    checkpoint.save(state_of(first), checkpoint_id=tmp_path / "saved")
    checkpoint.load(state := state_of(second), checkpoint_id=tmp_path / "saved")
    set_state_dict(*second, **state)
    train(*second, shadow)
