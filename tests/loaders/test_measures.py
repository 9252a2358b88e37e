"""`fewbits evaluate` and `fewbits importance`, and the figure with which `quantize` ends."""

import json
import math
import re

import pytest
import torch
import transformers
from fewbits import models
from folders import convert, load, refusal, run
from safetensors.torch import load_file
from zoo import make, save_tokenizer

LLAMA = "LlamaForCausalLM"
TEXT = "Les élèves read " + " ".join(str(number**3) for number in range(60))


@pytest.fixture
def saved(tmp_path):
    """Saves a model with a tokenizer of single characters, and a text beside it."""

    def save(architecture):
        save_tokenizer(tmp_path / "in")
        make(architecture, torch.float32).save_pretrained(tmp_path / "in")
        (tmp_path / "text.txt").write_text(TEXT, "utf-8")
        return tmp_path / "in"

    return save


@pytest.mark.parametrize("options", ["int4", "nf4", "nvfp4"])
@torch.no_grad()
def test_the_figures_are_those_of_their_definitions(options, saved, tmp_path):
    source, text = saved(LLAMA), tmp_path / "short.txt"
    assert re.search(r"Against the original: KL 0\.\d+, same top token", convert(source, options, tmp_path / "out"))
    convert(tmp_path / "out", "f32", tmp_path / "back")
    text.write_text(TEXT[:200], "utf-8")
    ids = transformers.AutoTokenizer.from_pretrained(source)(TEXT[:200], return_tensors="pt").input_ids
    results = [load(LLAMA, folder)(ids, labels=ids) for folder in (source, tmp_path / "back")]
    before, after = (torch.distributions.Categorical(logits=each.logits[0, :-1]) for each in results)
    found = models.evaluate(source, tmp_path / "out", text=text)
    assert found.tokens == 199
    assert found.kl == pytest.approx(torch.distributions.kl_divergence(before, after).mean().item(), rel=0.01)
    assert found.top_token_agreement == pytest.approx((before.mode == after.mode).float().mean().item(), abs=0.02)
    assert found.perplexities == pytest.approx([math.exp(each.loss) for each in results], rel=0.01)


@pytest.mark.parametrize("architecture", [LLAMA, "T5ForConditionalGeneration", "BertForMaskedLM"])
def test_more_bits_are_nearer_for_each_kind_of_language_model(architecture, saved, tmp_path):
    source = saved(architecture)
    for name in "int8", "int4":
        convert(source, name, tmp_path / name)
    same, near, far = (models.evaluate(source, tmp_path / name, tokens=300) for name in ("in", "int8", "int4"))
    assert (same.kl, same.top_token_agreement) == (0, 1) and 0 < 10 * near.kl < far.kl


def test_a_format_that_ruins_a_language_model_is_refused(saved):
    model = load(LLAMA, source := saved(LLAMA))
    # A column that meets only zeros, but sets every row's scale.
    model.model.norm.weight.data *= 4
    for block in model.model.layers:
        block.post_attention_layernorm.weight.data[0] = 0
        block.mlp.up_proj.weight.data[:, 0] = 1000
        block.mlp.down_proj.weight.data *= 4
    model.save_pretrained(source)
    message = refusal(source, "int4")
    assert "ruins the model: KL" in message and "--to fp8" in message


def test_a_tokenizer_that_would_lose_a_file_is_noticed(saved, tmp_path):
    source = saved(LLAMA)
    (source / "tokenizer.json").rename(source / "tokenizer.4.0.json")
    settings = json.loads((source / "tokenizer_config.json").read_text())
    (source / "tokenizer_config.json").write_text(
        json.dumps(settings | {"fast_tokenizer_files": ["tokenizer.4.0.json"]})
    )
    assert "Add it with --copy, from: tokenizer.4.0.json" in refusal(source, "int8")
    assert "KL" in convert(source, "int8 --copy tokenizer.4.0.json", tmp_path / "out")


def test_other_models_get_the_error_of_their_outputs(tmp_path):
    make("ViTForImageClassification").save_pretrained(tmp_path / "in")
    assert "error of logits" in convert(tmp_path / "in", "int8", tmp_path / "out")
    status, printed = run("evaluate", tmp_path / "in", tmp_path / "out")
    assert status == 0 and 0.2 < float(re.fullmatch(r"error of logits (.*)% \(.* dB\)\n", printed)[1]) < 5


@torch.no_grad()
def test_importance_is_the_mean_squared_input_and_lowers_the_error(saved, tmp_path):
    source, file = saved(LLAMA), tmp_path / "new/importance.safetensors"
    (tmp_path / "text.txt").write_text(TEXT[:200], "utf-8")
    assert run("importance", source, tmp_path / "text.txt", "--out", file) == (
        0,
        f"Wrote {file}: 15 layers, from 200 tokens\n",
    )
    model, ids = load(LLAMA, source), transformers.AutoTokenizer.from_pretrained(source)(TEXT[:200]).input_ids
    inputs = model.model.layers[0].input_layernorm(model.model.embed_tokens(torch.tensor(ids)))
    torch.testing.assert_close(load_file(file)["model.layers.0.self_attn.k_proj.weight"], inputs.square().mean(0))
    convert(source, "int4", tmp_path / "plain")
    assert "14 of 14 layers" in convert(source, f"int4 --importance {file}", tmp_path / "searched")
    plain, searched = (
        models.evaluate(source, tmp_path / name, text=tmp_path / "text.txt") for name in ("plain", "searched")
    )
    assert searched.kl < plain.kl


def test_importance_goes_under_the_names_in_the_files(saved, tmp_path):
    source = saved("NomicBertModel")  # its loader renames every layer, and splits one
    models.importance(source, tmp_path / "text.txt", out=tmp_path / "importance")
    assert "10 of 10 layers" in convert(source, f"fp8 --importance {tmp_path / 'importance'}", tmp_path / "out")


def test_a_text_is_read_as_it_was_saved_or_the_cause_is_named(saved, tmp_path):
    source, text = saved(LLAMA), tmp_path / "text.txt"
    expected = run("evaluate", source, source, "--text", text)
    for encoding, is_default in ("utf-8-sig", True), ("utf-16", False), ("cp1252", False):
        text.write_text(TEXT, encoding)
        assert run("evaluate", source, source, "--text", text, *["--encoding", encoding] * (not is_default)) == expected
        assert is_default or "--encoding" in run("evaluate", source, source, "--text", text)[1]
    text.write_text("\n")
    assert "is empty" in run("importance", source, text, "--out", tmp_path / "new")[1]
    assert "it exists" in run("importance", source, text, "--out", text)[1]
