"""What a user can ask of `quantize`, and which requests make sense together."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from .._errors import Error

Container = Literal["file", "folder", "gguf"]

PLAIN_FORMATS = {"f32": "F32", "f16": "F16", "bf16": "BF16"}
CALIBRATION_TOKENS = 16384


class UsageError(Error):
    """The options contradict each other, or do not suit the kind of model. Nothing was read."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The flags of `fewbits quantize`, under their own names. `check=False` is `--no-check`."""

    to: str = "bf16"
    keep: Sequence[str] = ()
    importance: str | os.PathLike[str] | None = None
    group_size: int | None = None
    zero_points: bool = False
    weights_only: bool = False
    rounding: Literal["nearest", "stochastic"] | None = None
    seed: int | None = None
    saturate: bool = False
    round_all: bool = False
    plain_fp8: bool = False
    threads: int | None = None
    # For a folder or a GGUF file. `calibrate` is a text's path, or True for a text that the model samples.
    calibrate: bool | str | os.PathLike[str] | None = False
    tokens: int | None = None
    encoding: str | None = None
    device: str | None = None
    # For a folder.
    quantize_head: bool = False
    quantize_towers: bool = False
    dequantize: bool = False
    check: bool = True
    max_memory: int | None = None
    trust_remote_code: bool = False
    copy: Sequence[str] = ()
    follow_links: bool = False
    revision: str | None = None
    # For a GGUF file. `override` and `tensor_type` hold "PATTERN=TYPE".
    pure: bool = False
    override: Sequence[str] = ()
    tensor_type: Sequence[str] = ()
    token_embedding_type: str | None = None
    output_tensor_type: str | None = None
    fallback: str | None = None
    allow_requantize: bool = False
    keep_split: bool = False
    split_max_size: int | None = None

    def __post_init__(self) -> None:
        for name in "keep", "copy", "override", "tensor_type":
            given = getattr(self, name)
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        for name in "group_size", "threads", "tokens", "max_memory", "split_max_size":
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name))
        if self.seed is not None and (type(self.seed) is not int or not 0 <= self.seed < 2**64):
            raise UsageError(f"--seed is a whole number from 0 to {2**64 - 1}")
        if self.rounding not in (None, "nearest", "stochastic"):
            raise UsageError("--rounding is nearest or stochastic")
        if self.rounding == "nearest" and self.seed is not None:
            raise UsageError("--seed applies to stochastic rounding only")
        self._check_calibration()

    def _check_calibration(self) -> None:
        if self.calibrate is None:  # or else `given` would list it
            object.__setattr__(self, "calibrate", False)
        if not isinstance(self.calibrate, bool | str | os.PathLike) or self.calibrate == "":
            raise UsageError("--calibrate takes the name of a text file, or nothing")
        if self.calibrate and self.importance:
            raise UsageError("--calibrate excludes --importance: it measures the importance itself")
        for name in "tokens", "device":
            if getattr(self, name) is not None and not self.calibrate:
                raise UsageError(f"{flag(name)} applies to --calibrate only")
        if self.encoding is not None and self.text is None:
            raise UsageError("--encoding applies to --calibrate with a text only")

    @property
    def text(self) -> Path | None:
        """The file to calibrate on."""
        return Path(self.calibrate) if isinstance(self.calibrate, str | os.PathLike) else None

    @property
    def is_stochastic(self) -> bool:
        return self.rounding == "stochastic" or self.seed is not None

    @property
    def overflow(self) -> Literal["saturate", "error"]:
        return "saturate" if self.saturate else "error"

    def given(self) -> list[str]:
        """The names of those that are not at their defaults."""
        return [field.name for field in fields(self) if getattr(self, field.name) != field.default]


