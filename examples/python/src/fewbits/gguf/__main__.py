"""Quantizes a GGUF file into another, with the same bytes on every machine."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from .._errors import Error
from ._types import TYPES


def _type(name: str) -> str:
    if name.lower() not in TYPES:
        mixes = "; llama.cpp's mixes, such as Q4_K_M, are made with --override" if name.count("_") > 1 else ""
        raise argparse.ArgumentTypeError(f"{name!r} is not one of: {' '.join(TYPES)}{mixes}")
    return name.lower()


def _override(text: str) -> tuple[str, str]:
    pattern, _, name = text.rpartition("=")
    if not pattern:
        raise argparse.ArgumentTypeError(f"{text!r} is not PATTERN=TYPE")
    return pattern, "keep" if name.lower() == "keep" else _type(name)


def _count(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= 4096):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 4096")
    return int(text)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="fewbits-gguf", description=__doc__, epilog=f"Types: {' '.join(TYPES)}")
    parser.add_argument("model", type=Path, help="a .gguf file, best in f32, f16 or bf16")
    parser.add_argument("--to", type=_type, required=True, metavar="TYPE", help="the type of the weight matrices")
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="FILE", help="the file to write")
    parser.add_argument(
        "--override",
        type=_override,
        action="append",
        default=[],
        metavar="PATTERN=TYPE",
        help="another type, or keep, for the matrices that match a shell pattern; may be repeated, and the first wins",
    )
    parser.add_argument(
        "--fallback", type=_type, metavar="TYPE", help="for rows that are not whole blocks; by default as in llama.cpp"
    )
    parser.add_argument("--importance", type=Path, metavar="FILE", help="search for scales, by llama-imatrix's file")
    parser.add_argument("--threads", type=_count, metavar="N", help="by default, one for each core")
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 for success and 1 for a failure, and exits with 2 on bad usage."""
    arguments = _parse(argv)
    try:
        from ._convert import convert_file, printable
    except ModuleNotFoundError as cause:
        print(f"error: {cause}: pip install gguf", file=sys.stderr)
        return 1
    # As an exception, so that the unfinished file is removed.
    for number in signal.valid_signals() & {signal.SIGTERM, getattr(signal, "SIGHUP", None)}:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda caught, _: sys.exit(128 + caught))
    try:
        print(convert_file(arguments))
    except (Error, OSError) as cause:
        print(f"error: {printable(str(cause))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
