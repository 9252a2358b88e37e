"""Makes up inputs for any model: text, and an image or audio if it takes them. The model judges which ones fit."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import torch
import transformers

from .loading import Model

Inputs = dict[str, Any]

MEDIA = "pixel_values", "input_features", "input_values"
_TEXT = "A small boat crossed the lake at dawn, and the people on the shore stood still to watch it pass."
_TOKENS = 24
_SAMPLING_RATE = 16_000


def accepted(function: Callable[..., Any], inputs: Inputs) -> Inputs:
    parameters = inspect.signature(function).parameters
    return {name: value for name, value in inputs.items() if name in parameters}


def media_taken(model: Model) -> set[str]:
    return set(accepted(model.forward, dict.fromkeys(MEDIA)))


def _setting(config: Any, *names: str, default: Any = None) -> Any:
    return next((getattr(config, name) for name in names if getattr(config, name, None) is not None), default)


def _picture(channels: int, height: int, width: int) -> torch.Tensor:
    """Smooth, as photographs are, with values of about -1 to 1."""
    coarse = torch.randn(1, channels, 6, 6) * 0.6
    return torch.nn.functional.interpolate(coarse, (height, width), mode="bicubic") + 0.1 * torch.randn(
        1, channels, height, width
    )


def _sound(samples: int) -> torch.Tensor:
    time = torch.arange(samples) / _SAMPLING_RATE
    return 0.3 * torch.sin(2 * math.pi * 300 * time * (1 + time)) + 0.05 * torch.randn(samples)


def _text(model: Model, tokenizer: Any) -> Inputs:
    config = model.config.get_text_config()
    if tokenizer is not None and (tokens := tokenizer(_TEXT).input_ids):
        ids = torch.tensor([tokens])
    else:
        # The highest and lowest numbers tend to be special.
        size = _setting(config, "vocab_size", default=100)
        ids = torch.randint(size // 8, max(size // 2, 1), (1, _TOKENS))
    inputs = {"input_ids": ids}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = ids[:, :8]
    return accepted(model.forward, inputs)


def _by_processor(model: Model, folder: Path, trust_remote_code: bool) -> Iterator[Inputs]:
    """Through the folder's own processor, as the model's users make theirs."""
    if not any(folder.glob("*processor_config.json")):
        return
    processor = transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=trust_remote_code)
    given: Inputs = {}
    if "pixel_values" in media_taken(model):
        pixels = (_picture(3, 224, 224)[0].permute(1, 2, 0) * 80 + 128).clamp(0, 255)
        given["images"] = PIL.Image.fromarray(pixels.numpy().astype(np.uint8))
    if media_taken(model) - {"pixel_values"}:
        given["audio"] = _sound(_SAMPLING_RATE).numpy()
    if not isinstance(processor, transformers.ProcessorMixin):
        yield dict(processor(*given.values(), return_tensors="pt"))
        return
    if "input_ids" in inspect.signature(model.forward).parameters:
        markers = (
            _setting(processor, f"{kind}_token", default="")
            for kind in ("image", "audio")
            if f"{kind}s" in given or kind in given
        )
        given["text"] = "".join(map(str, markers)) + _TEXT
    yield dict(processor(**given, return_tensors="pt"))


def _images(model: Model) -> Iterator[Inputs]:
    config = _setting(model.config, "vision_config", "encoder", default=model.config)
    size, channels = (
        _setting(config, "image_size", default=224),
        _setting(config, "num_channels", "in_channels", default=3),
    )
    height, width = (size, size) if isinstance(size, int) else size
    if "image_grid_thw" in inspect.signature(model.forward).parameters:
        side, patch = 2 * config.spatial_merge_size, channels * config.patch_size**2
        patches = torch.randn(side * side, patch * _setting(config, "temporal_patch_size", default=1))
        yield {"pixel_values": patches, "image_grid_thw": torch.tensor([[1, side, side]])}
        return
    picture, sizes = _picture(channels, height, width), {"image_sizes": torch.tensor([[height, width]])}
    yield {"pixel_values": picture}
    yield accepted(model.forward, {"pixel_values": picture} | sizes)
    # Several tiles of an image, or frames of a film.
    for count in dict.fromkeys((_setting(config, "num_frames", default=1), 2, 3, 5)):
        yield accepted(model.forward, {"pixel_values": picture[:, None].repeat(1, count, 1, 1, 1)} | sizes)


def _audio(model: Model) -> Iterator[Inputs]:
    config = _setting(model.config, "audio_config", "encoder_config", "encoder", default=model.config)
    bins = _setting(config, "num_mel_bins", "feature_projection_input_dim", "input_feat_per_channel", default=80)
    frames = 2 * _setting(config, "max_source_positions", default=32)
    if "input_features" in media_taken(model):
        for shape in (bins, frames), (min(frames, 64), bins):
            masks = {"feature_attention_mask": torch.ones(1, frames, dtype=torch.long)}
            yield accepted(model.forward, {"input_features": torch.randn(1, *shape)} | masks)
    else:
        sound = _sound(_SAMPLING_RATE // 2)
        spectrum = torch.randn(1, _setting(config, "max_length", default=64), bins)
        yield from ({"input_values": values} for values in (sound[None], sound[None, None], spectrum))


def _with_placeholders(model: Model, text: Inputs, media: Inputs) -> Inputs:
    """A language model wants a token in its text for each vector that its tower gives."""
    kind = "image" if "pixel_values" in media else "audio"
    token, tower = getattr(model.config, f"{kind}_token_id", None), getattr(model, f"get_{kind}_features", None)
    if token is None or tower is None or "input_ids" not in text:
        return text | media
    features = tower(**accepted(tower, for_model(model, media))).pooler_output
    count = sum(each.numel() // each.shape[-1] for each in features)
    ids = torch.cat([text["input_ids"][:, :2], torch.full((1, count), token), text["input_ids"][:, 2:]], dim=1)
    types = dict.fromkeys(("mm_token_type_ids", "token_type_ids"), (ids == token).long())
    return text | media | {"input_ids": ids} | accepted(model.forward, types)


def for_model(model: Model, inputs: Inputs) -> Inputs:
    """With floats in the model's type, and all on its device."""
    tensors = {name: value.to(model.device) for name, value in inputs.items() if torch.is_tensor(value)}
    return inputs | {
        name: value.to(model.dtype) if value.is_floating_point() else value for name, value in tensors.items()
    }


def _attempts(make: Iterator[Inputs]) -> Iterator[Inputs]:
    with suppress(Exception):  # this way does not suit the model, and the next may
        yield from make


def candidates(model: Model, folder: Path, tokenizer: Any, trust_remote_code: bool) -> Iterator[Inputs]:
    """The likeliest first, and those with an image or audio before those without."""
    text, taken = _text(model, tokenizer), media_taken(model)
    images = list(_attempts(_images(model))) if "pixel_values" in taken else []
    sounds = list(_attempts(_audio(model))) if taken - {"pixel_values"} else []

    def made_up(words: Inputs) -> Iterator[Inputs]:
        for media in *images, *sounds:
            with suppress(Exception):  # its tower does not take these
                yield _with_placeholders(model, words, media)

    # A language model's processor may cut an image into many tiles, which would take minutes.
    if "input_ids" in text:
        yield from made_up(text)
    if taken:
        yield from (text | made for made in _attempts(_by_processor(model, folder, trust_remote_code)))
    if "input_ids" not in text:
        yield from made_up(text)
    yield from made_up({})
    yield text
