"""Real models, deferred and sharded, have the bits of one process and the distributions of an eager one."""

import itertools
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import fewbits
import pytest
import torch
import torch.distributed as dist
import transformers
from deferring import assert_same, assert_same_distribution, built, tensors_of
from fewbits.torch import deferred_init, is_deferred, is_random, materialize_module
from fewbits.torch._deferred import draws
from meshes import LINE, SHAPE, SQUARE, spawn
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing._internal.distributed.fake_pg import FakeStore

# No number of ranks divides the vocabulary.
SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = {**SIZES, "vocab_size": 131, "num_key_value_heads": 4, "pad_token_id": 70}
MODELS = {
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(**TEXT, tie_word_embeddings=True)),
    "mixtral": lambda: transformers.AutoModelForCausalLM.from_config(
        transformers.MixtralConfig(**TEXT, num_local_experts=3), dtype=torch.bfloat16
    ),
    "vit": lambda: transformers.ViTModel(transformers.ViTConfig(**SIZES, image_size=32, patch_size=4)),
    "t5": lambda: transformers.T5ForConditionalGeneration(
        transformers.T5Config(vocab_size=131, d_model=64, d_kv=16, d_ff=96, num_layers=2, num_heads=4)
    ),
    "transformer": lambda: nn.Transformer(64, 4, 2, 2, 96, batch_first=True),
}


def blocks_of(model):
    return [block for each in model.modules() if isinstance(each, nn.ModuleList) for block in each][::-1]


def with_fsdp(model, mesh, **options):
    for module in *blocks_of(model), model:
        fully_shard(module, mesh=mesh, **options)
    return model


def with_tensor_parallelism(model, mesh):
    """Splits the layers' projections by turns along their outputs and their inputs."""
    layers = {each: None for block in blocks_of(model) for each in block.modules() if isinstance(each, nn.Linear)}
    for k, layer in enumerate(layers):
        parallelize_module(layer, mesh, RowwiseParallel() if k % 2 else ColwiseParallel())
    return model


def shardings(ranks):
    line = init_device_mesh("cpu", (ranks,))
    yield lambda model: with_fsdp(model, line)
    yield lambda model: with_tensor_parallelism(model, line)
    if ranks == 4:
        square = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
        yield lambda model: with_fsdp(model, square)
        yield lambda model: with_fsdp(with_tensor_parallelism(model, square["tensor"]), square["data"])


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_each_tensor_has_the_distribution_that_eager_construction_gives(make):
    torch.manual_seed(0)
    model, eager = deferred_init(make), make()
    constant = {name for name, x in tensors_of(model).items() if not is_random(x)}
    ours, expected = tensors_of(materialize_module(model)), tensors_of(eager)
    assert list(ours) == list(expected)
    assert list(dict(model.named_parameters())) == list(dict(eager.named_parameters()))  # so the ties are the same
    for name, x in ours.items():
        assert_same_distribution(x, expected[name], name)
        assert_same(x.ne(0).any(-1), expected[name].ne(0).any(-1))  # the padding row
    assert_same({name: ours[name] for name in constant}, {name: expected[name] for name in constant})

    def twins(tensors):
        return {(a, b) for a, x in tensors.items() for b, y in tensors.items() if torch.equal(x, y)}

    assert twins(ours) == twins(expected)


def check_models(ranks, expected):
    for shard in shardings(ranks):
        for name, make in MODELS.items():
            model = materialize_module(shard(deferred_init(make)), seed=5, device="cpu")
            assert any(isinstance(x, DTensor) for x in model.parameters()) and not is_deferred(model)
            assert_same(tensors_of(model), expected[name])
    # It trains as one that was materialized first. FSDP2 must find the new shards, the padded ones too.
    shard, tokens, found = next(shardings(ranks)), torch.arange(60, 80)[None], []
    for model in materialize_module(shard(deferred_init(MODELS["llama"]))), shard(built(MODELS["llama"])):
        optimizer = torch.optim.SGD(model.parameters(), lr=1)
        for _ in range(2):
            model(tokens, labels=tokens).loss.backward()
            optimizer.step()
        found.append(tensors_of(model))
    assert_same(*found)
    assert not torch.equal(found[0]["lm_head.weight"], built(MODELS["llama"]).lm_head.weight)


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_the_bits_are_the_same_on_every_mesh(ranks, tmp_path):
    spawn(check_models, ranks, tmp_path, {name: tensors_of(built(make, seed=5)) for name, make in MODELS.items()})


MESHES = itertools.count()


@contextmanager
def as_rank(rank, *shape):
    """A mesh whose collectives carry nothing, so a right result needed none."""
    dist.init_process_group("fake", rank=rank, world_size=torch.Size(shape).numel(), store=FakeStore())
    try:
        # PyTorch's caches would take one rank's mesh for another's, if they had the same names.
        yield init_device_mesh("cpu", shape, mesh_dim_names=tuple(f"mesh{next(MESHES)}" for _ in shape))
    finally:
        dist.destroy_process_group()


def assert_holds_its_shards(model, whole):
    expected = tensors_of(whole)
    for (_, x), full in zip(model.named_parameters(remove_duplicate=False), expected.values(), strict=False):
        local = x.to_local() if isinstance(x, DTensor) else x
        if isinstance(x, DTensor):
            full = distribute_tensor(full, x.device_mesh, x.placements, src_data_rank=None).to_local()
        assert_same(local.detach().flatten(), full.flatten())
        assert local.untyped_storage().nbytes() == local.nbytes


