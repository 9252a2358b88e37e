"""`fewbits quantize --calibrate`, judged by the inputs that the whole model gives its layers in Transformers."""

import random
import re
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
import transformers
from fewbits import models
from fewbits.models._calibration import calibration, factors, sampling
from fewbits.models._calibration.calibration import Calibration
from fewbits.models._calibration.paging import PagedModel
from fewbits.models._loader.names import LoaderNames
from fewbits.models._quantize import _plan
from fewbits.models._sources import open_model
from folders import convert, load, refusal, run, tensors_of
from gguf_models import write_runnable, write_runnable_experts
from safetensors.torch import save_file
from zoo import make, save_tokenizer

LLAMA, MIXTRAL = "LlamaForCausalLM", "MixtralForCausalLM"
# Few letters, so that a layer's inputs are far from white, as a real model's are.
TEXT = "".join(random.Random(0).choices("abcdéfgh", k=4 * 254))
ON_TEXT = "--calibrate text.txt --no-check"


@pytest.fixture(autouse=True)
def text_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text.txt").write_text(TEXT, "utf-8")


def saved(model, **changes):
    save_tokenizer("in")
    (make(model, torch.float32, **changes) if isinstance(model, str) else model).save_pretrained("in")
    return Path("in").absolute()


def passages():
    return torch.tensor(transformers.AutoTokenizer.from_pretrained("in")(TEXT).input_ids).view(4, -1)


@torch.no_grad()
def inputs_of(model, rows):
    """For each linear layer's weight, its inputs on each passage."""
    found = defaultdict(list)
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_pre_hook(lambda _, x, name=name: found[f"{name}.weight"].append(x[0].flatten(0, -2)))
    for ids in rows:
        model(ids[None], **{"labels": ids[None]} if model.config.is_encoder_decoder else {})
    return found


def weightings_of(source, **options):
    """What the encodings are given, and the passages."""
    chosen = models.Options(**{"to": "mxfp4", "calibrate": "text.txt"} | options)
    opened = open_model(source, chosen)
    calibrator = Calibration(opened, chosen)
    batches = calibrator.batches(list(filter(calibrator.takes, _plan(opened, chosen).conversions)))
    return {each.source.name: each.encoding.weightings for batch in batches for each in batch}, calibrator._passages


