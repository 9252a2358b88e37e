"""Converting, quantizing and dequantizing as PyTorch's operators: compiled whole, exported, and checked by opcheck."""

import io
import subprocess
import sys

import fewbits as fb
import fewbits.torch
import ml_dtypes
import numpy as np
import pytest
import torch
from common import weights
from fewbits.torch import make_key
from schemes import SCHEMES, assert_same, parts
from torch.fx.experimental.proxy_tensor import make_fx

BLOCKS, GIVEN = fb.per_block(size=32), fb.per_tensor(0.02, 3)
INDUCTOR = pytest.param("inductor", marks=pytest.mark.slow)


def compiled(function, backend="eager", **settings):
    torch.compiler.reset()
    return torch.compile(function, backend=backend, fullgraph=True, **settings)


def every_call(x, dtype, scheme):
    codes, chosen = fb.quantize_dynamic(x, dtype, scheme)
    other = fb.choose_qparams(x / 2, dtype, scheme)
    values = fb.dequantize(codes, chosen, torch.bfloat16), fb.fake_quantize(x, dtype, other)
    return codes, chosen, other, fb.quantize(x, dtype, other), values


@pytest.mark.parametrize("dtype, make", SCHEMES.values(), ids=SCHEMES)
def test_a_scheme_made_in_a_compiled_function_gives_the_eager_bits(dtype, make):
    x = weights(8, 128)
    assert_same(compiled(lambda x: every_call(x, dtype, make()))(x), every_call(x, dtype, make()))


@pytest.mark.slow
def test_schemes_from_outside_give_the_eager_bits_for_any_shape():
    schemes = [(dtype, make()) for dtype, make in SCHEMES.values()]

    def calls(x):
        return [every_call(x, dtype, scheme) for dtype, scheme in schemes]

    function = compiled(calls, "inductor", dynamic=True)
    assert_same(function(weights(12, 128)), calls(weights(12, 128)))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(function(9 * weights(17, 200)), calls(9 * weights(17, 200)))


def with_options(x):
    noise, importance = x.view(torch.int16)[:, ::2].view(torch.uint16), x[0].abs()
    packed = fb.Packed(torch.zeros(8, 64, dtype=torch.uint8), "int4")
    return [
        fb.convert(x, "bf16", stochastic=(2**64 - 1, 2**63, 5), generator="ars7", within=((9, 130), (1, 2))),
        fb.convert(fb.convert(x, "e2m1", noise=noise), torch.float16, isa="scalar", threads=1),
        fb.convert(1e3 * x, "e4m3fn", overflow="saturate", stochastic=None),
        fb.convert(x[:, :8], out=torch.zeros(8, 16, dtype=torch.float16)[:, 8:]),
        fb.quantize(x, "int8", GIVEN, qrange=(-9, 9), arithmetic="divide", stochastic=fb.Stochastic(1, 2)),
        fb.quantize(x, None, fb.per_token(x[:, 0] * 0), out=packed, allow_zero_scales=True),
        fb.fake_quantize(x, "int8", fb.per_tensor(1), out=torch.zeros(8, 128).half(), search_scales=False),
        fb.quantize_dynamic(x, "int4", BLOCKS, search_scales=True, importance=importance, recipe="signed_peak"),
        fb.quantize_dynamic(x.t()[:7, :5], "int4", BLOCKS, min_scale=0.3, stochastic=4),
        fb.choose_qparams(x.log(), "int8", fb.per_tensor(), non_finite="skip"),
        fb.dequantize(fb.Packed(x.view(torch.uint8), "int4"), GIVEN),
        fb.dequantize(*fb.quantize_dynamic(x, "int4", BLOCKS), out=2 * x, accumulate=True),
    ]


@pytest.mark.parametrize("backend", ["aot_eager", INDUCTOR])
def test_options_reach_the_operators(backend):
    assert_same(compiled(with_options, backend)(weights(8, 128)), with_options(weights(8, 128)))


def test_plain_numbers_compile_in_inference_mode():
    with torch.inference_mode():
        x = weights(8, 128)
        assert_same(compiled(lambda x: fb.quantize(x, "int8", GIVEN))(x), fb.quantize(x, "int8", GIVEN))


def test_choosing_overwrites_plain_numbers():
    x, scheme = weights(8, 128), fb.per_tensor(1.0, 0)
    fb.choose_qparams(x, "uint8", scheme)
    assert_same(fb.quantize(x, "uint8", scheme), fb.quantize_dynamic(x, "uint8", fb.per_tensor("fp32", "uint8"))[0])