def composite():
    weight = torch.randn(SHAPE).sigmoid() * torch.rand(SHAPE[1])
    weight[4] = 0
    weight[:, 60:70] = nn.init.orthogonal_(torch.empty(9, 10))
    return nn.ParameterList([weight])


# The last of LINE and of SQUARE is strided, which PyTorch cannot send from one rank if the pieces are uneven.
@pytest.mark.parametrize(
    ("placements", "source"),
    [*((each, None) for each in (*LINE, *SQUARE)), *((each, 0) for each in (*LINE[:-1], *SQUARE[:-1], [Partial()]))],
    ids=str,
)
def test_any_placement_is_filled_without_communication(placements, source):
    whole = built(composite)
    for rank in range(4):
        with as_rank(rank, *[(4,), (2, 2)][len(placements) - 1]) as mesh:
            model = deferred_init(composite)
            model[0] = nn.Parameter(distribute_tensor(model[0], mesh, placements, src_data_rank=source))
            assert is_deferred(model[0]) and (is_random(model[0]) or not model[0].to_local().numel())
            assert_holds_its_shards(materialize_module(model), whole)


@pytest.mark.parametrize("rank", range(4))
@pytest.mark.filterwarnings("ignore:DTensor random operators")
def test_wrappers_and_later_changes_hold_under_fsdp_with_tensor_parallelism(rank):
    def drawn_again(model):
        nn.init.normal_(model.model.layers[0].mlp.gate_proj.weight)
        return model

    def changed(model):
        model.bfloat16().to_empty(device="cpu")
        with torch.no_grad():
            model.lm_head.weight.mul_(3)
            nn.init.normal_(model.model.layers[0].mlp.up_proj.weight).exp_()
            nn.init.uniform_(model.model.layers[1].mlp.down_proj.weight)
            nn.init.trunc_normal_(model.model.norm.weight)
        return materialize_module(model)

    with as_rank(rank, 2, 2) as mesh:
        data, tensor = (mesh[name] for name in mesh.mesh_dim_names)
        model = drawn_again(with_tensor_parallelism(deferred_init(MODELS["llama"]), tensor))
        model.model.layers[1] = checkpoint_wrapper(model.model.layers[1])
        assert_holds_its_shards(changed(with_fsdp(model, data)), changed(drawn_again(deferred_init(MODELS["llama"]))))


@pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
def test_a_rank_draws_no_more_than_it_holds(make):
    with as_rank(3, 2, 2) as mesh, mock.patch.object(draws, "materialize", wraps=draws.materialize) as spy:
        data, tensor = (mesh[name] for name in mesh.mesh_dim_names)
        model = with_fsdp(with_tensor_parallelism(deferred_init(make), tensor), data)
        held = sum(x.to_local().numel() for x in model.parameters() if is_random(x))
        materialize_module(model)
    assert 0 < sum(call.kwargs["out"].numel() for call in spy.call_args_list) <= held


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_one_rank_of_64_of_a_70b_model_needs_the_memory_of_its_shards():
    program = "import initialise; cost = initialise.cost_of('deferred', 5, 64); print(cost.held, cost.peak)"
    printed = subprocess.check_output([sys.executable, "-B", "-c", program], cwd=Path(__file__).parents[1])
    held, peak = map(int, printed.split()[-2:])
    assert held == 70_553_706_496 * 2 // 64
    assert peak < 1.1 * held


def test_a_constructor_may_shard_along_any_dimension():
    def make():
        return nn.Linear(8, 6, bias=False)

    def sharded():
        return fully_shard(make(), mesh=init_device_mesh("cpu", (2,)), shard_placement_fn=lambda _: Shard(1))

    with as_rank(1, 2):
        assert_holds_its_shards(built(sharded), built(make))


def test_what_cannot_be_done_to_a_shard_is_refused():
    with as_rank(1, 2) as mesh:
        model = fully_shard(deferred_init(nn.Linear, 8, 6), mesh=mesh)
        with pytest.raises(fewbits.Error, match="weight cannot be materialized: it is a DTensor on cpu"):
            materialize_module(model, device="meta")
        with pytest.raises(fewbits.Error, match="weight.*Call materialize_module first"):
            model.weight.full_tensor()
        model.weight.detach().to_local().exponential_()
        with pytest.raises(fewbits.Error, match="weight .*exponential_.* Do that before sharding"):
            materialize_module(model)
        with pytest.raises(fewbits.Error, match="Call materialize_module first"):
            nn.parallel.DistributedDataParallel(deferred_init(nn.Linear, 8, 6))
        with pytest.raises(fewbits.Error, match="Call materialize_module first"):
            fully_shard(deferred_init(nn.Linear, 8, 6), mesh=mesh)(torch.ones(8))


def test_shared_draws_cannot_be_sharded_before_they_have_their_names():
    with as_rank(1, 2) as mesh, pytest.raises(fewbits.Error, match="layers.1.linear1.bias and encoder.layers.0"):
        deferred_init(lambda: fully_shard(MODELS["transformer"](), mesh=mesh))


def test_data_that_one_rank_has_loaded_is_not_taken_for_every_ranks():
    saved = built(nn.Linear, 8, 6, seed=3)
    with as_rank(0, 2) as mesh:
        model = deferred_init(nn.Linear, 8, 6)
        model.load_state_dict(saved.state_dict())
        with pytest.raises(fewbits.Error, match="for weight: it holds data that the other ranks may lack"):
            parallelize_module(model, mesh, ColwiseParallel())
        parallelize_module(model, mesh, ColwiseParallel(), src_data_rank=None)
        assert_holds_its_shards(materialize_module(model), saved)