_OTHER_NAMES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("fp32", "float32"), {"to": "f32"}),
    **dict.fromkeys(("fp16", "float16", "half"), {"to": "f16"}),
    **dict.fromkeys(("e4m3", "e4m3fn", "fp8-e4m3", "float8-e4m3fn", "fp8-dynamic"), {"to": "fp8"}),
    **{f"float8-{name}": {"to": name} for name in ("e5m2", "e4m3fnuz", "e5m2fnuz")},
    "bfloat16": {"to": "bf16"},
    "fp8-e5m2": {"to": "e5m2"},
    "w8a8": {"to": "int8"},
    "w8a16": {"to": "int8", "weights_only": True},
    "w4a16": {"to": "int4"},
    "w4a16-asym": {"to": "int4", "zero_points": True},
    "nvfp4a16": {"to": "nvfp4"},
    "mxfp4a16": {"to": "mxfp4"},
    "mxfp8-e4m3": {"to": "mxfp8"},
    "mxfp6-e2m3": {"to": "mxfp6"},
    "bnb-nf4": {"to": "nf4"},
}

CONTAINERS = {"file": "a safetensors file", "folder": "a model's folder", "gguf": "a GGUF file"}
_FOLDER_OPTIONS = (
    "quantize_head",
    "quantize_towers",
    "dequantize",
    "max_memory",
    "trust_remote_code",
    "copy",
    "follow_links",
    "revision",
)
_GGUF_OPTIONS = "pure", "override", "tensor_type", "token_embedding_type", "output_tensor_type", "fallback"
_ONLY_IN = {
    **dict.fromkeys(_FOLDER_OPTIONS, ("folder",)),
    **dict.fromkeys((*_GGUF_OPTIONS, "keep_split", "split_max_size"), ("gguf",)),
    **dict.fromkeys(("group_size", "round_all", "plain_fp8"), ("file", "folder")),
    "calibrate": ("folder", "gguf"),
}
_ONLY_FOR = {
    "dequantize": ("int8", "fp8", "fp8-block", "int4", "nvfp4", "mxfp4"),
    "group_size": ("int4", "int2"),
    "zero_points": ("int4", "int2"),
    "weights_only": ("int8", "fp8", "fp8-block"),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def require_count(name: str, value: int) -> None:
    if type(value) is not int or not 1 <= value < 2**63:
        raise UsageError(f"{flag(name)} is a whole number from 1 up")


def find_format(name: str, known: Collection[str]) -> dict[str, Any] | None:
    """The options that a format's name stands for, in any letter case and with - or _, if it is among `known`."""
    spelling = name.lower().replace("_", "-")
    meaning = _OTHER_NAMES.get(spelling, {"to": spelling})
    found = next((each for each in known if each.replace("_", "-") == meaning["to"]), None)
    return None if found is None else meaning | {"to": found}


def check_container(options: Options, container: Container) -> None:
    """Raises `UsageError` on an option that is for another kind of model."""
    for name in options.given():
        if container not in _ONLY_IN.get(name, CONTAINERS):
            raise UsageError(f"{flag(name)} applies to {' or '.join(map(CONTAINERS.__getitem__, _ONLY_IN[name]))} only")


def with_format(options: Options, container: Container, formats: Mapping[Container, Collection[str]]) -> Options:
    """The options with `to` under its own name. Raises `UsageError` on one that does not suit that format."""
    meaning = find_format(options.to, formats[container])
    if meaning is None:
        others = [CONTAINERS[other] for other, known in formats.items() if find_format(options.to, known)]
        needs = f"; it needs {' or '.join(others)}" if others else ""
        raise UsageError(f"--to: '{options.to}' is not one of: {' '.join(formats[container])}{needs}")
    options = replace(options, **meaning)
    for name in options.given():
        if name in _ONLY_FOR and options.to not in _ONLY_FOR[name]:
            raise UsageError(f"{flag(name)} applies to {', '.join(_ONLY_FOR[name])} only")
        if (
            name in ("importance", "calibrate", "quantize_head", "quantize_towers")
            and options.to in PLAIN_FORMATS
            and not (options.override or options.tensor_type)
        ):
            raise UsageError(f"{flag(name)} applies to formats with scales only")
    if options.is_stochastic and options.to not in ("bf16", "f16"):
        raise UsageError("stochastic rounding applies to bf16 and f16 only")
    return options
