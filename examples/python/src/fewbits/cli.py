"""The command `fewbits`: puts a model into fewer bits, and measures what that costs."""

import argparse
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from . import __version__, models
from ._errors import Error
from .models._names import printable
from .models._options import CALIBRATION_TOKENS, CONTAINERS
from .models._quantize import FORMATS
from .models._tensors import MODEL_FLOATS

_MODEL = "a folder, a name on the Hugging Face Hub, a .safetensors file or a .gguf file"
_SIGNALS = "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGXCPU", "SIGABRT"


def _number(text: str) -> int:
    if not re.fullmatch("[0-9]{1,20}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _size(text: str) -> int:
    if not (found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([KMG])B?", text, re.IGNORECASE)):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size, such as 500M or 4G")
    return round(float(found[1]) * 1000 ** (1 + "KMG".index(found[2].upper())))


def _add_quantize(parser: argparse.ArgumentParser) -> None:
    switch: dict[str, Any] = {"action": "store_true"}
    number: dict[str, Any] = {"type": _number, "metavar": "N"}
    repeated: dict[str, Any] = {"action": "append", "metavar": "PATTERN"}
    rule: dict[str, Any] = repeated | {"metavar": "PATTERN=TYPE"}
    parser.epilog = " ".join(f"Formats for {CONTAINERS[kind]}: {' '.join(names)}." for kind, names in FORMATS.items())
    add = parser.add_argument
    add("model", nargs="?", help=f"{_MODEL}; without it, a small built-in model")
    add("--to", metavar="FORMAT", help="one of those below, in any letter case; by default bf16")
    add("-o", "--out", metavar="PATH", help="a new folder, or a file; without it, nothing is written")
    add("--dry-run", **switch, help="only list what would be written and copied")
    add("--compare", **switch, help="the size and error of every format, writing nothing")
    add("--keep", **repeated, help="leave alone the tensors or layers that match a shell pattern; may be repeated")
    add(
        "--importance",
        "--imatrix",
        metavar="FILE",
        help="search for scales, by a file from `fewbits importance` or llama-imatrix",
    )
    add("--group-size", **number, help="for int4 and int2; by default 128, or in a folder 64 or 32 if the rows need it")
    add("--zero-points", **switch, help="give int4's groups zero points, as a lone file always has")
    add("--weights-only", **switch, help="for int8 and fp8: a loader leaves the activations as floats")
    add("--rounding", choices=["nearest", "stochastic"], help="for bf16 and f16; by default nearest")
    add("--seed", **number, help="round stochastically, with this seed")
    add("--saturate", **switch, help="clamp a value that is too large for its new type")
    add("--round-all", **switch, help="also convert the fp32 tensors of a 16-bit model")
    add("--plain-fp8", **switch, help="read fp8 that has no scale as plain numbers")
    add("--threads", **number, help="by default, one for each core")
    add = parser.add_argument_group("calibration, for a folder or a GGUF file").add_argument
    add(
        "--calibrate",
        nargs="?",
        const=True,
        metavar="TEXT",
        help="run the model on a text file, or on text that it samples itself, and compensate the rounding errors",
    )
    add("--tokens", **number, help=f"to sample, or to take evenly from the text; by default {CALIBRATION_TOKENS}")
    add("--encoding", help="of the text; by default UTF-8")
    add("--device", help="such as cpu or cuda:1; by default a GPU if PyTorch has one")
    add = parser.add_argument_group("for a folder").add_argument
    add("--no-check", dest="check", action="store_false", help="write for other loaders, without trying Transformers")
    add("--max-memory", type=_size, metavar="SIZE", help="for the check, such as 16G; by default what is free")
    add("--trust-remote-code", **switch, help="let the check and --calibrate run the model's own code")
    add("--quantize-head", **switch, help="also quantize the output head")
    add("--quantize-towers", **switch, help="also quantize a language model's encoders for images and audio")
    add(
        "--dequantize", **switch, help="have Transformers decode the weights as it loads them, so that any part can run"
    )
    add("--copy", **repeated, help="also copy the files that match, such as 'assets/*'; may be repeated")
    add("--follow-links", **switch, help="read files that are links out of the folder")
    add("--revision", help="of a model on the Hub: a branch, a tag or a commit")
    add = parser.add_argument_group("for a GGUF file").add_argument
    add("--pure", **switch, help="one type for every matrix, in place of a mix")
    add("--tensor-type", **rule, help="a type for the matrices in which a regular expression is found; the first wins")
    add("--override", **rule, help="the same by a shell pattern, where the type may also be keep")
    add("--token-embedding-type", metavar="TYPE", help="of the token embeddings")
    add("--output-tensor-type", metavar="TYPE", help="of the output head")
    add("--fallback", metavar="TYPE", help="for rows that are not whole blocks; by default as in llama.cpp")
    add("--allow-requantize", **switch, help="quantize tensors that are already quantized, which adds error")
    add("--keep-split", **switch, help="write the same parts as the input has")
    add("--split-max-size", type=_size, metavar="SIZE", help="write parts of at most so much data, such as 4G")


def _add_running(parser: argparse.ArgumentParser, tokens: int) -> None:
    add = parser.add_argument
    add("--tokens", type=_number, metavar="N", help=f"taken evenly from the text; by default {tokens}")
    add("--encoding", help="of the text; by default UTF-8")
    add("--dtype", choices=MODEL_FLOATS.values(), help="to run the model in; by default float32")
    add("--device", help="such as cuda, or auto; by default cpu")
    add("--trust-remote-code", action="store_true", help="run the model's own code")


def _parser() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """An option that is not given is left out, so that the calls' own defaults hold."""
    parser = argparse.ArgumentParser(
        prog="fewbits", description="Puts a model into fewer bits, and measures what that costs."
    )
    commands = parser.add_subparsers(dest="job", required=True)
    summaries = {
        "quantize": "round or quantize a model",
        "evaluate": "measure how far one model is from another",
        "importance": "find which inputs of each layer matter on a text, for quantize --importance",
    }
    jobs = {
        name: commands.add_parser(name, help=summary, description=summary, argument_default=argparse.SUPPRESS)
        for name, summary in summaries.items()
    }
    for each in parser, *jobs.values():
        each.add_argument("--version", action="version", version=f"fewbits {__version__}")
    _add_quantize(jobs["quantize"])
    add = jobs["evaluate"].add_argument
    add("model", help=f"the original: {_MODEL}")
    add("other", help="the model to compare with it")
    add("--text", metavar="FILE", help="for a language model to read; by default Python's manual")
    _add_running(jobs["evaluate"], 4096)
    add = jobs["importance"].add_argument
    add("model", help="a folder, a name on the Hugging Face Hub, or a .gguf file")
    add("text", help="a file of text like what the model will read")
    add("-o", "--out", required=True, metavar="FILE", help="a new file")
    _add_running(jobs["importance"], 8192)
    return parser, jobs


@contextmanager
def _signals_as_exceptions() -> Iterator[None]:
    """So that unfinished output is removed. What nohup ignores stays ignored."""
    numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _cause(failure: Exception) -> str:
    if isinstance(failure, OSError) and failure.strerror:
        return f"'{failure.filename}': {failure.strerror}" if failure.filename else f"cannot write: {failure.strerror}"
    return "out of memory" if isinstance(failure, MemoryError) else str(failure).removeprefix("fewbits: ")


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 for success and 1 for a failure, and exits with 2 on bad usage."""
    parser, jobs = _parser()
    arguments = vars(parser.parse_args(argv))
    name = arguments.pop("job")
    job = models.compare if arguments.pop("compare", False) else getattr(models, name)
    try:
        with _signals_as_exceptions():
            result = job(**arguments)
    except models.UsageError as cause:
        jobs[name].error(printable(str(cause)))
    except (Error, OSError, MemoryError) as cause:
        print(f"error: {printable(_cause(cause))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    text = str(result) if name == "quantize" else printable(str(result))
    try:
        print(
            text.encode(sys.stdout.encoding or "utf-8", "backslashreplace").decode(sys.stdout.encoding or "utf-8"),
            flush=True,
        )
    except BrokenPipeError:  # as after `| head`, when the work is done
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0


def main_quantize() -> int:
    """`fewbits quantize`, under the name `fewbits-gguf`."""
    return main(["quantize", *sys.argv[1:]])
