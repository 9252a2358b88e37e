"""Builds today's case files against the library of an earlier commit."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import build


@dataclass(frozen=True)
class Library:
    commit: str
    include: Path


def git(*arguments: str) -> str | None:
    """Its output, or None if it fails."""
    done = subprocess.run(["git", "-C", str(build.ROOT), *arguments], capture_output=True, text=True)
    return done.stdout.strip() if done.returncode == 0 else None


def unpack(revision: str) -> Library:
    """Copies that commit's include/ into the build folder, once."""
    # A copy of the sources may lie inside another project's checkout.
    if shutil.which("git") is None or git("ls-files", "--error-unmatch", "include/fewbits") is None:
        raise SystemExit(f"--against needs git, and {build.ROOT} must be a git checkout.")
    commit = git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    if commit is None:
        raise SystemExit(f"--against: this checkout has no commit called '{revision}'.")
    include = build.OUTPUT / "earlier" / commit
    if not include.exists():
        include.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=include.parent) as folder:
            archive = Path(folder) / "include.tar"
            if git("archive", "--output", str(archive), commit, "include/fewbits") is None:
                raise SystemExit(f"--against: {revision} has no include/fewbits.")
            build.run_quietly(["tar", "-xf", str(archive), "-C", folder])
            (Path(folder) / "include").rename(include)
    return Library(commit, include)


def module_of(module: str) -> str:
    return f"earlier_{module}"


def build_modules(compiler: str, modules: list[str], jobs: int) -> dict[str, str]:
    """Returns the first error of each module that does not compile."""

    def attempt(names: list[str]) -> subprocess.CompletedProcess[str]:
        command = build.make_command(compiler, [module_of(name) for name in names], jobs)
        return subprocess.run([*command, "--", "-k", "0"], capture_output=True, text=True)

    if attempt(modules).returncode == 0:
        return {}
    errors = {}
    for module in modules:
        if (done := attempt([module])).returncode != 0:
            first = re.search(r"error: (.*)", done.stdout)
            errors[module] = f"its file does not compile there: {first[1][:120] if first else 'no message'}"
    return errors
