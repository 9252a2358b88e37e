"""8-bit moments on DTensors, over gloo between local processes."""

import copy
from dataclasses import replace

import pytest
import torch.distributed.checkpoint as checkpoint
from common import Run, assert_same_bits, gradient_for, on_any_device, weights
from meshes import LINE, LONE_STRIDED, SQUARE, spawn
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_optimizer_state_dict
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Shard, distribute_tensor
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.placement_types import _StridedShard

# Over four ranks nine rows leave the last one empty. Only the second and the last can be cut between blocks.
SHAPES = (9, 601), (9, 1024), (6, 100, 3, 3), (3, 5, 1024)


class Trainer(Run):
    def __init__(self, mesh=None, placements=None, shapes=SHAPES, moment_bits=8):
        self.mesh, self.placements, self.shapes = mesh, placements, shapes
        parameters = [self.placed(weights(*shape).bfloat16()) for shape in shapes]
        super().__init__(parameters=parameters, lr=0.01, seed=9, moment_bits=moment_bits)

    def placed(self, x):
        return x if self.mesh is None else distribute_tensor(x, self.mesh, self.placements, src_data_rank=None)

    def train(self, steps):
        for step in steps:
            for parameter in self.module:
                parameter.grad = self.placed(gradient_for(parameter, step))
            self.optimizer.step()
        return self

    def check(self, whole):
        for ours, expected in zip(self.module, whole.module, strict=True):
            assert_same_bits(ours.to_local(), self.placed(expected.detach()).to_local())

    def take_over(self, other):
        whole = {
            name: x.full_tensor() if isinstance(x, DTensor) else x for name, x in other.module.state_dict().items()
        }
        self.module.load_state_dict({name: self.placed(x) for name, x in whole.items()})
        self.optimizer.load_state_dict(other.optimizer.state_dict())
        return self


def check_both_routes(mesh, placements, shapes=SHAPES):
    whole = Trainer(shapes=shapes).train(range(3))
    trainer = Trainer(mesh, placements, shapes).train(range(2))
    with on_any_device():
        trainer.train([2])
    trainer.check(whole)


def collectives_in_a_step(mesh, placements, shape):
    trainer = Trainer(mesh, placements, [shape]).train([0])
    with CommDebugMode() as mode:
        trainer.optimizer.step()
    return mode.get_total_counts()


def check_changing_bits(mesh, old, new):
    """Converting depends on no mesh either."""
    whole = Trainer(moment_bits=new).take_over(Trainer(moment_bits=old).train(range(2))).train([2])
    for source in Trainer(moment_bits=old), Trainer(mesh, [Shard(0)], moment_bits=old):
        Trainer(mesh, [Shard(1)], moment_bits=new).take_over(source.train(range(2))).train([2]).check(whole)


def check_full_state_dicts(mesh, old, new):
    """PyTorch broadcasts only what the receiving optimizer has keys for."""
    source = Trainer(moment_bits=old).train(range(2))
    expected, state = Trainer(moment_bits=new).take_over(source).train([2]), source.state()["optimizer"]
    trainer, options = Trainer(mesh, [Shard(0)], moment_bits=new), StateDictOptions(full_state_dict=True)
    with pytest.raises(ValueError, match="were not read"):
        own = copy.deepcopy(state) if mesh.get_rank() == 0 else {}
        set_optimizer_state_dict(
            trainer.module, trainer.optimizer, own, options=replace(options, broadcast_from_rank0=True)
        )
    trainer = Trainer(mesh, [Shard(0)], moment_bits=new)
    trainer.module.load_state_dict({name: trainer.placed(x) for name, x in source.module.state_dict().items()})
    set_optimizer_state_dict(trainer.module, trainer.optimizer, state, options=options)
    trainer.train([2]).check(expected)


def run_rank(ranks, folder):
    line = init_device_mesh("cpu", (ranks,))
    for placements in LINE[:-1]:
        check_both_routes(line, placements)
    check_both_routes(line, [Shard(2)], SHAPES[2:])
    check_both_routes(line, [_StridedShard(0, split_factor=2)], [(19, 300)])
    with pytest.raises(TypeError, match="moment_bits=16"):
        Trainer(line, LONE_STRIDED).train([0])
    if ranks == 2:
        for placement, shape in (Shard(0), SHAPES[0]), (Shard(1), SHAPES[1]), (Shard(2), SHAPES[3]):
            assert collectives_in_a_step(line, [placement], shape) == 0
        assert collectives_in_a_step(line, [Shard(1)], SHAPES[0]) == 3
        for old, new in (8, 8), (8, 16), (16, 8):
            check_changing_bits(line, old, new)
        for old, new in (8, 16), (16, 8):
            check_full_state_dicts(line, old, new)
        checkpoint.save(Trainer(line, [Shard(1)]).train(range(2)).state(), checkpoint_id=folder)
        return
    square, whole = init_device_mesh("cpu", (2, 2)), Trainer().train(range(4))
    for placements in *SQUARE, [Shard(1), Shard(1)], [_StridedShard(1, split_factor=2), Shard(1)]:
        check_both_routes(square, placements)
    for resumed in Trainer(square, [Shard(1), Shard(0)]), Trainer(line, [Shard(0)]):
        resumed.resume(folder)
        resumed.train(range(2, 4)).check(whole)
    check_both_routes(part := DeviceMesh("cpu", [1, 3]), [Shard(1)])
    optimizer = Trainer(part, [Shard(1)]).train([0]).optimizer
    optimizer.load_state_dict(optimizer.state_dict())  # as Accelerate does


def test_any_mesh_gives_the_weights_of_one_process_and_resumes_on_another(tmp_path):
    for ranks in 2, 4:
        spawn(run_rank, ranks, tmp_path, tmp_path / "saved by two")
