"""Chooses the defaults under which a folder passes the check."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from ..._errors import Error
from .._evaluation import Evaluation
from .._folder.advice import with_advice
from .._folder.config import CONFIG, config_text
from .._folder.layers import experts_of
from .._folder.plan import Recipe, make_recipe, plan_folder, stored_tensor
from .._folder.selection import UnsuitableError
from .._folder.source import Folder
from .._names import without_indices
from .._options import Options
from .._output import flush
from .._pipeline import Calibrator, progress, run
from .._plan import Conversion, Plan
from .._report import Outcome
from .check import Check, CheckError, OutputError
from .loading import VERSION
from .subject import Subject

# Other formats are tried on the first blocks of a model that is larger than this.
_QUICK_BYTES = 1 << 30
_FIGURE = "Against the original: "


@dataclass
class Settled:
    recipe: Recipe
    plan: Plan
    outcomes: dict[Conversion, Outcome]
    folder: Path
    verdict: list[str]


def _stand_ins(subject: Subject, options: Options, recipe: Recipe) -> list[Options]:
    """Other --keep options, under which the first blocks meet what happens only in later ones."""
    if not subject.blocks:
        return []
    checked = set(subject.tensors)
    fates = [
        (stored_tensor(each.source).name, each.encoding is not None and not each.is_kept) for each in recipe.conversions
    ]
    seen = {(without_indices(name), is_changed): name for name, is_changed in fates if name in checked}
    later = {(without_indices(name), is_changed) for name, is_changed in fates} - seen.keys()
    options_to_try = []
    if any((kind, False) in seen for kind, is_changed in later if is_changed):
        always_kept = {without_indices(each.source.name) for each in recipe.conversions if each.is_kept}
        always_kept -= {without_indices(name) for name, is_changed in fates if is_changed}
        options_to_try.append(replace(options, keep=sorted(always_kept)))
    if names := sorted(seen[kind, True] for kind, is_changed in later if not is_changed and (kind, True) in seen):
        options_to_try.append(replace(options, keep=(*options.keep, *names)))
    return options_to_try


def _recipes(subject: Subject, options: Options) -> Iterator[list[Recipe]]:
    """What was asked for, and then each smaller change of a default that may help; each with its stand-ins."""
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
    for (chosen, is_deepseek, note), keeps_converted in product(layouts, (False, True)):
        needs = replace(subject.needs(options.to, keeps_converted), deepseek_layout=is_deepseek)
        try:
            recipe = make_recipe(folder, chosen, needs)
            stand_ins = [make_recipe(folder, each, needs) for each in _stand_ins(subject, chosen, recipe)]
        except UnsuitableError:
            if not seen:
                raise
            continue
        if recipe.quantization not in seen:
            seen.append(recipe.quantization and dict(recipe.quantization))
            recipe.notes += filter(None, [note])
            yield [*stand_ins, recipe]


def _dequantize_choices(subject: Subject, recipe: Recipe) -> list[bool]:
    """`dequantize` has Transformers decode the weights as it loads them, and so gives up its quantized kernels."""
    if not recipe.quantization or recipe.quantization["quant_method"] != "compressed-tensors":
        return [False]
    if recipe.quantization.get("dequantize"):
        return [True]
    # Where a layer could not be run, only a model of plain floats is known to work.
    trial, layers = subject.trial, (each.source.name for each in recipe.conversions if each.encoding)
    return [False, True] if trial and (trial.has_all_media or all(map(subject.was_run, layers))) else [True]


def _verdict(subject: Subject, recipe: Recipe, figure: Evaluation | None) -> list[str]:
    is_decoded = bool(recipe.quantization and recipe.quantization.get("dequantize"))
    notes = ["The config has Transformers decode the weights as it loads them"] * is_decoded
    part = f" on its first {subject.blocks} blocks, as it is too large for memory" if subject.blocks else ""
    lead = f"Checked in {VERSION}{part}: it loads as {subject.class_name} with the right weights"
    if subject.trial is None:
        return [*notes, f"{lead}. No input could be made up to run it on"]
    untried = "" if subject.trial.has_all_media else ". It takes images or audio for which none could be made up"
    return [*notes, f"{lead}, and works in {subject.trial}{untried}", f"{_FIGURE}{figure}"]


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
                # This only rehearses a calibration, which may save a model that plain rounding ruins.
                verdict = _verdict(subject, recipe, check(judges_quality=not options.calibrate))
            except OutputError:
                # `dequantize` would hide quantized activations from Transformers, but not from other loaders.
                raise
            except CheckError as cause:
                failures.append(str(cause))
                continue
            return Settled(recipe, plan, outcomes, folder, verdict)
    raise CheckError(failures[-1])


def _attempt_all(subject: Subject, options: Options, recipes: list[Recipe], scratch: Path) -> Settled:
    """The last recipe is the real one. It gets `dequantize` if a stand-in needs that."""
    folder, dequantize = Path(tempfile.mkdtemp(dir=scratch), "model"), False
    for recipe in recipes:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        if dequantize and recipe.quantization:
            recipe.quantization["dequantize"] = True
        try:
            settled = _attempt(subject, options, recipe, folder)
        except CheckError:
            shutil.rmtree(folder)
            raise
        dequantize = bool(recipe.quantization and recipe.quantization.get("dequantize"))
    return settled


def _settle(subject: Subject, options: Options, scratch: Path) -> Settled:
    failures = []
    for recipes in _recipes(subject, options):
        try:
            return _attempt_all(subject, options, recipes, scratch)
        except CheckError as cause:
            failures.append(str(cause))
    remedies: list[dict[str, Any]] = [{"zero_points": False}, {"quantize_head": False}, {"quantize_towers": False}]
    if any(map(experts_of, subject.folder.tensors)):
        remedies.append({"keep": (*options.keep, "*.experts.*")})
    raise UnsuitableError(failures[0], *remedies, {"keep": ()})


def _checked_again(subject: Subject, settled: Settled) -> list[str]:
    try:
        with progress("checking", 1, "model"):
            return _verdict(subject, settled.recipe, Check(subject, settled.recipe, settled.folder)())
    except CheckError as cause:
        raise Error(f"{cause}. Nothing was written") from cause


def write_checked(folder: Folder, options: Options, scratch: Path, calibrator: Calibrator | None) -> Settled:
    """Writes the model in `scratch`. Raises `Error`, with what works instead, if no default passes the check.

    Calibrating is slow, so the defaults are settled with plain rounding.
    """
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
    if subject.blocks or calibrator:
        shutil.rmtree(settled.folder)
        settled.folder.mkdir()
        settled.plan = plan_folder(folder, settled.recipe)
        settled.outcomes = run(settled.plan, options, settled.folder, calibrator)
    if calibrator and subject.blocks:
        # Its figure is that of plain rounding.
        settled.verdict = [line for line in settled.verdict if not line.startswith(_FIGURE)]
    elif calibrator:
        plain = [line.replace(_FIGURE, "Without --calibrate: ") for line in settled.verdict if line.startswith(_FIGURE)]
        settled.verdict = _checked_again(subject, settled) + plain
    return settled
