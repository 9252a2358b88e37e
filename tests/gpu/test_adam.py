"""The kernels' steps against the CPU's, bit for bit, down to the memory around the tensors."""

from unittest import mock

import fewbits
import pytest
import torch
from device import DEVICE, IS_INTERPRETED, assert_same, moved, needs_gpu, noting_plans, whole_storage
from fewbits import Within
from fewbits.torch import gpu
from fewbits.torch._updates import Part, Settings, Update
from fewbits.torch.gpu import _adam
from samples import ALIGNED, ARRANGEMENTS, in_buffer, ordinary, transposed, varied

BF16, F16, FP32 = torch.bfloat16, torch.float16, torch.float32
ALL_BF16, CODED = (BF16,) * 4, (BF16, BF16, torch.int8, torch.uint8)
SETTINGS = Settings(True, [0.01, 0.9, 0.999, 1e-8, 0.1], 0.3, False, 2**64 - 3, "philox10")


def part_of(shape, dtypes=ALL_BF16, values=varied, place=ALIGNED, within=None, seed=0):
    g, p, m, v = (values(shape, 4 * seed + k) for k in range(4))
    v = torch.where(m > 100, v, v.abs())
    *moments, scales = fewbits.quantize_moments(m, v) if dtypes[2] == torch.int8 else (m, v, None)
    tensors = (place(x.to(dtype)) for x, dtype in zip((g, p, *moments), dtypes, strict=True))
    return Part(*tensors, None if scales is None else ALIGNED(scales), within)


def updates_of(*parts_by_parameter, count=6):
    return [
        Update(torch.tensor(count + k, dtype=torch.float64), 2**64 - 1 - 3**20 * k, list(parts))
        for k, parts in enumerate(parts_by_parameter)
    ]


def on_device(updates):
    def part_on_device(part):
        return Part(*(x if x is None else moved(x) for x in part[:5]), part.within)

    return [Update(moved(counter), stream, list(map(part_on_device, parts))) for counter, stream, parts in updates]


def step_on_cpu(updates, settings):
    lr, *betas, eps, decay = settings.hyperparameters
    given = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": decay, "decoupled": settings.is_decoupled}
    given |= {"gradient_factor": settings.gradient_factor * (-1 if settings.maximize else 1)}
    for counter, stream, parts in updates:
        counter += 1
        for part in parts:
            noise = {"stochastic": (settings.seed, stream), "generator": settings.generator, "within": part.within}
            rounds = any(x.dtype != FP32 for x in part[1:4])
            fewbits.adam_step(*part[:4], scales=part.scales, step=int(counter), **given, **(noise if rounds else {}))


def assert_same_updates(found, expected):
    def memory(updates):
        return [whole_storage(x) for update in updates for part in update.parts for x in part[:5] if x is not None]

    assert [update.counter.item() for update in found] == [update.counter.item() for update in expected]
    assert_same(memory(found), memory(expected))


def check(updates, settings=SETTINGS, given=None, steps=1):
    """`given` are the same settings, as the kernels get them. Returns the launches of the last step."""
    found = on_device(updates)
    for _ in range(steps):
        with noting_plans() as plans:
            launch = gpu.prepare_steps(found, given or settings)
            assert_same_updates(found, updates)
            launch()
        step_on_cpu(updates, settings)
        assert_same_updates(found, updates)
    return plans[-1].launches


@pytest.mark.parametrize("name", ARRANGEMENTS)
def test_any_arrangement(name):
    layout, shape, place, within = ARRANGEMENTS[name]
    launches = check(updates_of([part_of(shape, place=place, within=within)]))
    assert launches[-1].constants[0] == layout


