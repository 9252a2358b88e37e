"""Chooses the defaults under which a folder passes the check."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ..._errors import Error
from .._evaluation import Evaluation
from .._folder.advice import with_advice
from .._folder.config import CONFIG, config_text
from .._folder.layers import experts_of
from .._folder.plan import Recipe, make_recipe, plan_folder
from .._folder.selection import UnsuitableError
from .._folder.source import Folder
from .._options import Options
from .._output import flush
from .._pipeline import progress, run
from .._plan import Conversion, Plan
from .._report import Outcome
from .check import Check, CheckError, OutputError
from .loading import VERSION
from .subject import Subject

# Other formats are tried on the first blocks of a model that is larger than this.
_QUICK_BYTES = 1 << 30


@dataclass
class Settled:
    recipe: Recipe
    plan: Plan
    outcomes: dict[Conversion, Outcome]
    folder: Path
    verdict: list[str]


def _recipes(subject: Subject, options: Options) -> Iterator[Recipe]:
    """What was asked for, and then each smaller change of a default that may help."""
    folder = subject.folder
    seen: list[object] = []
    has_activations = options.to in ("int8", "fp8", "fp8-block") and not options.weights_only
    has_experts = any(map(experts_of, folder.tensors))
    layouts = [(options, False, "")]
    if options.to == "fp8-block" and has_experts:
        layouts.append((options, True, "The layout is DeepSeek's, in which Transformers takes experts in blocks"))
    if has_activations:
        note = "Activations stay floats, as with --weights-only: with them quantized, the model failed the check"
        layouts.append((replace(options, weights_only=True), False, note))
    for chosen, is_deepseek, note in layouts:
        for keeps_converted in False, True:
            needs = replace(subject.needs(options.to, keeps_converted), deepseek_layout=is_deepseek)
            try:
                recipe = make_recipe(folder, chosen, needs)
            except UnsuitableError:
                if not seen:
                    raise
                continue
            if recipe.quantization not in seen:
                seen.append(recipe.quantization and dict(recipe.quantization))
                recipe.notes += filter(None, [note])
                yield recipe


def _dequantize_choices(subject: Subject, recipe: Recipe) -> list[bool]:
    """`dequantize` has Transformers decode the weights as it loads them, and so gives up its quantized kernels."""
    if not recipe.quantization or recipe.quantization["quant_method"] != "compressed-tensors":
        return [False]
    # Where a layer could not be run, only a model of plain floats is known to work.
    trial, layers = subject.trial, (each.source.name for each in recipe.conversions if each.encoding)
    return [False, True] if trial and (trial.has_all_media or all(map(subject.was_run, layers))) else [True]


def _verdict(subject: Subject, figure: Evaluation | None) -> list[str]:
    part = f" on its first {subject.blocks} blocks, as it is too large for memory" if subject.blocks else ""
    lead = f"Checked in {VERSION}{part}: it loads with the right weights"
    if subject.trial is None:
        return [f"{lead}. No input could be made up to run it on"]
    return [f"{lead}, and works in {subject.trial}", f"Against the original: {figure}"]


def _attempt(subject: Subject, options: Options, recipe: Recipe, folder: Path) -> Settled:
    plan = plan_folder(subject.folder, recipe, subject.config, set(subject.tensors) if subject.blocks else None)
    outcomes = run(plan, options, folder)
    with progress("checking", 2, "model") as bar:
        check, failures = Check(subject, recipe, folder), []
        bar.update()
        for dequantize in _dequantize_choices(subject, recipe):
            if dequantize and recipe.quantization:
                recipe.quantization["dequantize"] = True
                plan.texts[CONFIG] = config_text(subject.config, recipe.dtype, recipe.quantization)
                (folder / CONFIG).write_bytes(plan.texts[CONFIG])
                flush(folder / CONFIG)
            try:
                verdict = _verdict(subject, check())
            except OutputError:
                # `dequantize` would hide quantized activations from Transformers, but not from other loaders.
                raise
            except CheckError as cause:
                failures.append(str(cause))
                continue
            note = "The config has Transformers decode the weights as it loads them, which this model needs"
            return Settled(recipe, plan, outcomes, folder, [note] * dequantize + verdict)
    raise CheckError(failures[-1])


def _settle(subject: Subject, options: Options, scratch: Path) -> Settled:
    failures, experts = [], set()
    for recipe in _recipes(subject, options):
        folder = Path(tempfile.mkdtemp(dir=scratch), "model")
        folder.mkdir()
        try:
            return _attempt(subject, options, recipe, folder)
        except CheckError as cause:
            failures.append(str(cause))
        shutil.rmtree(folder)
        experts |= {each.source.name for each in recipe.conversions if each.encoding and experts_of(each.source.name)}
    remedies = [{"zero_points": False}, {"quantize_head": False}, {"quantize_towers": False}]
    raise UnsuitableError(failures[0], *remedies, *[{"keep": (*options.keep, "*.experts.*")}] * bool(experts))


def write_checked(folder: Folder, options: Options, scratch: Path) -> Settled:
    """Writes the model in `scratch`. Raises `Error`, with what works instead, if no default passes the check."""
    try:
        with progress("running the original", 1, "model"):
            subject = Subject(folder, options, scratch)
    except Error as cause:
        raise Error(f"{cause}. Nothing was written; --no-check writes a folder without loading it") from cause

    @cache
    def quick_subject() -> Subject:
        is_quick = subject.blocks or subject.nbytes() <= _QUICK_BYTES
        return subject if is_quick else Subject(folder, options, scratch, is_whole=False)

    try:
        settled = _settle(subject, options, scratch)
    except UnsuitableError as cause:
        raise with_advice(
            cause, options, lambda other: shutil.rmtree(_settle(quick_subject(), other, scratch).folder)
        ) from cause
    if subject.blocks:
        shutil.rmtree(settled.folder)
        settled.folder.mkdir()
        settled.plan = plan_folder(folder, settled.recipe)
        settled.outcomes = run(settled.plan, options, settled.folder)
    return settled
