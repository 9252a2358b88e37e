"""fewbits.torch.fake_quantize in one process: its values, its gradients and its noise."""

from functools import partial

import fewbits as fb
import pytest
import torch
from common import weights
from fewbits.torch import fake_quantize, fp32_to_bf16_sr, make_key
from schemes import SCHEMES, assert_same
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.functional import linear
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

BLOCKS = fb.per_block("fp32", size=32)
EACH_SCHEME = pytest.mark.parametrize("dtype, make", SCHEMES.values(), ids=SCHEMES)
INDUCTOR = pytest.param("inductor", marks=pytest.mark.slow)


def upstream(y):
    """A gradient with no zero in it."""
    return (weights(*y.shape).flip(-1).abs() + 0.5).to(y.dtype)


def with_gradients(function, *inputs):
    """The result, and each input's gradient."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    y = function(*inputs)
    return y, *torch.autograd.grad(y, inputs, upstream(y))


@EACH_SCHEME
@pytest.mark.parametrize("value_type", [torch.float32, torch.bfloat16, torch.float16])
def test_chosen_scales_give_the_librarys_values_and_the_whole_gradient(dtype, make, value_type):
    x = weights(100, 9).to(value_type).t()
    y, gradient = with_gradients(lambda x: fake_quantize(x, dtype, make()), x)
    assert_same((y, gradient), (fb.dequantize(*fb.quantize_dynamic(x, dtype, make()), value_type), upstream(y)))


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "signed_peak", "search_scales": True},
        {"qrange": (-3, 3)},
        {"stochastic": 5},
        {"stochastic": make_key(5)},
    ],
)
def test_options_are_those_of_quantize_dynamic(options):
    x = weights(8, 64)
    y = fake_quantize(x, "int4", BLOCKS, **options)
    assert_same(y, fb.dequantize(*fb.quantize_dynamic(x, "int4", BLOCKS, **options)))
    assert not torch.equal(y, fake_quantize(x, "int4", BLOCKS, stochastic=False))


@EACH_SCHEME
@pytest.mark.parametrize("arithmetic", ["reciprocal", "divide"])
@pytest.mark.parametrize("shrinking", [1, 0.4])
def test_given_scales_stop_the_gradient_of_what_the_library_clips(dtype, make, arithmetic, shrinking):
    x = weights(9, 100)
    scheme = fb.choose_qparams(shrinking * x, dtype, make())
    y, gradient = with_gradients(lambda x: fake_quantize(x, dtype, scheme, arithmetic=arithmetic), x)
    assert_same(y, fb.fake_quantize(x, dtype, scheme, arithmetic=arithmetic))
    clipped = fb.measure_quantization_error(x, dtype, scheme, arithmetic=arithmetic).clipped
    assert (gradient == 0).sum() == clipped and (clipped > 0 or shrinking == 1)
    assert_same(gradient, upstream(y) * (gradient != 0))
    assert_same(fake_quantize(x + x.sub(y) * (gradient == 0), dtype, scheme, arithmetic=arithmetic), y)  # further out


def test_given_scales_match_pytorchs_fake_quantize():
    # Quarters put elements on the ties at both ends of the range.
    x, scales = (weights(8, 64) * 16).round() / 4, torch.tensor([0.5, 0.3] * 4)
    zero_points = torch.arange(8, dtype=torch.int32) - 3
    for ours, theirs in (
        (fb.per_tensor(0.5, 1), lambda x: torch.fake_quantize_per_tensor_affine(x, 0.5, 1, -7, 6)),
        (
            fb.per_channel(scales, zero_points, axis=0),
            lambda x: torch.fake_quantize_per_channel_affine(x, scales, zero_points, 0, -7, 6),
        ),
    ):
        found = with_gradients(partial(fake_quantize, dtype="int4", scheme=ours, qrange=(-7, 6)), x)
        torch.testing.assert_close(found, with_gradients(theirs, x), rtol=0, atol=0)


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_given_scales_match_torchaos_training():
    from torchao.quantization.qat.utils import _fake_quantize_per_channel_group

    x = weights(8, 64)
    scheme = fb.choose_qparams(x / 2, "int4", fb.per_block("fp32", "int32", size=32))
    theirs = with_gradients(
        lambda x: _fake_quantize_per_channel_group(x, scheme.scales, scheme.zero_points, -8, 7, 32), x
    )
    torch.testing.assert_close(with_gradients(lambda x: fake_quantize(x, "int4", scheme), x), theirs)


def test_learned_scales_and_zero_points_match_pytorchs():
    # PyTorch rounds its zero points, so these are whole.
    scales, zero_points = torch.linspace(0.1, 0.3, 8), torch.arange(8.0) + 4
    x = weights(8, 64)

    def ours(x, scales, zero_points):
        return fake_quantize(x, "uint4", fb.per_channel(scales, zero_points, axis=0))

    def theirs(x, scales, zero_points):
        return torch._fake_quantize_learnable_per_channel_affine(x, scales, zero_points, 0, 0, 15, 1.0)

    found, expected = (with_gradients(each, x, scales, zero_points) for each in (ours, theirs))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert found[3].any()


def rounded_straight(v, lowest, highest):
    return (v + (v.round() - v).detach()).clamp(lowest - 1e-3, highest + 1e-3)


def test_learned_offsets_have_the_gradients_of_their_formula():
    def ours(x, scales, offsets):
        return fake_quantize(x, "uint4", fb.Scheme(fb.by_block(-1, 32), scales, offsets=offsets))

    def formula(x, scales, offsets):
        scales, offsets = (each.repeat_interleave(32, 1)[:, :50] for each in (scales, offsets))
        return rounded_straight((x - offsets) / scales, 0, 15) * scales + offsets

    inputs = weights(4, 50), 0.1 + weights(4, 2).abs() / 20, weights(4, 2) / 5 - 1
    torch.testing.assert_close(with_gradients(ours, *inputs), with_gradients(formula, *inputs), rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("name", ["token", "block", "code book", "nvfp4"])
@pytest.mark.parametrize("value_type", [torch.float32, torch.bfloat16])
def test_learning_a_scale_changes_no_bit_and_follows_the_rule(name, value_type):
    (dtype, make), x = SCHEMES[name], weights(4, 64).to(value_type)
    given = fb.choose_qparams(x / 2, dtype, make())
    if name == "nvfp4":
        start, scheme = torch.tensor([given.tensor_scale]), partial(fb.nvfp4, given.scales)
    else:
        start, scheme = given.scales, partial(fb.Scheme, given.by, code_book=given.code_book)
    y, of_x, of_scales = with_gradients(lambda x, learned: fake_quantize(x, dtype, scheme(learned)), x, start)
    assert_same((y, of_x), with_gradients(lambda x: fake_quantize(x, dtype, given), x))
    moved = fb.fake_quantize(x.float(), dtype, given) - x * (of_x != 0)
    expected = (upstream(y) * moved).view(start.numel(), -1).sum(1).view_as(start) / start
    torch.testing.assert_close(of_scales, expected, rtol=1e-4, atol=1e-3)


def test_a_group_with_a_scale_of_zero_can_learn():
    def call(x, scales):
        return fake_quantize(x, "int4", fb.per_token(scales), allow_zero_scales=True)

    y, of_x, of_scales = with_gradients(call, torch.zeros(2, 8), torch.zeros(2))
    assert_same((y, of_x, of_scales), (torch.zeros(2, 8), upstream(y), torch.zeros(2)))


def test_given_scales_may_change_before_the_backward_pass():
    x, scales = weights(4, 64).requires_grad_(), torch.full((4,), 0.1)
    y = fake_quantize(x, "int4", fb.per_token(scales))
    scales.mul_(100)
    y.sum().backward()
    assert torch.equal(x.grad != 0, (x > -0.85) & (x < 0.75))


def test_autocast_and_modes_without_gradients_change_nothing():
    w = weights(8, 64).requires_grad_()
    for scheme in BLOCKS, fb.per_tensor(0.1):
        expected = with_gradients(lambda w: fake_quantize(w, "int4", scheme), w)  # noqa: B023
        with torch.autocast("cpu"):
            assert_same(with_gradients(lambda w: fake_quantize(w, "int4", scheme), w), expected)  # noqa: B023
        for mode in torch.no_grad, torch.inference_mode:
            with mode():
                y = fake_quantize(w, "int4", scheme)
            assert not y.requires_grad and torch.equal(y, expected[0])


def test_a_result_stays_on_its_device():
    assert fake_quantize(torch.empty(4, 64, device="meta"), "int4", BLOCKS).is_meta
    with FakeTensorMode():
        x, scales = torch.empty(4, 64, device="cuda", dtype=torch.bfloat16), torch.empty(4, device="cuda")
        y = fake_quantize(x, "int4", fb.per_token(scales), stochastic=True)
    assert (y.device, y.dtype, y.shape) == (x.device, x.dtype, x.shape)


@pytest.mark.parametrize(
    "words, call",
    [
        ("PyTorch tensor", lambda x: fake_quantize(x.detach().numpy(), "int4", BLOCKS)),
        ("expected a scheme", lambda x: fake_quantize(x, "int4", fb.by_token())),
        ("both given", lambda x: fake_quantize(x, "int4", fb.per_token("fp32", torch.zeros(4).char()))),
        ("code book", lambda x: fake_quantize(x, "uint4", fb.Scheme(fb.by_token(), code_book=x[0, :4].sort().values))),
        ("tensor scale", lambda x: fake_quantize(x, "e2m1", fb.nvfp4(tensor_scale=x.max()))),
        ("8-bit scales", lambda x: fake_quantize(x, "e2m1", fb.mx(x[:, :2].abs().to(torch.float8_e8m0fnu)))),
        ("no option 'out'", lambda x: fake_quantize(x, "int4", BLOCKS, out=x)),
        ("search_scales", lambda x: fake_quantize(x, "int4", fb.per_tensor(0.1), search_scales=True)),
        ("shape", lambda x: fake_quantize(x, "int4", fb.per_block(torch.ones(2, 4), size=32))),
        ("forward-mode", lambda x: torch.func.jvp(partial(fake_quantize, dtype="int4", scheme=BLOCKS), (x,), (x,))),
        ("NaN", lambda x: fake_quantize(x.log(), "int4", BLOCKS)),
    ],
)
def test_bad_arguments_are_named(words, call):
    with pytest.raises(fb.Error, match=words):
        call(weights(4, 64).requires_grad_())


def both_kinds(x, scales):
    learned = fake_quantize(x, "int4", fb.per_block(scales, size=32), stochastic=3)
    return torch.cat([fake_quantize(x, "e2m1", fb.nvfp4()), fake_quantize(x, "int8", fb.per_tensor(0.01)), learned])


@pytest.mark.parametrize("backend", ["aot_eager", INDUCTOR])
def test_it_compiles_whole_in_both_directions(backend):
    torch.compiler.reset()
    function = torch.compile(both_kinds, backend=backend, fullgraph=True, dynamic=backend == "inductor" or None)
    for rows in (4, 6) if backend == "inductor" else (4,):
        inputs = weights(rows, 96), 0.1 + weights(rows, 3).abs() / 9
        found, expected = with_gradients(function, *inputs), with_gradients(both_kinds, *inputs)
        assert_same(found[0], expected[0])
        torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("value_type", "by", "dynamic"),
    [
        (torch.float32, fb.by_block(-1, 32), False),
        (torch.bfloat16, fb.by_block(-1, 32), False),
        (torch.float32, fb.by_tile(24, 32), False),
        (torch.float32, fb.by_block(-1, 32), True),
    ],
)
def test_inductor_keeps_a_short_last_block(value_type, by, dynamic):
    def call(x, scales):
        return fake_quantize(x, "int4", fb.Scheme(by, scales))

    torch.compiler.reset()
    inputs = weights(64, 70).to(value_type), 0.1 + weights(*by.grid((64, 70))).abs() / 9
    found = with_gradients(torch.compile(call, fullgraph=True, dynamic=dynamic), *inputs)
    expected = with_gradients(call, *inputs)
    assert_same(found[:2], expected[:2])
    torch.testing.assert_close(found[2], expected[2], rtol=1e-4, atol=1e-3)


class Clipping(torch.nn.Module):
    def forward(self, x, scale=0.5):
        return fake_quantize(x, "int4", fb.per_tensor(scale))


@pytest.mark.parametrize(
    "transformed",
    [
        lambda x: torch.vmap(Clipping()),
        lambda x: torch.export.export(Clipping(), (x,)).run_decompositions().module(),
        lambda x: torch.export.export(Clipping(), (x,), strict=True).run_decompositions().module(),
        lambda x: partial(torch.compile(Clipping(), backend="aot_eager", fullgraph=True, dynamic=True), scale=0.5),
    ],
    ids=["vmap", "decomposed", "strict and decomposed", "symbolic scale"],
)
@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:There is a performance drop")
def test_no_transform_gives_a_clipped_element_a_gradient(transformed):
    x = torch.tensor([[0.2, 9.0]])
    y = transformed(x)(x.requires_grad_())
    y.sum().backward()
    assert (y.tolist(), x.grad.tolist()) == ([[0, 3.5]], [[1, 0]])


def test_one_number_keeps_its_shape():
    assert fake_quantize(torch.tensor(0.2, requires_grad=True), "int4", fb.per_token(torch.ones(1))).shape == ()


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_keeps_the_gradients(strict):
    class Both(torch.nn.Module):
        def forward(self, x, scales):
            return both_kinds(x, scales)

    inputs = weights(4, 96), (0.1 + weights(4, 3).abs() / 9).requires_grad_()
    exported = torch.export.export(Both(), inputs, strict=strict).module()
    assert_same(with_gradients(exported, *inputs), with_gradients(both_kinds, *inputs))
    with pytest.raises(fb.UnsupportedError, match="when fake_quantize was traced"):
        with_gradients(torch.export.export(Both(), (inputs[0], inputs[1].detach())).module(), *inputs)


@pytest.mark.parametrize("name", [name for name in SCHEMES if name not in ("code book", "nvfp4 under a given scale")])
def test_stochastic_rounding_is_unbiased_even_at_the_ends_of_the_range(name):
    (dtype, make), x, calls = SCHEMES[name], weights(12, 64), 40
    torch.manual_seed(0)
    ys = torch.cat(
        [fake_quantize(x.repeat(100, 1), dtype, make(), stochastic=True).view(-1, 12, 64) for _ in range(calls)]
    )
    gaps = ys.amax(0) - ys.amin(0)
    # Six standard errors. An element that never moved must be within a rare draw's share of its step.
    limit = torch.where(gaps > 0, 3 * gaps / len(ys) ** 0.5, 10 * gaps.max() / len(ys))
    assert ((ys.double().mean(0) - x).abs() <= limit).all()
    assert not ((fake_quantize(x, dtype, make()) - x).abs() <= limit).all()


def test_a_16_bit_result_is_the_fp32_one_rounded_to_nearest():
    x = weights(8, 64).bfloat16()
    narrow, wide = (fake_quantize(each, "int8", BLOCKS, stochastic=1) for each in (x, x.float()))
    assert_same(narrow, wide.bfloat16())


def test_noise_is_new_on_every_call_and_follows_pytorchs_seed():
    x, results = weights(8, 64), []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        results.append([fake_quantize(x, "int4", BLOCKS, stochastic=True) for _ in range(2)])
    assert_same(results[0], results[1])
    assert not torch.equal(*results[0]) and not torch.equal(results[0][0], results[2][0])


def layer(x, w):
    """Its input's gradient is the rounded weight, so it shows what the backward pass saw. Two calls must not merge."""
    first, second = (fake_quantize(w, "int4", BLOCKS, stochastic=True) for _ in range(2))
    return linear(x, torch.cat([first, second]))


