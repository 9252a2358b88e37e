"""How Transformers builds the model of a folder or a GGUF file, and turns some of its tensors into parameters."""

from __future__ import annotations

import copy
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers
from accelerate import init_empty_weights
from transformers.integrations.gguf.utils import get_gguf_conversion_mapping, is_gguf_arch_supported
from transformers.modeling_gguf_pytorch_utils import TENSOR_PROCESSORS, TensorProcessor, get_gguf_hf_weights_map

from .._folder.source import Folder
from .._gguf.mixes import block_of
from .._gguf.source import Gguf
from .._loader.loading import Model, as_torch, load_tokenizer, model_class
from .._loader.names import LoaderNames
from .._loader.subject import write_shell
from .._names import matches
from .._pipeline import start_file
from .._tensors import Tensor


class _Unread:
    """A tensor that is read when Transformers slices it, so that it holds few in two types at once."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __getitem__(self, index: Any) -> torch.Tensor:
        return as_torch(self._tensor.values().reshape(self._tensor.shape))[index]


class Blueprint(ABC):
    tensors: dict[str, Tensor]
    tokenizer: Any  # or None
    config: Any
    advice = ""  # for when the model cannot be built, or the tensors do not suit it
    _kind: Any

    @abstractmethod
    def __init__(self, source: Any, trust_remote_code: bool) -> None: ...

    def build(self, dtype: torch.dtype, **options: Any) -> Model:
        """With its parameters on the meta device, and real buffers, since no file holds some of those."""
        with init_empty_weights(include_buffers=False):
            return self._kind._from_config(copy.deepcopy(self.config), dtype=dtype, **options).eval()

    @abstractmethod
    def names(self, model: Model) -> LoaderNames:
        """What the loader makes of the keys of `state`."""

    def targets(self, names: LoaderNames) -> dict[str, tuple[str, ...]]:
        """The parameters that get each of the tensors."""
        return {name: names.find(name)[0] for name in self.tensors}

    def needs(self, name: str) -> bool:
        """Whether the model would be another without a tensor for which Transformers has no place."""
        return False

    def state(self, names: Iterable[str]) -> dict[str, Any]:
        """Some of the tensors, as the loader takes them."""
        return {name: _Unread(self.tensors[name]) for name in names}


class _FolderBlueprint(Blueprint):
    def __init__(self, folder: Folder, trust_remote_code: bool) -> None:
        self.tensors = folder.tensors
        with tempfile.TemporaryDirectory() as shell:
            write_shell(folder, Path(shell))
            self._kind, self.config = model_class(Path(shell), trust_remote_code)
            self.tokenizer = load_tokenizer(Path(shell), trust_remote_code)

    def names(self, model: Model) -> LoaderNames:
        return LoaderNames(model)


class _GgufBlueprint(Blueprint):
    """For the architectures whose GGUF files Transformers converts as it does safetensors."""

    advice = ". It reads only some kinds of GGUF file: llama-imatrix and --imatrix work without it"

    def __init__(self, source: Gguf, trust_remote_code: bool) -> None:
        self.tensors, self._architecture = source.tensors, source.architecture.name
        with tempfile.TemporaryDirectory() as shell:
            # The header of all the parts together, and a hole for the data.
            (file,) = source.joined().files
            file.name = "model.gguf"
            start_file(file, Path(shell))
            self.config = transformers.AutoConfig.from_pretrained(shell, gguf_file=file.name)
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(shell, gguf_file=file.name, config=self.config)
        self._kind = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(self.config)]

    def names(self, model: Model) -> LoaderNames:
        return LoaderNames(model, get_gguf_conversion_mapping(self._architecture, model.config))

    def needs(self, name: str) -> bool:
        # The rotary factors are for long contexts, and blocks past the last only draft tokens.
        return not matches(name, "*rope_f*", "*.nextn.*") and block_of(name) < self.config.num_hidden_layers


class _ProcessedGgufBlueprint(_GgufBlueprint):
    """For the others, which Transformers renames by a table, and changes with a `TensorProcessor`."""

    def __init__(self, source: Gguf, trust_remote_code: bool) -> None:
        super().__init__(source, trust_remote_code)
        self._processor = TENSOR_PROCESSORS.get(self._architecture, TensorProcessor)(self.config.to_dict())
        self._renamed = get_gguf_hf_weights_map(self.build(torch.float32), self._processor)

    def names(self, model: Model) -> LoaderNames:
        return LoaderNames(model)

    def targets(self, names: LoaderNames) -> dict[str, tuple[str, ...]]:
        # The table has stacks of experts without their suffix.
        renamed = (
            (name, self._renamed.get(name, self._renamed.get(name.removesuffix(".weight")))) for name in self.tensors
        )
        return {name: names.find(new)[0] if new else () for name, new in renamed}

    def state(self, names: Iterable[str]) -> dict[str, Any]:
        parsed: dict[str, Any] = {"tensors": {}, "config": self._processor.config}  # it puts experts there itself
        for name in names:
            values = _Unread(self.tensors[name])[...].float().numpy()
            found = self._processor.process(
                weights=values, name=name, tensor_key_mapping=self._renamed, parsed_parameters=parsed
            )
            if found.name in self._renamed:
                parsed["tensors"][self._renamed[found.name]] = torch.from_numpy(found.weights).contiguous()
        return parsed["tensors"]


def blueprint_class(source: Folder | Gguf) -> type[Blueprint]:
    if isinstance(source, Folder):
        return _FolderBlueprint
    return _GgufBlueprint if is_gguf_arch_supported(source.architecture.name) else _ProcessedGgufBlueprint
