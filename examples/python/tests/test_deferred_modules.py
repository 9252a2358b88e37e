"""Deferred modules in one process: what stays with a tensor, what may happen before it is real, and the errors."""

import copy
import functools
import io

import fewbits
import pytest
import torch
from deferring import Holder, assert_same, assert_same_distribution, built, tensors_of
from fewbits.torch import deferred_init, is_deferred, is_random, materialize_module, materialize_tensor
from torch import nn
from torch.nn.utils import parametrizations


class Tied(nn.Module):
    def __init__(self, order=("embedding", "middle", "norm")):
        super().__init__()
        layers = {"embedding": nn.Embedding(11, 4, padding_idx=2), "middle": nn.Linear(4, 4), "norm": nn.LayerNorm(4)}
        for name in order:
            self.add_module(name, layers[name])
        self.head = nn.Linear(4, 11, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        return self.head(self.norm(self.middle(self.embedding(tokens))))


LAYERS = {
    "convolution": lambda: nn.ConvTranspose2d(40, 60, 3, groups=2).to(memory_format=torch.channels_last),
    "batch norm": lambda: nn.BatchNorm1d(7),
    "attention": lambda: nn.MultiheadAttention(64, 4, add_bias_kv=True, dtype=torch.float64),
    "lstm": lambda: nn.LSTM(40, 50, 2, proj_size=30),
    "bag": lambda: nn.EmbeddingBag(90, 40, padding_idx=1),
    "pretrained": lambda: nn.Embedding.from_pretrained(torch.eye(5)),
    "weight norm": lambda: parametrizations.weight_norm(nn.Linear(60, 70)),
    "older weight norm": lambda: nn.utils.weight_norm(nn.Linear(60, 70)),
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Linear(60, 70)),
    "skipped": lambda: nn.utils.skip_init(nn.LayerNorm, 5).apply(lambda layer: layer.reset_parameters()),
    "frozen": lambda: nn.Linear(60, 70).requires_grad_(False).bfloat16(),
    "dirac": lambda: Holder(lambda: nn.init.dirac_(torch.empty(6, 3, 3), groups=2)),
    "eye": lambda: Holder(lambda: nn.init.eye_(torch.empty(6, 3))),
}


@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_pytorchs_layers_are_as_if_built_eagerly(make):
    torch.manual_seed(0)
    module, eager = built(make), make()
    assert not is_deferred(module)
    ours, expected = module.state_dict(keep_vars=True), eager.state_dict(keep_vars=True)
    assert list(ours) == list(expected)
    for name, x in ours.items():
        traits = [(type(y), y.requires_grad, y.stride(), vars(y)) for y in (x, expected[name])]
        assert traits[0] == traits[1], name
        assert_same_distribution(x, expected[name], name)


def test_a_recurrent_layer_trains():
    module = built(nn.LSTM, 3, 4)
    module(torch.ones(2, 1, 3))[0].sum().backward()
    assert all(parameter.grad.any() for parameter in module.parameters())


@pytest.mark.parametrize("kind", [torch.optim.SGD, fewbits.torch.AdamW])
def test_tensors_stay_the_same_objects(kind):
    module = deferred_init(Tied)
    optimizer = kind(module.parameters(), lr=1)
    assert materialize_module(module, seed=0, device="cpu") is module
    assert module.head.weight is module.embedding.weight
    assert module.head.weight.any(1).tolist() == [row != 2 for row in range(11)]
    before = module.middle.weight.clone()
    module(torch.arange(5)).square().sum().backward()
    optimizer.step()
    assert not torch.equal(module.middle.weight, before)


def test_the_order_changes_nothing():
    expected = tensors_of(built(Tied, seed=4))
    assert_same(tensors_of(built(Tied, ("norm", "middle", "embedding"), seed=4)), expected)
    module = deferred_init(Tied)
    assert materialize_tensor(module.middle.bias, seed=4) is module.middle.bias
    materialize_module(module.head, seed=4)
    assert [is_deferred(x) for x in (module, module.embedding, *module.middle.parameters())] == [1, 0, 1, 0]
    assert_same(tensors_of(materialize_module(nn.Sequential(module), seed=4)[0]), expected)
    assert_same(tensors_of(materialize_module(module, seed=5)), expected)


