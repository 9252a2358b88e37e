"""Safetensors files that are broken, too large, or something else."""

import json
import os

import fewbits
import pytest
from fewbits import models
from model_files import (
    convert,
    file_of,
    filled,
    in_empty_folder,  # noqa: F401
    matrices,
    put,
    put_model,
    raw_file,
    refusal,
    report,
)

VERSION, RECORDS = "fewbits.format_version", "fewbits.quantized"
FOUR = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}


def complaint(content):
    put("in", content)
    try:
        models.quantize("in", dry_run=True)
    except fewbits.Error as cause:
        return str(cause)
    return "accepted"


def one_tensor(data=b"abcd", **fields):
    return raw_file(json.dumps({"w": FOUR | fields}), data)


def with_extra(text):
    return raw_file(json.dumps({"w": FOUR | {"extra": None}}).replace("null", text), b"abcd")


def test_refuses_every_truncation():
    whole = file_of({"a": filled("F32", 2), "b": filled("U8", 3)}, {"k": "v"})
    assert complaint(whole) == "accepted"
    for size in range(len(whole)):
        assert "truncated" in complaint(whole[:size]), size


BROKEN = {
    "open brace": raw_file("{"),
    "zero byte": raw_file("{}\0x"),
    "not UTF-8": raw_file(b'{"\xff":1}'),
    "huge number": raw_file('{"a":1e999}'),
    "list": raw_file("[]"),
    "number": raw_file("7"),
    "tensor is a number": raw_file('{"w":7}'),
    "metadata of numbers": raw_file('{"__metadata__":{"k":1}}'),
    "metadata is a list": raw_file('{"__metadata__":[]}'),
    "overlap": raw_file(json.dumps({"v": FOUR, "w": FOUR}), b"abcd"),
    "bytes at the end": one_tensor(b"abcdef"),
    "gap": one_tensor(b"abcde", data_offsets=[1, 5]),
    "backwards": one_tensor(data_offsets=[4, 0]),
    "too few bytes": one_tensor(shape=[2]),
    "negative extent": one_tensor(shape=[-1]),
    "fractional extent": one_tensor(shape=[1.0]),
    "size that wraps around": one_tensor(shape=[2**62 + 1]),
    "type is a number": one_tensor(dtype=4),
    "unknown type": one_tensor(dtype="F13"),
    "half a byte": one_tensor(dtype="F4", shape=[9]),
    "header over the limit": (100_000_001).to_bytes(8, "little"),
    "longest header": b"\xff" * 8,
    "deep nesting": raw_file('{"w":' + "[" * 100_000 + "]" * 100_000 + "}"),
    "text": b"some other kind of file",
}


@pytest.mark.parametrize("fault", BROKEN)
def test_refuses_each_inconsistency_with_the_reason_that_safetensors_gives(fault):
    lead, _, reason = complaint(BROKEN[fault]).partition(": ")
    assert lead == "'in' is truncated, broken, or not a safetensors file" and reason


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"PK\3\4\0\0\10\10\0\0", "PyTorch .bin"),
        (b"PK\3\4\0\0\0\0\0\0", "PyTorch .bin"),
        (b"\x80\x02\x8a\x0al\xfc\x9c\x46\xf9 j", "old PyTorch .bin"),
        (b"\x93NUMPY\1\0v\0{'descr'", "NumPy"),
        (b"\x89HDF\r\n\x1a\n\0\0", "HDF5"),
        (b"<!DOCTYPE html>", "web page"),
        (b'{\n  "metadata": {}, "weight_map": {}}', "model's index"),
        (b'\xef\xbb\xbf{\r\n  "weight_map": {}}', "model's index"),
        (one_tensor(shape=[1] * 65), "over 64 dimensions"),
        (one_tensor(b"", shape=[2**40, 2**20, 0], data_offsets=[0, 0]), "which no array can have"),
    ],
)
def test_names_a_file_as_what_it_is(content, words):
    assert words in complaint(content)


