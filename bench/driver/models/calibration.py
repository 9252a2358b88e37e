"""`--calibrate` beside importance, llm-compressor's GPTQ and llama-quantize, on two real models."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, logging

from .. import language
from .commands import FEWBITS, convert, download, seconds
from .folders import load_decoded
from .gguf_files import judge, llama, reading, write_llama

HEADING = ["model", "format", "method", "MB", "seconds", "KL on Python's manual", "KL on quotations"]
IMPORTANCE, WITH_TEXT, SAMPLING = "`--importance`", "`--calibrate TEXT`", "`--calibrate`"
GPTQ, IMATRIX = "llm-compressor's GPTQ", "`llama-quantize --imatrix`"
FOLDERS = {"SmolLM2": (language.MODEL, ["int4", "nvfp4"]), "Pythia": ("EleutherAI/pythia-160m", ["int4"])}
MIXES = "Q4_0", "Q4_K_M"
TOKENS = 16384
# Quotations, from Debian's package fortunes.
QUOTATIONS = [Path("/usr/share/games/fortunes", name) for name in ("literature", "science", "people", "work")]


class Texts(NamedTuple):
    calibration: Path
    similar: Path
    unrelated: Path


def write_texts(work: Path) -> Texts:
    texts, tokenizer = (
        Texts(*(work / f"{name}.txt" for name in Texts._fields)),
        AutoTokenizer.from_pretrained(download()),
    )
    rows = language.manual(TOKENS // language.LENGTH + language.SEQUENCES).view(language.SEQUENCES, -1, language.LENGTH)
    quotations = [tokenizer(path.read_text("utf-8").replace("\n%\n", "\n\n")[:20000]).input_ids for path in QUOTATIONS]
    unrelated = torch.tensor([tokens[: 2 * language.LENGTH] for tokens in quotations])
    for path, tokens in zip(texts, (rows[:, 1:], rows[:, 0], unrelated), strict=True):
        path.write_text(tokenizer.decode(tokens.flatten()), "utf-8")
    return texts


def folder_rows(work: Path, texts: Texts, name: str, formats: list[str]) -> Iterator[list[str]]:
    source, out, importance = download(name), work / "out", work / f"{Path(name).name}.safetensors"
    tokenizer, original = AutoTokenizer.from_pretrained(source), AutoModelForCausalLM.from_pretrained(source).float()
    tests = [torch.tensor(tokenizer(path.read_text("utf-8"), verbose=False).input_ids) for path in texts[1:]]
    tests = [tokens.unfold(0, language.LENGTH, language.LENGTH) for tokens in tests]
    expected = [language.predictions(original, rows) for rows in tests]
    reading_time = seconds(*FEWBITS, "importance", source, texts.calibration, "--tokens", TOKENS, "--out", importance)

    def by_llm_compressor(to: str) -> float:
        shutil.rmtree(out)
        program = Path(__file__).with_name("llm_compressor.py")
        return seconds(os.environ["LLM_COMPRESSOR_PYTHON"], "-I", program, source, texts.calibration, to, out)

    methods = {
        IMPORTANCE: lambda to: reading_time + convert(source, out, to, "--importance", importance),
        GPTQ: by_llm_compressor,
        WITH_TEXT: lambda to: convert(source, out, to, "--calibrate", texts.calibration),
        SAMPLING: lambda to: convert(source, out, to, "--calibrate"),
    }
    for to in formats:
        for method, write in methods.items():
            taken, size = write(to), (out / "model.safetensors").stat().st_size
            predict = partial(language.predictions, torch.nn.Module.float(load_decoded(out)))
            figures = (language.divergence(before, predict(rows)) for before, rows in zip(expected, tests, strict=True))
            yield [to, method, f"{size / 1e6:.0f}", f"{taken:.0f}", *(f"{each:.4f}" for each in figures)]


def gguf_rows(work: Path, texts: Texts) -> Iterator[list[str]]:
    source, out, ours, theirs = (work / f"{name}.gguf" for name in ("source", "out", "ours", "theirs"))
    write_llama(download(), source)
    judges = [judge(source, path) for path in texts[1:]]
    our_time = seconds(*FEWBITS, "importance", source, texts.calibration, "--tokens", TOKENS, "--out", ours)
    their_time = seconds(llama("imatrix"), "-m", source, "-o", theirs, "--no-ppl", *reading(texts.calibration))
    quantize = partial(seconds, *FEWBITS, "quantize", source, "--out", out, "--to")
    methods = {
        IMPORTANCE: lambda to: our_time + quantize(to, "--importance", ours),
        IMATRIX: lambda to: their_time + seconds(llama("quantize"), "--imatrix", theirs, source, out, to),
        WITH_TEXT: lambda to: quantize(to, "--calibrate", texts.calibration),
        SAMPLING: lambda to: quantize(to, "--calibrate"),
    }
    for to in MIXES:
        for method, write in methods.items():
            taken = write(to)
            yield [to, method, f"{out.stat().st_size / 1e6:.0f}", f"{taken:.0f}", *(each(out) for each in judges)]


def measure(work: Path) -> Iterator[list[str]]:
    logging.disable_progress_bar()
    texts = write_texts(work)
    yield from (["SmolLM2", *row] for row in gguf_rows(work, texts))
    for model, (name, formats) in FOLDERS.items():
        yield from ([model, *row] for row in folder_rows(work, texts, name, formats))
