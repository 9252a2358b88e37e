"""`fewbits.torch.AdamW` over the kernels, against the same on the CPU."""

import copy

import fewbits
import pytest
import torch
from device import DEVICE, assert_same, captured, kernels, moved, needs_gpu, never_waiting, noting_plans
from fewbits.torch import Adam, AdamW, fp32_to_bf16_sr, make_key
from meshes import LINE, SHAPE, spawn
from samples import channels_last, ordinary
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import Shard, distribute_tensor

SHAPES = (5, 72), (7,), (), (0, 3)
LARGE = (16, 264)  # enough for 8-bit moments


class Twins:
    """An optimizer on the CPU, and one on the device that should keep in step with it."""

    def __init__(self, shapes=SHAPES, kind=AdamW, dtype=torch.bfloat16, place=torch.clone, lr=2**-7, **settings):
        values = [place(ordinary(shape, k).to(dtype)) for k, shape in enumerate(shapes)]
        self.found = [torch.nn.Parameter(moved(x)) for x in values]
        self.expected = [torch.nn.Parameter(x) for x in values]
        self.on_cpu, self.on_device = kind(self.expected, float(lr), **settings), kind(self.found, lr, **settings)
        self.seed = 100

    def set_gradients(self, in_place=False):
        self.seed += 1
        for ours, theirs in zip(self.found, self.expected, strict=True):
            theirs.grad = ordinary(theirs.shape, self.seed).to(theirs.dtype)
            ours.grad = ours.grad.copy_(theirs.grad) if in_place else moved(theirs.grad)

    def step_device(self, **options):
        with kernels():
            self.on_device.step(**options)

    def train(self, steps=1, in_place=False):
        for _ in range(steps):
            self.set_gradients(in_place)
            self.on_cpu.step()
            with noting_plans() as plans:
                self.step_device()
            assert plans
            self.check()
        return self

    def check(self):
        assert_same(self.found, self.expected)
        for ours, theirs in zip(self.found, self.expected, strict=True):
            found, expected = self.on_device.state[ours], self.on_cpu.state[theirs]
            assert found.keys() == expected.keys() and int(found["step"]) == int(expected["step"])
            assert found["step"].device == DEVICE
            assert_same(*([state[key] for key in state.keys() - {"step", "stream"}] for state in (found, expected)))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"kind": Adam, "dtype": torch.float16, "weight_decay": 0.1, "maximize": True, "seed": 2**64 - 1},
        {"shapes": [(2, 33, 2, 2)], "place": channels_last, "generator": "ars7"},
        {"shapes": [LARGE, (7,)], "moment_bits": 8},
        {"shapes": [(8, 64, 3, 3)], "place": channels_last, "moment_bits": 8},
    ],
    ids=["bf16", "f16", "channels last", "8 bits", "8 bits, channels last"],
)
def test_training_gives_the_cpus_bits(settings):
    Twins(**settings).train(2)


def test_a_state_resumes_on_the_other_device():
    twins = Twins().train(2)
    saved = [copy.deepcopy(optimizer.state_dict()) for optimizer in (twins.on_cpu, twins.on_device)]
    with kernels():
        twins.on_device.load_state_dict(saved[0])
    twins.on_cpu.load_state_dict(saved[1])
    twins.train()


def test_a_steady_step_reads_nothing_from_the_device():
    lr, factor = torch.tensor(2**-7, device=DEVICE), torch.tensor(0.25, device=DEVICE)
    twins = Twins(lr=lr).train()
    lr.fill_(2**-3)
    twins.on_cpu.param_groups[0]["lr"] = 2**-3
    twins.set_gradients()
    twins.on_cpu.step(gradient_factor=0.25)
    with never_waiting():
        twins.step_device(gradient_factor=factor)
    twins.check()


