"""Edits of an outline that leave most of it sound."""

import json
import math
import random
import re
from collections.abc import Iterator
from pathlib import Path

SEEDS = Path(__file__).parents[1] / "seeds"

_SIZES = 0, 1, 2, 3, 4, 7, 8, 16, 31, 32, 33, 64, 80, 128, 129, 256
_EXTREMES = -1, 255, 2**16, 2**20, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**55, 2**62, 2**63, 2**64 - 1
_FLOATS = 0.0, -2.0, 1e-45, 1e-38, 1e-7, 65520.0, 3.4e38, 1e300, math.inf, math.nan
_TEXTS = "", ".", "..", "*", "[", "0", "\0", "\x1b[2J", "\xff", "\x81\x7f", "\xb2", "\ud800", "\udcff", "n" * 600
_ODD = None, True, [], {}, [[]], [1] * 64, [0, 2**62, 2**62], *_SIZES[:3], *_EXTREMES, *_FLOATS, *_TEXTS


def _places(tree: dict | list) -> Iterator[tuple[dict | list, str | int]]:
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from _places(value)


class Mutator:
    def __init__(self, target) -> None:
        self._target = target
        self.seeds = [path.read_bytes() for path in sorted((SEEDS / target.NAME).iterdir())]

    def __call__(self, data: bytes, most_bytes: int, seed: int) -> bytes:
        """As libFuzzer calls it, at first with no outline at all."""
        rng = random.Random(seed)
        outline = json.loads(data if data.startswith(b"{") else self.seeds[0])
        if rng.random() < 0.4:
            flags = [flag for flag in self._target.FLAGS if rng.random() < 0.15]
            outline["options"] = [rng.choice(self._target.FORMATS), *flags]
        for _ in range(rng.choice((1, 1, 2, 3))):
            if outline["files"]:
                rng.choices((self._edit, self._graft, self._replace_all, self._damage), (6, 2, 3, 1))[0](outline, rng)
        mutated = json.dumps(outline).encode()
        return mutated if len(mutated) <= most_bytes else data

    def _alike(self, value: object, rng: random.Random) -> object:
        if isinstance(value, int):
            return rng.choice((value + 1, value - 1, 2 * value, rng.choice(_SIZES), rng.choice(_EXTREMES)))
        if isinstance(value, float):
            return rng.choice(_FLOATS)
        if isinstance(value, list):
            more = rng.choice((1, rng.choice(_SIZES), rng.choice(_FLOATS), rng.choice(_TEXTS)))
            return rng.choice((value[1:], value[:-1], [more, *value], [*value, more], value[::-1]))
        if isinstance(value, str):
            kin = next((words for words in self._target.WORDS if value in words), None)
            word = rng.choice(kin or rng.choice((_TEXTS, *self._target.WORDS)))
            return word if kin else rng.choice((word, value + word, f"{value.rpartition('.')[0]}.{word}"))
        return rng.choice(_ODD)

    def _edit(self, outline: dict, rng: random.Random) -> None:
        parent, key = rng.choice(list(_places(outline["files"])))
        choice = rng.random()
        if choice < 0.1:
            del parent[key]
        elif choice < 0.4 and isinstance(parent, dict):
            parent[self._alike(key, rng)] = parent.pop(key) if choice < 0.25 else json.loads(json.dumps(parent[key]))
        else:
            parent[key] = json.loads(json.dumps(rng.choice(_ODD) if choice < 0.5 else self._alike(parent[key], rng)))

    def _graft(self, outline: dict, rng: random.Random) -> None:
        """Brings in some members of a seed, at the same place."""
        ours, theirs = outline["files"], json.loads(rng.choice(self.seeds))["files"]
        while shared := [key for key in theirs if isinstance(ours.get(key), dict) and isinstance(theirs[key], dict)]:
            key = rng.choice(shared)
            ours, theirs = ours[key], theirs[key]
            if rng.random() < 0.4:
                break
        ours |= {key: value for key, value in theirs.items() if rng.random() < 0.7}

    def _replace_all(self, outline: dict, rng: random.Random) -> None:
        """Changes a size or a word wherever it is, so that codes, scales and records still agree."""
        text, token = json.dumps(outline["files"]), r"(?<=[ \[])\d+(?=[,\]}])|(?<=[\".])[A-Za-z]\w*(?=[\".])"
        old = rng.choice(re.findall(token, text) or ["0"])
        new = str(rng.choice(_SIZES)) if old.isdigit() else json.dumps(self._alike(old, rng))[1:-1]
        outline["files"] = json.loads(re.sub(token, lambda found: new if found[0] == old else found[0], text))

    def _damage(self, outline: dict, rng: random.Random) -> None:
        number = rng.choice((None, rng.randrange(256), rng.choice(_SIZES), rng.choice(_EXTREMES)))
        damage = [rng.choice(list(outline["files"])), rng.randrange(-16, rng.choice((32, 512))), number]
        outline["damage"] = [*outline.get("damage", ())[-1:], damage]