def assert_factors(weighting, inputs, has_first_tokens=True):
    """The manual's formula."""
    rows, firsts = torch.cat(inputs).double(), torch.stack([each[0] for each in inputs]).double()
    moments = rows.T @ rows / len(rows) + has_first_tokens * 0.05 * firsts.T @ firsts / len(firsts)
    squares = moments.diagonal().clone()
    moments += torch.diag(0.5 * len(squares) / len(rows) * squares + 0.3 * squares[squares > 0].median())
    factor, order = torch.tensor(weighting.factor).double(), torch.tensor(weighting.order).long()
    groups = order.view(-1, weighting.group or 1)
    assert torch.equal(factor, factor.triu()) and not (groups // groups.shape[1]).diff().any()
    for falling in squares[groups], squares[groups].mean(1):
        assert (falling.diff() <= 1e-4 * squares.max()).all()
    torch.testing.assert_close(factor @ factor.T, moments[order][:, order], rtol=0, atol=2e-4 * squares.max())
    np.testing.assert_allclose(weighting.importance[order], factor.diagonal() ** 2, rtol=1e-5)


@pytest.mark.parametrize(
    "architecture",
    [
        LLAMA,
        "FalconForCausalLM",  # multiplies by its weights itself
        "Gemma4ForCausalLM",  # its blocks get other masks and inputs each
        "Qwen3_5ForCausalLM",
        "NomicBertModel",  # Transformers splits its weights as it loads them
        "T5ForConditionalGeneration",  # two stacks, and a bias that the first block passes on
        "MarianMTModel",  # its files lack its table of sines
        "LlavaForConditionalGeneration",
    ],
)
def test_a_block_at_a_time_gives_the_whole_models_statistics(architecture):
    weightings, rows = weightings_of(saved(architecture))
    model = load(architecture, "in")
    inputs, names = inputs_of(model, rows), LoaderNames(model)
    assert len(weightings) >= 8
    for name, (weighting,) in weightings.items():
        assert_factors(weighting, inputs[names.find(name)[0][0]])


@pytest.mark.parametrize(
    "options, group",
    [({"to": "nvfp4"}, 16), ({"to": "int4", "group_size": 32}, 32), ({"to": "int4"}, None), ({"to": "mxfp4"}, None)],
)
def test_short_groups_with_searched_scales_stay_together(options, group):
    weightings, rows = weightings_of(saved(LLAMA), **options)
    inputs = inputs_of(load(LLAMA, "in"), rows)
    assert {weighting.group for (weighting,) in weightings.values()} == {group}
    for name, (weighting,) in weightings.items():
        assert_factors(weighting, inputs[name])


def output_errors(folder, inputs):
    original, decoded = models.load("in"), models.load(folder)
    names = [name for name in inputs if not np.array_equal(original[name], decoded[name])]
    return {name: (torch.cat(inputs[name]) @ torch.tensor(decoded[name] - original[name]).T).norm() for name in names}


@pytest.mark.parametrize(
    "options",
    [
        *("int4", "int4 --zero-points", "int4 --zero-points --group-size 32", "int8", "int8 --weights-only"),
        *("fp8", "fp8-block", "nvfp4", "mxfp4", "nf4"),
    ],
)
def test_every_layer_has_less_error_than_with_importance_in_the_same_layout(options, monkeypatch):
    monkeypatch.setattr("fewbits.models._pipeline.SLAB", 256)
    monkeypatch.setattr("fewbits.models._pipeline._GROUPED_ROWS", 64)
    source = saved(LLAMA)
    models.importance(source, "text.txt", out="importance")
    convert(source, f"{options} --quantize-head --importance importance --no-check", "searched")
    assert "compensated 15 of 15" in convert(source, f"{options} --quantize-head {ON_TEXT}", "out")
    inputs = inputs_of(load(LLAMA, source), passages())
    searched, compensated = output_errors("searched", inputs), output_errors("out", inputs)
    assert len(compensated) == 15 and all(compensated[name] < 0.9 * searched[name] for name in searched)
    shapes = [{name: (x.shape, x.dtype) for name, x in tensors_of(Path(each)).items()} for each in ("searched", "out")]
    assert shapes[0] == shapes[1]
    assert Path("searched/config.json").read_text() == Path("out/config.json").read_text()


def test_the_checks_figure_is_that_of_the_calibrated_folder(monkeypatch):
    monkeypatch.setattr("fewbits.models._loader.subject.read_text", lambda *_: TEXT)
    source = saved(LLAMA)
    (plain,), (calibrated, without) = (
        map(float, re.findall(r"KL ([\d.]+)", convert(source, f"int4 {flags}", out)))
        for flags, out in (("", "plain"), ("--calibrate text.txt", "calibrated"))
    )
    assert calibrated < 0.5 * plain and without == plain
    # Only the calibrated model is held to the limit.
    monkeypatch.setattr("fewbits.models._loader.check._RUINOUS_KL", 0.7 * plain)
    convert(source, "int4 --calibrate text.txt", "saved")
    monkeypatch.setattr("fewbits.models._loader.check._RUINOUS_KL", 0.5 * calibrated)
    assert "ruins the model" in refusal(source, "int4 --calibrate text.txt")


def test_a_model_too_large_for_the_check_is_calibrated_whole():
    source = saved(LLAMA, num_hidden_layers=12)
    printed = convert(source, "int4 --calibrate text.txt --max-memory 3M", "checked")
    assert "first 2 blocks" in printed and "compensated 84 of 84" in printed and "Against the" not in printed
    convert(source, f"int4 {ON_TEXT}", "out")
    assert Path("checked/model.safetensors").read_bytes() == Path("out/model.safetensors").read_bytes()


def test_shards_and_quantized_input_are_read():
    save_tokenizer("shards")
    make(LLAMA, torch.float32).save_pretrained("shards", max_shard_size="100KB")
    for source, out in (saved(LLAMA), "whole"), ("shards", "parts"):
        convert(source, f"nvfp4 {ON_TEXT}", out)
    np.testing.assert_equal(models.load("whole"), models.load("parts"))
    assert len(list(Path("parts").glob("*.safetensors"))) > 2
    assert "compensated 14 of 14" in convert("whole", f"int4 {ON_TEXT}", "again")


def test_one_block_is_held_at_a_time(monkeypatch):
    monkeypatch.setattr("fewbits.models._calibration.lockstep._TRIM_SECONDS", 0)
    held, load_blocks = [], PagedModel.load

    def noting(self, *blocks):
        load_blocks(self, *blocks)
        held.append({re.sub(r"(\.\d+)\..*", r"\1", name) for name in self.present()} - {"model.norm.weight"})

    monkeypatch.setattr(PagedModel, "load", noting)
    convert(saved(LLAMA, num_hidden_layers=3), f"int4 {ON_TEXT}", "out")
    assert held == [{"model.embed_tokens.weight"}, *({f"model.layers.{number}"} for number in range(3))]


@torch.no_grad()
def routed_inputs(model, rows):
    """The inputs of the last block's experts, for each of them."""
    found, mlp = defaultdict(list), model.model.layers[-1].get_submodule("mlp")

    def note(_, inputs):
        for expert in range(4):
            found[expert].append(inputs[0].flatten(0, -2)[(inputs[1] == expert).any(-1)])

    mlp.experts.register_forward_pre_hook(note)
    for ids in rows:
        model(ids[None])
    return {expert: [torch.cat(parts)] for expert, parts in found.items()}


@pytest.mark.parametrize(
    "architecture, name",
    [
        (MIXTRAL, "model.layers.1.block_sparse_moe.experts.{}.w3.weight"),
        ("Qwen3MoeForCausalLM", "model.layers.1.mlp.experts.{}.gate_proj.weight"),
        ("GptOssForCausalLM", "model.layers.1.mlp.experts.gate_up_proj"),
    ],
)
def test_each_expert_has_the_statistics_of_its_own_tokens(architecture, name):
    weightings, rows = weightings_of(saved(architecture))
    busy = {expert: x for expert, x in routed_inputs(load(architecture, "in"), rows).items() if len(x[0]) >= 64}
    assert len(busy) >= 3
    for expert, inputs in busy.items():
        assert_factors(weightings[name.format(expert)][0 if "{}" in name else expert], inputs, has_first_tokens=False)


@pytest.mark.parametrize("architecture", [MIXTRAL, "Llama4ForCausalLM", "GptOssForCausalLM"])
def test_experts_gain_and_pass_the_check(architecture):
    source = saved(architecture)
    convert(source, "mxfp4 --no-check", "plain")
    convert(source, "mxfp4 --calibrate text.txt", "out")
    plain, calibrated = (models.evaluate(source, each, text="text.txt").kl for each in ("plain", "out"))
    assert calibrated < 0.7 * plain


@torch.no_grad()
def test_an_expert_that_saw_no_token_is_rounded_plainly_and_counted():
    model = make("GptOssForCausalLM", torch.float32)
    for block in model.model.layers:
        block.mlp.router.bias.copy_(torch.tensor([100.0, 100, -100, -100]))
    source = saved(model)
    convert(source, "mxfp4 --no-check", "plain")
    printed = convert(source, f"mxfp4 {ON_TEXT}", "out")
    assert "compensated 8 of 16 matrices\n8 matrices that saw too few tokens" in printed
    plain, calibrated = (models.load(each)["model.layers.0.mlp.experts.down_proj"] for each in ("plain", "out"))
    assert [np.array_equal(*pair) for pair in zip(plain, calibrated, strict=True)] == [False, False, True, True]


def test_experts_that_saw_a_few_tokens_are_rounded_plainly_and_counted():
    source = saved(MIXTRAL)
    convert(source, "int4 --no-check", "plain")
    printed = convert(source, f"int4 {ON_TEXT} --tokens 100", "out")
    plain, calibrated = models.load("plain"), models.load("out")
    same = [name for name in plain if ".experts." in name and np.array_equal(plain[name], calibrated[name])]
    assert 0 < len(same) < 24 and f"\n{len(same)} matrices that saw too few tokens" in printed


@pytest.mark.parametrize("dead", [5, 64])
@torch.no_grad()
def test_dead_columns_keep_their_weights_and_are_counted(dead):
    model = make(LLAMA, torch.float32)
    model.model.layers[1].post_attention_layernorm.weight[:dead] = 0
    printed = convert(saved(model), f"int8 {ON_TEXT}", "out")
    assert f"rounded to nearest: {2 * dead + 192 * (dead == 64)}\n" in printed
    name = "model.layers.1.mlp.up_proj.weight"
    original, decoded = models.load("in")[name][:, :dead], models.load("out")[name][:, :dead]
    assert np.linalg.norm(decoded - original) < 0.02 * np.linalg.norm(original)


def test_a_singular_matrix_gets_searched_scales_and_is_counted(monkeypatch):
    """Damping leaves that to rounding errors, so it is taken away."""
    monkeypatch.setattr(factors, "DAMPING", -1e-4)
    monkeypatch.setattr(factors, "SHRINKAGE", 0)
    source = saved(LLAMA)
    printed = convert(source, f"int4 {ON_TEXT}", "out")
    assert re.search(r"\n\d+ matrices with singular statistics", printed)
    convert(source, "int4 --no-check", "plain")
    inputs, name = inputs_of(load(LLAMA, source), passages()), "model.layers.0.self_attn.q_proj.weight"
    assert output_errors("out", inputs)[name] < output_errors("plain", inputs)[name]


def test_what_cannot_be_compensated_is_counted():
    printed = convert(saved(LLAMA, intermediate_size=96), f"nf4 {ON_TEXT}", "nf4")
    assert "12 of 14 matrices\n2 matrices whose blocks cross rows" in printed
    printed = convert(saved("LlavaForConditionalGeneration"), f"int8 --quantize-towers {ON_TEXT}", "towers")
    assert "compensated 14 of 28 matrices\n14 matrices that text does not reach" in printed


def test_a_matrix_that_the_loader_changes_is_not_given_its_statistics(monkeypatch):
    load_blocks = PagedModel.load

    def scaling(self, *blocks):
        load_blocks(self, *blocks)
        if blocks == ("model.layers.0",):
            weight = self.model.model.layers[0].mlp.up_proj.weight
            weight.mul_(torch.arange(64, device=weight.device))

    monkeypatch.setattr(PagedModel, "load", scaling)
    assert "13 of 14 matrices\n1 matrix that Transformers changes" in convert(saved(LLAMA), f"int4 {ON_TEXT}", "out")


@torch.no_grad()
def test_sampling_follows_the_models_distribution_whatever_its_settings():
    model = make(LLAMA, torch.float32)
    model.lm_head.weight.mul_(3)
    model.generation_config.update(do_sample=True, top_k=1, repetition_penalty=5.0, eos_token_id=list(range(100)))
    state = torch.get_rng_state()
    rows = torch.stack(weightings_of(saved(model), calibrate=True, tokens=2100)[1])
    assert torch.equal(torch.get_rng_state(), state) and rows.shape == (16, 128) and len(set(rows[:, 0].tolist())) > 5
    predicted = torch.distributions.Categorical(logits=model(rows).logits[:, :-1])
    surprise, entropy = -predicted.log_prob(rows[:, 1:]).mean().item(), predicted.entropy().mean().item()
    assert surprise == pytest.approx(entropy, rel=0.06)


def test_sampling_repeats_and_does_not_depend_on_how_many_passages_fit(monkeypatch):
    source = saved(LLAMA)
    first = weightings_of(source, calibrate=True, tokens=3 * 128)[1]
    monkeypatch.setattr(sampling, "_MOST_AT_ONCE", 2)
    assert torch.equal(torch.stack(first), torch.stack(weightings_of(source, calibrate=True, tokens=3 * 128)[1]))


def test_a_model_that_fits_only_in_16_bits_samples_in_them():
    source = saved(LLAMA)
    options = "int4 --calibrate --device cpu --no-check --max-memory"
    assert "that the model sampled" in convert(source, f"{options} 1M --tokens 100", "out")
    assert "With a text" in refusal(source, f"{options} 100K")


@contextmanager
def in_bf16():
    torch.set_default_dtype(torch.bfloat16)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("mode", [torch.inference_mode, partial(torch.autocast, "cpu"), in_bf16])
def test_the_callers_modes_change_nothing(mode):
    convert_to = partial(models.quantize, saved(LLAMA), to="int4", calibrate=True, tokens=100, check=False)
    convert_to(out="plain")
    with mode():
        convert_to(out="out")
    assert Path("plain/model.safetensors").read_bytes() == Path("out/model.safetensors").read_bytes()


def test_a_text_that_repeats_itself_counts_as_its_new_part():
    source = saved(LLAMA)
    Path("text.txt").write_text(TEXT[:254], "utf-8")
    once = weightings_of(source)[0]
    Path("text.txt").write_text(TEXT[:254] * 8, "utf-8")
    for name, (weighting,) in weightings_of(source)[0].items():
        np.testing.assert_allclose(weighting.importance, once[name][0].importance, rtol=1e-3)
    Path("text.txt").write_text("test " * 2000)
    assert "'text.txt' repeats itself" in refusal(source, f"int4 {ON_TEXT}")


def test_progress_shows_the_time_left(monkeypatch):
    monkeypatch.setattr("fewbits.models._pipeline._LOG_SECONDS", 0)
    printed = convert(saved(LLAMA), "int4 --calibrate --tokens 100 --no-check", "out")
    for label in "sampling", "calibrating":
        assert re.search(rf"{label}: +\d+%.*\[\d\d:\d\d<\d\d:\d\d", printed)


def test_a_long_text_is_read_evenly_and_not_whole(monkeypatch):
    lengths, cut = [], calibration.passages
    monkeypatch.setattr(calibration, "passages", lambda *given: lengths.append(len(given[2])) or cut(*given))
    Path("text.txt").write_text("".join(TEXT.replace("a", letter * 3) * 800 for letter in "wxyz"))
    rows = weightings_of(saved(LLAMA), tokens=4 * 254)[1]
    assert len({row.mode().values.item() for row in rows}) == 4 and lengths[0] < 10**6


@pytest.mark.parametrize(
    "encoding, flags", [("utf-8-sig", ""), ("utf-16", "--encoding utf-16"), ("cp1252", "--encoding cp1252")]
)
def test_a_text_gives_one_result_however_it_was_saved(encoding, flags):
    source = saved(LLAMA)
    convert(source, f"int4 {ON_TEXT}", "plain")
    Path("text.txt").write_text(TEXT, encoding)
    convert(source, f"int4 {ON_TEXT} {flags}", "out")
    assert Path("plain/model.safetensors").read_bytes() == Path("out/model.safetensors").read_bytes()
    if flags:
        assert "--encoding" in refusal(source, f"int4 {ON_TEXT}")


@pytest.mark.parametrize(
    "architecture, options, message",
    [
        (LLAMA, "--calibrate absent.txt", "'absent.txt': No such file"),
        (LLAMA, "--calibrate text.txt --tokens 20", "at least 64 tokens, and has 20"),
        (LLAMA, "--calibrate --device cuda:99", "PyTorch cannot use 'cuda:99'"),
        (LLAMA, "--calibrate --device meta", "PyTorch cannot use 'meta'"),
        ("BertForMaskedLM", "--calibrate", "cannot sample a text: give it one"),
        ("ViTForImageClassification", "--calibrate text.txt", "needs a model that reads text"),
        ("CLIPModel", ON_TEXT, "cannot run the model on text alone"),
    ],
)
def test_what_cannot_be_run_is_refused_with_its_cause(architecture, options, message):
    assert message in refusal(saved(architecture), f"int8 {options}")


@pytest.mark.parametrize(
    "name, values, message",
    [
        ("model.layers.1.input_layernorm.weight", torch.full((64,), torch.nan), "are not finite"),
        ("model.layers.1.input_layernorm.weight", torch.ones(3), "has the shape [3]"),
        ("model.embed_tokens.weight", None, "does not find the model's 'model.embed_tokens"),
        ("model.layers.1.input_layernorm.weight", None, "does not find the model's 'model.layers.1.input_layernorm"),
    ],
)
def test_a_damaged_model_is_refused_with_its_cause(name, values, message):
    source = saved(LLAMA)
    tensors = tensors_of(source) | {name: values}
    save_file({name: each.clone() for name, each in tensors.items() if each is not None}, source / "model.safetensors")
    for options in ON_TEXT, "--calibrate --tokens 100 --no-check":
        assert message in refusal(source, f"int4 {options}")


def test_a_model_that_reaches_into_a_block_that_is_not_loaded_is_refused(monkeypatch):
    forward = transformers.LlamaModel.forward

    def reaching(self, *arguments, **keywords):
        self.layers[1].mlp.up_proj.weight.sum()
        return forward(self, *arguments, **keywords)

    monkeypatch.setattr(transformers.LlamaModel, "forward", reaching)
    assert "cannot run a block at a time" in refusal(saved(LLAMA), f"int4 {ON_TEXT}")


def gguf_inputs(rows):
    model = transformers.AutoModelForCausalLM.from_pretrained(".", gguf_file="in.gguf", dtype=torch.float32)
    return model, inputs_of(model, rows)


def test_a_gguf_file_has_the_statistics_of_the_model_that_transformers_reads_from_it():
    write_runnable("in.gguf")
    weightings, rows = weightings_of("in.gguf", to="q4_k_m", tensor_type="attn_k=q4_0")
    assert [weightings[f"blk.0.attn_{each}.weight"][0].group for each in "qkv"] == [None, 32, None]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2)
    inputs = {names.get_name(name, try_suffixes=[".weight"]): x for name, x in gguf_inputs(rows)[1].items()}
    assert weightings.keys() == inputs.keys() and len(inputs) == 15
    for name, (weighting,) in weightings.items():
        assert_factors(weighting, inputs[name])


