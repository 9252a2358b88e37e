"""The job `quantize`: opens a model of any kind, plans, runs the pipeline, and publishes the result."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._errors import Error
from .._native import ISAS
from ._extra import needs_extra
from ._file import source as file_source
from ._file.builtin import write_builtin_model
from ._file.source import File
from ._folder import plan as folder_plan
from ._folder.advice import with_advice
from ._folder.plan import make_recipe, plan_folder
from ._folder.selection import LoaderNeeds, UnsuitableError, kept_by_user
from ._folder.source import Folder
from ._gguf import source as gguf_source
from ._gguf.mixes import MIXES
from ._gguf.source import Gguf
from ._gguf.splits import part_name
from ._options import CONTAINERS, PLAIN_FORMATS, Container, Options, UsageError, check_container, flag, with_format
from ._output import file_to_replace, folder_to_fill, publish, scratch_beside
from ._pipeline import run
from ._plan import Conversion, Plan
from ._report import Outcome, Report, size_text, summed, tensor_report
from ._sources import ModelName, Source, container_of, open_model

if TYPE_CHECKING:
    from ._calibration.calibration import Calibration

FORMATS: dict[Container, list[str]] = {
    "folder": folder_plan.FORMATS,
    "file": file_source.FORMATS,
    "gguf": gguf_source.FORMATS,
}

_SUFFIXES = {".gguf": "gguf", ".safetensors": "file"}
_BUILT_IN = "No model was named, so this is the built-in one"


@contextmanager
def _opened(model: ModelName | None, options: Options) -> Iterator[Source]:
    if model is None:
        with tempfile.TemporaryDirectory() as folder:
            write_builtin_model(path := Path(folder, "model.safetensors"))
            yield File(path, options)
    else:
        yield open_model(model, options)


def _plan(source: Source, options: Options) -> Plan:
    """By names alone."""
    if isinstance(source, Folder):
        return plan_folder(source, make_recipe(source, options, LoaderNeeds()))
    return source.plan(options)


def _plan_or_advise(source: Source, options: Options) -> Plan:
    try:
        return _plan(source, options)
    except UnsuitableError as cause:
        raise with_advice(cause, options, lambda other: _plan(source, other)) from cause


def _calibration(source: Source, options: Options) -> Calibration | None:
    """It refuses a bad text, and a model that cannot be built, before other work is done."""
    if not options.calibrate or isinstance(source, File):
        return None
    with needs_extra("--calibrate"):
        from ._calibration.calibration import Calibration
    return Calibration(source, options)


def _report(source: Source, plan: Plan, outcomes: dict[Conversion, Outcome], *ending: str) -> Report:
    report = tensor_report(outcomes, lists_each=isinstance(source, File))
    report.notes += [*plan.notes, f"Format: {plan.format}", f"Instruction set: {ISAS[-1]}", *ending]
    return report


def _other_files(plan: Plan, verb: str) -> list[str]:
    lists = {f"{verb}: ": plan.copies, "Left out (--copy PATTERN adds files): ": plan.left_out}
    return [lead + ", ".join(names) for lead, names in lists.items() if names]


def _file_names(plan: Plan, out: Path) -> list[Path]:
    count = len(plan.files)
    return [out] if count == 1 else [out.with_name(part_name(out.name, number, count)) for number in range(count)]


def _sizes(plan: Plan) -> list[int]:
    return [len(file.header) + file.data_bytes for file in plan.files]


def _dry_run(source: Source, options: Options, out: Path | None) -> Report:
    plan = _plan_or_advise(source, options)
    if isinstance(source, Folder):
        paths = [(out or Path()) / name for name in (*(file.name for file in plan.files), *plan.texts)]
    else:
        paths = _file_names(plan, out or Path("OUT"))
        if out:
            _targets(source, paths, options)
    sizes = [*_sizes(plan), *map(len, plan.texts.values())]
    lines = [f"Would write {path} ({size_text(size)})" for path, size in zip(paths, sizes, strict=True)]
    if options.text:
        options.text.stat()  # fails if it is missing, as the real run would
    if options.calibrate:
        lines.append(f"Would calibrate on {f'the text {options.text}' if options.text else 'text that it samples'}")
    if isinstance(source, Folder) and options.check:
        lines.append("Would check it in Transformers, which may keep more layers as floats")
    outcomes = {each: Outcome(each.source.nbytes, each.nbytes) for each in plan.conversions}
    return _report(source, plan, outcomes, *lines, *_other_files(plan, "Would copy"))


def _targets(source: File | Gguf, paths: list[Path], options: Options) -> list[Path]:
    inputs = [*source.paths, *(Path(each) for each in (options.importance, options.text) if each)]
    return [file_to_replace(path, inputs) for path in paths]


def _write_files(source: File | Gguf, options: Options, out: Path) -> tuple[Plan, dict[Conversion, Outcome], list[str]]:
    plan = source.plan(options)
    paths = _file_names(plan, out)
    targets = _targets(source, paths, options)
    for file, path in zip(plan.files, paths, strict=True):
        file.name = path.name
    with scratch_beside(targets[0]) as scratch:
        outcomes = run(plan, options, scratch, _calibration(source, options))
        # A loader starts at the first part, so that comes last.
        for file, target in reversed(list(zip(plan.files, targets, strict=True))):
            publish(scratch / file.name, target)
    return plan, outcomes, [f"Parts: {', '.join(map(str, paths))}"] * (len(paths) > 1)


def _write_folder(source: Folder, options: Options, out: Path) -> tuple[Plan, dict[Conversion, Outcome], list[str]]:
    target = folder_to_fill(out)
    # Before the check takes its time, and before the scratch folder could be listed among the input's files.
    kept_by_user(source, options)
    _ = source.other_files
    calibration = _calibration(source, options)
    with scratch_beside(target) as scratch:
        if options.check:
            with needs_extra("checking a folder", ", or add --no-check"):
                from ._loader.settle import write_checked
            settled = write_checked(source, options, scratch, calibration)
            plan, outcomes, written, verdict = settled.plan, settled.outcomes, settled.folder, settled.verdict
        else:
            plan, written, verdict = _plan_or_advise(source, options), scratch / "model", ["Not checked"]
            written.mkdir()
            outcomes = run(plan, options, written, calibration)
        publish(written, target)
    return plan, outcomes, [*_other_files(plan, "Copied"), *verdict]


def quantize(
    model: ModelName | None = None, *, out: ModelName | None = None, dry_run: bool = False, **options: Any
) -> Report:
    """Rounds or quantizes a folder, a model on the Hub, a safetensors file, a GGUF file, or else the built-in model.

    The keywords are the fields of `Options`. Without `out` it converts and measures, but writes nothing; with `dry_run`
    it only lists what it would write. A folder appears only once it works in Transformers, unless `check=False`.
    Raises `fewbits.Error` or `OSError`, and then what was at `out` is untouched.
    """
    started, chosen = time.monotonic(), Options(**options)
    container = "file" if model is None else container_of(model)
    if model is None and chosen.calibrate:
        raise UsageError("--calibrate needs a model: name it first, since a name after --calibrate is that of a text")
    check_container(chosen, container)
    chosen = with_format(chosen, container, FORMATS)
    if out is not None and not os.fspath(out):
        raise UsageError("--out: the name is empty")
    path = None if out is None else Path(out)
    if path is not None and _SUFFIXES.get(path.suffix, container) != container:
        raise UsageError(
            f"--out: the result is {CONTAINERS[container]}, as the model is, but '{path}' is named as another kind"
        )
    if path is not None and model is None and os.path.lexists(path):
        raise Error(f"no model was named, and the built-in one would replace '{path}': name the model to convert")
    if path is not None and container == "folder":
        folder_to_fill(path)  # before a download
    with _opened(model, chosen) as source:
        if dry_run:
            report = _dry_run(source, chosen, path)
        elif path is None:
            plan = _plan_or_advise(source, chosen)
            outcomes = run(plan, chosen, None, _calibration(source, chosen))
            report = _report(source, plan, outcomes, "Nothing was written: --out saves the result")
        else:
            written = (
                _write_folder(source, chosen, path)
                if isinstance(source, Folder)
                else _write_files(source, chosen, path)
            )
            plan, outcomes, lines = written
            ending = f"Wrote {path} ({size_text(sum(_sizes(plan)))}) in {time.monotonic() - started:.2f} s"
            report = _report(source, plan, outcomes, *lines, ending)
    report.notes[:0] = [_BUILT_IN] * (model is None)
    return report


def _candidates(container: Container, options: Options) -> Iterator[Options]:
    for name in [name.lower() for name in MIXES] if container == "gguf" else FORMATS[container]:
        if name in PLAIN_FORMATS:
            if name != "f32":
                yield (plain := replace(options, to=name, seed=None, importance=None, quantize_head=False))
                yield from [replace(plain, seed=options.seed or 0)] * (container == "file")
            continue
        group_size = options.group_size if name in ("int4", "int2") else None
        yield (quantized := replace(options, to=name, seed=None, group_size=group_size))
        yield from [replace(quantized, zero_points=True)] * (container == "folder" and name == "int4")


def compare(model: ModelName | None = None, **options: Any) -> Report:
    """The size and error of a model in every format for its kind, writing nothing. It takes `quantize`'s options."""
    if fixed := options.keys() & {"to", "out", "dry_run", "rounding", "zero_points", "weights_only", "calibrate"}:
        raise UsageError(f"--compare excludes {flag(min(fixed))}")
    chosen, container = Options(**options), "file" if model is None else container_of(model)
    check_container(chosen, container)
    report = Report(("format",), {}, notes=[_BUILT_IN] * (model is None))
    with _opened(model, chosen) as source:
        for candidate in _candidates(container, chosen):
            try:
                plan = _plan(source, candidate)
                report.rows[plan.format,] = summed(run(plan, candidate, None).values())
            except Error as cause:
                if not report.rows and candidate.to == "bf16":
                    raise  # the fault is not the format's
                report.notes.append(f"{candidate.to} failed: {cause}")
    report.notes = [*dict.fromkeys(report.notes), f"Instruction set: {ISAS[-1]}"]
    return report
