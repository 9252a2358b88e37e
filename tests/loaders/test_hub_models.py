"""Real models, from their names on the Hub to folders that do their jobs, with default options."""

import io
import subprocess
import wave

import pytest
import torch
import transformers
from folders import convert, run
from matplotlib import cbook
from PIL import Image

pytestmark = pytest.mark.hub

FORMATS = ["int8", "fp8", "int4", "nvfp4", "mxfp4", "nf4"]


@pytest.mark.parametrize("name", FORMATS)
def test_smollm2_answers(name, tmp_path):
    convert("HuggingFaceTB/SmolLM2-135M-Instruct", name, tmp_path / "out")
    chat = transformers.pipeline("text-generation", tmp_path / "out")
    question = [{"role": "user", "content": "What is the capital of France?"}]
    assert "Paris" in chat(question, max_new_tokens=12, do_sample=False)[0]["generated_text"][-1]["content"]


@pytest.mark.parametrize("name", FORMATS)
def test_flan_t5_translates(name, tmp_path):
    convert("google/flan-t5-small", name, tmp_path / "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "out")
    tokens = model.generate(**tokenizer("translate English to German: The house is small.", return_tensors="pt"))
    assert "Haus" in tokenizer.decode(tokens[0])


def correlation(first, second):
    return torch.corrcoef(torch.stack([first.flatten(), second.flatten()]).float())[0, 1]


@pytest.mark.parametrize("name", FORMATS)
@torch.no_grad()
def test_vit_classifies_as_before(name, tmp_path):
    source = "google/vit-base-patch16-224"
    convert(source, name, tmp_path / "out")
    photo = Image.open(cbook.get_sample_data("grace_hopper.jpg"))
    inputs = transformers.AutoImageProcessor.from_pretrained(tmp_path / "out")(photo, return_tensors="pt")
    before, after = (
        transformers.AutoModelForImageClassification.from_pretrained(each)(**inputs).logits
        for each in (source, tmp_path / "out")
    )
    assert correlation(before, after) > (0.997 if "8" in name else 0.96)
    assert after.argmax() in before.topk(2).indices


@pytest.mark.parametrize("name", FORMATS)
def test_whisper_transcribes(name, tmp_path):
    speech = subprocess.run(
        ["espeak-ng", "-s", "130", "--stdout", "Good morning. How are you today?"], capture_output=True, check=True
    )
    with wave.open(io.BytesIO(speech.stdout)) as sound:
        samples = torch.frombuffer(bytearray(sound.readframes(10**6)), dtype=torch.int16) / 32768
        audio = torch.nn.functional.interpolate(
            samples[None, None], scale_factor=16000 / sound.getframerate(), mode="linear"
        )
    convert("openai/whisper-tiny", name, tmp_path / "out")
    processor = transformers.AutoProcessor.from_pretrained(tmp_path / "out")
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(tmp_path / "out")
    inputs = processor(audio[0, 0].numpy(), sampling_rate=16000, return_tensors="pt")
    assert "good morning" in processor.decode(model.generate(**inputs, language="en", max_new_tokens=20)[0]).lower()


def test_a_name_that_is_nowhere_is_said_to_be_so(tmp_path):
    status, printed = run(
        "quantize", "HuggingFaceTB/SmolLM2-135M-Instruct", "--revision", "absent", "--out", tmp_path / "out"
    )
    assert status == 1 and "the Hub did not give such a model" in printed