@pytest.mark.parametrize(
    "dtypes, changes",
    [
        (ALL_BF16, {"generator": "philox7"}),
        (ALL_BF16, {"generator": "ars7"}),
        ((FP32,) * 4, {}),
        ((FP32,) * 4, {"is_decoupled": False, "maximize": True, "hyperparameters": [3.0, 0.3, 0.5, 0.0, 0.01]}),
        ((FP32,) * 4, {"hyperparameters": [0.0, 0.0, 0.0, 1e-40, 0.0], "gradient_factor": 1.0}),
        ((F16,) * 4, {}),
        ((F16, F16, FP32, FP32), {"is_decoupled": False}),
        ((FP32, BF16, F16, F16), {}),
        ((BF16, FP32, BF16, FP32), {}),
        (CODED, {}),
        (CODED, {"generator": "ars7", "is_decoupled": False}),
        ((FP32, FP32, torch.int8, torch.uint8), {}),
        ((FP32, F16, torch.int8, torch.uint8), {"generator": "philox7"}),
    ],
    ids=str,
)
def test_any_types_and_settings(dtypes, changes):
    parts = part_of((4, 1024), dtypes), part_of((1024,), dtypes, ordinary, seed=1)
    check(updates_of(*([part] for part in parts)), SETTINGS._replace(**changes), steps=2)


@pytest.mark.parametrize("dtypes", [ALL_BF16, CODED], ids=["bf16", "codes"])
@pytest.mark.parametrize("generator", ["philox7", "ars7"])
def test_the_other_generators_inside_a_block(generator, dtypes):
    part = part_of((2, 259), dtypes, within=Within((2**34, 259), (2**34 - 3, 0)))
    check(updates_of([part]), SETTINGS._replace(generator=generator))


@pytest.mark.parametrize("gradient", [1e20, 1e30])
def test_a_lone_square_that_overflows(gradient):
    """The kernel looks for these a tile at a time."""
    part = part_of((1024,), values=ordinary)
    part.gradient[777] = gradient
    check(updates_of([part]))


def test_each_tensor_may_have_its_own_strides():
    part = part_of((40, 6))
    row = ALIGNED(varied((1, 6), 9).bfloat16())
    check(updates_of([part._replace(gradient=row.expand(40, 6), first=transposed(part.first))]))
    check(updates_of([part._replace(gradient=in_buffer(3)(part.gradient))]))


@pytest.mark.parametrize(
    "layout, shape, place, within",
    [
        ("vectors", (3, 576), ALIGNED, None),
        ("vectors", (37, 8), ALIGNED, None),
        ("vectors", (2, 2, 264), ALIGNED, Within((3, 5, 520), (1, 2, 256))),
        ("unaligned", (2, 264), in_buffer(1), None),
        ("unaligned", (601,), ALIGNED, None),
        ("strided", (3, 257), ALIGNED, None),
        ("strided", (5, 1), ALIGNED, None),
    ],
)
def test_blocks_of_codes_start_again_in_each_row(layout, shape, place, within):
    parts = ([part_of(shape, CODED, values, place, within)] for values in (ordinary, varied))
    assert check(updates_of(*parts))[-1].constants[0] == layout


def test_codes_start_from_zeros_and_take_any_scales():
    fresh, spoilt = part_of((4, 256), CODED, ordinary), part_of((32, 256), CODED, ordinary)
    for x in fresh.gradient[0], fresh.gradient[1, ::2], *fresh[2:5]:
        x.zero_()
    spoilt.scales.copy_(varied(spoilt.scales.shape, 5))
    spoilt.first[:, 0], spoilt.second[:, 1] = -128, 255
    check(updates_of([fresh], [spoilt], count=0), steps=2)


@needs_gpu
@pytest.mark.parametrize("dtypes", [ALL_BF16, CODED], ids=["bf16", "codes"])
def test_a_tensor_may_have_over_2_to_the_31_elements(dtypes):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 20e9:
        pytest.skip("needs 20 GB on the GPU")
    rows = 2**19 + 1
    last = part_of((1, 4096), dtypes, within=Within((rows, 4096), (rows - 1, 0)))
    whole = Part(*(x if x is None else x.to(DEVICE).expand(rows, *x.shape[1:]).contiguous() for x in last[:5]), None)
    (update,) = updates_of([last])
    gpu.prepare_steps([Update(moved(update.counter), update.stream, [whole])], SETTINGS)()
    step_on_cpu([update], SETTINGS)
    assert_same(*([x[-1:] for x in part[:5] if x is not None] for part in (whole, last)))


