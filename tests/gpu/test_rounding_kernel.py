"""Stochastic rounding to bf16: the kernel, and `fp32_to_bf16_sr` over it."""

import fewbits
import fewbits.torch
import pytest
import torch
from device import DEVICE, assert_same, captured, kernels, moved, needs_gpu, never_waiting, noting_plans, whole_storage
from fewbits.torch import fp32_to_bf16_sr, gpu, make_key
from samples import ARRANGEMENTS, channels_last, varied
from torch._subclasses import FakeTensorMode

SEED, STREAM = 2**64 - 5, 2**63 + 2**31


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_any_arrangement(name):
    layout, shape, place, within = ARRANGEMENTS[name]
    x, expected = place(varied(shape, 1)), place(torch.zeros(shape, dtype=torch.bfloat16))
    outputs = moved(expected), moved(expected)
    fewbits.convert(x, out=expected, stochastic=(SEED, STREAM), within=within)
    for out, key in zip(outputs, (fewbits.Stochastic(SEED, STREAM), moved(make_key(SEED, STREAM))), strict=True):
        with noting_plans() as plans:
            gpu.round_to_bf16(moved(x), out, key, within)
        assert_same([whole_storage(out)], [whole_storage(expected)])
        assert plans[-1].launches[0].constants == (layout,)


def test_rounding_turns_at_the_draw():
    """Each element's low bits are its draw, or one more."""
    key = make_key(SEED, STREAM)
    draws = fewbits.torch.draws((2048,), key)
    for extra in 0, 1:
        x = (0x3F800000 + draws + extra).view(torch.float32)
        with kernels():
            assert (fp32_to_bf16_sr(moved(x), key) == 1 + extra * 2**-7).all()


@pytest.mark.parametrize("backend", [None, "inductor"])
def test_the_drop_in_takes_the_kernel(backend):
    def twice(x):
        return fp32_to_bf16_sr(x), fp32_to_bf16_sr(x)

    x = varied((2, 33, 2, 4), 2)
    function = torch.compile(twice, fullgraph=True, backend=backend) if backend else twice
    for given in x, channels_last(x), x[1:, ::2].expand(3, 17, 2, 4), x[0, 0, 0, 0], x[:0]:
        fewbits.torch.manual_seed(SEED)
        with kernels(), noting_plans() as plans:
            found = function(moved(given))
        assert len(plans) >= 2 or given.numel() == 0
        assert_same(found, [fp32_to_bf16_sr(given, make_key(SEED, stream)) for stream in (0, 1)])


def test_a_negated_view_is_read_as_its_values():
    x, key = varied((64,), 3).nan_to_num(), make_key(1)
    with kernels():
        found = fp32_to_bf16_sr(moved(x)._neg_view(), key)
    assert_same([found], [fp32_to_bf16_sr(-x, key)])


def test_a_graph_reads_a_key_on_the_device_at_each_replay():
    x, key = varied((1024,), 4), moved(make_key(SEED, 7))
    source, out = moved(x), torch.empty(1024, dtype=torch.bfloat16, device=DEVICE)
    gpu.round_to_bf16(source, out, key, None)
    replay = captured(lambda: gpu.round_to_bf16(source, out, key, None))
    for stream in 8, 9:
        key[1] += 1
        with never_waiting():
            replay()
        assert_same([out], [fp32_to_bf16_sr(x, make_key(SEED, stream))])


@needs_gpu
def test_the_drop_in_never_waits_and_can_be_captured():
    x, key = varied((1024,), 4), moved(make_key(SEED, 7))
    source, results = moved(x), []
    fp32_to_bf16_sr(source, key)
    with never_waiting():
        fp32_to_bf16_sr(source), fp32_to_bf16_sr(source, key)
    replay = captured(lambda: results.append(fp32_to_bf16_sr(source, key)))
    key[1] += 1
    replay()
    assert_same(results, [fp32_to_bf16_sr(x, make_key(SEED, 8))])


@needs_gpu
def test_the_graphs_of_torch_compile_get_new_noise():
    x = varied((1024,), 5).nan_to_num()
    function = torch.compile(lambda x: fp32_to_bf16_sr(x.abs()), mode="reduce-overhead", fullgraph=True)
    fewbits.torch.manual_seed(SEED)
    for stream in range(4):
        assert_same([function(moved(x))], [fp32_to_bf16_sr(x.abs(), make_key(SEED, stream))])


@pytest.mark.parametrize("key", [None, make_key(1)], ids=["global", "on the CPU"])
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_graph_may_not_repeat_its_noise(key):
    x = moved(varied((64,), 6))
    with kernels():
        fp32_to_bf16_sr(x, key)
        with pytest.raises(fewbits.UnsupportedError, match="pass a key on the device"):
            captured(lambda: fp32_to_bf16_sr(x, key))


def test_tensors_without_data_launch_nothing():
    with kernels(), noting_plans() as plans:
        results = [fp32_to_bf16_sr(torch.empty(4, 9, device="meta"))]
        with FakeTensorMode():
            results.append(fp32_to_bf16_sr(torch.empty(4, 9, device=DEVICE), torch.zeros(2, dtype=torch.int64)))
    assert not plans and [(x.shape, x.dtype) for x in results] == [((4, 9), torch.bfloat16)] * 2
