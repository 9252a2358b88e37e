"""A GGUF model, and what becomes of each of its tensors."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TypeVar

from gguf import GGML_QUANT_VERSION, GGUFValueType

from ..._errors import Error
from .._names import chosen_to_keep, matches
from .._options import Options, UsageError, find_format, flag
from .._plan import Conversion, Plan, describe_floats, importance_note, round_floats
from .._tensors import INTEGERS, MODEL_FLOATS, Shape, Tensor
from .blocks import Blocks, tensor_of
from .container import Field, block_values, lay_out
from .importance import Importance
from .mixes import EMBEDDINGS, HEAD, MIXES, TYPES, Architecture, Mix, block_of, fitting_type, mix_named
from .splits import read_parts, split

FORMATS = [name.lower() for name in dict.fromkeys([*MIXES, *TYPES])]

_REWRITTEN = b"general.file_type", b"general.quantization_version", b"quantize.imatrix"

_Value = TypeVar("_Value")


def _type(name: str, option: str) -> str:
    if (found := find_format(name, [each.lower() for each in TYPES])) is None:
        raise UsageError(f"{flag(option)}: '{name}' is not one of: {' '.join(TYPES)}")
    return found["to"].upper()


def _rule(text: str, option: str) -> tuple[str, str | None]:
    """A pattern, and its type or None to keep."""
    pattern, _, name = text.rpartition("=")
    if not pattern:
        raise UsageError(f"{flag(option)}: '{text}' is not PATTERN=TYPE")
    return pattern, None if name.lower() == "keep" and option == "override" else _type(name, option)


class _Requests:
    """The options that name types."""

    def __init__(self, options: Options) -> None:
        self.overrides = [_rule(text, "override") for text in options.override]
        try:
            rules = (_rule(text, "tensor_type") for text in options.tensor_type)
            self.tensor_types = [(re.compile(pattern, re.IGNORECASE), kind) for pattern, kind in rules]
        except re.error as cause:
            raise UsageError(f"--tensor-type: '{cause.pattern!s}' is not a regular expression: {cause}") from cause
        names = "token_embedding_type", "output_tensor_type", "fallback"
        self.embedding, self.head, self.fallback = (
            getattr(options, name) and _type(getattr(options, name), name) for name in names
        )


class Gguf:
    def __init__(self, path: Path, options: Options) -> None:
        self._requests = _Requests(options)
        self._header, self.paths = read_parts(path)
        self.tensors = {name: tensor_of(name, entry) for name, entry in self._header.entries.items()}
        name = self._value("general.architecture", bytes, b"").decode(errors="replace")
        heads = self._value(f"{name}.attention.head_count", int, 0)
        self.architecture = Architecture(
            name,
            self._value(f"{name}.block_count", int, 0),
            heads,
            self._value(f"{name}.attention.head_count_kv", int, heads),
            self._value(f"{name}.expert_count", int, 0),
        )

    def _value(self, key: str, kind: type[_Value], default: _Value) -> _Value:
        found = self._header.fields.get(key.encode())
        return found.value if found is not None and isinstance(found.value, kind) else default

    def joined(self) -> Plan:
        """The model as it is, in one file."""
        conversions = [Conversion(tensor, is_kept=True) for tensor in self.tensors.values()]
        return Plan("", [lay_out("", conversions, self._header.fields, (each.source.shape for each in conversions))])

    def plan(self, options: Options) -> Plan:
        name = mix_named(options.to.upper(), options.pure)
        has_importance = bool(options.importance or options.calibrate)
        if name == "Q2_K_S" and not (has_importance or options.pure):
            raise Error(
                "Q2_K_S needs an importance file, as in llama-quantize: add --imatrix FILE or --calibrate, or use Q2_K"
            )
        mix = Mix(name, self.architecture, list(self.tensors), has_importance)
        kept = chosen_to_keep(self.tensors, options.keep)
        conversions = [
            Conversion(tensor, is_kept=tensor.name in kept, may_be_infinite=False) for tensor in self.tensors.values()
        ]
        in_order = sorted(conversions, key=lambda each: (block_of(each.source.name), each.source.name))
        matrices = [
            each
            for each in in_order
            if self.architecture.may_quantize(each.source) and each.source.storage not in INTEGERS
        ]
        notes = self._check_patterns([each.source.name for each in matrices], mix)
        notes += self._encode(matrices, mix, options)
        if (
            name == "MXFP4_MOE"
            and not options.pure
            and all(each.entries["codes"].dtype != "MXFP4" for each in matrices)
        ):
            notes.append("MXFP4_MOE gives MXFP4 only to experts, and Q8_0 to the rest; --pure gives it to every matrix")
        fields = {key: field for key, field in self._header.fields.items() if not key.startswith(_REWRITTEN)}
        fields[b"general.quantization_version"] = Field.number(GGUFValueType.UINT32, GGML_QUANT_VERSION)
        fields[b"general.file_type"] = Field.number(GGUFValueType.UINT32, mix.file_type)
        # A mix is written as llama-quantize writes it: by blocks, and without dimensions of 1 in front.
        files = [
            lay_out(
                "", group, keys, (each.source.shape if options.pure else _trimmed(each.source.shape) for each in group)
            )
            for group, keys in split(conversions if options.pure else in_order, fields, self.paths, options)
        ]
        words = f"{mix.base} for every matrix" if options.pure else f"{name}, as llama-quantize mixes it"
        return Plan(describe_floats(options) if name in MODEL_FLOATS else words, files, notes)

    def _check_patterns(self, names: list[str], mix: Mix) -> list[str]:
        """Returns a note on each --tensor-type that does nothing, which is no error in llama-quantize."""
        if not names:
            raise Error(f"'{self.paths[0]}' has no weight matrix")
        for pattern, _ in self._requests.overrides:
            if not any(matches(name, pattern) for name in names):
                raise Error(f"--override '{pattern}' matches no weight matrix, such as '{names[-1]}'")
        patterns = [pattern for pattern, _ in self._requests.tensor_types]
        if patterns and mix.base in MODEL_FLOATS:
            return [f"As in llama-quantize, --tensor-type does nothing under {mix.base}; --override would"]
        return [
            f"--tensor-type '{each.pattern}' matches no weight matrix"
            for each in patterns
            if not any(map(each.search, names))
        ]

    def _wanted_type(self, tensor: Tensor, mix: Mix, options: Options) -> str | None:
        """Before any fallback; None to keep it."""
        name, requests = tensor.name, self._requests
        wanted = requests.embedding if name in EMBEDDINGS else requests.head if name == HEAD else None
        if wanted and tensor.shape[-1] % block_values(wanted):
            raise Error(f"the rows of '{name}' have {tensor.shape[-1]} values, which are not whole blocks of {wanted}")
        if mix.base not in MODEL_FLOATS:
            wanted = wanted or next((kind for pattern, kind in requests.tensor_types if pattern.search(name)), None)
            if not (wanted or options.pure):
                wanted = (requests.head if mix.is_head(name) else None) or mix.type_for(tensor)
        # Last, so that the mix counts the tensor all the same.
        return next((kind for pattern, kind in requests.overrides if matches(name, pattern)), wanted or mix.base)

    def _encode(self, matrices: list[Conversion], mix: Mix, options: Options) -> list[str]:
        importance = Importance(Path(options.importance)) if options.importance else None
        floats: dict[str, list[Conversion]] = {dtype: [] for dtype in MODEL_FLOATS}
        for each in matrices:
            source, wanted = each.source, self._wanted_type(each.source, mix, options)
            each.is_kept |= wanted is None
            if wanted is None or each.is_kept:
                continue
            chosen = fitting_type(wanted, source.shape[-1], self._requests.fallback)
            each.remark = "fallback" if chosen != wanted else ""
            if chosen in floats:
                floats[chosen].append(each)
            elif chosen != source.storage:
                if source.decode and not options.allow_requantize:
                    raise Error(
                        f"'{source.name}' is in {source.storage}, and quantizing it again to {chosen} would add "
                        "error. Start from a file of floats, leave such tensors alone with --keep, or add "
                        "--allow-requantize"
                    )
                each.encoding = Blocks(chosen, source, options, importance.find(source) if importance else None)
        for dtype, conversions in floats.items():
            round_floats(conversions, dtype, options)
        return importance_note([each for each in matrices if isinstance(each.encoding, Blocks)], options)


def _trimmed(shape: Shape) -> Shape:
    return _trimmed(shape[1:]) if len(shape) > 1 and shape[0] == 1 else shape
