"""What a constructor does to its tensors holds when they are materialized. Eager PyTorch is the judge."""

import copy
import math
import random
import weakref
from contextlib import contextmanager
from unittest import mock

import fewbits
import numpy as np
import pytest
import torch
from deferring import Holder, assert_same, assert_same_distribution, built, tensors_of
from fewbits.torch import deferred_init, materialize_module, materialize_tensor
from torch import nn
from torch.nn import init


def written(x, index, value):
    x[index] = value
    return x


def sinusoids(_):
    table = torch.empty(10, 8)
    angles = torch.arange(10)[:, None] * torch.exp(torch.arange(0, 8, 2) * -1.15)
    table[:, 0::2], table[:, 1::2] = angles.sin(), angles.cos()
    return table


def through_an_earlier_view(x):
    row = x[2]
    x.mul_(3)
    row.add_(1)
    return torch.stack([row, x[2], x[1]], 1)


def before_a_later_write(x):
    kept = x * 1
    x.zero_()
    return kept


def row_by_row(x):
    for k in range(1, len(x)):
        x[k] += x[k - 1]
    return x


def doubled_often(x):
    for _ in range(1500):  # deeper than Python recurses, and with 2^1500 paths
        x = (x + x) / 2
    return x


def scaled_where_masked(x):
    x[torch.arange(6) % 2 == 0] *= 2
    return x


def with_new_data(x):
    x.data = x.t() * 2
    x.data[0].zero_()
    return x


def under_bf16_default(x):
    torch.set_default_dtype(torch.bfloat16)
    try:
        return torch.arange(1001, 1009) / 7 * x.bfloat16()
    finally:
        torch.set_default_dtype(torch.float32)


def in_inference_mode(x):
    with torch.inference_mode():
        y = x.to(torch.float64).reshape(8, 6).t().contiguous()
    return y.clone()


# Each takes a random matrix of 6 by 8.
PROGRAMS = {
    "arithmetic": lambda x: (x * 0.02 + 1).clamp(0.99, 1.01) / 3 - x.abs().sqrt(),
    "in place": lambda x: x.mul_(2).add_(x.t()[:6, :1].clone(), alpha=2).neg_(),
    "kept beside a write": lambda x: x.clone().cumsum_(0) + x,
    "padding row": lambda x: written(x, 3, 0),
    "column": lambda x: written(x, (slice(None), -1), torch.arange(6.0)),
    "list of rows": lambda x: written(x, [1, 4], 7.0),
    "every other": lambda x: written(x, (slice(None), slice(None, None, 2)), 1),
    "flat range": lambda x: written(x.view(-1), slice(5, 30), 2).view(8, 6),
    "random mask": lambda x: written(x, x > 1, 0),
    "masked_fill": lambda x: x.masked_fill_(x < 0, 5).where(x > 1, -x),
    "diagonal": lambda x: x.fill_diagonal_(1),
    "transposed": lambda x: x.t().contiguous().view(4, 12)[1:, 2:9],
    "transposed in place": lambda x: x.t_().unsqueeze_(0).squeeze_(0),
    "repeated": lambda x: x[:1].expand(3, 8).repeat(2, 2) + x[:2, :4].repeat(1, 3, 4),
    "joined": lambda x: torch.cat([x[:, :3], torch.ones(6, 2, dtype=torch.int32), x.new_empty(0), x.double()], -1),
    "padded": lambda x: nn.functional.pad(x, (1, 2, 0, 3), value=4) + nn.functional.pad(x, (-1, 4, 3, 0)),
    "normalised": lambda x: x / x.norm(dim=1, keepdim=True) - x.mean(),
    "product": lambda x: x @ x.t() + torch.eye(6),
    "factored": lambda x: torch.linalg.qr(x.t()).Q,
    "sorted": lambda x: x.sort(0).indices + x.max(1, keepdim=True).indices,
    "cast": lambda x: (x.bfloat16() * 100).to(torch.int8).half(),
    "bits": lambda x: x.view(torch.int32).bitwise_and_(-65536).view(torch.float32),
    "complex": lambda x: torch.view_as_real(torch.polar(x.abs(), x).conj() * 1j).flatten(1),
    "out": lambda x: torch.mul(x, 2, out=torch.empty(6, 8)) + torch.cumsum(x, 0, out=torch.empty(1)[:0]),
    "foreach": lambda x: (torch._foreach_mul_([x[0], x[2]], 2), x)[1],
    "resized": lambda x: written(x.resize_(7, 8), 6, 1),
    "channels last": lambda x: x.view(1, 2, 3, 8).contiguous(memory_format=torch.channels_last).add_(1),
    "copied": lambda x: copy.deepcopy(x).add_(x),
    "data": lambda x: x * torch.tensor([1.0, 2]).repeat(4) + torch.from_numpy(np.eye(6, 8)) + x.new_tensor(3),
    "legacy constructor": lambda x: torch.Tensor(6, 8).copy_(x) + torch.FloatTensor([2]) * x.new([3]),
    "numbers": lambda x: x * sum(each.item() for each in torch.linspace(0, 1, 5)) * len(torch.eye(3).nonzero()),
    "tensor of tensors": lambda x: x[:, :3] * torch.tensor([torch.ones(()), torch.arange(3)[2], 3.0]),
    "numpy": lambda x: x * float(np.asarray(torch.arange(4)).sum()) * torch.arange(3).tolist()[2],
    "formatted": lambda x: x * float(f"{torch.ones(()) / 3:.2f}"),
    "branch": lambda x: x * 2 if torch.ones(2).all() and torch.equal(torch.ones(2), torch.ones(2)) else x,
    "constant part": lambda x: x * written(x.clone(), 0, 2)[0].sum().item(),
    "nothing": lambda x: x[:0] * 2,
    "one number": lambda x: x[1, 2].exp(),
    **{
        function.__name__: function
        for function in (
            sinusoids,
            through_an_earlier_view,
            before_a_later_write,
            row_by_row,
            doubled_often,
            scaled_where_masked,
            with_new_data,
            under_bf16_default,
            in_inference_mode,
        )
    },
}


