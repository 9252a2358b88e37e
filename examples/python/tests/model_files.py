"""Builds models, runs `fewbits quantize` on them, and reads what it wrote without the package's own reader."""

import io
import json
import math
import os
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import fewbits
import ml_dtypes
import numpy as np
import pytest
from fewbits.cli import main

COMPAT = Path(__file__).resolve().parents[3] / "tests/compat"
INDEX = "model.safetensors.index.json"

TYPES = {
    **{f"{kind[0].upper()}{bits}": np.dtype(f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{f"F{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"F8_{name.upper()}": np.dtype(f"float8_{name}") for name in ("e5m2", "e4m3fnuz", "e5m2fnuz")},
    "F8_E4M3": np.dtype("float8_e4m3fn"),
    "F8_E8M0": np.dtype("float8_e8m0fnu"),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "BOOL": np.dtype(bool),
    "C64": np.dtype("complex64"),
}
FILE_FORMATS = (
    *("int8", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "mxfp8", "mxfp8-e5m2", "mxfp6", "mxfp6-e3m2"),
    *("nvfp4", "mxfp4", "int4", "int2"),
)
FOLDER_FORMATS = (
    *("int8", "int8 --weights-only", "fp8", "int4 --group-size 32", "int4 --group-size 32 --zero-points"),
    *("nvfp4", "mxfp4", "nf4", "fp8-block"),
)


class Stored(NamedTuple):
    """An entry of a safetensors file."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes

    @property
    def values(self) -> np.ndarray:
        return np.frombuffer(self.data, TYPES[self.dtype]).reshape(self.shape)

    @property
    def numbers(self) -> list[float]:
        return self.values.astype(np.float64).ravel().tolist()


def stored(values, dtype: str = "F32") -> Stored:
    array = np.asarray(values).astype(TYPES[dtype])
    return Stored(dtype, array.shape, array.tobytes())


def filled(dtype: str, *shape: int, byte: int = 0x38) -> Stored:
    """That byte is 1 in e4m3fn."""
    return Stored(dtype, shape, bytes([byte]) * (math.prod(shape) * TYPES[dtype].itemsize))


def noise(*shape: int, dtype: str = "F32", seed: int = 0) -> Stored:
    """Even over [-1, 1], and the same under every release of NumPy."""
    return stored(fewbits.materialize(shape, fewbits.init.uniform(-1, 1), seed=seed), dtype)


def matrices(*layers: str, shape: tuple[int, int] = (4, 32), dtype: str = "F32") -> dict[str, Stored]:
    return {f"{layer}.weight": noise(*shape, dtype=dtype, seed=fewbits.stream_of(layer)) for layer in layers}


def raw_file(header: str | bytes, data: bytes = b"") -> bytes:
    text = header.encode() if isinstance(header, str) else header
    return len(text).to_bytes(8, "little") + text + data


def file_of(entries: dict[str, Stored], metadata: dict[str, str] | None = None) -> bytes:
    """Its data start at an odd address, as GPT-2's do."""
    header, end = {"__metadata__": metadata} if metadata else {}, 0
    for name, (dtype, shape, data) in entries.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end := end + len(data)]}
    text = json.dumps(header)
    return raw_file(text + " " * (1 - len(text) % 2), b"".join(each.data for each in entries.values()))


def put(name: str, content: str | bytes | dict[str, Stored]) -> None:
    content = file_of(content) if isinstance(content, dict) else content
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def put_model(*shards: dict[str, Stored], **config) -> None:
    """Makes the folder `in` anew, with an index if there are several shards."""
    shutil.rmtree("in", ignore_errors=True)
    put("in/config.json", json.dumps(config))
    if len(shards) == 1:
        return put("in/model.safetensors", shards[0])
    for number, shard in enumerate(shards):
        put(f"in/part{number}.safetensors", shard)
    files = {name: f"part{number}.safetensors" for number, shard in enumerate(shards) for name in shard}
    put(f"in/{INDEX}", json.dumps({"weight_map": files}))


def header_of(path: str | Path) -> tuple[dict, int]:
    """The header, and where the data start."""
    content = Path(path).read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    return json.loads(content[8:start]), start


def metadata_of(path: str | Path) -> dict[str, str]:
    return header_of(path)[0].get("__metadata__", {})


def read(path: str | Path) -> dict[str, Stored]:
    """The entries of a file, or of a folder's files."""
    if Path(path).is_dir():
        return {name: each for file in Path(path).glob("model*.safetensors") for name, each in read(file).items()}
    header, start = header_of(path)
    header.pop("__metadata__", None)
    data = Path(path).read_bytes()[start:]
    return {
        name: Stored(each["dtype"], tuple(each["shape"]), data[slice(*each["data_offsets"])])
        for name, each in header.items()
    }


def read_json(path: str):
    return json.loads(Path(path).read_bytes())


def files_in(folder: str) -> dict[str, bytes]:
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """A name that is no file could be one on the Hub, so its client is out of reach too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.setattr(os, "fsync", lambda _: None)  # waiting for the disk would double the time


@pytest.fixture
def small_slabs(monkeypatch):
    monkeypatch.setattr("fewbits.models._pipeline.SLAB", 256)


class Run(NamedTuple):
    status: int
    printed: str
    logged: str


def command(line: str) -> Run:
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()) as logged:
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
    return Run(status, printed.getvalue(), logged.getvalue())


def report(options: str = "", source: str = "in", out: str | None = "out") -> str:
    """What a conversion prints, with single spaces. It must succeed. A folder at `out` is removed first."""
    if out:
        shutil.rmtree(out, ignore_errors=True)
    done = command(f"quantize {source} {options}" + f" --out {out}" * bool(out) + " --no-check" * os.path.isdir(source))
    assert done.status == 0, done.logged
    return "\n".join(" ".join(line.split()) for line in done.printed.split("\n"))


def convert(options: str = "", source: str = "in", out: str = "out") -> dict[str, Stored]:
    report(options, source, out)
    return read(out)


def refusal(options: str = "", source: str = "in", out: str = "refused", status: int = 1) -> str:
    """The message of a conversion that must fail, and leave nothing."""
    before = sorted(os.listdir())
    done = command(f"quantize {source} {options} --out {out}" + " --no-check" * os.path.isdir(source))
    assert (done.status, done.printed) == (status, ""), done.logged
    assert sorted(os.listdir()) == before
    return done.logged


def python(program: str) -> subprocess.CompletedProcess:
    """Runs it in a process of its own."""
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