@pytest.mark.parametrize("architecture", ["qwen3moe", "qwen35moe"])
def test_a_gguf_files_experts_get_their_own_statistics(architecture):
    write_runnable_experts("in.gguf", architecture)
    weightings, rows = weightings_of("in.gguf", to="q4_0")
    assert "token_embd.weight" not in weightings
    for expert, routed in routed_inputs(gguf_inputs(rows)[0], rows).items():
        assert_factors(weightings["blk.1.ffn_up_exps.weight"][expert], routed, has_first_tokens=False)
    convert("in.gguf", "q4_0", "plain.gguf")
    convert("in.gguf", "q4_0 --calibrate text.txt", "out.gguf")
    plain, calibrated = (models.evaluate("in.gguf", each, text="text.txt").kl for each in ("plain.gguf", "out.gguf"))
    assert calibrated < 0.5 * plain


def test_columns_that_transformers_reorders_get_their_own_statistics():
    write_runnable_experts("in.gguf", "qwen35moe")
    weightings, rows = weightings_of("in.gguf", to="q4_0")
    model, inputs = gguf_inputs(rows)
    name = "model.layers.0.linear_attn.out_proj.weight"
    stored, loaded = torch.tensor(models.load("in.gguf")["blk.0.ssm_out.weight"]).float(), model.get_parameter(name)
    columns = torch.cdist(stored.T, loaded.T).argmin(1)
    assert not torch.equal(stored, loaded) and torch.equal(stored, loaded[:, columns])
    assert_factors(weightings["blk.0.ssm_out.weight"][0], [each[:, columns] for each in inputs[name]])