def before_and_after(program, shape):
    x = torch.randn(shape)
    return {"before": x, "after": program(x.clone())}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_gives_what_it_gives_eagerly(program):
    module = built(Holder, lambda: before_and_after(program, (6, 8)))
    expected = program(module.before.clone())
    # A function such as exp may round otherwise in the scalar tail of PyTorch's loop, which we never use.
    torch.testing.assert_close(module.after, expected, rtol=2e-7, atol=0)
    assert type(module.after) is torch.Tensor


def any_view(x, choices):
    for _ in range(choices.randrange(4)):
        d = choices.randrange(x.ndim)
        start = choices.randrange(x.shape[d])
        kind = choices.choice(["slice", "slice", "step", "transpose", "flatten", "split"])
        if kind in ("slice", "step"):
            x = x[(slice(None),) * d + (slice(start, choices.randint(start + 1, x.shape[d]), 1 + (kind == "step")),)]
        elif kind == "transpose":
            x = x.transpose(d, -1)
        elif kind == "flatten":
            x = x.flatten(d)
        else:
            x = x.unflatten(d, (math.gcd(x.shape[d], choices.choice([2, 3])), -1))
    return x


def any_program(x, seed):
    choices = random.Random(seed)
    for step in range(6):
        view = any_view(x, choices)
        if choices.random() < 0.3:
            view.fill_(step)
        else:
            view.mul_(view.select(0, 0).clone() + step)
        x = choices.choice([x, x, x.transpose(0, -1).contiguous(), torch.cat([x, x * 2], -1)])
    return any_view(x, choices)


@pytest.mark.parametrize("seed", range(60))
def test_any_views_and_writes_give_the_eager_values_in_slabs_of_any_size(seed):
    module = deferred_init(Holder, lambda: before_and_after(lambda x: any_program(x, seed), (4, 6, 6)))
    with mock.patch.multiple("fewbits.torch._deferred.evaluation", SLAB=8 + 3 * seed, _is_worth_cutting=lambda _: True):
        materialize_module(module)
    assert_same(module.after, any_program(module.before.clone(), seed))


def test_any_view_of_a_draw_has_its_values():
    def views_of(x):
        return {f"{seed}": any_view(x, random.Random(seed)).contiguous().clone() for seed in range(200)}

    module = built(Holder, lambda: {"x": (x := torch.randn(4, 6, 6)), **views_of(x)})
    assert_same(tensors_of(module), {"x": module.x, **views_of(module.x)})