@pytest.mark.parametrize("count", [0, 1000, 2**24, 2**32 + 4, 2**52])
def test_corrections_and_noise_follow_the_counter(count):
    updates = updates_of([part_of((64,), (FP32, FP32, BF16, BF16), ordinary)], [], count=count)
    check(updates, SETTINGS._replace(hyperparameters=[0.01, 0.1, 1 - 2**-24, 1e-8, 0.1]))


def test_parameters_share_launches_by_their_variant():
    boxes = [part_of((2, 40), within=Within((9, 40), (row, 0)), seed=row) for row in (1, 6)]
    small = [[part_of((8 * (1 + k % 5),), seed=k)] for k in range(50)]
    others = [part_of((2, 256), CODED)], [part_of((0, 3))], [part_of((8200,))], [part_of((9,), (FP32,) * 4)]
    launches = check(updates_of(*small[:20], boxes, *others, *[[]] * 90, *small[20:]))
    assert [launch.kernel.__name__ for launch in launches] == ["_write_words"] * 2 + ["begin_steps"] + [
        "step_parts"
    ] * 3


def test_parameters_that_share_memory_take_turns():
    first, second = part_of((64,), values=ordinary), part_of((64,), values=ordinary, seed=1)
    expected = updates_of([first], [second._replace(parameter=first.parameter)])
    found = on_device(expected)
    found[1].parts[0] = found[1].parts[0]._replace(parameter=found[0].parts[0].parameter)
    assert [launch.programs for launch in _adam.plan_steps(found, SETTINGS)[0].launches[2:]] == [1, 1]
    gpu.prepare_steps(found, SETTINGS)()
    step_on_cpu(expected, SETTINGS)
    assert_same_updates(found, expected)


@pytest.mark.parametrize("dtype", [torch.float64, FP32, BF16, F16], ids=str)
def test_numbers_may_be_tensors(dtype):
    numbers = [torch.tensor([x], dtype=dtype, device=DEVICE) for x in (0.01, 0.9, 0.99, 1e-4, 0.1, 0.3, 7.0, 0.0)]
    *hyperparameters, factor, scale, _ = (x.item() for x in numbers)
    settings = SETTINGS._replace(hyperparameters=hyperparameters, gradient_factor=factor / scale, maximize=True)
    given = Settings(True, numbers[:5], numbers[5], True, settings.seed, "philox10", *numbers[6:])
    check(updates_of([part_of((256,), (FP32,) * 4, ordinary)]), settings, given)


def test_a_negative_rate_or_decay_on_the_device_counts_as_0():
    for k in 0, 4:
        numbers, given = list(SETTINGS.hyperparameters), list(SETTINGS.hyperparameters)
        numbers[k], given[k] = 0.0, torch.tensor(-0.5, device=DEVICE)
        both = (SETTINGS._replace(hyperparameters=each) for each in (numbers, given))
        check(updates_of([part_of((64,), (FP32,) * 4, ordinary)]), *both)


@pytest.mark.parametrize("flag", [1.0, 2.0, float("nan")])
def test_a_step_that_found_an_infinity_changes_nothing(flag):
    updates = updates_of([part_of((64,))], [part_of((256,), CODED)], [])
    found = on_device(updates)
    gpu.prepare_steps(found, SETTINGS._replace(found_inf=torch.tensor(flag, device=DEVICE)))()
    assert_same_updates(found, updates)


def test_a_written_tensor_may_not_overlap_itself():
    (update,) = on_device(updates_of([part_of((4, 8))]))
    update.parts[0] = update.parts[0]._replace(second=update.parts[0].second[:1].expand(4, 8))
    with pytest.raises(fewbits.Error, match="overlap"):
        gpu.prepare_steps([update], SETTINGS)


@pytest.mark.skipif(not IS_INTERPRETED, reason="only the interpreter can take another device's branch")
def test_the_square_root_for_amd():
    with mock.patch("triton.language.target_info.is_hip", return_value=True) as is_hip:
        check(updates_of([part_of((1024,), (FP32,) * 4)]), SETTINGS._replace(hyperparameters=[1, 0.9, 0.9, 0, 0]))
    assert is_hip.called
