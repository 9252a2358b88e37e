"""StochasticOptimizer on four processes over gloo, whose seeds differ, against one process."""

import copy
from functools import partial

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from common import assert_same_bits, flat, gradient_for, weights
from fewbits.torch import StochasticOptimizer
from meshes import LONE_STRIDED, SHAPE, SQUARE, spawn
from torch import optim
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.nn.parallel import DistributedDataParallel

SETTINGS = {optim.SGD: {"momentum": 0.9, "nesterov": True}, optim.RMSprop: {"centered": True}}
NAMED = optim.SGD, optim.Muon, optim.Adafactor
OTHERS = optim.Adadelta, optim.Adagrad, optim.Adam, optim.Adamax, optim.AdamW, optim.ASGD
OTHERS += optim.NAdam, optim.RAdam, optim.RMSprop, optim.Rprop


class Normalised(optim.SGD):
    """A subclass of an element-wise class need not be one."""

    def step(self, closure=None):
        (parameter,) = self.param_groups[0]["params"]
        parameter.grad /= parameter.grad.abs().max()
        super().step()


class Declared(optim.SGD):
    is_elementwise = True


def optimizer_for(parameters, kind, **keywords):
    return StochasticOptimizer(parameters, kind, **{"lr": 0.02, "seed": 11} | SETTINGS.get(kind, {}) | keywords)


def stepped(kind, shape, dtype, place, place_gradient=None):
    parameter = torch.nn.Parameter(place(weights(*shape).to(dtype)))
    optimizer = optimizer_for([parameter], kind)
    for step in range(2):
        parameter.grad = (place_gradient or place)(gradient_for(torch.empty(shape, dtype=dtype), step))
        optimizer.step()
    return {"parameter": parameter.detach(), **optimizer.state[parameter]}


def check_placement(kind, mesh, placements, shape=SHAPE, dtype=torch.bfloat16, place_gradient=None):
    """On each rank, so replicas agree too."""
    place = partial(distribute_tensor, device_mesh=mesh, placements=placements, src_data_rank=None)
    ours, expected = stepped(kind, shape, dtype, place, place_gradient), stepped(kind, shape, dtype, torch.clone)
    for name, value in expected.items() if mesh.get_coordinate() is not None else ():
        if torch.is_tensor(value) and value.shape == shape != () or name == "parameter":
            local = ours[name].to_local()
            assert local.untyped_storage().nbytes() < value.nbytes or local.shape == shape
            assert_same_bits(local, place(value).to_local(), value.dtype)
        else:
            torch.testing.assert_close(ours[name], value, rtol=0, atol=0)


def check_placements(line, square):
    for kind in NAMED:
        for mesh, placements in (line, [Shard(0)]), *((square, each) for each in SQUARE[:3]):
            check_placement(kind, mesh, placements)
        check_placement(kind, square, SQUARE[3], (8, 13))
        check_placement(kind, line, [Shard(0)], (1, 1))
        check_placement(kind, line, [Shard(1)], dtype=torch.float32)
    for kind in *OTHERS, Normalised:
        check_placement(kind, line, [Shard(0)])
    check_placement(optim.SGD, line, LONE_STRIDED)
    check_placement(optim.Adafactor, DeviceMesh("cpu", [1, 3]), [Shard(1)])
    for kind in optim.NAdam, optim.Adafactor:
        check_placement(kind, line, [Replicate()], ())
        check_placement(kind, line, [Shard(0)], (1,))
        check_placement(
            kind,
            line,
            [Shard(0)],
            place_gradient=lambda whole: DTensor.from_local(whole * (dist.get_rank() == 1), line, [Partial()]),
        )


def check_that_an_elementwise_step_is_local(line):
    for kind in optim.SGD, Declared:
        parameter = torch.nn.Parameter(distribute_tensor(weights(*SHAPE).bfloat16(), line, [Shard(0)]))
        parameter.grad = torch.ones_like(parameter)
        optimizer = optimizer_for([parameter], kind)
        optimizer.step()
        with CommDebugMode() as communication:
            optimizer.step()
        assert communication.get_total_counts() == 0


def network(kind):
    """Over four ranks, its first layer's shards are uneven, and the last of its second layer's is empty."""
    has_bias = kind is not optim.Muon
    module = torch.nn.Sequential(torch.nn.Linear(19, 41, has_bias), torch.nn.Linear(41, 9, has_bias))
    for k, parameter in enumerate(module.parameters()):
        parameter.data.copy_(gradient_for(parameter, 100 + k) / 4)
    return module.bfloat16()


def trained(module, optimizer, steps):
    """Every rank has the same batch, and the mean of four equal gradients is exact."""
    for step in steps:
        (module(gradient_for(torch.empty(8, 19, dtype=torch.bfloat16), step)).float() - 1).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return flat(p.full_tensor() if isinstance(p, DTensor) else p for p in module.parameters())


def run_on(mesh, kind, **keywords):
    module = network(kind) if mesh is None else fully_shard(network(kind), mesh=mesh)
    return module, optimizer_for(module.parameters(), kind, **keywords)


def state_of(run, **options):
    return dict(zip(("model", "optimizer"), get_state_dict(*run, options=StateDictOptions(**options)), strict=True))


def check_resumed(run, state, expected, **options):
    states = {"model_state_dict": state["model"], "optim_state_dict": state["optimizer"]}
    set_state_dict(*run, **states, options=StateDictOptions(**options))
    assert_same_bits(trained(*run, range(2, 4)), expected)


def check_fsdp2(kind, line, square, expected, folder):
    run = run_on(line, kind)
    state_of(run)  # which must leave no trace
    trained(*run, range(2))
    checkpoint.save(state_of(run), checkpoint_id=folder)
    whole = copy.deepcopy(state_of(run, full_state_dict=True))
    assert_same_bits(trained(*run, range(2, 4)), expected)
    for mesh in square, None:
        state = state_of(resumed := run_on(mesh, kind, seed=0))
        checkpoint.load(state, checkpoint_id=folder)
        check_resumed(resumed, state, expected)
    check_resumed(run_on(square, kind, seed=0), whole, expected, full_state_dict=True)


def check_zero(kind, expected):
    """With Muon's two parameters, two ranks have none."""

    def zero(module):
        local = partial(StochasticOptimizer, optimizer_class=kind)
        optimizer = ZeroRedundancyOptimizer(module.parameters(), local, lr=0.02, seed=11, **SETTINGS.get(kind, {}))
        return DistributedDataParallel(module), optimizer

    module, optimizer = zero(network(kind))
    trained(module, optimizer, range(2))
    optimizer.consolidate_state_dict()
    saved = [optimizer.state_dict() if dist.get_rank() == 0 else None]
    dist.broadcast_object_list(saved)
    twin, resumed = zero(copy.deepcopy(module.module))
    resumed.load_state_dict(saved[0])
    assert_same_bits(trained(twin, resumed, range(2, 4)), expected)


def run_rank(ranks, folder):
    line, square = init_device_mesh("cpu", (ranks,)), init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "fsdp"))
    check_placements(line, square)
    check_that_an_elementwise_step_is_local(line)
    for kind in NAMED:
        expected = trained(*run_on(None, kind), range(4))
        assert (expected != flat(network(kind).parameters())).float().mean() > 0.5
        check_fsdp2(kind, line, square, expected, folder / kind.__name__)
        check_zero(kind, expected)


def test_any_mesh_gives_the_weights_of_one_process_and_resumes_on_another(tmp_path):
    spawn(run_rank, 4, tmp_path, tmp_path)
