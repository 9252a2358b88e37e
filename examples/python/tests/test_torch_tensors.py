"""PyTorch tensors that are not what their memory holds, and code that is traced, compiled or differentiated."""

import io

import fewbits as fb
import pytest
import torch
from common import assert_same_bits, gradient_for, model, on_any_device, train, weights
from fewbits.torch import AdamW, fake_quantize, fp32_to_bf16_sr, make_key
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:`torch.jit")

BLOCKS = fb.per_block(size=32)
# Each takes an fp32 matrix, and gives a tensor.
CALLS = {
    "convert": lambda x: fb.convert(x, "bf16", stochastic=3),
    "into a slice": lambda x: fb.convert(x[:, :8], out=torch.zeros(len(x), 16, dtype=torch.float16)[:, 8:]),
    "widen": fb.widen,
    "given scale": lambda x: fb.fake_quantize(x, "int8", fb.per_tensor(0.1)),
    "chosen scales": lambda x: fb.fake_quantize(x, "int4", fb.choose_qparams(x, "int4", BLOCKS)),
    "packed codes": lambda x: fb.dequantize(*fb.quantize_dynamic(x, "e2m1", fb.nvfp4())),
    "ggml": lambda x: fb.decode(fb.encode(x, "q4_0")),
    "compensated": lambda x: fb.decode(fb.encode_compensated(x, "q4_0", torch.ones(64, 64), torch.arange(64).flip(0))),
    "ranges": lambda x: fb.measure_ranges(x, fb.by_token()),
    "in place": lambda x: fb.add_scaled(x, torch.ones(x.shape), 2),
    "straight through": lambda x: fake_quantize(x, "int4", BLOCKS),
    "drop-in": lambda x: fp32_to_bf16_sr(x, make_key(1)),
}
EACH_CALL = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def fp8_training_weight():
    from torchao.float8.fsdp_utils import WeightWithDynamicFloat8CastTensor

    return WeightWithDynamicFloat8CastTensor(weights(64, 64), None, torch.float8_e4m3fn)


def negated_lazily(x):
    result = torch.complex(torch.zeros_like(x), -x).conj().imag
    assert result.is_neg() and torch.equal(result, x)
    return result


def freed(x):
    x.untyped_storage().resize_(0)
    return x


@EACH_CALL
def test_a_wrapper_subclass_gives_its_values_or_is_refused(call):
    try:
        result = call(fp8_training_weight()[32:])
    except fb.UnsupportedError as error:
        assert "WeightWithDynamicFloat8CastTensor" in str(error)
    else:
        assert torch.equal(result, call(weights(64, 64)[32:]))


@EACH_CALL
def test_a_lazy_negation_and_a_plain_subclass_give_their_values(call):
    class Tagged(torch.Tensor):
        pass

    x = weights(4, 64)
    assert torch.equal(call(negated_lazily(x)), call(x)) and torch.equal(call(x.as_subclass(Tagged)), call(x))


@pytest.mark.parametrize(
    "words, call",
    [
        ("negative bit", lambda: fb.convert(torch.ones(4).half(), out=negated_lazily(torch.ones(4)))),
        ("no memory", lambda: fb.convert(freed(torch.ones(64)[32:]), "bf16")),
        ("no memory", lambda: torch.vmap(lambda x: fb.convert(x, "bf16"))(torch.ones(3, 4))),
        ("no memory", lambda: torch.func.grad(lambda x: fb.widen(x).sum())(torch.ones(4))),
        ("no memory", lambda: torch.func.functionalize(fb.widen)(torch.ones(4))),
        ("nested", lambda: fb.widen(torch.nested.nested_tensor([torch.ones(2), torch.ones(3)], layout=torch.jagged))),
        ("FakeTensor", lambda: fb.widen(FakeTensorMode().from_tensor(torch.ones(4)))),
        ("Weight", lambda: fb.quantize(torch.ones(64, 64), "int8", fb.per_token(fp8_training_weight()[:, :1]))),
        ("Weight", lambda: fb.encode(torch.ones(1, 64), "q4_0", importance=fp8_training_weight()[1:2])),
        ("Weight", lambda: fb.convert(torch.ones(1, 64).half(), out=fp8_training_weight()[1:2])),
        ("traced", lambda: torch.jit.trace(lambda x: x * fb.nvfp4_tensor_scale(x), torch.ones(4))),
        ("traced", lambda: make_fx(lambda x: x * fb.measure_error(x, 2 * x).snr_db)(torch.ones(4))),
    ],
)
def test_what_cannot_be_right_is_refused(words, call):
    with pytest.raises(fb.UnsupportedError, match=words):
        call()


@pytest.mark.parametrize("is_forced", [False, True])
def test_a_lazily_negated_gradient_steps_downhill(is_forced):
    parameter = model(torch.float32)[0]
    parameter.grad = negated_lazily(gradient_for(parameter, 0))
    with on_any_device(is_forced):
        AdamW([parameter]).step()
    assert_same_bits(parameter.detach().flatten(), train(AdamW(model(torch.float32)[:1]), [0]), torch.float32)


def test_a_step_refuses_wrappers_and_fakes_and_changes_nothing():
    plain, wrapped = model()[0], torch.nn.Parameter(fp8_training_weight())
    with pytest.raises(fb.UnsupportedError, match="WeightWithDynamicFloat8CastTensor"):
        train(AdamW([plain, wrapped], lr=1), [0])
    with FakeTensorMode(), pytest.raises(fb.UnsupportedError, match="faked"):
        AdamW([torch.nn.Parameter(torch.ones(3))]).step()
    assert torch.equal(plain, model()[0])


def test_moments_in_8_bits_are_loaded_as_their_values():
    from torchao.optim import AdamW8bit

    parameter = torch.nn.Parameter(weights(64, 64))
    theirs, ours = AdamW8bit([parameter]), AdamW([parameter])
    with torch.compiler.set_stance("force_eager"):
        train(theirs, range(2))
    ours.load_state_dict(theirs.state_dict())
    for name in "exp_avg", "exp_avg_sq":
        assert_same_bits(ours.state[parameter][name], theirs.state[parameter][name].dequantize(), torch.float32)
    assert train(ours, [2]).isfinite().all()

    ours.load_state_dict(theirs.state_dict())  # over a state of its own
    eight = AdamW([parameter], moment_bits=8)
    eight.load_state_dict(theirs.state_dict())
    expected = fb.quantize_moments(*(theirs.state[parameter][name].dequantize() for name in ("exp_avg", "exp_avg_sq")))
    assert torch.equal(eight.state[parameter]["exp_avg_codes"], expected[0])


@EACH_CALL
@pytest.mark.parametrize(
    "record",
    [
        torch.jit.trace,
        lambda call, x: make_fx(lambda x: call(x))(x),
        lambda call, x: make_fx(lambda x: call(x), tracing_mode="fake")(x),
        lambda call, x: torch.compile(call, backend="aot_eager"),
        pytest.param(lambda call, x: torch.compile(call), marks=pytest.mark.slow),
    ],
    ids=["jit", "make_fx", "make_fx on fakes", "aot_eager", "inductor"],
)
def test_a_recording_gives_the_eager_result_on_other_data(record, call):
    torch.compiler.reset()
    x = weights(4, 64)
    recorded = record(lambda x: call(x + 1), x)
    for other in x, 50 * x.flip(1):
        assert torch.equal(recorded(other), call(other + 1))


def test_a_trace_can_be_saved_and_a_module_exported():
    class Rounding(torch.nn.Module):
        def forward(self, x):
            return CALLS["packed codes"](x)

    x, file = weights(4, 64), io.BytesIO()
    torch.jit.save(torch.jit.trace(Rounding(), x), file)
    for module in torch.jit.load(io.BytesIO(file.getvalue())), torch.export.export(Rounding(), (x,)).module():
        assert torch.equal(module(3 * x), Rounding()(3 * x))


@EACH_CALL
def test_fake_tensors_give_the_results_shape_and_type(call):
    expected = call(weights(4, 64))
    with FakeTensorMode():
        result = call(torch.empty(4, 64))
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)


def test_a_buffer_has_the_history_of_what_was_last_written_there():
    w, constant = torch.ones(4, dtype=torch.float64, requires_grad=True), torch.ones(4).half()
    buffer = fb.convert(constant, out=fb.convert(w, "fp32"))
    assert not buffer.requires_grad
    doubled = (2 * w).float()
    fb.convert(constant[:1], out=doubled[:1])
    doubled.sum().backward()
    assert w.grad.tolist() == [0, 2, 2, 2]
    parameter = torch.nn.Parameter(torch.zeros(4))
    fb.convert(w[:2], out=parameter[2:])
    assert parameter.is_leaf and parameter.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "call",
    [
        *(CALLS[name] for name in ("convert", "widen", "given scale", "chosen scales", "drop-in")),
        torch.compile(lambda w: fp32_to_bf16_sr(w), backend="aot_eager", fullgraph=True),
        torch.compile(CALLS["given scale"], backend="aot_eager"),
        lambda w: fb.fake_quantize(y := 2 * w, "int8", fb.per_tensor(0.1), out=y),
        lambda w: fb.fake_quantize(w.detach(), "int8", fb.per_token(w[:, 0].abs())),
        lambda w: fb.dequantize(torch.ones(4, 64, dtype=torch.int8), fb.per_token(w[:, 0].abs())),
    ],
)
def test_values_and_scales_do_not_lose_their_gradient_silently(call):
    w, x = weights(4, 64).requires_grad_(), torch.ones(64, requires_grad=True)
    loss = torch.nn.functional.linear(x, call(w).float()).sum()
    with pytest.raises(fb.UnsupportedError, match="no gradient"):
        loss.backward()
    with torch.no_grad():
        assert not call(w).requires_grad


def test_the_advice_of_that_error_passes_the_gradient_straight_through():
    w = weights(4, 64).requires_grad_()
    y = CALLS["chosen scales"](w)
    torch.nn.functional.linear(torch.ones(64), w + (y - w).detach()).sum().backward()
    assert (w.grad == 1).all()
