"""Judges the promise of `fewbits quantize`: status 0 means that the folder works under a plain from_pretrained.

The only reference is the original model, with and without random noise of a format's size on its weights.
"""

import argparse
import contextlib
import copy
import importlib
import io
import logging
import math
import multiprocessing
import os
import re
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file
from zoo import ARCHITECTURES, inputs_for, make

# The relative error that each format gives a product of Gaussian values, with that of any quantized activations.
NOISE = {"int8": 0.015, "fp8": 0.04, "int4": 0.11, "nvfp4": 0.11, "mxfp4": 0.11, "nf4": 0.11}
MARGIN = 2  # over the whole zoo, sound folders reach 1.3 times the error of noise, and a random layer about 12
DRAWS = 3  # of noise, of which the worst counts
LEAST_WORKING = 0.75
SAMPLE = """LlamaForCausalLM FalconForCausalLM GPT2LMHeadModel BertForMaskedLM Mamba2ForCausalLM Qwen3MoeForCausalLM
    PhimoeForCausalLM GptOssForCausalLM ViTForImageClassification SwinForImageClassification
    WhisperForConditionalGeneration T5ForConditionalGeneration LlavaForConditionalGeneration
    Gemma3ForConditionalGeneration"""


class Broken(Exception):
    pass


def first_line(text):
    return str(text).strip().partition("\n")[0][:300]


@contextlib.contextmanager
def step(what):
    try:
        yield
    except Broken as error:
        raise Broken(f"{what}: {error}") from error
    except (Exception, SystemExit) as error:
        raise Broken(f"{what} raises {type(error).__name__}: {first_line(error)}") from error


@torch.no_grad()
def forward(model):
    return model(**inputs_for(model))


def generate(model):
    inputs = {name: value for name, value in inputs_for(model).items() if name != "decoder_input_ids"}
    return model.generate(**inputs, max_new_tokens=2, min_new_tokens=2, do_sample=False)


def floats_of(output):
    parts = output.values() if isinstance(output, dict) else output if isinstance(output, tuple) else [output]
    return [part.float() for part in parts if torch.is_tensor(part) and part.is_floating_point()]


def distance(values, expected):
    if values.shape != expected.shape or not values.isfinite().all():
        return math.inf
    return ((values - expected).norm() / expected.norm().clamp(min=1e-20)).item()


def cast_like(values, pattern):
    if isinstance(values, tuple):
        return tuple(map(cast_like, values, pattern))
    return values.to(pattern.dtype, copy=True) if torch.is_tensor(values) else values


@contextlib.contextmanager
def hooked(model, names, hook):
    with contextlib.ExitStack() as handles:
        for name, layer in model.named_modules():
            if name in names:
                handles.enter_context(layer.register_forward_hook(partial(hook, name)))
        yield


class Recording:
    """What each layer of the original gives in one call."""

    def __init__(self, original, call):
        self.call, self.layers = call, defaultdict(list)
        owners = {name.rpartition(".")[0] for name, values in original.state_dict().items() if values.ndim > 1}
        # A layer whose children hold weights too is a block, which they describe better.
        names = {name for name in owners if not any(inner.startswith(f"{name}.") for inner in owners) and name}
        with hooked(original, names, lambda name, _, __, output: self.layers[name].append(cast_like(output, output))):
            self.output = call(original)

    def errors(self, model):
        """Each layer's output is measured and then replaced by the original's, so that errors do not add up.

        At the model's output, honest 4-bit error is as large as that of one wrong layer, and could hide it.
        """
        seen = defaultdict(list)

        def replace(name, _, __, output):
            if not floats_of(output):
                raise Broken(f"nonsense from {name}, which gives no floats")
            expected = self.layers[name][len(seen[name])]
            seen[name].append(floats_of(output)[0].flatten().clone())
            return cast_like(expected, output)

        with hooked(model, self.layers, replace):
            ending = self.call(model)
        expected = {name: [floats_of(output)[0].flatten() for output in self.layers[name]] for name in seen}
        errors = {name: distance(torch.cat(seen[name]), torch.cat(expected[name])) for name in seen}
        if self.call is forward:
            errors["what follows the last layer"] = self.output_error(ending)
            errors["the whole model"] = self.output_error(forward(model))
        return errors

    def output_error(self, output):
        pairs = zip(floats_of(output), floats_of(self.output), strict=True)
        # The relative error of a few numbers is mostly chance.
        return max(distance(a, b) for a, b in pairs if b.numel() >= 64 or not a.isfinite().all())


@torch.no_grad()
def with_noise(original, size, seed):
    model, generator = copy.deepcopy(original), torch.Generator().manual_seed(seed)
    for name, values in model.named_parameters():
        if values.ndim > 1 and not re.search(r"A_log|conv1d|embeddings\.|embed_tokens", name):  # seldom quantized
            values.add_(size * values.float().square().mean().sqrt() * torch.randn(values.shape, generator=generator))
    return model


def load(kind, folder):
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    problems = {f"missing {name}" for name in report["missing_keys"]}
    return model, problems | {f"mismatched {name}" for name, *_ in report["mismatched_keys"]}