@pytest.mark.parametrize("function", [torch.sigmoid, torch.exp, torch.erf, nn.functional.silu, lambda x: 1.7**x])
def test_a_part_has_the_bits_of_the_whole_wherever_it_starts(function):
    module = deferred_init(Holder, lambda: function(torch.randn(1000)))
    parts = [materialize_tensor(part.clone()) for part in module.x.split(7)]
    assert_same(torch.cat(parts), materialize_tensor(module.x))


def test_a_small_constant_has_its_eager_bits():
    def make():
        return {f"{k}": torch.linspace(-k, k, 15).sigmoid() for k in range(1, 9)}

    assert_same(tensors_of(built(Holder, make)), tensors_of(Holder(make)))


@contextmanager
def watching_draws():
    """Lists the size of each draw, and how many earlier ones still had their memory then."""
    seen, earlier = [], weakref.WeakSet()

    def materialize(*arguments, out, **options):
        seen.append((out.numel(), len(earlier)))
        earlier.add(out.untyped_storage())
        return fewbits.materialize(*arguments, out=out, **options)

    with mock.patch("fewbits.torch._deferred.draws.materialize", materialize):
        yield seen


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.cat([torch.randn(20, 10), torch.rand(30, 10)]),
        lambda: torch.stack([torch.randn(50) for _ in range(10)], 1),
        lambda: nn.functional.pad(torch.randn(40, 10), (0, 0, 0, 10)),
        lambda: torch.randn(10, 50).t().bfloat16().tanh() * torch.arange(10),
        lambda: torch.randn(500).view(50, 10),
        lambda: torch.randn(25, 10).repeat(2, 1),
        lambda: written(torch.randn(50, 10), slice(5), torch.rand(5, 10)),
        lambda: written(torch.zeros(50, 10), slice(1, None, 2), torch.rand(25, 10)),
        lambda: written(torch.zeros(5, 2, 5, 10), (slice(None), 0), torch.rand(5, 5, 10)).view(50, 10),
        lambda: torch.randn(50, 10).fill_diagonal_(0),
    ],
)
def test_a_row_draws_only_itself(make):
    row = deferred_init(Holder, make).x[3].clone()
    with watching_draws() as seen:
        materialize_tensor(row)
    assert sum(size for size, _ in seen) == 10


def test_a_plain_draw_needs_no_buffer():
    part = deferred_init(Holder, lambda: written(torch.randn(8, 6), 0, 0)).x[2:, 3:].clone()
    with mock.patch("fewbits.torch._deferred.draws.materialize", wraps=fewbits.materialize) as spy:
        materialize_tensor(part)
    assert spy.call_args.kwargs["out"].data_ptr() == part.data_ptr()


def test_little_memory_is_held_beside_the_result():
    module = deferred_init(Holder, lambda: sum(torch.randn(100, 10) for _ in range(9)))
    with watching_draws() as seen, mock.patch("fewbits.torch._deferred.evaluation.SLAB", 300):
        materialize_module(module)
    assert [max(each) for each in zip(*seen, strict=True)] == [300, 0]


def test_the_number_of_threads_changes_nothing():
    def make():
        return init.orthogonal_(torch.empty(300, 300)) * torch.randn(500_000).sum()

    threads, found = torch.get_num_threads(), []
    for count in 1, 3:
        torch.set_num_threads(count)
        found.append(built(Holder, make).x)
        assert torch.get_num_threads() == count
    torch.set_num_threads(threads)
    assert_same(*found)


RANDOM = {
    "uniform_": lambda x: init.uniform_(x, -2, 3),
    "normal_": lambda x: init.normal_(x, 1, 0.5),
    "trunc_normal_": lambda x: init.trunc_normal_(x, 1, 2, -0.5, 4),
    "xavier_uniform_": lambda x: init.xavier_uniform_(x, 2),
    "xavier_normal_": init.xavier_normal_,
    "kaiming_uniform_": lambda x: init.kaiming_uniform_(x, mode="fan_out"),
    "kaiming_normal_": init.kaiming_normal_,
    "orthogonal_": lambda x: init.orthogonal_(x, 2),
    "sparse_": lambda x: init.sparse_(x, 0.3),
    "erfinv": lambda x: x.uniform_(-0.5, 1).erfinv_(),
    "rand": lambda x: torch.rand(x.shape) + torch.rand_like(x),
    "randn": lambda x: torch.randn(x.shape) - torch.randn_like(x),
    "normal": lambda x: torch.normal(2, 3, x.shape),
    "normal of tensors": lambda x: torch.normal(torch.ones_like(x), torch.rand_like(x)),
    "complex": lambda x: torch.randn(x.shape, dtype=torch.complex64).imag,
    "exponential_": lambda x: x.exponential_(2),
    "bernoulli_": lambda x: x.bernoulli_(0.2),
    "randint": lambda x: torch.randint(3, 9, x.shape),
    "randperm": lambda x: torch.randperm(x.numel())[:5000],
    "multinomial": lambda x: torch.multinomial(torch.arange(5.0), 5000, replacement=True),
    "dropout": lambda x: nn.functional.dropout(torch.ones_like(x), 0.3),
    "distribution": lambda x: torch.distributions.Gamma(2.0, 3.0).sample(x.shape),
}


