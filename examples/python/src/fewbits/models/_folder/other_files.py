"""The files beside a model's config and weights. Folders get uploaded, so only what a model needs is copied."""

from __future__ import annotations

import glob
import json
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from ..._errors import Error
from .._names import matches
from .._options import Options
from .index import name_inside_folder

# The names under which Transformers' tokenizers and processors save themselves.
_TOKENIZER = (
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "tekken.json"),
    *("vocab.json", "vocab.txt", "vocab-src.json", "vocab-tgt.json", "target_vocab.json", "entity_vocab.json"),
    *("merges.txt", "bpe.codes", "dict.txt", "normalizer.json", "emoji.json", "byte_maps.json", "word_shape.json"),
    *("word_pronunciation.json", "prophetnet.tokenizer", "tokenizer.model*", "*piece*.model", "spm*.model"),
    *("tiktoken.model", "*.spm", "*.tiktoken", "chat_template.jinja", "chat_template.json"),
)
_SETTINGS = (
    *("generation_config.json", "preprocessor_config.json", "processor_config.json", "video_preprocessor_config.json"),
    *("audio_tokenizer_config.json", "additional_chat_templates/*.jinja"),
    *("modules.json", "config_sentence_transformers.json", "sentence_*_config.json"),
)
NEEDED = (*_TOKENIZER, *(f"*tokenizer/{name}" for name in _TOKENIZER), *_SETTINGS)
DOCUMENTS = "README.md", "LICEN[CS]E*", "NOTICE*", "USE_POLICY*", "[Ll]icen[cs]e", "[Ll]icen[cs]e.*", "Notice*"
# What a part of a Sentence Transformers model has, in a folder such as 2_Dense.
MODULE_FILES = "config.json", "model.safetensors", "pytorch_model.bin"

_MOST_TEXT_BYTES = 64_000_000


def is_within_reach(folder: Path, name: str) -> bool:
    """Whether the file, after its links, lies in the folder or in the Hub's cache of which that is a snapshot."""
    root = Path(os.path.realpath(folder))
    target = Path(os.path.realpath(root / name))
    for snapshot in root, *root.parents:
        if matches(snapshot.as_posix(), "*/models--*/snapshots") and "blobs" in target.parts:
            return target.is_relative_to(snapshot.parents[1])
    return target.is_relative_to(root) and (target == root / name or not target.name.startswith("."))


def check_reach(folder: Path, name: str, options: Options) -> Path:
    if not (options.follow_links or is_within_reach(folder, name)):
        raise Error(
            f"'{folder / name}' is a link to '{os.path.realpath(folder / name)}', which may be private and would be "
            "published with the model. If it is meant, add --follow-links"
        )
    return folder / name


def find_other_files(folder: Path, rewritten: Collection[str], options: Options) -> tuple[dict[str, Path], list[str]]:
    """The files to copy, and the names of those left out."""

    def found(patterns: Iterable[str]) -> set[str]:
        names = (
            Path(name).as_posix() for each in patterns for name in glob.glob(each, root_dir=folder, recursive=True)
        )
        return {name for name in names if name not in rewritten and (folder / name).is_file()}

    def checked(names: set[str]) -> set[str]:
        for name in sorted(names):
            check_reach(folder, name, options)
        return names

    names = checked(found(NEEDED))
    if "modules.json" in names:
        names |= checked(
            found(f"{glob.escape(part)}/{name}" for part in _module_folders(folder) for name in MODULE_FILES)
        )
    for pattern in options.copy:
        if not (chosen := found([name_inside_folder(pattern, "--copy")])):
            raise Error(f"--copy '{pattern}' matches no file")
        names |= checked(chosen)
    # The model's own code is what its settings name, and what that imports.
    unread = [name for name in (*names, "config.json") if name.endswith(("config.json", "modules.json"))]
    code = found(["*.py"])
    while unread and code:
        text = _text(folder / unread.pop())
        named = {
            f"{stem}.py"
            for stem in re.findall(r'(?:"|--)(\w+)\.\w+"', text)
            + re.findall(r"(?:from|import) +\.(?: import )?(\w+)", text)
        }
        unread += checked(named & code)
        names, code = names | (named & code), code - named
    names |= {name for name in found(DOCUMENTS) if options.follow_links or is_within_reach(folder, name)}
    return {name: folder / name for name in sorted(names)}, _left_out(folder, {*names, *rewritten})


def _text(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_MOST_TEXT_BYTES)


def _module_folders(folder: Path) -> list[str]:
    subject = f"'{folder / 'modules.json'}'"
    try:
        paths = [module["path"] for module in json.loads(_text(folder / "modules.json"))]
    except (ValueError, TypeError, KeyError, RecursionError) as cause:
        raise Error(f"{subject} is not a list of modules, each with a path: {cause}") from cause
    return [name_inside_folder(path, subject) for path in paths if path not in ("", ".")]


def _left_out(folder: Path, used: set[str]) -> list[str]:
    entered = {parent for name in used for parent in Path(name).parents}
    others = (parent / path.name for parent in entered for path in (folder / parent).iterdir())
    names = (path for path in others if path not in entered and path.as_posix() not in used)
    return sorted(path.as_posix() + "/" * (folder / path).is_dir() for path in names)
