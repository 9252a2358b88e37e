"""What must hold for any input: a clear error that leaves nothing behind, or an output that is read back."""

import json
import tempfile
import tracemalloc
import warnings
from pathlib import Path

import fewbits
from fewbits.models import load, quantize
from fewbits.models._file.bundles import describes_activations
from outlines import write_files

_MOST_BYTES = 1 << 26


def trial(target, data: bytes) -> str:
    """Returns "converted", "refused", or "no model" if the outline makes no sense. Any exception is a finding."""
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="error"):
        work = Path(scratch)
        try:
            outline = json.loads(data)
            write_files(target, outline, work / "in")
            model, options = target.arguments(work / "in")
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError):
            return "no model"
        to, *flags = outline["options"]
        options["to"] = to
        for flag in flags:
            options |= target.FLAGS[flag]
        tracemalloc.start()
        try:
            outcome = _convert(model, work, options | {"threads": 1})
            assert tracemalloc.get_traced_memory()[1] < _MOST_BYTES, "a large allocation"
        finally:
            tracemalloc.stop()
        return outcome


def _size(arrays: dict) -> int:
    """Without the scales of activations, which a quantized folder is read without."""
    return sum(array.size for name, array in arrays.items() if not describes_activations(name))


def _convert(model: Path, work: Path, options: dict) -> str:
    before = set(work.rglob("*"))
    try:
        report = quantize(model, out=work / "out" / "model", **options)
    except (fewbits.Error, OSError):
        assert set(work.rglob("*")) == before, "something was left behind"
        return "refused"
    assert str(report).replace("\n", "").isprintable()
    assert sum(path.stat().st_size for path in work.rglob("*")) < _MOST_BYTES, "a large output"
    written = min((work / "out").iterdir())  # or its first part
    quantize(written, dry_run=True, plain_fp8=options.get("plain_fp8", False))
    try:
        old = load(model)
    except fewbits.Error:
        return "converted"  # what cannot be decoded was copied
    if model.suffix == ".safetensors" and any(each.dtype in ("int64", "uint64") for each in old.values()):
        return "converted"  # in 32 bits, their names may make them look like another tool's codes
    new = load(written)
    assert _size(new) == _size(old)
    assert all(new[name].squeeze().shape == old[name].squeeze().shape for name in new.keys() & old.keys())
    return "converted"
