"""The types of command-line options."""

import argparse
import re

from .results import KI, MI


def sizes(text: str) -> list[int]:
    parsed = set()
    for each in text.split(","):
        found = re.fullmatch(r"(\d+)(Ki|Mi)?", each)
        size = int(found[1]) * {"Ki": KI, "Mi": MI, None: 1}[found[2]] if found else 0
        if size < 64 or size % min(1 << size.bit_length() - 1, 128 * KI) != 0:
            raise argparse.ArgumentTypeError(f"{each} is neither a power of two from 64 nor a multiple of 128Ki")
        parsed.add(size)
    return sorted(parsed)


def pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(f"not a regular expression: {error}") from error


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)
