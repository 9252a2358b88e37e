"""The jobs `evaluate` and `importance`, on any kind of model."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gguf
from safetensors.numpy import save

from .._errors import Error
from .._native import ErrorReport
from .._quantization import measure_error
from .._tensors import Array
from ._evaluation import Evaluation
from ._extra import needs_extra
from ._file.floats import holds_floats
from ._folder.source import Folder
from ._gguf.importance import write_importance
from ._gguf.source import Gguf
from ._options import Options, UsageError, require_count
from ._output import flush, publish, scratch_beside
from ._pipeline import run
from ._sources import ModelName, container_of, local_path, open_model
from ._tensors import ARRAY_TYPES, MODEL_FLOATS, UNTOUCHED, Tensor

_READING = Options(follow_links=True)  # nothing is published


def _tensors(model: ModelName) -> dict[str, Tensor]:
    return open_model(model, _READING).tensors


def load(model: ModelName) -> dict[str, Array]:
    """A model's tensors as NumPy arrays, of which the quantized ones are decoded to fp32.

    Raises `fewbits.Error` if one is in a layout that cannot be decoded.
    """
    tensors = _tensors(model)
    for name, tensor in tensors.items():
        if tensor.mark in UNTOUCHED.keys() - {"scale"} or not (tensor.decode or tensor.storage in ARRAY_TYPES):
            raise Error(f"tensor '{name}' is in a layout that this program cannot decode")
    return {name: tensor.values().reshape(tensor.shape) for name, tensor in tensors.items()}


@contextmanager
def _runnable(model: ModelName) -> Iterator[Path]:
    """A folder, or a GGUF file that Transformers can read: whole, sound, and with no other model's config beside it."""
    if container_of(model) == "folder":
        yield local_path(model)
        return
    source = Gguf(Path(model), _READING)
    with tempfile.TemporaryDirectory() as folder:
        # Transformers would take a joined file for a part, under a part's name.
        path = Path(folder, Path(model).name if len(source.paths) == 1 else "joined.gguf")
        if len(source.paths) == 1:
            path.symlink_to(Path(model).resolve())
        else:
            plan = source.joined()
            plan.files[0].name = path.name
            run(plan, _READING, path.parent)
        yield path


def _check_running(tokens: int, dtype: str) -> None:
    require_count("tokens", tokens)
    if dtype not in MODEL_FLOATS.values():
        raise UsageError(f"--dtype is one of: {' '.join(MODEL_FLOATS.values())}")


def _weight_error(first: dict[str, Tensor], second: dict[str, Tensor]) -> Evaluation:
    report = ErrorReport()
    for name, tensor in first.items():
        if holds_floats(tensor):
            if name not in second or second[name].shape != tensor.shape or not holds_floats(second[name]):
                raise Error(f"the second model has no tensor '{name}' of floats in the shape {list(tensor.shape)}")
            measure_error(tensor.values(), second[name].values(), out=report, accumulate=True)
    if report.signal_energy == 0:
        raise Error("the first model has no floats other than zeros")
    return Evaluation(errors={"weights": math.sqrt(report.noise_energy / report.signal_energy)})


def evaluate(
    model: ModelName,
    other: ModelName,
    *,
    text: ModelName | None = None,
    tokens: int = 4096,
    encoding: str = "utf-8-sig",
    dtype: str = "float32",
    device: str = "cpu",
    trust_remote_code: bool = False,
) -> Evaluation:
    """How far `other` is from `model`, each a folder, a model on the Hub or a GGUF file, as Transformers runs them.

    Language models read about so many `tokens` of the file `text`, by default Python's manual. Other models get
    made-up inputs. A lone safetensors file cannot be run, so there the weights are compared.
    """
    _check_running(tokens, dtype)
    if "file" in (container_of(model), container_of(other)):
        return _weight_error(_tensors(model), _tensors(other))
    with needs_extra("evaluate"):
        from ._loader import evaluation
        from ._loader.decoded import Runner
        from ._loader.text import read_text
    words = read_text(text, encoding)
    with _runnable(model) as first, _runnable(other) as second:
        return evaluation.evaluate(first, second, words, tokens, Runner(dtype, device, trust_remote_code))


def importance(
    model: ModelName,
    text: ModelName,
    *,
    out: ModelName,
    tokens: int = 8192,
    encoding: str = "utf-8-sig",
    dtype: str = "float32",
    device: str = "cpu",
    trust_remote_code: bool = False,
) -> str:
    """Runs a model on so many `tokens` of the file `text`, and writes each linear layer's mean squared inputs to `out`.

    That is a new file, for `quantize`: safetensors for a folder, and llama-imatrix's form for a GGUF file. Returns a
    line that says what was written.
    """
    _check_running(tokens, dtype)
    if os.path.lexists(out):
        raise Error(f"cannot write '{out}': it exists. Name a new file")
    if container_of(model) == "file":
        raise Error(f"'{model}' is a lone file, which cannot be run: name its model's folder")
    with needs_extra("importance"):
        from ._loader.decoded import Runner
        from ._loader.importance import mean_squared_inputs
        from ._loader.names import LoaderNames
        from ._loader.text import passages, read_text
    words = read_text(text, encoding)
    with _runnable(model) as path, scratch_beside(Path(out).absolute()) as scratch:
        loaded, tokenizer = Runner(dtype, device, trust_remote_code).load(path)
        if tokenizer is None or loaded.main_input_name != "input_ids":
            raise Error(f"'{model}' cannot read a text: it has no tokenizer, or takes another kind of input")
        rows = passages(loaded, tokenizer, words, tokens)
        means = {name: mean.numpy() for name, mean in mean_squared_inputs(loaded, rows).items()}
        if path.is_file():
            means = _under_gguf_names(means, Gguf(path, _READING))
            write_importance(scratch / "file", means, len(rows), len(rows[0]))
        else:
            means = LoaderNames(loaded).as_in_files(means, Folder(path, _READING).tensors)
            (scratch / "file").write_bytes(save(means))
        flush(scratch / "file")
        publish(scratch / "file", Path(out))
    return f"Wrote {out}: {len(means)} layers, from {sum(map(len, rows))} tokens"


def _under_gguf_names(means: dict[str, Array], source: Gguf) -> dict[str, Array]:
    architecture = {name: key for key, name in gguf.MODEL_ARCH_NAMES.items()}.get(source.architecture.name)
    if architecture is None:
        raise Error(f"the package gguf does not know the architecture '{source.architecture.name}': use llama-imatrix")
    names = gguf.get_tensor_name_map(architecture, source.architecture.blocks)
    renamed = {names.get_name(name, try_suffixes=[".weight"]): mean for name, mean in means.items()}
    return {name: mean for name, mean in renamed.items() if name in source.tensors}