def test_it_says_what_is_random():
    module = deferred_init(Tied)
    weight = module.embedding.weight
    asked = weight, weight[1], weight[2], module.norm.weight, module.norm.weight * weight[0], torch.randn(2)
    assert list(map(is_random, asked)) == [True, True, False, False, True, False]
    assert is_deferred(module.norm.weight) and not is_deferred(asked[-1])
    assert not is_random(materialize_tensor(weight))
    assert not is_random(deferred_init(Holder, lambda: torch.randn(3).zero_()).x)


def test_copies_of_a_layer_start_equal_as_they_do_eagerly():
    def copies(layer):
        return nn.ModuleList(copy.deepcopy(layer) for _ in range(2))

    real = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
    for make in lambda: copies(nn.Linear(3, 3)), lambda: copies(real):
        first, second = built(make)
        assert_same(tensors_of(first), tensors_of(second))
        assert next(first.parameters()).data_ptr() != next(second.parameters()).data_ptr()
    assert_same(tensors_of(first), tensors_of(real))


def test_parts_that_were_deferred_apart_do_not_share_their_values():
    def make(layer):
        return nn.Sequential(layer(nn.Linear, 3, 3), layer(nn.Linear, 3, 3))

    expected = tensors_of(built(make, lambda kind, *sizes: kind(*sizes)))
    assert_same(tensors_of(materialize_module(make(deferred_init))), expected)
    assert_same(tensors_of(built(make, deferred_init)), expected)
    assert not torch.equal(expected["0.weight"], expected["1.weight"])
    with_new_head = materialize_module(nn.Sequential(deferred_init(Tied), deferred_init(nn.Linear, 11, 2)))
    assert_same(tensors_of(with_new_head[0]), tensors_of(built(Tied)))


def test_a_deferred_module_can_be_converted_copied_and_initialised_further():
    expected = built(Tied).bfloat16()
    module = deferred_init(Tied).to("cpu", torch.bfloat16)
    twin = copy.deepcopy(module)
    for each in module, twin:
        nn.init.normal_(each.norm.bias)
    for each in module, expected:
        each.middle.weight.data.mul_(torch.arange(4))
        each.norm.weight.data = torch.arange(4).bfloat16()
    materialize_module(module), materialize_module(twin)
    assert twin.head.weight is twin.embedding.weight
    assert_same(twin.head.weight, expected.head.weight)
    assert module.norm.bias.all() and not torch.equal(module.norm.bias, twin.norm.bias)
    expected.norm.bias.data = module.norm.bias
    assert_same(tensors_of(module), tensors_of(expected))


def test_to_empty_keeps_what_was_recorded():
    module = deferred_init(Tied).to_empty(device="cpu")
    assert_same(tensors_of(materialize_module(module)), tensors_of(built(Tied)))


def test_a_copy_that_is_drawn_again_changes_nothing_for_its_original():
    found = []
    for order in (0, 1), (1, 0):
        modules = [module := deferred_init(nn.Linear, 3, 3), copy.deepcopy(module)]
        for k in order:
            nn.init.trunc_normal_(modules[k].weight)
        found.append([materialize_module(each).weight for each in modules])
    assert_same(*found)


def test_a_real_module_stays_the_callers_own():
    real = built(Tied)
    parameters = list(real.parameters())

    def make():
        head = nn.Linear(4, 11, bias=False)
        head.weight.data = real.bfloat16().embedding.weight.data
        return nn.Sequential(real, head)

    module = built(make)
    assert list(map(id, real.parameters())) == list(map(id, parameters))
    assert (module[1].weight.data_ptr(), module[1].weight.dtype) == (real.head.weight.data_ptr(), torch.bfloat16)


def test_a_checkpoint_can_be_loaded_before_or_in_place_of_materializing():
    saved = built(Tied, seed=9).state_dict()
    module = deferred_init(Tied)
    module.load_state_dict({"middle.weight": saved["middle.weight"]}, strict=False)
    assert_same(
        materialize_module(module).state_dict(), built(Tied).state_dict() | {"middle.weight": saved["middle.weight"]}
    )
    assigned = deferred_init(Tied)
    assigned.load_state_dict(saved, assign=True)
    assert not is_deferred(assigned)
    assert_same(assigned.state_dict(), saved)


