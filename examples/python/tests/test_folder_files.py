"""Which other files of a folder are copied. Folders get uploaded, so nothing private may come along."""

import json
import os
from pathlib import Path

import pytest
from model_files import files_in, in_empty_folder, matrices, put, put_model, read, refusal, report  # noqa: F401

NEEDED = (
    *("LICENSE.txt", "README.md", "additional_chat_templates/tools.jinja", "chat_template.jinja"),
    *("generation_config.json", "merges.txt", "preprocessor_config.json", "spiece.model", "tokenizer.json"),
)
PRIVATE = ".env", ".git/HEAD", ".netrc", "optimizer.bin", "token", "train.py", "wandb/run/config.json"
STALE = "hf_quant_config.json", "model.fp16.safetensors", "onnx/tokenizer.json", "pytorch_model.bin"


@pytest.fixture(autouse=True)
def model(in_empty_folder):  # noqa: F811
    put_model(matrices("a"))


def put_files(*names):
    for name in names:
        put(f"in/{name}", name)


def copied(options="", source="in", out="out"):
    report(options, source, out)
    files = {name: data for name, data in files_in(out).items() if name not in ("config.json", "model.safetensors")}
    for name, data in files.items():
        assert data == Path(source, name).read_bytes() and not Path(out, name).is_symlink()
    return set(files)


def test_only_what_a_model_needs_is_copied_and_the_report_has_every_name():
    many = [f"log{number:02}" for number in range(30)]
    put_files(*NEEDED, *PRIVATE, *STALE, *many)
    os.symlink(".", "in/loop")
    os.symlink("absent", "in/broken\x1b")
    assert copied() == set(NEEDED)
    left_out = {"".join(name.partition("/")[:2]) for name in (*PRIVATE, *STALE, *many, "loop/", "broken\\x1b")}
    lines = f"\nCopied: {', '.join(NEEDED)}\nLeft out (--copy PATTERN adds files): {', '.join(sorted(left_out))}\n"
    assert lines in report()


def test_the_output_may_lie_in_the_input():
    put_files("empty", "vocab.txt")
    put("in/merges.txt", "")
    assert copied(out="in/out") == copied() == {"merges.txt", "vocab.txt"}
    assert "adds files): empty\n" in report(out="in/out")


def test_code_is_copied_if_the_settings_name_it_or_such_code_imports_it():
    put_model(matrices("a"), auto_map={"AutoModel": "modeling_x.Model", "AutoConfig": "owner/name--configuration_x.C"})
    code = {
        "modeling_x.py": "import train\nfrom .layers import Block\n",
        "layers.py": "from . import kernels\nfrom .modeling_x import Model\n",
        **dict.fromkeys(("kernels.py", "configuration_x.py", "tokenization_x.py"), ""),
        "tokenizer_config.json": json.dumps({"auto_map": {"AutoTokenizer": ["tokenization_x.Tokenizer", None]}}),
    }
    for name, text in (code | {"train.py": "from .secrets import key", "secrets.py": ""}).items():
        put(f"in/{name}", text)
    assert copied() == code.keys()


def test_the_modules_of_sentence_transformers_are_copied():
    needed = "1_Pooling/config.json", "2_Dense/config.json", "2_Dense/pytorch_model.bin", "sentence_bert_config.json"
    put_files(*needed, "2_Dense/optimizer.bin", "4_Unlisted/config.json")
    put("in/modules.json", json.dumps([{"path": path} for path in ("", "1_Pooling", "2_Dense", "3_Normalize")]))
    assert copied() == {*needed, "modules.json"}
    assert "adds files): 2_Dense/optimizer.bin, 4_Unlisted/\n" in report()


@pytest.mark.parametrize(
    ("modules", "words"), [('[{"path": "../x"}]', "outside its folder"), ("[1]", "not a list"), ("{", "not a list")]
)
def test_a_broken_list_of_modules_is_explained(modules, words):
    put("in/modules.json", modules)
    assert words in refusal()


def test_copy_adds_files():
    put_files("assets/a.png", "assets/deep/b.png", "assets/.hidden", "notes.txt", ".gitattributes")
    assert copied("--copy assets/* --copy notes.txt") == {"assets/a.png", "notes.txt"}
    assert copied("--copy assets/** --copy .gitattributes") == {"assets/a.png", "assets/deep/b.png", ".gitattributes"}
    assert copied("--copy *") == {"notes.txt"} and read("out")["a.weight"].dtype == "BF16"
    assert "--copy 'typo' matches no file" in refusal("--copy typo")
    assert "outside its folder" in refusal("--copy ../*")


def test_copy_does_not_replace_the_new_weights():
    put_model(matrices("a"), matrices("b"))
    put("in/model-00001-of-00002.safetensors", matrices("stale"))
    assert "'model-00001-of-00002.safetensors', which would replace" in refusal("--copy *")


def move_and_link(name, target):
    Path(target).parent.mkdir(parents=True, exist_ok=True)
    os.rename(name, target)
    os.symlink(os.path.relpath(target, Path(name).parent), name)


@pytest.mark.parametrize("target", ["elsewhere/file", "in/.env", "in-private/file"])
@pytest.mark.parametrize("name", ["tokenizer.json", "model.safetensors", "config.json", "notes.txt", "modeling.py"])
def test_a_link_to_what_may_be_private_is_refused_unless_it_is_meant(name, target):
    put_model(matrices("a"), auto_map={"AutoModel": "modeling.Model"})
    put_files("tokenizer.json", "notes.txt", "modeling.py")
    move_and_link(f"in/{name}", target)
    message = refusal("--copy notes.txt")
    assert f"'in/{name}' is a link to" in message and "--follow-links" in message
    assert copied("--copy notes.txt --follow-links") == {"tokenizer.json", "notes.txt", "modeling.py"}


def test_a_linked_folder_is_refused_too():
    put_files("additional_chat_templates/a.jinja")
    move_and_link("in/additional_chat_templates", "elsewhere")
    assert "--follow-links" in refusal()


def test_documents_that_are_links_out_of_the_folder_are_left_out():
    put_files("README.md", "LICENSE", "vocab.txt")
    move_and_link("in/README.md", "readme")
    move_and_link("in/LICENSE", "license")
    move_and_link("in/vocab.txt", "in/files/vocabulary")
    assert copied() == {"vocab.txt"} and "adds files): LICENSE, README.md, files/\n" in report()
    assert copied("--follow-links") == {"README.md", "LICENSE", "vocab.txt"}


@pytest.mark.parametrize("private", ["hub/token", "elsewhere/blobs/0"])
def test_links_are_followed_to_the_blobs_of_the_hubs_cache(private):
    put_files("tokenizer.json", "README.md")
    os.renames("in", snapshot := "hub/models--owner--model/snapshots/abc")
    for number, name in enumerate(os.listdir(snapshot)):
        move_and_link(f"{snapshot}/{name}", f"hub/models--owner--model/blobs/{number}")
    assert copied("", snapshot) == {"tokenizer.json", "README.md"}
    put(f"{snapshot}/vocab.txt", "private")
    move_and_link(f"{snapshot}/vocab.txt", private)
    assert "vocab.txt' is a link to" in refusal("", snapshot)