@pytest.mark.parametrize("backend", ["aot_eager", INDUCTOR])
def test_numbers_that_change_need_no_more_graphs(backend):
    def call(x, seed, key, scale, nvfp4):
        given = fb.per_tensor(scale, seed % 7)
        rounded = [fb.convert(x, "bf16", stochastic=each) for each in (seed, (1, seed), key, make_key(seed))]
        return rounded, fb.quantize(x, "int8", given), fb.quantize(x, "e2m1", nvfp4)

    function = compiled(call, backend)
    for step in range(2, 7):
        x = step * weights(4, 64)
        arguments = x, step**20, make_key(2**64 - step, step), 0.01 * step, fb.choose_qparams(x, "e2m1", fb.nvfp4())
        with torch.compiler.set_stance("fail_on_recompile" if step > 3 else "default"):
            assert_same(function(*arguments), call(*arguments))


def test_a_key_is_its_seed_and_stream():
    x, key = weights(4, 64), make_key(2**64 - 1, 7)
    assert_same(fb.convert(x, "bf16", stochastic=key), fb.convert(x, "bf16", stochastic=(2**64 - 1, 7)))
    with pytest.raises(fb.Error, match="make_key"):
        fb.convert(x, "bf16", stochastic=key.float())
    with pytest.raises(fb.UnsupportedError, match="cannot follow a key"):
        make_fx(lambda x, key: fb.add_scaled(x, x.bfloat16(), 1, stochastic=key, step=1))(x, key)


@pytest.mark.parametrize("name", ["packed zero points", "nvfp4"])
def test_compiled_choosing_overwrites_a_schemes_own_arrays(name):
    (dtype, make), x = SCHEMES[name], weights(8, 128)
    own = fb.choose_qparams(x, dtype, make())
    function = compiled(lambda x: fb.quantize_dynamic(x, dtype, own), "aot_eager")
    for factor in 5, 50:
        expected = fb.quantize_dynamic(factor * x, dtype, make())
        assert_same((function(factor * x), own), (expected, expected[1]))


@pytest.mark.parametrize("backend", ["aot_eager", INDUCTOR])
def test_bad_data_raises_when_compiled_code_runs(backend):
    def call(x, scales):
        return fb.quantize_dynamic(x, "int4", BLOCKS), fb.quantize(x, "int8", fb.per_token(scales))

    function, x, scales = compiled(call, backend), weights(4, 64), torch.ones(4)
    function(x, scales)
    for index, arguments in (64, (x.index_fill(0, torch.tensor(1), torch.nan), scales)), (2, (x, scales.cumsum(0) - 3)):
        with pytest.raises(fb.DataError) as error:
            function(*arguments)
        assert error.value.index == index


@pytest.mark.parametrize(
    "words, call",
    [
        ("no option 'stochastc'", lambda x: fb.convert(x, "bf16", stochastc=1)),
        ("cannot use stochastic", lambda x: fb.choose_qparams(x, "int8", BLOCKS, stochastic=make_key(1))),
        ("no switch", lambda x: fb.convert(x, "bf16", stochastic=True)),
        ("not an array", lambda x: fb.quantize(x, "int8", BLOCKS)),
        ("shape", lambda x: fb.quantize_dynamic(x, "int8", fb.per_block(torch.ones(2, 4), size=32))),
        ("on the CPU", lambda x: fb.quantize(x, "int8", fb.per_token(torch.ones(4, device="meta")))),
    ],
)
def test_a_traced_call_refuses_what_an_eager_one_does(words, call):
    with pytest.raises(fb.Error, match=words):
        make_fx(call)(weights(4, 64))


def test_calls_with_numpy_arrays_still_run():
    x, scales = weights(4, 64), np.ones(4, ml_dtypes.bfloat16)
    traced = make_fx(lambda x: fb.quantize(x, "int8", fb.per_token(scales)))(x)
    assert_same(traced(3 * x), (3 * x).round().char())
    torch.compiler.reset()
    result = torch.compile(lambda x: fb.convert(x.numpy(), "f16"), backend="eager")(x)
    assert np.array_equal(result, x.half().numpy())


def test_a_compiled_backward_pass_raises_only_if_it_would_lose_a_gradient():
    function = compiled(
        lambda w: (2 * w, fb.convert(w, "bf16"), fb.quantize(w, "e4m3fn", fb.per_tensor(1))), "aot_eager"
    )
    w = weights(4, 64).requires_grad_()
    doubled, _, codes = function(w)
    doubled.sum().backward()
    assert (w.grad == 2).all() and not codes.requires_grad
    with pytest.raises(fb.UnsupportedError, match=r"convert has no gradient.*fewbits\.torch\.fake_quantize"):
        function(w)[1].sum().backward()


