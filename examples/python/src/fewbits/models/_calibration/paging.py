"""A model that holds only the parameters that it is asked to."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import torch
from transformers.core_model_loading import convert_and_load_state_dict_in_model
from transformers.modeling_utils import LoadStateDictConfig

from ..._errors import Error
from .._loader.loading import VERSION
from .blueprints import Blueprint

_CONTAINERS = torch.nn.ModuleList, torch.nn.ModuleDict


def _blocks(module: torch.nn.Module, prefix: str, vocabulary: int) -> Iterator[tuple[str, torch.nn.Module]]:
    """The members of the outermost lists of modules, and the embeddings and heads, which can be as large."""
    for name, child in module.named_children():
        is_layer = isinstance(child, torch.nn.Embedding | torch.nn.Linear)
        is_member = isinstance(module, _CONTAINERS) and not isinstance(child, _CONTAINERS)
        if is_member or (is_layer and len(child.weight) == vocabulary):
            yield prefix + name, child
        else:
            yield from _blocks(child, f"{prefix}{name}.", vocabulary)


def _names_in(block: torch.nn.Module, prefix: str) -> list[str]:
    return list(block.state_dict(prefix=f"{prefix}."))


class PagedModel:
    """What is in none of its `blocks` is always there. An absent parameter is a view of one NaN on the device."""

    def __init__(self, blueprint: Blueprint, dtype: torch.dtype, device: torch.device, **options: Any) -> None:
        self.model, self._blueprint = blueprint.build(dtype, **options), blueprint
        names = blueprint.names(self.model)
        self.targets = blueprint.targets(names)
        for name in (name for name in blueprint.tensors if not self.targets[name] and blueprint.needs(name)):
            raise Error(f"{VERSION} would run the model without its '{name}'{blueprint.advice}")
        self._config = LoadStateDictConfig(device_map={"": device}, dtype=dtype, weight_mapping=names.transforms)
        self._sources = defaultdict(list)
        for tensor, targets in self.targets.items():
            for target in targets:
                self._sources[target].append(tensor)
        self._twins = self._find_twins()
        self._shapes = {name: each.shape for name, each in self.model.named_parameters(remove_duplicate=False)}
        self._nan = torch.full((), math.nan, dtype=dtype, device=device)
        blocks = _blocks(self.model, "", self.model.config.get_text_config().vocab_size)
        # A table of sines is not trained, and so may be in no file.
        self.blocks = {name: block for name, block in blocks if any(each.requires_grad for each in block.parameters())}
        self._loaded = set(self._shapes)
        self.unload()
        self.model.to(device)
        rest = names.state.keys() - {name for prefix, block in self.blocks.items() for name in _names_in(block, prefix)}
        self._load({name for name in rest if self._is_stored(name)})
        self._initialize([name for name in rest & self._shapes.keys() if not self._is_stored(name)])
        self._loaded -= rest

    def _initialize(self, names: list[str]) -> None:
        """As Transformers does with what the files lack, such as a table of sines or an untrained pooler."""
        for name in names:
            self._set(name, self._nan.new_zeros(self._shapes[name]))
        for module in sorted({name.rpartition(".")[0] for name in names}):
            self.model._init_weights(self.model.get_submodule(module))

    def _find_twins(self) -> dict[str, str]:
        """For a parameter that no file holds, one that is tied to it and that a file does hold."""
        groups: dict[int, set[str]] = defaultdict(set)
        for name, original in self.model.all_tied_weights_keys.items():
            groups[id(self.model.get_parameter_or_buffer(original))] |= {name, original}
        for name, parameter in self.model.named_parameters(remove_duplicate=False):
            groups[id(parameter)].add(name)
        stored = ((group, group & self._sources.keys()) for group in groups.values())
        return {name: min(held) for group, held in stored if held for name in group - held}

    def _is_stored(self, name: str) -> bool:
        return name in self._sources or name in self._twins

    def _set(self, name: str, values: torch.Tensor) -> None:
        module, _, leaf = name.rpartition(".")
        setattr(self.model.get_submodule(module), leaf, torch.nn.Parameter(values, requires_grad=False))

    def _load(self, names: Collection[str]) -> None:
        stored = {self._twins.get(name, name) for name in names}
        tensors = sorted({tensor for name in stored for tensor in self._sources.get(name, ())})
        self._loaded |= {*names, *stored} & self._shapes.keys()
        report, _ = convert_and_load_state_dict_in_model(self.model, self._blueprint.state(tensors), self._config)
        advice = self._blueprint.advice
        for name, found, expected in sorted(report.mismatched_keys):
            raise Error(f"'{name}' has the shape {list(found)}, where {VERSION} expects {list(expected)}{advice}")
        for name in sorted(stored & report.missing_keys & self._shapes.keys()):
            raise Error(f"{VERSION} does not find the model's '{name}' in its files{advice}")
        for name in self._twins.keys() & names:
            self._set(name, self.model.get_parameter_or_buffer(self._twins[name]))

    def load(self, *blocks: str) -> None:
        self._load({name for block in blocks for name in _names_in(self.blocks[block], block)})

    def unload(self) -> None:
        """All of the blocks."""
        for name in self._loaded:
            self._set(name, self._nan.expand(self._shapes[name]))
        self._loaded = set()

    def is_absent(self, tensor: torch.Tensor) -> bool:
        return tensor.data_ptr() == self._nan.data_ptr()

    def present(self) -> dict[str, torch.Tensor]:
        """The parameters that it holds now."""
        named = self.model.named_parameters(remove_duplicate=False)
        return {name: parameter for name, parameter in named if not self.is_absent(parameter)}
