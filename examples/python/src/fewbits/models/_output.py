"""Output that appears whole or not at all."""

import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .._errors import Error


def file_to_replace(path: Path, inputs: Iterable[Path]) -> Path:
    """Where `path` leads, after its links. Raises if a file there may not be replaced."""
    target = _end_of_links(path)
    if not target.exists():
        return target
    if not target.is_file():
        raise Error(f"cannot write '{path}': it exists and is not a regular file")
    if any(target.samefile(each) for each in inputs):
        raise Error("--out names an input, which would be lost for good: choose another file")
    # Renaming would replace it all the same, and for the superuser so would writing.
    if not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise Error(f"cannot write '{path}': it is read-only")
    return target


def folder_to_fill(path: Path) -> Path:
    """Where `path` leads, after its links. Raises unless nothing is there, or an empty folder."""
    target = _end_of_links(path)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise Error(f"cannot write '{path}': it exists and is not an empty folder. Name a new one")
    if os.path.ismount(target):
        raise Error(
            f"cannot write '{path}': it is a mount point, which cannot be replaced. Name a new folder inside it"
        )
    return target


def _end_of_links(path: Path) -> Path:
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise Error(f"cannot write '{path}': too many levels of symbolic links")
    return target


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """A folder on the disk of `target`, which is removed afterwards. So are parents that were made in vain."""
    missing = [parent for parent in target.parents if not parent.exists()]
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f"{target.name[:100]}.partial-", dir=target.parent) as folder:
            yield Path(folder)
    finally:
        with suppress(OSError):  # at the first that is not empty
            for parent in missing:
                parent.rmdir()


def flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def publish(finished: Path, target: Path) -> None:
    """Puts a flushed file or folder in the place of `target`, whose permissions it takes."""
    if target.exists():
        with suppress(OSError):  # some file systems have none
            finished.chmod(stat.S_IMODE(target.stat().st_mode))
    finished.replace(target)
