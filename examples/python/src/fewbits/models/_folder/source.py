"""A model's folder. Each quantized weight is one tensor, under its name in floats, wherever its entries lie."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from ..._errors import Error
from .._file.bundles import describes_activations, gather, is_coded_weight
from .._file.floats import mark_wide_tensors
from .._file.layout import read_tensors
from .._names import leaf_of
from .._options import Options
from .._plan import fingerprint
from .._tensors import BITS, MODEL_FLOATS, MOST_ENTRIES, Tensor
from .config import CONFIG, Config
from .index import INDEX, has_index, only_weight_file, read_index
from .other_files import check_reach, find_other_files
from .readers import read_any_layout

LONGEST_NAME = 512


class Folder:
    """Raises if a file is missing or broken, or a weight is quantized in a way that cannot be decoded."""

    def __init__(self, path: Path, options: Options) -> None:
        if not os.path.lexists(path / CONFIG):
            raise Error(
                f"'{path}' is a folder without a {CONFIG}: name a model's folder, or a .safetensors or .gguf file"
            )
        self.path, self._options = path, options
        self.config = Config(check_reach(path, CONFIG, options))
        if "_class_name" in self.config.content and "model_type" not in self.config.content:
            raise Error(
                f"'{path}' is a part of a Diffusers pipeline, and only folders for Transformers can be written. To "
                "round it, convert each of its .safetensors files by itself, with --to bf16 or --to f16"
            )
        self.tensors: dict[str, Tensor] = {}
        self.metadata: dict[Path, dict[str, str]] = {}  # of each file of weights, in order
        self.notes: list[str] = []
        self._read_weights()
        self._decode_layouts()
        if not self.tensors:
            raise Error(f"the model in '{path}' has no tensors")
        floats = [tensor for tensor in self.tensors.values() if tensor.storage in MODEL_FLOATS]
        largest = max(sorted(floats, key=lambda each: each.name), key=lambda each: each.nbytes, default=None)
        self.float_dtype = self.config.float_dtype or (largest.storage if largest else "BF16")
        if not options.round_all:
            mark_wide_tensors(self.tensors, BITS[self.float_dtype])

    @cached_property
    def other_files(self) -> tuple[dict[str, Path], list[str]]:
        """Those to copy, and the names of those left out."""
        weights = [file.relative_to(self.path).as_posix() for file in self.metadata]
        return find_other_files(self.path, {CONFIG, INDEX, *weights}, self._options)

    def _read_weights(self) -> None:
        listed = read_index(check_reach(self.path, INDEX, self._options)) if has_index(self.path) else {}
        for file in sorted(set(listed.values())) or [only_weight_file(self.path)]:
            path = check_reach(self.path, file, self._options)
            tensors, self.metadata[path] = read_tensors(path)
            # An entry that the index does not list is loaded all the same, as Transformers does.
            for name, tensor in tensors.items():
                if len(name.encode()) > LONGEST_NAME:
                    raise Error(f"'{path}' has a tensor's name of over {LONGEST_NAME} bytes")
                first = self.tensors.setdefault(name, tensor)
                if first is not tensor and fingerprint(first) != fingerprint(tensor):
                    raise Error(f"tensor '{name}' is also in '{file}', with other values")
                if listed.get(name) == file:
                    del listed[name]
            if len(self.tensors) > MOST_ENTRIES:
                raise Error(f"the model has more than {MOST_ENTRIES} entries")
        for name, file in listed.items():
            raise Error(f"the index puts tensor '{name}' in '{file}', which does not have it")

    def _decode_layouts(self) -> None:
        plain = {name for name, tensor in self.tensors.items() if tensor.decode is None}
        gather(self.tensors, partial(read_any_layout, config=self.config), self._options.plain_fp8)
        foreign = [tensor for name, tensor in self.tensors.items() if tensor.decode and name in plain]
        is_quantized = self.config.is_quantized or bool(foreign)
        for tensor in self.tensors.values():
            check_is_decoded(tensor, is_quantized)
        for tensor in foreign:
            name = tensor.name.removesuffix("_packed").removesuffix("_blocks")
            del self.tensors[tensor.name]
            if name in self.tensors:
                raise Error(f"the model has '{name}' both as codes and as floats")
            self.tensors[name] = replace(tensor, name=name)
        stale = [
            name for name, tensor in self.tensors.items() if tensor.mark == "scale" and describes_activations(name)
        ]
        if is_quantized and stale:
            self.notes.append(f"Scales of activations left out, with the old quantization: {len(stale)}")
            for name in stale:
                del self.tensors[name]


def check_is_decoded(tensor: Tensor, is_quantized: bool) -> None:
    """A new config could not describe codes that stay as they are."""
    subject = f"tensor '{tensor.name}'"
    if tensor.mark == "no scale":
        raise Error(
            f"{subject} has fp8 codes, but no file of the model has its scale. If it needs none, add --plain-fp8"
        )
    if tensor.mark == "scale" and is_quantized and leaf_of(tensor.name).startswith("weight_"):
        raise Error(f"{subject} belongs to a weight that no file of the model has")
    if tensor.mark == "quantized" and (is_quantized or is_coded_weight(tensor)):
        raise Error(
            f"{subject} is quantized in a layout that this program cannot read, or lacks a part: convert the model "
            "that it was made from"
        )