@pytest.mark.parametrize("initializer", RANDOM.values(), ids=RANDOM)
def test_a_random_tensor_has_the_eager_distribution_and_follows_only_the_seed(initializer):
    def make():
        return initializer(torch.empty(400, 30))

    torch.manual_seed(0)
    expected, state = make(), torch.get_rng_state()
    ours = built(Holder, make).x
    assert_same(torch.get_rng_state(), state)
    assert_same_distribution(ours, expected)
    torch.manual_seed(1)
    assert_same(built(Holder, make).x, ours)
    assert not torch.equal(built(Holder, make, seed=2**63).x, ours)
    assert not torch.equal(built(Holder, lambda: {"y": make()}).y, ours)


def test_an_orthogonal_matrix_is_orthogonal():
    x = built(Holder, lambda: init.orthogonal_(torch.empty(20, 50))).x
    torch.testing.assert_close(x @ x.t(), torch.eye(20))


def test_the_values_are_the_librarys_for_the_tensors_name():
    def make():
        layer = nn.Linear(5, 7)
        init.normal_(layer.weight, std=0.5).data.add_(torch.rand(7, 5))
        return nn.Sequential(nn.ReLU(), layer)

    def expected(name, initializer):
        return torch.from_numpy(fewbits.materialize((7, 5), initializer, seed=3, stream=fewbits.stream_of(name)))

    sum_of_draws = expected("1.weight", fewbits.init.normal(0, 0.5)) + expected("1.weight#1", fewbits.init.uniform())
    assert_same(built(make, seed=3)[1].weight.detach(), sum_of_draws)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bits_keep_a_distributions_bounds(dtype):
    def make():
        by_erfinv = torch.empty(50_000, dtype=dtype).uniform_(-1, 1).erfinv_()  # as timm truncates
        return {
            "u": torch.rand(50_000, dtype=dtype),
            "t": init.trunc_normal_(by_erfinv.clone(), std=0.02),
            "e": by_erfinv,
        }

    module = built(Holder, make)
    assert 0.99 < module.u.max() < 1
    assert 0.07 < module.t.abs().max() < 0.12
    assert module.e.isfinite().all()


def test_a_generator_of_the_constructors_own_gives_its_eager_values():
    def make():
        generator = torch.Generator().manual_seed(5)
        return {
            "a": torch.randn(40, generator=generator),
            "b": init.trunc_normal_(torch.empty(40), generator=generator),
            "c": torch.randperm(9, generator=generator),
        }

    assert_same(tensors_of(built(Holder, make, seed=8)), tensors_of(Holder(make)))
    by_default = built(Holder, lambda: torch.randn(9, generator=torch.default_generator))
    assert_same(by_default.x, built(Holder, lambda: torch.randn(9)).x)


def test_real_data_counts_as_it_was_when_it_was_used():
    data = torch.ones(4)

    def make():
        first = data * torch.ones(4)
        data.numpy()[0] = 5
        return {"first": first, "second": data * torch.ones(4), "same": data}

    module = deferred_init(Holder, make)
    data.zero_()
    materialize_module(module)
    assert (module.first.tolist(), module.second.tolist()) == ([1, 1, 1, 1], [5, 1, 1, 1])
    assert module.same is data


class Measured(nn.Module):
    """Finds a length by running itself, which also moves the running statistics."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.Flatten())
        self.head = nn.Linear(self.features(torch.ones(2, 1, 8, 8)).shape[1], 3)


def test_a_constructor_may_run_its_layers():
    module = built(Measured)
    convolution, norm = module.features[:2]
    assert module.head.weight.shape == (3, 18) and norm.num_batches_tracked == 1
    torch.testing.assert_close(norm.running_mean, 0.1 * convolution(torch.ones(1, 1, 3, 3)).flatten())
