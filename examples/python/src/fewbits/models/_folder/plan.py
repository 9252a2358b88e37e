"""The plan for a new folder."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._errors import Error
from .._encodings import Rounded
from .._file.container import check_entry_count, lay_out
from .._file.floats import holds_floats
from .._file.importance import Importance
from .._options import PLAIN_FORMATS, Options
from .._plan import Conversion, Plan, describe_floats, importance_note, round_floats
from .._tensors import FP8, Tensor
from .._weighting import Weighting
from .config import CONFIG, config_text
from .experts import ExpertMatrix
from .index import INDEX, index_text, weight_file_name
from .layers import experts_of, fused_layer, layer_of
from .layouts import LAYER_FORMATS, layer_encoding
from .quantization_config import quantization_config
from .selection import LoaderNeeds, Selection, kept_by_user
from .source import LONGEST_NAME, Folder, check_is_decoded

FORMATS = [*PLAIN_FORMATS, *LAYER_FORMATS]

# A header takes several times its own size while it is written.
_MOST_TENSORS_IN_A_FILE = 10_000


@dataclass
class Recipe:
    """What becomes of each tensor, and of the config."""

    format: str
    dtype: str
    conversions: list[Conversion]
    quantization: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    is_noisy: bool = False  # whether a loader computes more roughly than with the decoded weights


def stored_tensor(tensor: Tensor) -> Tensor:
    """The tensor of the input that this is, or is a part of."""
    return tensor.decode.stack if isinstance(tensor.decode, ExpertMatrix) else tensor


def make_recipe(folder: Folder, options: Options, needs: LoaderNeeds) -> Recipe:
    """Raises `UnsuitableError` if no loader would take the result."""
    if options.to not in PLAIN_FORMATS:
        return _quantizing_recipe(folder, options, needs)
    # Integers and masks stay as they are, since a loader builds the model's buffers in their old types.
    kept, dtype = kept_by_user(folder, options), PLAIN_FORMATS[options.to]
    conversions = [Conversion(tensor, is_kept=name in kept) for name, tensor in folder.tensors.items()]
    floats = (each for each in conversions if holds_floats(each.source) and each.source.mark != "fp32")
    round_floats((each for each in floats if not each.is_kept or _is_coded(each.source)), dtype, options)
    return Recipe(describe_floats(options), dtype, conversions)


def _is_coded(tensor: Tensor) -> bool:
    """Such a tensor becomes floats even if it is kept, since the new config does not describe its codes."""
    return tensor.decode is not None or (tensor.storage in FP8 and holds_floats(tensor))


def _quantizing_recipe(folder: Folder, options: Options, needs: LoaderNeeds) -> Recipe:
    for tensor in folder.tensors.values():
        check_is_decoded(tensor, is_quantized=True)  # as it will be
    chosen = Selection(folder, options, needs)
    layers = _quantized_layers(folder, chosen, options)
    taken = {tensor.name for tensor in (*chosen.layers, *chosen.stacks)}
    others = [
        Conversion(
            tensor,
            Rounded(folder.float_dtype, tensor.shape, options) if _is_coded(tensor) else None,
            chosen.reasons.get(name, ""),
            name in chosen.kept_by_user,
        )
        for name, tensor in folder.tensors.items()
        if name not in taken
    ]
    quantized = {name for each in chosen.layers for name in (layer_of(each.name), *needs.renamed.get(each.name, ()))}
    matrices = (each.source for each in others if len(each.source.shape) == 2 and each.source.name.endswith(".weight"))
    kept = {layer_of(matrix.name) for matrix in matrices} | needs.linear_layers
    kept |= {experts_of(each.source.name) or "" for each in others if len(each.source.shape) == 3} - {""}
    quantization = quantization_config(chosen.target, quantized, kept - quantized, chosen.has_head)
    if options.dequantize and chosen.target.method == "compressed-tensors":
        quantization["dequantize"] = True
    share = sum(each.size for each in chosen.layers) / sum(each.size for each in folder.tensors.values())
    notes = [f"Quantized {len(layers)} layers, with {share:.0%} of the model's values", *chosen.notes]
    if options.to == "fp8" and options.weights_only and any(experts_of(each.name) for each in chosen.layers):
        notes.append("vLLM takes experts in fp8 only without --weights-only")
    notes += importance_note(layers, options)
    is_noisy = chosen.target.quantizes_activations or options.to == "nf4"
    return Recipe(str(chosen.target), folder.float_dtype, layers + others, quantization, notes, is_noisy)


def _quantized_layers(folder: Folder, chosen: Selection, options: Options) -> list[Conversion]:
    importance = Importance(Path(options.importance)) if options.importance else None
    fused = defaultdict(list)
    for layer in chosen.layers:
        fused[fused_layer(layer.name, chosen.fuses_gate)].append(layer)
    conversions = []
    for family in fused.values():
        for layer in family:
            encoding = layer_encoding(chosen.target, layer.shape, options)
            if options.to == "nvfp4":
                encoding.shares_scale_with = tuple(family)
            found = importance.find(layer.name, layer.shape[1]) if importance and len(layer.shape) == 2 else None
            if found is not None:
                encoding.weightings = [Weighting(found)]
            for name in (layer.name + role for role in ("", *encoding.entries)):
                if len(name.encode()) > LONGEST_NAME:
                    raise Error(f"quantizing '{layer.name}' would write a name of over {LONGEST_NAME} bytes")
                if folder.tensors.get(name, layer) is not layer:
                    raise Error(f"the model already has a tensor '{name}', which quantizing '{layer.name}' would write")
            conversions.append(Conversion(layer, encoding))
    return conversions


def _entry_name(conversion: Conversion, role: str) -> str:
    return conversion.source.name + ("" if role == "codes" else role)


def plan_folder(
    folder: Folder, recipe: Recipe, config: dict[str, Any] | None = None, only: Collection[str] | None = None
) -> Plan:
    """Each file of the input becomes one of the output. A `config` may be for a model of `only` some tensors."""
    check_entry_count(recipe.conversions)
    by_file: dict[Path | None, list[Conversion]] = {path: [] for path in folder.metadata}
    for each in sorted(recipe.conversions, key=lambda each: (each.source.parts["codes"].offset, each.source.name)):
        if only is None or stored_tensor(each.source).name in only:
            by_file[each.source.parts["codes"].path].append(each)
    step = _MOST_TENSORS_IN_A_FILE
    groups = [
        (path, by_file[path][start : start + step])
        for path in folder.metadata
        for start in range(0, len(by_file[path]), step)
    ]
    files = [
        # Transformers before version 5 needs a format.
        lay_out(weight_file_name(number, len(groups)), group, {"format": "pt"} | folder.metadata[path], _entry_name)
        for number, (path, group) in enumerate(groups)
    ]
    texts = {CONFIG: config_text(config or folder.config.content, recipe.dtype, recipe.quantization)}
    if len(files) > 1:
        names = (
            (name, file.name)
            for file in files
            for name in sorted(_entry_name(each, role) for each in file.conversions for role in each.entries)
        )
        texts[INDEX] = index_text(dict(names), sum(file.data_bytes for file in files))
    if taken := folder.other_files[0].keys() & {file.name for file in files}:
        raise Error(f"--copy matches '{min(taken)}', which would replace a file of the new weights")
    return Plan(recipe.format, files, [*folder.notes, *recipe.notes], texts, *folder.other_files)
