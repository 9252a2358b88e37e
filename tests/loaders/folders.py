"""Converts folders, and loads them as a user would."""

import io
import json
import shlex
from contextlib import redirect_stderr, redirect_stdout

import torch
import transformers
from fewbits.cli import main
from safetensors.torch import load_file, save_file
from zoo import inputs_for


def load(architecture, folder, **options):
    model, report = getattr(transformers, architecture).from_pretrained(folder, output_loading_info=True, **options)
    assert not any(report.values()), report
    return model


@torch.no_grad()
def outputs(model):
    return model(**inputs_for(model))[0].float()


def run(*words):
    """The command's status, and all that it printed."""
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        return main([*map(str, words)]), printed.getvalue()


def convert(source, options, out):
    status, printed = run("quantize", source, "--to", *shlex.split(options), "--out", out)
    assert status == 0, printed
    return printed


def refusal(source, options):
    """The message, once it is shown that nothing was written."""
    before = set(source.parent.iterdir())
    status, printed = run("quantize", source, "--to", *shlex.split(options), "--out", source.with_name("refused"))
    assert status == 1 and set(source.parent.iterdir()) == before, printed
    return printed


def quantization_of(folder):
    return json.loads((folder / "config.json").read_text())["quantization_config"]


def tensors_of(folder):
    return {name: tensor for path in folder.glob("*.safetensors") for name, tensor in load_file(path).items()}


def rewrite(folder, tensors, quantization):
    """Each entry goes to another shard than the one before it, and so lies apart from its scales."""
    (folder / "model.safetensors").unlink()
    files = {name: f"part-{i % 3}.safetensors" for i, name in enumerate(sorted(tensors))}
    for file in set(files.values()):
        part = {name: tensors[name].contiguous() for name in tensors if files[name] == file}
        save_file(part, folder / file, {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps({**config, "quantization_config": quantization}))