def test_a_constructor_may_load_a_file():
    file = io.BytesIO()
    torch.save(saved := built(Tied, seed=9).state_dict(), file)

    def make():
        module = Tied()
        module.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
        return module

    assert_same(built(make).state_dict(), saved)


def test_tensors_that_share_memory_still_do():
    def make():
        module = nn.Linear(4, 6)
        module.rows = nn.Parameter(module.weight[2:4])
        module.transposed = module.weight.data.t()
        return module

    module = deferred_init(make)
    materialize_tensor(module.rows)
    materialize_module(module)
    assert_same(module.weight, built(nn.Linear, 4, 6).weight)
    module.weight.data.add_(1)
    assert_same(module.rows, module.weight[2:4])
    assert_same(module.transposed, module.weight.t())


def test_sharing_survives_a_deep_copy_and_may_start_after_the_constructor():
    copied = materialize_module(copy.deepcopy(deferred_init(Holder, lambda: {"x": (x := torch.rand(4)), "y": x[2:]})))
    assert copied.y.data_ptr() == copied.x[2:].data_ptr()
    first, second = deferred_init(lambda: nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)))
    second.weight.data = first.weight.data
    assert materialize_module(first).weight.data_ptr() == materialize_module(second).weight.data_ptr()


def test_no_tensor_is_left_behind_wherever_it_is_held():
    table = functools.cache(lambda: torch.arange(3.0))

    def make():
        module, hidden = nn.Module(), torch.randn(3)
        module.plain, module.nested = torch.ones(3), {"pair": (torch.rand(3), [torch.rand(3)])}
        module.forward = lambda: hidden + table()
        return module

    module = deferred_init(make)
    assert not is_deferred(table()) and is_deferred(module)
    materialize_module(module)
    first, (second,) = module.nested["pair"]
    assert (module.plain + first + second + module()).numpy().all() and not torch.equal(first, second)
    assert vars(module).keys() == vars(make()).keys()


def test_a_parameter_keeps_its_class_attributes_hooks_and_gradient():
    class Marked(nn.Parameter):
        def __init__(self, _):
            self.mark = 7

    seen = []

    def make():
        module = nn.ParameterList([Marked(torch.ones(2))])
        module[0].register_hook(lambda gradient: gradient * 2)
        module[0].register_post_accumulate_grad_hook(lambda parameter: seen.append(parameter.grad.tolist()))
        module[0].grad = torch.ones(2)
        return module

    parameter = built(make)[0]
    parameter.sum().backward()
    assert (type(parameter), parameter.mark, seen) == (Marked, 7, [[3, 3]])


def test_a_gradient_through_the_constructor_is_refused_and_not_lost():
    def make():
        module = nn.Linear(2, 2)
        module.transposed = module.weight.t()
        return module

    with pytest.raises(fewbits.UnsupportedError, match="transposed was computed from parameters"):
        built(make).transposed.sum().backward()


def test_a_device_may_be_named_when_materializing():
    module = materialize_module(deferred_init(Tied), device="meta")
    assert all(type(x) is nn.Parameter and x.is_meta for x in module.parameters())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gets_the_bits_of_the_cpu():
    with torch.device("cuda"):
        asked_first = deferred_init(Tied)
    for module in materialize_module(asked_first), materialize_module(deferred_init(Tied), device="cuda"):
        assert_same(tensors_of(module), tensors_of(built(Tied).cuda()))


def test_a_lazy_module_is_left_for_its_first_input():
    module = built(lambda: nn.Sequential(nn.LazyLinear(3), nn.Linear(3, 2)))
    assert module(torch.ones(5)).shape == (2,)


class Inspecting(nn.Module):
    def __init__(self, inspect):
        super().__init__()
        self.block = nn.Sequential(nn.Linear(3, 3))
        inspect(self.block[0].weight.detach())


