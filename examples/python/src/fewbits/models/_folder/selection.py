"""Which layers of a folder are quantized, and in what format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..._errors import Error
from .._file.bundles import with_companions
from .._file.floats import holds_floats
from .._names import chosen_to_keep, leaf_of, module_of, without_indices
from .._options import Options
from .._tensors import Tensor
from .experts import EXPERT_NAMES, unstack
from .layers import HEADS, experts_of, fused_layer, is_in_tower, kind_of, layer_of
from .layouts import BLOCK, GROUP_SIZES, LayerFormat
from .source import Folder

_INT4_GROUPS = 128, 64, 32  # those of vLLM's fast kernel


class UnsuitableError(Error):
    """A loader would not take the model with these options. Each of `remedies` changes some, and may help."""

    def __init__(self, cause: str, *remedies: dict[str, Any]) -> None:
        super().__init__(cause)
        self.remedies = remedies


@dataclass(frozen=True)
class LoaderNeeds:
    """What the check has learnt from Transformers. Without the check, only names decide."""

    kept: Mapping[str, str] = field(default_factory=dict)  # weights that must stay floats, each with the reason
    linear_layers: frozenset[str] = frozenset()  # under the loader's names
    renamed: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # the loader's layers for each weight
    expert_names: tuple[str, str, str] = EXPERT_NAMES[0]
    deepseek_layout: bool = False


def patterns_for(tensors: Iterable[Tensor]) -> tuple[str, ...]:
    return tuple(sorted({without_indices(tensor.name) for tensor in tensors}))


def kept_by_user(folder: Folder, options: Options) -> set[str]:
    return chosen_to_keep(folder.tensors, options.keep, may_be_absent=HEADS)


class Selection:
    """`layers` are the tensors to quantize, of which single experts stand for their `stacks`."""

    def __init__(self, folder: Folder, options: Options, needs: LoaderNeeds) -> None:
        self._folder, self._options = folder, options
        self.fuses_gate = folder.config.has_model_type("olmo_hybrid")
        self.reasons: dict[str, str] = {}  # why a tensor stays floats, for the report
        self.notes: list[str] = []
        self.stacks: list[Tensor] = []
        self.kept_by_user = kept_by_user(folder, options)
        self.layers = self._by_name()
        self._keep(dict.fromkeys(self.kept_by_user, ""))
        self._keep(dict.fromkeys(with_companions(folder.tensors, self.layers), "more than weight and bias"))
        self._refuse_transposed()
        self._keep_for_loader(needs.kept)
        self._check_head()
        self.target = self._with_stacks(needs)
        self._fit_groups()
        if not self.layers:
            raise UnsuitableError(
                "the model has no linear layer to quantize" + " but those that are kept" * bool(options.keep)
            )

    def _by_name(self) -> list[Tensor]:
        tensors, options, layers = self._folder.tensors, self._options, []
        keeps_towers = self._folder.config.is_multimodal_language_model(tensors) and not options.quantize_towers
        for name, tensor in sorted(tensors.items()):
            if not holds_floats(tensor) or tensor.mark == "fp32":
                continue
            kind = kind_of(name, tensor.shape)
            if kind not in ("linear", "experts") and not (kind == "head" and options.quantize_head):
                self.reasons[name] = "" if kind == "other" else kind
            elif keeps_towers and is_in_tower(name):
                self.reasons[name] = "tower"
            elif module_of(layer_of(name)) + "in_proj_weight" in tensors:  # PyTorch's own attention
                self.reasons[name] = "read directly"
            else:
                layers.append(tensor)
        return layers

    def _keep(self, reasons: Mapping[str, str]) -> None:
        """vLLM needs the layers that it fuses, and a block's experts, to be all quantized or all kept."""

        def family(tensor: Tensor) -> str:
            return experts_of(tensor.name) or fused_layer(tensor.name, self.fuses_gate)

        families = {family(layer) for layer in self.layers if layer.name in reasons}
        kept = {each.name: reasons.get(each.name, "fused") for each in self.layers if family(each) in families}
        self.layers = [layer for layer in self.layers if layer.name not in kept]
        self.reasons |= kept

    def _is_most(self, layers: list[Tensor]) -> bool:
        """So much is never left as floats unless the user asks."""
        return 2 * sum(layer.size for layer in layers) > sum(layer.size for layer in self.layers)

    def _keep_for_loader(self, reasons: Mapping[str, str]) -> None:
        layers = [layer for layer in self.layers if layer.name in reasons]
        if self._is_most(layers):
            largest = max(layers, key=lambda layer: layer.size)
            raise UnsuitableError(
                f"in {self._options.to}, Transformers takes most of the layers only as floats, such as "
                f"'{largest.name}' ({reasons[largest.name]})",
                {"keep": (*self._options.keep, *patterns_for(layers))},
            )
        self._keep(reasons)

    def _check_head(self) -> None:
        self.has_head = any(kind_of(layer.name, layer.shape) == "head" for layer in self.layers)
        is_tied = self._folder.config.content.get("tie_word_embeddings") is True
        if self._options.quantize_head and (is_tied or not self.has_head):
            cause = "the model has no output head apart from its embeddings, which loaders need as floats"
            raise UnsuitableError(cause, {"quantize_head": False})

    def _refuse_transposed(self) -> None:
        is_gpt2 = self._folder.config.has_model_type(
            "gpt2", "gpt-sw3", "openai-gpt", "imagegpt", "decision_transformer"
        )
        for tensor in self.layers:
            layer, shape = layer_of(tensor.name), tensor.shape
            # A bias has one value for each output, which here are the columns.
            bias = self._folder.tensors.get(f"{layer}.bias")
            has_bias_for_columns = bias is not None and len(set(shape)) == 2 and bias.shape == shape[1:]
            if has_bias_for_columns or (is_gpt2 and leaf_of(layer) in ("c_attn", "q_attn", "c_proj", "c_fc")):
                raise UnsuitableError(
                    f"'{tensor.name}' is stored transposed, as GPT-2's Conv1D layers are, and loaders quantize only "
                    "Linear layers"
                )

    def _with_stacks(self, needs: LoaderNeeds) -> LayerFormat:
        """Takes stacks of experts apart, unless the format has a layout for a whole one."""
        options = self._options
        method = "bitsandbytes" if options.to == "nf4" else "fp8" if needs.deepseek_layout else "compressed-tensors"
        target = LayerFormat(
            options.to, self._folder.float_dtype, None, options.zero_points, options.weights_only, method
        )
        stacks = [layer for layer in self.layers if kind_of(layer.name, layer.shape) == "experts"]
        others = [layer for layer in self.layers if kind_of(layer.name, layer.shape) != "experts"]
        is_gpt_oss = self._folder.config.has_model_type("gpt_oss")
        if is_gpt_oss and options.to == "mxfp4" and stacks and all(len(stack.shape) == 3 for stack in stacks):
            self.reasons |= {layer.name: "no expert" for layer in others}
            self.layers = stacks
            return replace(target, method="mxfp4")
        modules: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for stack in stacks:
            modules[module_of(stack.name)[:-1]][stack.name] = stack
        self.stacks, self.layers = stacks, others
        for module, members in modules.items():
            # gpt-oss interleaves its gate and up.
            matrices = None if is_gpt_oss else unstack(module, members, needs.expert_names)
            if matrices is None:
                raise UnsuitableError(
                    f"'{min(members)}' is a stack of experts, for which no loader has a layout in {options.to}",
                    {"to": "mxfp4"},
                    {"keep": (*options.keep, *patterns_for(stacks))},
                )
            self.layers += matrices
        if stacks and (taken := with_companions(self._folder.tensors, self.layers)):
            raise Error(f"the model has both a stack of experts and tensors of the single one '{layer_of(min(taken))}'")
        return target

    def _fit_groups(self) -> None:
        """By default, a lesser part of the layers stays floats if the groups do not divide its rows."""
        options, lengths = self._options, {layer.shape[1] for layer in self.layers}
        if options.to == "fp8-block" and not options.weights_only and any(length % BLOCK for length in lengths):
            self.target = replace(self.target, weights_only=True)
            self.notes.append(f"Activations stay floats, since groups of {BLOCK} do not divide every row")
        divisible = [length for length in lengths if length % _INT4_GROUPS[-1] == 0] or [_INT4_GROUPS[-1]]
        default = next(size for size in _INT4_GROUPS if all(length % size == 0 for length in divisible))
        size = (options.group_size or default) if options.to == "int4" else GROUP_SIZES.get(options.to)
        self.target = replace(self.target, group_size=size)
        misfits = [layer for layer in self.layers if size and layer.shape[1] % size]
        if not misfits:
            return
        is_most = self._is_most(misfits)
        if options.group_size or is_most or any(experts_of(layer.name) for layer in misfits):
            sizes = (each for each in (*_INT4_GROUPS, 16) if all(length % each == 0 for length in lengths))
            raise UnsuitableError(
                f"'{misfits[0].name}' has rows of {misfits[0].shape[1]}, which groups of {size} do not divide",
                *([{"group_size": each} for each in sizes][:1] if options.to == "int4" else []),
                *([] if is_most else [{"keep": (*options.keep, *patterns_for(misfits))}]),
            )
        self._keep({layer.name: f"rows of {layer.shape[1]}" for layer in misfits})