def selective(*saved):
    return partial(checkpoint, use_reentrant=False, context_fn=partial(create_selective_checkpoint_contexts, [*saved]))


CHECKPOINTS = {
    "reentrant": partial(checkpoint, use_reentrant=True),
    "not reentrant": partial(checkpoint, use_reentrant=False),
    "nested": lambda f, *x: checkpoint(lambda *x: checkpoint(f, *x, use_reentrant=False), *x, use_reentrant=False),
    "nested, reentrant": lambda f, *x: checkpoint(
        lambda *x: checkpoint(f, *x, use_reentrant=True), *x, use_reentrant=True
    ),
    "saving products": selective(torch.ops.aten.mm.default),
    "saving the rounding": selective(torch.ops.fewbits.fake_quantize_straight_through.default),
}


def assert_backward_sees_the_forward_noise(function):
    """Returns the rounded weights of two steps."""
    torch.manual_seed(3)
    x, w = torch.eye(64, requires_grad=True), weights(32, 64).requires_grad_()
    steps = [function(x, w) for _ in range(2)]
    for y in steps:
        x.grad = None
        y.backward(torch.eye(64))
        assert torch.equal(x.grad, y.t()) and not torch.equal(y[:, :32], y[:, 32:])
    assert not torch.equal(*steps)
    return steps


