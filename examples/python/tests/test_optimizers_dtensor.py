"""AdamW on DTensors, over gloo between local processes."""

from unittest import mock

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from common import assert_same_bits, on_any_device, weights
from fewbits.torch import AdamW, fp32_to_bf16_sr, make_key
from meshes import LINE, SHAPE, SQUARE, spawn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Shard, distribute_tensor


class Trainer:
    """One parameter, whole or on a mesh."""

    def __init__(self, mesh=None, placements=None):
        self.mesh, self.placements = mesh, placements
        self.module = torch.nn.ParameterList([self.placed(weights(*SHAPE).bfloat16())])
        moments = torch.bfloat16, torch.float32
        self.optimizer = AdamW(self.module.parameters(), seed=9, generator="ars7", moment_dtype=moments)

    def placed(self, x):
        return x if self.mesh is None else distribute_tensor(x, self.mesh, self.placements, src_data_rank=None)

    def train(self, steps, place=None):
        for step in steps:
            gradient = torch.randn(SHAPE, generator=torch.Generator().manual_seed(step)).bfloat16()
            self.module[0].grad = (place or self.placed)(gradient)
            self.optimizer.step()
        return self

    def check(self, steps):
        """Against one process that took every step."""
        whole = Trainer().train(range(steps)).module[0].detach()
        assert not torch.equal(whole, weights(*SHAPE).bfloat16())
        assert_same_bits(self.module[0].to_local(), self.placed(whole).to_local())

    def state(self):
        return dict(zip(("model", "optimizer"), get_state_dict(self.module, self.optimizer), strict=True))

    def resume(self, folder):
        state = self.state()
        checkpoint.load(state, checkpoint_id=folder)
        set_state_dict(
            self.module, self.optimizer, model_state_dict=state["model"], optim_state_dict=state["optimizer"]
        )
        return self


def check_both_routes(mesh, placements):
    Trainer(mesh, placements).train(range(3)).check(3)
    trainer, x, key = Trainer(mesh, placements), weights(*SHAPE), make_key(3)
    with on_any_device(), mock.patch("fewbits.torch._adam_on_any_device.PIECE", 200):
        trainer.train(range(2))
        rounded = fp32_to_bf16_sr(trainer.placed(x), key)
    trainer.check(2)
    assert_same_bits(rounded.to_local(), trainer.placed(fp32_to_bf16_sr(x, key)).to_local())


def run_rank(ranks, folder):
    line = init_device_mesh("cpu", (ranks,))
    for placements in LINE:
        check_both_routes(line, placements)

    def as_a_sum(gradient):
        return DTensor.from_local(gradient * (dist.get_rank() == 1), line, [Partial()])

    Trainer(line, [Shard(1)]).train(range(3), as_a_sum).check(3)

    whole, sharded = Trainer().train(range(2)), Trainer(line, [Shard(0)])
    sharded.module.load_state_dict({"0": sharded.placed(whole.module[0].detach())})
    sharded.optimizer.load_state_dict(whole.optimizer.state_dict())
    sharded.train(range(2, 4)).check(4)
    if ranks == 2:
        checkpoint.save(sharded.state(), checkpoint_id=folder)
        return
    square = init_device_mesh("cpu", (2, 2))
    for placements in SQUARE:
        check_both_routes(square, placements)
    Trainer(square, [Shard(1), Shard(0)]).resume(folder).train(range(4, 6)).check(6)
    check_both_routes(DeviceMesh("cpu", [1, 3]), [Shard(1)])


def test_any_mesh_gives_the_weights_of_one_process_and_resumes_on_another(tmp_path):
    for ranks in (2, 4):
        spawn(run_rank, ranks, tmp_path, tmp_path / "saved by two")