def count_values(folder):
    """Returns how many are plain floats, and how many are anything else."""
    counts = Counter()
    for path in folder.glob("*.safetensors"):
        for values in load_file(path).values():
            counts[values.is_floating_point() and values.itemsize > 1] += values.numel()
    return counts[True], counts[False]


class Judge:
    def __init__(self, kind, folder):
        self.kind, self.folder, self.noise_errors = kind, folder, {}
        self.original, self.problems = load(kind, folder)
        calls = [forward, generate] if self.original.can_generate() else [forward]
        self.recordings = [Recording(self.original, call) for call in calls]

    def excess(self, model, recording, size):
        """Returns the greatest ratio of an error to that which noise gives, and where it is."""
        if (recording, size) not in self.noise_errors:
            draws = [recording.errors(with_noise(self.original, size, seed)) for seed in range(DRAWS)]
            self.noise_errors[recording, size] = draws
        draws, errors = self.noise_errors[recording, size], recording.errors(model)
        return max((error / max(size, *(draw[name] for draw in draws)), name) for name, error in errors.items())

    def check(self, out, size):
        """Returns roughly what share of the weights was quantized, or raises Broken."""
        for recording in self.recordings:
            # Loaded for each call, since a first forward can repair a model on which generate would fail.
            with step("from_pretrained"):
                model, problems = load(self.kind, out)
                if new := sorted(problems - self.problems):
                    raise Broken(f"{new[0]}, of {len(new)} such weights")
            with step(recording.call.__name__):
                ratio, name = self.excess(model, recording, size)
                if ratio > MARGIN:
                    raise Broken(f"nonsense from {name}, with {ratio:.3g} times the error of noise")
        (floats, others), (floats_left, codes) = count_values(self.folder), count_values(out)
        if codes <= others or floats_left >= floats:
            raise Broken("nothing was quantized")
        return 1 - floats_left / floats


def run(judge, command, form):
    """Returns the verdict and its reason."""
    with tempfile.TemporaryDirectory() as place:
        out, message = Path(place, "out"), io.StringIO()
        try:
            with step("the command"), contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(message):
                status = command(["quantize", str(judge.folder), "--to", form, "--out", str(out)])
            if status == 0:
                with contextlib.redirect_stderr(io.StringIO()):  # compressed-tensors' progress bars have no switch
                    return "works", f"{judge.check(out, NOISE[form]):.0%}"
            if left := os.listdir(place):
                raise Broken(f"status {status} leaves {left[0]} behind")
        except Broken as error:
            return "BROKEN", str(error)
        return "refused", first_line(message.getvalue())


def sweep(formats, name):
    command = importlib.import_module("fewbits.cli").main
    with tempfile.TemporaryDirectory() as folder:
        make(name).save_pretrained(folder)
        judge = Judge(getattr(transformers, name), Path(folder))
        return {form: run(judge, command, form) for form in formats}


def silence():
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    transformers.logging.disable_progress_bar()


def show(name, results):
    cells = [f"{form} {reason if verdict == 'works' else verdict}" for form, (verdict, reason) in results.items()]
    print(f"{name:44}", *(f"{cell:14}" for cell in cells), flush=True)
    for outcome in dict.fromkeys(outcome for outcome in results.values() if outcome[0] != "works"):
        print(f"    {outcome[0]} in {', '.join(f for f in results if results[f] == outcome)}: {outcome[1]}", flush=True)


def show_totals(totals, formats):
    print(f"\n{'works/refused/BROKEN':20}", *(f"{form:>12}" for form in [*formats, "all"]))
    for family in sorted(dict.fromkeys(family for family, _, _ in totals), key="all".__eq__):
        cells = [[totals[family, form, v] for v in ("works", "refused", "BROKEN")] for form in [*formats, "all"]]
        print(f"{family:20}", *(f"{'/'.join(map(str, cell)):>12}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a model's class; by default all of the zoo")
    parser.add_argument("--sample", action="store_true", help="every family and the known hard cases")
    parser.add_argument("--jobs", type=int, default=1, metavar="N")
    parser.add_argument("--formats", nargs="+", choices=NOISE, default=list(NOISE))
    options = parser.parse_args()
    names = options.names + (SAMPLE.split() if options.sample else []) or list(ARCHITECTURES)
    if unknown := [name for name in names if name not in ARCHITECTURES]:
        parser.error(f"not in the zoo: {', '.join(unknown)}")

    print("A percentage marks a run that works, and is roughly the share of the weights that it quantized.")
    silence()
    totals = Counter()
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn"), silence) as pool:
        each = pool.map if options.jobs > 1 else map
        for name, results in zip(names, each(partial(sweep, options.formats), names), strict=True):
            show(name, results)
            for form, (verdict, _) in results.items():
                totals.update((row, to, verdict) for row in (ARCHITECTURES[name].family, "all") for to in (form, "all"))
    show_totals(totals, options.formats)
    share = totals["all", "all", "works"] / (len(names) * len(options.formats))
    print(f"{share:.1%} work, of {LEAST_WORKING:.0%} needed; {totals['all', 'all', 'BROKEN']} are broken")
    return int(totals["all", "all", "BROKEN"] > 0 or share < LEAST_WORKING)


if __name__ == "__main__":
    sys.exit(main())
