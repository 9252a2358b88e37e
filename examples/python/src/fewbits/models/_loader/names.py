"""Asks Transformers what it makes of each name in a model's files: it renames, splits and fuses layers as it loads."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

import torch
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

from .._names import without_indices
from .loading import Model

_Value = TypeVar("_Value")


class LoaderNames:
    """`model` may be on the meta device. By default the `transforms` are those of its safetensors files."""

    def __init__(self, model: Model, transforms: list[Any] | None = None) -> None:
        self.model, self.state = model, model.state_dict()
        self.transforms = get_model_conversion_mapping(model) if transforms is None else transforms
        self._renamings = [each for each in self.transforms if isinstance(each, WeightRenaming)]
        self._converters = [each for each in self.transforms if isinstance(each, WeightConverter)]
        self._converter_of = {pattern: each for each in self._converters for pattern in each.source_patterns}
        self.linear = {
            name: layer
            for name, layer in model.named_modules(remove_duplicate=False)
            if isinstance(layer, torch.nn.Linear)
        }

    def find(self, name: str) -> tuple[tuple[str, ...], bool]:
        """The model's parameters that get a file's tensor, and whether it is split, fused or reordered on the way."""
        prefix = self.model.base_model_prefix
        target, pattern = rename_source_key(name, self._renamings, self._converters, prefix, self.state)
        if target not in self.state:
            return ((name,) if name in self.state else ()), False
        if pattern is None:
            return (target,), False
        endings = self._converter_of[pattern].target_patterns
        targets = dict.fromkeys(target.replace(endings[0], ending) for ending in endings)
        return tuple(each for each in targets if each in self.state), True

    def as_in_files(self, values: dict[str, _Value], names: Iterable[str]) -> dict[str, _Value]:
        """`values`, which are by the model's parameters, under the `names` of the files wherever those differ."""
        sources = {name: targets[0] for name in names if (targets := self.find(name)[0]) and targets[0] in values}
        claimed = set(sources.values())
        others = {name: value for name, value in values.items() if name not in claimed}
        return others | {name: values[target] for name, target in sources.items()}

    def heads_of_other_classes(self, names: Iterable[str]) -> frozenset[str]:
        """The linear layers that the model's other classes add, such as a classifier, and that the files lack."""
        config, heads = self.model.config, set()
        kinds = {without_indices(name): name for name in names}.values()
        members = vars(sys.modules[type(self.model).__module__]).values()
        for kind in (each for each in members if getattr(each, "config_class", None) is type(config)):
            with suppress(Exception), torch.device("meta"):  # not every class suits every config
                other = LoaderNames(kind._from_config(copy.deepcopy(config)))
                filled = {without_indices(target) for name in kinds for target in other.find(name)[0]}
                absent = {layer for layer in other.linear if without_indices(f"{layer}.weight") not in filled}
                heads |= absent if 2 * len(absent) < len(other.linear) else set()
        return frozenset(heads)

    def used(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.find(name)[0]]
