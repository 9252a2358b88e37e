"""What a processor would give a model of the zoo: a batch of text, with images or audio if the model takes them."""

import inspect

import torch

BATCH, LENGTH, PIXELS, FRAMES = 2, 16, 32, 64

# How many tokens stand for an image of 4 x 4 patches, or for the frames, where that is not 16.
PLACEHOLDERS = {"llava_next": 36, "llava_onevision": 36, "mllama": 1, "mistral3": 4, "qwen3_5": 4, "voxtral": 8}
PLACEHOLDERS |= dict.fromkeys(["gemma3", "idefics3", "smolvlm", "internvl", "blip-2"], 4)
PLACEHOLDERS |= dict.fromkeys(["qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe"], 4)


def images(config, accepted, noise):
    kind, square = config.model_type, (3, PIXELS, PIXELS)
    if "image_grid_thw" in accepted:
        return {"pixel_values": noise(BATCH * 16, 3 * 2 * 8 * 8), "image_grid_thw": torch.tensor([[1, 4, 4]] * BATCH)}
    if kind == "mllama":
        return {
            "pixel_values": noise(BATCH, 1, 4, *square),
            "aspect_ratio_ids": torch.full((BATCH, 1), 6),
            "aspect_ratio_mask": torch.ones(BATCH, 1, 4, dtype=torch.long),
            "cross_attention_mask": torch.ones(BATCH, LENGTH + 1, 1, 4, dtype=torch.long),
        }
    views = {"llava_next": 2, "llava_onevision": 2, "videomae": 2, "timesformer": 2, "idefics3": 1, "smolvlm": 1}
    inputs = {"pixel_values": noise(BATCH, views[kind], *square) if kind in views else noise(BATCH, *square)}
    if kind in ("llava_next", "llava_onevision", "mistral3"):
        inputs["image_sizes"] = torch.full((BATCH, 2), PIXELS)
    if kind == "sam":
        inputs["input_points"] = PIXELS / 2 + noise(BATCH, 2, 1, 2)
    return inputs


def audio(config, accepted, noise):
    if "input_values" in accepted:
        is_spectrum = hasattr(config, "num_mel_bins")
        return {"input_values": noise(BATCH, FRAMES, 64) if is_spectrum else noise(BATCH, 4000)}
    inputs = {"input_features": noise(BATCH, FRAMES, 64)}  # as many bins as frames, so either order fits
    if "feature_attention_mask" in accepted:
        inputs["feature_attention_mask"] = torch.ones(BATCH, FRAMES, dtype=torch.long)
    return inputs


def text(config, accepted, tokens):
    marker = getattr(config, "image_token_id", None) or getattr(config, "audio_token_id", None)
    if marker is not None:
        markers = torch.full((BATCH, PLACEHOLDERS.get(config.model_type, 16)), marker)
        tokens = torch.cat([tokens[:, :1], markers, tokens[:, 1:]], 1)
    inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    if "global_attention_mask" in accepted:
        inputs["global_attention_mask"] = (torch.arange(LENGTH) < 4).long().repeat(BATCH, 1)  # or its layers lie idle
    if marker is not None:
        inputs |= {
            name: (tokens == marker).long() for name in ("mm_token_type_ids", "token_type_ids") if name in accepted
        }
    return inputs


def inputs_for(model):
    generator = torch.Generator().manual_seed(0)
    config, accepted = model.config, inspect.signature(model.forward).parameters

    def noise(*shape):
        return torch.randn(shape, generator=generator).to(model.dtype)

    def tokens():
        return torch.randint(11, 32, (BATCH, LENGTH), generator=generator)  # no special ones, and in every vocabulary

    inputs = text(config, accepted, tokens()) if "input_ids" in accepted else {}
    if "pixel_values" in accepted:
        inputs |= images(config, accepted, noise)
    if "input_values" in accepted or "input_features" in accepted:
        inputs |= audio(config, accepted, noise)
    if config.is_encoder_decoder and "decoder_input_ids" in accepted:
        inputs["decoder_input_ids"] = tokens()
    return inputs