@pytest.mark.parametrize(
    ("inspect", "operation"),
    [
        (lambda x: x.std().item(), "item"),
        (lambda x: bool((x > 0).any()), "_local_scalar_dense"),
        (lambda x: x[x > 0], "aten.index"),
        (lambda x: x.nonzero(), "nonzero"),
        (lambda x: x.tolist(), "tolist"),
        (lambda x: x.numpy(), "numpy"),
        (lambda x: x.data_ptr(), "data_ptr"),
        (lambda x: x.to_sparse(), "to_sparse"),
        (lambda x, real=torch.ones(3, 3): real.copy_(x), "copy_"),  # noqa: B008  (it is to be made outside)
    ],
)
def test_what_cannot_be_recorded_names_the_tensor_and_the_operation(inspect, operation):
    with pytest.raises(fewbits.Error, match=f"{operation}.* recorded for block.0.weight of Inspecting"):
        deferred_init(Inspecting, inspect)
    assert not is_deferred(nn.Linear(1, 1))


def test_a_tensor_that_is_not_registered_goes_by_its_variable():
    def make():
        gate = torch.randn(3)
        return gate / gate.max().item()

    with pytest.raises(fewbits.Error, match="item cannot be recorded for gate"):
        deferred_init(Holder, make)


def test_a_real_tensor_cannot_be_drawn_again():
    real = nn.Linear(2, 2)
    with pytest.raises(fewbits.Error, match="uniform_.* for weight of Linear: it has memory already"):
        deferred_init(lambda: real.apply(nn.Linear.reset_parameters))


def test_a_write_through_numpy_is_refused():
    with pytest.raises(ValueError, match="read-only"):
        deferred_init(Holder, lambda: torch.zeros(3).numpy().fill(1))


@pytest.mark.parametrize(
    "finish", [lambda x: x, lambda x: x[:3].zero_(), lambda x: x[:, ::2].fill_(1), lambda x: x.add_(1), torch.triu]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_nothing_is_left_uninitialised(finish, dtype):
    module = deferred_init(
        Holder, lambda: {"a": torch.rand(2), "b": torch.empty(4, 4, dtype=dtype), "c": torch.ones(1)}
    )
    finish(module.b)
    with pytest.raises(fewbits.Error, match="b cannot be materialized: it has elements from torch.empty"):
        materialize_module(module)
    assert is_deferred(module.b)
    module.b.zero_()
    assert not is_deferred(materialize_module(module)) and not module.b.any()


def test_a_module_on_the_meta_device_is_refused():
    for module in nn.Linear(2, 2, device="meta"), deferred_init(nn.Linear, 2, 2, device="meta"):
        with pytest.raises(fewbits.Error, match="weight is on the meta device"):
            materialize_module(module)


@pytest.mark.parametrize(
    "use",
    [
        lambda module: module(torch.arange(3)),
        lambda module: torch.ones(4) + module.head.weight,
        lambda module: torch.save(module.state_dict(), io.BytesIO()),
    ],
)
def test_using_a_deferred_module_says_what_to_do(use):
    with pytest.raises(fewbits.Error, match="embedding.weight.*Call materialize_module first"):
        use(deferred_init(Tied))


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module_is_refused():
    with pytest.raises(fewbits.Error, match="1 was scripted while it was deferred"):
        materialize_module(nn.Sequential(nn.ReLU(), torch.jit.script(deferred_init(nn.Linear, 2, 2))))


def test_a_write_to_a_view_from_before_materializing_is_refused():
    module = deferred_init(Tied)
    state = module.state_dict()
    materialize_module(module)
    with pytest.raises(fewbits.Error, match="norm.bias: this view was taken before"):
        state["norm.bias"].fill_(1)


def test_bad_arguments_are_refused():
    with pytest.raises(fewbits.UnsupportedError, match="must return a Module"):
        deferred_init(torch.ones, 3)
    with pytest.raises(fewbits.UnsupportedError, match="until deferred_init returns"):
        deferred_init(built, Tied)
    for function, item in (materialize_tensor, Tied()), (is_random, Tied()), (materialize_module, torch.ones(1)):
        with pytest.raises(fewbits.UnsupportedError, match="expected a"):
            function(item)
    with pytest.raises(fewbits.Error, match="seed"):
        built(Tied, seed=-1)
    with pytest.raises(fewbits.Error, match="x cannot be materialized: aten.linalg_cholesky.*positive-definite"):
        built(Holder, lambda: torch.linalg.cholesky(-torch.rand(3, 3)))