def test_the_scaler_skips_on_the_device():
    twins = Twins([(64,)], dtype=torch.float32)
    scalers = [torch.amp.GradScaler(device, init_scale=3.0) for device in ("cpu", DEVICE.type)]
    for scaler, (parameter,) in zip(scalers, (twins.expected, twins.found), strict=True):
        scaler.scale(parameter.sum())
    for step, overflows in enumerate((False, True, False)):
        twins.set_gradients()
        for (parameter,) in (twins.expected, twins.found) if overflows else ():
            parameter.grad[5] = float("inf")
        scalers[0].step(twins.on_cpu)
        with kernels(), never_waiting() if step else kernels():
            scalers[1].step(twins.on_device)
        for scaler in scalers:
            scaler.update()
        twins.check()
    assert twins.on_device.state[twins.found[0]]["step"] == 2


def test_many_parameters_take_few_launches():
    twins = Twins([(8,)] * 100).train()
    with noting_plans(runs=False) as plans:
        twins.step_device()
    assert sum(len(plan.launches) for plan in plans) == 5


@pytest.mark.parametrize("settings", [{}, {"shapes": [LARGE], "moment_bits": 8}], ids=["bf16", "8 bits"])
def test_graphs_replay_new_steps_with_others_between(settings):
    lr = torch.tensor(2**-7, device=DEVICE)
    twins = Twins(lr=lr, **settings).train()
    whole, halved = (captured(lambda factor=factor: twins.step_device(gradient_factor=factor)) for factor in (1, 0.5))
    twins.check()
    for replay, factor in (whole, 1), (halved, 0.5), (twins.step_device, 1), (whole, 1):
        lr *= 1.5
        twins.on_cpu.param_groups[0]["lr"] = lr.item()
        twins.set_gradients(in_place=True)
        twins.on_cpu.step(gradient_factor=factor)
        replay()
        twins.check()


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_graph_cannot_take_the_first_step():
    twins = Twins()
    twins.set_gradients()
    with pytest.raises(fewbits.UnsupportedError, match="graph"):
        captured(twins.step_device)
    twins.train()


@needs_gpu
@pytest.mark.parametrize("bits", [16, 8])
def test_a_large_step_on_a_side_stream_makes_no_temporaries(bits):
    with torch.cuda.stream(torch.cuda.Stream()):
        twins = Twins([(4099, 4096), (1001, 1001)], moment_bits=bits).train()
        twins.set_gradients()
        torch.cuda.reset_peak_memory_stats()
        twins.step_device()
        assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 2**16
        twins.on_cpu.step()
        twins.check()


@needs_gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_the_tensors_device_need_not_be_current():
    with torch.cuda.device(1):
        Twins().train(2)


def check_on_mesh(mesh, placements, shape, **settings):
    def placed(x):
        return distribute_tensor(x.to(mesh.device_type), mesh, placements, src_data_rank=None)

    x = ordinary(shape, 0)
    whole, sharded = torch.nn.Parameter(x.bfloat16()), torch.nn.Parameter(placed(x.bfloat16()))
    whole.grad = ordinary(shape, 1).bfloat16()
    sharded.grad = placed(whole.grad)
    AdamW([whole], 0.1, **settings).step()
    with kernels(), noting_plans() as plans:
        AdamW([sharded], 0.1, **settings).step()
        rounded = fp32_to_bf16_sr(placed(x), make_key(3))
    assert {"step_parts", "round_tiles"} == {plan.launches[-1].kernel.__name__ for plan in plans}
    expected = placed(whole.detach()), placed(fp32_to_bf16_sr(x, make_key(3)))
    assert_same([sharded.to_local(), rounded.to_local()], [each.to_local() for each in expected])


def run_rank(ranks):
    if DEVICE.type == "cuda":
        torch.cuda.set_device(DEVICE)
    # `init_device_mesh` would take NCCL, which refuses two ranks on one GPU.
    mesh = DeviceMesh.from_group(torch.distributed.group.WORLD, DEVICE.type)
    for placements in LINE:
        check_on_mesh(mesh, placements, SHAPE)
    for dimension in 0, 1:
        check_on_mesh(mesh, [Shard(dimension)], (9, 512), moment_bits=8)


def test_shards_on_two_ranks_get_the_bits_of_the_whole(tmp_path):
    spawn(run_rank, 2, tmp_path)