ODD = {
    "length that starts as JSON": raw_file("{}".ljust(ord("{"))),
    "length that starts as a pickle": raw_file("{}".ljust(0x280)),
    "vast and empty": one_tensor(b"", shape=[2**30, 2**20, 0], data_offsets=[0, 0]),
    "nested field": with_extra("[[[[[[]]]]]]"),
    "long list": with_extra(json.dumps([{}] * 200_000)),
}


@pytest.mark.parametrize("oddity", ODD)
def test_accepts_what_is_odd_but_sound(oddity):
    put("in", ODD[oddity])
    assert convert("--to int8").keys() <= {"w"}


def test_takes_the_last_of_a_repeated_name():
    put("in", raw_file(f'{{"w":{json.dumps(FOUR)},"w":{json.dumps(FOUR | {"dtype": "I32"})}}}', b"abcd"))
    assert convert()["w"].dtype == "I32"


def test_limits_the_entries_read_and_written(monkeypatch):
    assert models._file.container.MOST_ENTRIES == 300_000
    for module in "_file.container", "_folder.source":
        monkeypatch.setattr(f"fewbits.models.{module}.MOST_ENTRIES", 3)
    put("in", matrices(*"abcd"))
    assert "has 4 entries, over the limit of 3" in refusal()
    put("in", matrices(*"abc"))
    report()
    assert "the output would have 9 entries, over the limit of 3" in refusal("--to int4")
    os.remove("in")
    put_model(matrices(*"ab"), matrices(*"cd"))
    assert "more than 3 entries" in refusal()
    put_model(matrices(*"ab"))
    assert "the output would have 4 entries" in refusal("--to int8")


def test_writes_no_header_that_is_too_long_to_read(monkeypatch):
    monkeypatch.setattr("fewbits.models._file.container._MOST_HEADER_BYTES", 100)
    put("in", matrices("a"))
    report()
    assert "the output's header would have" in refusal("--to int8")


def test_a_file_that_shrinks_is_an_error(monkeypatch):
    put("in", matrices("a"))
    run = models._quantize.run
    monkeypatch.setattr(models._quantize, "run", lambda *arguments: os.truncate("in", 200) or run(*arguments))
    assert "became shorter" in refusal()


@pytest.mark.parametrize(
    ("version", "changes", "words"),
    [
        ("1", {}, "accepted"),
        ("1", {"scales": "w"}, "missing or belong"),
        ("1", {"shape": [2, 9], "group_size": 9}, "should be I8 [2, 9]"),
        ("1", {"format": "int4", "group_size": 0}, "'group_size' is not a whole number above 0"),
        ("1", {"shape": [0, 2]}, "'shape' is not a list of whole numbers above 0"),
        ("1", {"shape": [4]}, "not a product"),
        ("1", {"format": "int3"}, "unknown format 'int3'"),
        ("2", {"rows": 4, "group_size": 1, "scales": "t"}, "accepted"),
        ("1", {"rows": 4, "group_size": 1, "scales": "t"}, "cannot have groups of 1"),
        ("2", {"rows": 0}, "'rows' is not a whole number above 0"),
        *[("2", {"rows": rows}, "not a product") for rows in (1, 3, 8)],
        ("3", {}, "'codes' is not a string"),
        ("3", {"codes": "w"}, "accepted"),
        ("3", {"codes": "c"}, "'w' both as codes and as floats"),
        ("4", {}, "format version '4'"),
        (None, {}, "but no 'fewbits.format_version'"),
    ],
)
def test_checks_the_metadata_against_the_entries(version, changes, words):
    entries = {"w": filled("I8", 2, 2, 1), "s": filled("F32", 2, 1), "t": filled("F32", 4, 1)}
    record = {"format": "int8", "shape": [2, 2, 1], "group_size": 2, "scales": "s"} | changes
    metadata = {RECORDS: json.dumps({"w": record})} | ({VERSION: version} if version else {})
    assert words in complaint(file_of(entries | {"c": entries["w"]}, metadata))


@pytest.mark.parametrize(
    ("records", "words"),
    [("{", "not valid JSON"), ("[]", "not a JSON object"), ('{"w":1}', "not a JSON object"), ("[" * 100_000, "nests")],
    ids=range(4),
)
def test_explains_broken_records(records, words):
    assert words in complaint(file_of({}, {VERSION: "3", RECORDS: records}))
