"""The output appears whole or not at all, and only where nothing is lost."""

import errno
import math
import os
import resource
import signal
import stat
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from fewbits.models import _pipeline
from model_files import (
    command,
    convert,
    files_in,
    in_empty_folder,  # noqa: F401
    matrices,
    put,
    put_model,
    python,
    read,
    refusal,
    report,
    stored,
)

FILE = "in/model.safetensors"


@pytest.fixture(autouse=True)
def old_file(in_empty_folder):  # noqa: F811
    put_model(matrices("a", shape=(64, 64)))
    put("old", "precious")


def assert_nothing_changed():
    assert sorted(os.listdir()) == ["in", "old"] and Path("old").read_text() == "precious"


def permissions(name):
    return stat.S_IMODE(os.stat(name).st_mode)


def test_a_file_appears_only_once_it_is_flushed_and_keeps_the_permissions(monkeypatch):
    os.chmod("old", 0o640)
    os.link("old", "in/twin")
    seen = []
    monkeypatch.setattr(os, "fsync", lambda file: seen.append((os.fstat(file).st_size, Path("old").read_text())))
    assert convert("", FILE, "old")["a.weight"].dtype == "BF16"
    assert seen == [(os.path.getsize("old"), "precious")]
    assert (permissions("old"), Path("in/twin").read_text()) == (0o640, "precious")
    assert sorted(os.listdir()) == ["in", "old"]


def test_a_folder_appears_only_once_each_file_is_flushed(monkeypatch):
    put("in/vocab.txt", "a")
    seen = []
    monkeypatch.setattr(os, "fsync", lambda file: seen.append((os.fstat(file).st_size, os.path.exists("out"))))
    report()
    assert sorted(seen) == sorted((len(data), False) for data in files_in("out").values())


def test_new_output_has_the_usual_permissions():
    report("", FILE, "file")
    report("", "in", "folder")
    assert [*map(permissions, ("file", "folder/config.json", "folder"))] == [*map(permissions, ("old", "old", "in"))]


@contextmanager
def little_room():
    """A limit on the size of files fails a write, as a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("source", "out"), [(FILE, "old"), (FILE, "a/b/new"), ("in", "a/b/new"), ("", "new")])
def test_survives_a_full_disk(source, out):
    with little_room():
        assert "cannot write" in refusal("", source, out)
    assert_nothing_changed()


@pytest.mark.parametrize(("source", "out"), [(FILE, "old"), ("in", "new")])
def test_survives_a_disk_that_is_found_full_when_flushing(monkeypatch, source, out):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail)
    assert "cannot write: No space left" in refusal("", source, out)
    assert_nothing_changed()


def test_survives_signals():
    done = python(f"""
import os, signal, sys
from fewbits.cli import main
from fewbits.models import _pipeline

def interrupted(conversion, encoding, first, count, encode=_pipeline._encode):
    if first == 512:
        assert any(".partial-" in name for name in os.listdir())
        os.kill(os.getpid(), number)
    return encode(conversion, encoding, first, count)

def status(line):
    try:
        return main(["quantize", "--threads", "3", *line.split()])
    except SystemExit as stop:
        return stop.code

_pipeline._encode, _pipeline.SLAB = interrupted, 256
for name in "INT", "TERM", "HUP", "QUIT", "USR1", "USR2", "ALRM", "XCPU", "ABRT":
    number = getattr(signal, "SIG" + name)
    # A shell ignores some signals in its background jobs.
    signal.signal(number, usual := signal.default_int_handler if name == "INT" else signal.SIG_DFL)
    for line in "{FILE} --out old", "in --no-check --out new":
        assert status(line) == 128 + number, name
        assert sorted(os.listdir()) == ["in", "old"], name
        assert signal.getsignal(number) == usual, name
signal.signal(number := signal.SIGHUP, signal.SIG_IGN)
assert status("{FILE} --out under-nohup") == 0
number = signal.SIGKILL
status("{FILE} --out old")
""")
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert Path("old").read_text() == "precious"


def test_survives_a_bad_value():
    put_model(matrices("a"), {"b.weight": stored([[1, 1e6], [math.nan, 1]])})
    assert "tensor 'b.weight': element 2 is NaN" in refusal("--to int8", out="a/b/new")
    assert "tensor 'b.weight': element 1 is too large" in refusal("--to f16")
    assert "element 2 is NaN" in refusal("", "in/part1.safetensors", "old")
    assert_nothing_changed()


def test_reports_the_first_failure_though_a_later_one_comes_sooner(monkeypatch):
    put("in/file", {"a": stored([math.nan]), "b": stored([math.nan])})
    encode, later_has_failed = _pipeline._encode, threading.Event()

    def in_reverse(conversion, *slab):
        if conversion.source.name == "a":
            assert later_has_failed.wait(60)
        try:
            return encode(conversion, *slab)
        finally:
            later_has_failed.set()

    monkeypatch.setattr(_pipeline, "_encode", in_reverse)
    assert "tensor 'a'" in refusal("--threads 2", "in/file")


def test_writes_through_symbolic_links():
    links = {"link": "old", "outer": "link", "dangling": "new", "loop": "loop"}
    for link, target in links.items():
        os.symlink(target, link)
    assert convert("", FILE, "outer") == convert("", FILE, "dangling") == read("old") == read("new")
    assert "too many levels" in refusal("", FILE, "loop")
    assert all(map(os.path.islink, links))


def test_refuses_a_read_only_file():
    os.chmod("old", 0o400)
    assert "it is read-only" in refusal("", FILE, "old")
    assert_nothing_changed()


@pytest.mark.parametrize("dry", ["", "--dry-run"])
@pytest.mark.parametrize(
    ("source", "out", "words"),
    [
        (FILE, f"./in/../{FILE}", "--out names an input"),
        (FILE, "in/link", "--out names an input"),
        (f"{FILE} --to int8 --importance in/importance", "in/importance", "--out names an input"),
        (FILE, ".", "not a regular file"),
        ("", "old", "the built-in one would replace 'old'"),
        *[("in", out, "not an empty folder") for out in ("in", "in/.", "old")],
    ],
)
def test_goes_only_where_nothing_is_lost(source, out, words, dry):
    os.symlink("model.safetensors", "in/link")
    put("in/importance", {"a.weight": stored([1] * 64)})
    before = files_in(".")
    assert words in refusal(dry, source, out)
    assert files_in(".") == before


def test_refuses_a_path_through_a_file_and_an_empty_name():
    assert "old" in refusal("", FILE, "old/new") and "old" in refusal("", "in", "old/a/new")
    assert "the name is empty" in refusal("", FILE, "''", status=2)
    assert_nothing_changed()


def test_makes_missing_parents():
    report("", FILE, "a/b/file")
    report("", "in", "c/d/folder")
    assert [*files_in("a"), *files_in("c")] == ["b/file", "d/folder/config.json", "d/folder/model.safetensors"]


def test_a_failure_removes_only_the_parents_that_it_made():
    os.mkdir("empty")
    put("in/file", {"a": stored([math.nan])})
    refusal("", "in/file", "empty/a/b/new")
    assert os.listdir("empty") == []


def test_fills_an_empty_folder_through_a_link():
    os.mkdir("empty")
    os.symlink("empty", "link")
    for out in "link", "new/":
        assert command(f"quantize in/ --no-check --out {out}").status == 0
    assert files_in("empty") == files_in("new") and [*files_in("new")] == ["config.json", "model.safetensors"]
    assert sorted(os.listdir()) == ["empty", "in", "link", "new", "old"] and os.path.islink("link")
