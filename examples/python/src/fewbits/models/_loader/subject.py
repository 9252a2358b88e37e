"""The original model, as the check knows it: whole, or its first blocks."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from ..._errors import Error
from .._folder.config import CONFIG, config_text
from .._folder.experts import EXPERT_NAMES
from .._folder.layers import experts_of, kind_of, layer_of
from .._folder.selection import LoaderNeeds
from .._folder.source import Folder
from .._options import Options
from .._pipeline import write_other_files
from .._plan import Plan
from .._report import size_text
from .._tensors import ARRAY_TYPES, BITS, Tensor
from .evaluation import predictions
from .first_blocks import available_memory, blocks_with_every_kind, shortened
from .loading import (
    VERSION,
    Model,
    as_torch,
    failing_as,
    load_tokenizer,
    load_weights,
    model_class,
    quietly,
    torch_dtype,
)
from .names import LoaderNames
from .running import Outputs, Trial, call, find_trial
from .text import Prediction, language_kind, passages, read_text

# The check holds the model with its decoded weights, and the loaded one in codes and in floats.
_COPIES = 3
_QUICK_TOKENS, _QUICK_LENGTH = 512, 128


def _kind(layer: str) -> str:
    return re.sub("[0-9]+", "*", layer)


def write_shell(folder: Folder, path: Path) -> None:
    """Writes all of the model but its weights, as a model of floats."""
    config = config_text(folder.config.content, folder.float_dtype, None)
    write_other_files(Plan("", [], texts={CONFIG: config}, copies=folder.other_files[0]), path)


class Subject:
    """Raises `Error` if Transformers cannot build the model. `is_whole=False` asks for its first blocks in any case."""

    def __init__(self, folder: Folder, options: Options, scratch: Path, is_whole: bool = True) -> None:
        self.folder, self.trust_remote_code = folder, options.trust_remote_code
        self._shell = Path(tempfile.mkdtemp(dir=scratch))
        write_shell(folder, self._shell)
        self.config = folder.config.content
        self._names = self._build(self.config)
        self.tensors = self._names.used(folder.tensors)
        self.class_name = type(self._names.model).__name__
        self._check_is_covered()
        with quietly():
            self._other_heads = self._names.heads_of_other_classes(folder.tensors)
        self.blocks: int | None = None
        self._fit(options.max_memory or available_memory(), is_whole)
        self.trial: Trial | None = None
        self.outputs: Outputs = {}
        self.passages: list[torch.Tensor] = []
        self.predictions: list[Prediction] = []
        self._run_original()

    def _build(self, config: dict[str, Any]) -> LoaderNames:
        (self._shell / CONFIG).write_bytes(config_text(config, self.folder.float_dtype, None))
        with failing_as(f"{VERSION} cannot build the model"):
            kind, described = model_class(self._shell, self.trust_remote_code)
            with torch.device("meta"):
                return LoaderNames(kind._from_config(described))

    def _check_is_covered(self) -> None:
        stored = sum(self.folder.tensors[name].size for name in self.tensors)
        if 2 * stored < sum(weight.numel() for weight in self._names.model.parameters()):
            raise Error(
                f"{VERSION} finds under half of the weights of a {self.class_name} in the files: are the config's "
                "sizes and 'architectures' right?"
            )

    def nbytes(self) -> int:
        return sum(self.folder.tensors[name].size for name in self.tensors) * BITS[self.folder.float_dtype] // 8

    def _fit(self, memory: int, is_whole: bool) -> None:
        if is_whole and _COPIES * self.nbytes() <= memory:
            return
        self.blocks = blocks_with_every_kind(self.tensors)
        self.config = shortened(self.config, self.blocks)
        self.tensors = self._build(self.config).used(self.tensors)
        if (needed := _COPIES * self.nbytes()) > memory:
            raise Error(
                f"checking the first {self.blocks} blocks takes {size_text(needed)} of memory, and --max-memory is "
                f"{size_text(memory)}"
            )

    def values(self, tensors: Iterable[Tensor]) -> dict[str, torch.Tensor]:
        """Those that are decoded are in the model's type."""
        readable = (each for each in tensors if each.decode or each.storage in ARRAY_TYPES)
        pairs = ((each, as_torch(each.values().reshape(each.shape))) for each in readable)
        return {
            each.name: values.to(torch_dtype(self.folder.float_dtype)) if each.decode else values
            for each, values in pairs
        }

    def holding(self, weights: dict[str, torch.Tensor], dtype: str) -> tuple[Model, set[str]]:
        """The model with these weights, and the names of those that it lacks."""
        with failing_as(f"{VERSION} cannot load the model"):
            return load_weights(self._shell, weights, dtype, self.trust_remote_code)

    def _tokenizer_in(self, folder: Path) -> Any:
        # It may need a package that is not here, which says nothing against the model.
        with suppress(Error), failing_as("no tokenizer"):
            return load_tokenizer(folder, self.trust_remote_code)
        return None

    def _run_original(self) -> None:
        model, _ = self.holding(
            self.values(self.folder.tensors[name] for name in self.tensors), self.folder.float_dtype
        )
        self.tokenizer = self._tokenizer_in(self._shell)
        if self.folder.other_files[1] and len(self._tokenizer_in(self.folder.path) or ()) > len(self.tokenizer or ()):
            left_out = ", ".join(self.folder.other_files[1])
            raise Error(f"the tokenizer needs a file that would be left out. Add it with --copy, from: {left_out}")
        self._called: set[str] = set()
        if found := find_trial(model, self._shell, self.tokenizer, self.trust_remote_code):
            self.trial, self.outputs = found
            # Only now, so that the attempts which failed do not count.
            for name, layer in model.named_modules():
                if isinstance(layer, torch.nn.Linear):
                    layer.register_forward_pre_hook(lambda *_, name=name: self._called.add(_kind(name)))
            with quietly():
                call(model, "forward", self.trial.inputs)
        if self.trial and self.blocks is None and language_kind(model, self.tokenizer):
            with suppress(Error):
                rows = passages(model, self.tokenizer, read_text(None, "utf-8"), _QUICK_TOKENS, _QUICK_LENGTH)
                self.predictions, self.passages = list(predictions(model, self.tokenizer, rows, "original")), rows

    def was_run(self, weight: str) -> bool:
        """Whether the trial called the layers that get this weight, or others like them."""
        layers = [layer_of(target) for target in self._names.find(weight)[0]]
        return all(_kind(layer) in self._called for layer in layers if layer in self._names.linear)

    def needs(self, to: str, keeps_converted: bool) -> LoaderNeeds:
        """Which weights Transformers takes only as floats in the format `to`, and what it calls the layers."""
        names, kept, renamed = self._names, {}, {}
        tied = {*names.model.all_tied_weights_keys, *names.model.all_tied_weights_keys.values()}
        expert_names = EXPERT_NAMES[0]
        for name, tensor in self.folder.tensors.items():
            kind = kind_of(name, tensor.shape)
            if kind == "experts":
                known = (each for each in EXPERT_NAMES if names.find(f"{experts_of(name)}.0.{each[0]}.weight")[0])
                expert_names = next(known, expert_names)
            if kind not in ("linear", "head"):
                continue
            targets, is_converted = names.find(name)
            layers = [names.linear.get(layer_of(target)) for target in targets]
            renamed[name] = tuple(map(layer_of, targets))
            if is_converted and all(names.state[target].ndim == 3 for target in targets):
                continue  # an expert, which is decoded into its stack
            if None in layers:
                kept[name] = "not linear"
            elif not tied.isdisjoint(targets):
                kept[name] = "tied"
            elif is_converted and keeps_converted:
                kept[name] = "split or fused"
            elif to == "nf4" and (reason := self._against_bitsandbytes(tensor, targets)):
                kept[name] = reason
        return LoaderNeeds(kept, frozenset(names.linear) | self._other_heads, renamed, expert_names)

    def _against_bitsandbytes(self, tensor: Tensor, targets: tuple[str, ...]) -> str | None:
        model = self._names.model
        in_fp32 = (*(model._keep_in_fp32_modules or ()), *(model._keep_in_fp32_modules_strict or ()))
        if any(type(self._names.linear[layer_of(target)]) is not torch.nn.Linear for target in targets):
            return "not a plain Linear"
        if any(f".{word}." in f".{target}" for word in in_fp32 for target in targets):
            return "fragile"
        # Its kernel for CPUs with AVX512-BF16 raises on these, and the folder must work on any machine.
        if tensor.shape[0] % 32 or tensor.shape[1] % 64:
            return "odd shape"
        # The model may read its weight directly, and would get codes.
        return None if self.was_run(tensor.name) else "not called"