@pytest.mark.parametrize("run", CHECKPOINTS.values(), ids=CHECKPOINTS)
def test_checkpointing_recomputes_the_same_bits(run):
    assert_same(
        assert_backward_sees_the_forward_noise(partial(run, layer)), assert_backward_sees_the_forward_noise(layer)
    )


@pytest.mark.parametrize("backend", ["aot_eager", INDUCTOR])
@pytest.mark.parametrize("name, is_inside", [("not reentrant", True), ("saving products", True), ("reentrant", False)])
def test_compiled_checkpointing_recomputes_the_same_bits(backend, name, is_inside):
    torch.compiler.reset()
    compile_whole, run = partial(torch.compile, backend=backend, fullgraph=True), CHECKPOINTS[name]
    function = compile_whole(lambda x, w: run(layer, x, w)) if is_inside else partial(run, compile_whole(layer))
    assert_backward_sees_the_forward_noise(function)


@pytest.mark.parametrize(
    "recomputed",
    [
        CHECKPOINTS["reentrant"],
        CHECKPOINTS["not reentrant"],
        torch.compile(lambda f, x: checkpoint(f, x, use_reentrant=False), backend="aot_eager", fullgraph=True),
    ],
)
def test_bf16_rounding_refuses_to_be_recomputed_with_other_noise(recomputed):
    def run(key):
        x, w = torch.eye(64, requires_grad=True), weights(64, 64)
        y = recomputed(lambda x: linear(x, fp32_to_bf16_sr(w, key).float()), x)
        y.backward(torch.eye(64))
        return torch.equal(x.grad, y.t())

    assert run(make_key(1))
    with pytest.raises(fb.UnsupportedError, match="checkpointing"):
        run(None)


def test_bf16_rounding_needs_no_key_in_a_hook_of_the_backward_pass():
    w, rounded = weights(4).requires_grad_(), []
    w.register_post_accumulate_grad_hook(lambda w: rounded.append(fp32_to_bf16_sr(w.grad)))
    w.sum().backward()
    assert rounded[0].tolist() == [1] * 4