class Quantized(torch.nn.Module):
    def forward(self, x):
        codes, scheme = fb.quantize_dynamic(x, "e2m1", fb.nvfp4(), stochastic=3)
        return codes.data, fb.dequantize(codes, scheme), fb.fake_quantize(fb.convert(x, "bf16"), "int8", GIVEN)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_has_the_operators_and_can_be_saved(strict):
    program = torch.export.export(
        Quantized(), (weights(4, 64),), dynamic_shapes=({0: torch.export.Dim("rows")},), strict=strict
    )
    ours = {str(node.target) for node in program.graph.nodes if str(node.target).startswith("fewbits.")}
    assert ours == {
        f"fewbits.{name}.default" for name in ("quantize_dynamic", "dequantize", "fake_quantize", "convert")
    }
    file = io.BytesIO()
    torch.export.save(program, file)
    assert_same(torch.export.load(file).module()(3 * weights(7, 64)), Quantized()(3 * weights(7, 64)))


def calls_of_operators(function, *inputs):
    """Each of ours that `function` calls, with its arguments."""
    calls = []

    class Listing(torch.fx.Interpreter):
        def call_function(self, target, arguments, keywords):
            if str(target).startswith("fewbits."):
                calls.append((target, arguments))
            return super().call_function(target, arguments, keywords)

    Listing(make_fx(function)(*inputs)).run(*inputs)
    return calls


def sample_of_each_operator(x):
    results = every_call(x, "uint4", fb.per_block("f16", "uint4", size=32))
    trained = fewbits.torch.fake_quantize(x, "int4", BLOCKS, stochastic=make_key(1))
    return parts((results, trained, fb.convert(x, "e2m1"), fewbits.torch.fp32_to_bf16_sr(x)))


def test_numpys_numbers_compile_with_a_graph_break():
    scheme, options = (
        fb.per_block(size=np.int64(16)),
        {"min_scale": np.float32(0.5), "qrange": (np.int8(-7), np.int8(7))},
    )

    def round_trip(x):
        return fb.dequantize(*fb.quantize_dynamic(x, "int8", scheme, **options))

    assert_same(torch.compile(round_trip, backend="aot_eager")(weights(8, 64)), round_trip(weights(8, 64)))


def test_opcheck_passes_for_every_operator():
    calls = calls_of_operators(sample_of_each_operator, weights(8, 64))
    calls += calls_of_operators(lambda x: fb.widen(x), weights(4))
    calls += [(torch.ops.fewbits.refused_gradient.default, (torch.zeros(4), "convert"))]
    calls += [(torch.ops.fewbits.round_shard_on_any_device.default, (weights(4), make_key(1), [4], [1], [-1, 1], 0))]
    calls += [(torch.ops.fewbits.trunc_normal_.default, (weights(4), 0.0, 1.0, -2.0, 2.0))]
    registered = {name for name in torch._C._dispatch_get_all_op_names() if name.startswith("fewbits::")}
    assert {operator.name() for operator, _ in calls} == registered
    for operator, arguments in calls:
        torch.library.opcheck(operator, arguments)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["token", "offsets", "code book", "mxfp6", "nvfp4"])
def test_opcheck_passes_for_other_schemes(name):
    dtype, make = SCHEMES[name]
    for operator, arguments in calls_of_operators(lambda x: parts(every_call(x, dtype, make())), weights(8, 64)):
        # opcheck looks for changed inputs with allclose, which PyTorch lacks for fp8.
        has_fp8 = any("float8" in str(getattr(each, "dtype", "")) for each in arguments)
        checks = {"test_utils": ("test_faketensor", "test_aot_dispatch_dynamic")} if has_fp8 else {}
        torch.library.opcheck(operator, arguments, **checks)


def test_opcheck_passes_for_inputs_that_require_a_gradient():
    for operator, (x, *rest) in calls_of_operators(sample_of_each_operator, weights(8, 64)):
        name = operator.name().removeprefix("fewbits::")
        if x.is_floating_point() and name != "round_shard":
            # The backward pass of these two is an error, so there is none to compare.
            checks = {"test_utils": "test_autograd_registration"} if name in ("convert", "fake_quantize") else {}
            torch.library.opcheck(operator, (x.clone().requires_grad_(), *rest), **checks)


@pytest.mark.slow
def test_compiling_needs_no_import_of_fewbits_torch():
    program = """
import sys, fewbits as fb
assert "torch" not in sys.modules
import torch
x, call = torch.randn(4, 64), lambda x: fb.dequantize(*fb.quantize_dynamic(x, "int4", fb.per_block(size=32)))
function = torch.compile(call, backend="aot_eager", fullgraph=True)
assert torch.equal(function(x), call(x)) and "fewbits.torch" not in sys.modules
import fewbits.torch
with torch.compiler.set_stance("fail_on_recompile"):
    function(x)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=600)