def test_a_split_gguf_file_gives_what_the_whole_one_does():
    write_runnable("in.gguf")
    assert run("quantize", "in.gguf", "--to", "f16", "--split-max-size", "500K", "--out", "part.gguf")[0] == 0
    for source, out in ("in.gguf", "whole.gguf"), (min(Path().glob("part*")), "joined.gguf"):
        convert(source, "Q2_K_S --calibrate text.txt", out)
    assert Path("whole.gguf").read_bytes() == Path("joined.gguf").read_bytes()


def test_a_gguf_file_that_transformers_cannot_read_is_refused():
    write_runnable("in.gguf")
    Path("in.gguf").write_bytes(Path("in.gguf").read_bytes().replace(b"llama", b"lemur"))
    status, printed = run("quantize", "in.gguf", "--to", "Q4_0", "--calibrate", "--out", "out.gguf")
    assert status == 1 and "cannot build it" in printed and "lemur" in printed and not Path("out.gguf").exists()


def test_a_gguf_file_with_a_tensor_that_transformers_would_drop_is_refused():
    """llama.cpp adds a Llama's biases."""
    write_runnable("in.gguf", {"rope_freqs.weight": 32})
    convert("in.gguf", "Q4_0 --calibrate text.txt", "scaled.gguf")
    write_runnable("in.gguf", {"blk.1.attn_q.bias": 256})
    printed = refusal(Path("in.gguf").absolute(), "Q4_0 --calibrate text.txt")
    assert "without its 'blk.1.attn_q.bias'" in printed and "--imatrix" in printed


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("architecture", [LLAMA, MIXTRAL, "Gemma4ForCausalLM"])
def test_a_gpu_is_used_and_gives_the_cpus_statistics(architecture):
    source = saved(architecture)
    assert "sampled, on cuda:0" in convert(source, "int4 --calibrate --tokens 1000 --no-check", "out")
    on_gpu, on_cpu = (weightings_of(source, device=device)[0] for device in (None, "cpu"))
    for name, weightings in on_cpu.items():
        for expected, found in zip(weightings, on_gpu[name], strict=True):
            if expected is not None:
                np.testing.assert_allclose(found.importance, expected.importance, rtol=0.05)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("architecture", "options"),
    [(LLAMA, each) for each in ("int8", "fp8", "fp8-block", "int4", "nvfp4", "mxfp4", "nf4")]
    + [("Qwen3MoeForCausalLM", "fp8-block"), ("GptOssForCausalLM", "mxfp4")],
)
def test_beside_a_gpu_each_format_passes_the_check_and_is_evaluated_as_on_the_cpu(architecture, options):
    sizes = {"intermediate_size": 128} | ({"moe_intermediate_size": 128} if "Moe" in architecture else {})
    source = saved(architecture, hidden_size=256, head_dim=64, **sizes)
    assert "Checked" in convert(source, f"{options} --calibrate text.txt", "out")
    on_gpu, on_cpu = (models.evaluate(source, "out", text="text.txt", device=each).kl for each in ("cuda", "cpu"))
    assert on_gpu == pytest.approx(on_cpu, rel=0.2)
