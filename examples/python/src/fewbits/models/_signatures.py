"""Tells a file's kind by its first bytes, so that an error can name it."""

from pathlib import Path

from .._errors import Error

_JSON = "JSON text, such as a model's index or its config: name the model's folder"
_PICKLE = "a pickle, such as an old PyTorch .bin file: save the model as safetensors first"
LFS_POINTER = b"version https://git-lfs"
_KINDS = {
    LFS_POINTER: "a Git LFS pointer, not the model: run git lfs pull",
    b"GGUF": "a GGUF file, where a safetensors file is needed",
    b"PK\x03\x04": "a zip archive, such as a PyTorch .bin or .pt file: save the model as safetensors first",
    **dict.fromkeys((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), _PICKLE),
    b"\x93NUMPY": "a NumPy array: save it as safetensors first",
    b"\x89HDF": "an HDF5 file, such as a Keras model: save the model as safetensors first",
    b"<": "a web page or other markup, perhaps from a download that failed",
    **dict.fromkeys((b"{", b"\xef\xbb\xbf{", b"\xff\xfe{"), _JSON),
}


def first_bytes(path: Path) -> bytes:
    """Raises unless `path` is a regular file: a pipe could not be read twice."""
    if path.is_dir():
        raise Error(f"'{path}' is a folder, where a file is needed")
    if path.exists() and not path.is_file():
        raise Error(f"'{path}' is not a regular file")
    with path.open("rb") as file:
        return file.read(32)


def is_gguf(path: Path) -> bool:
    return first_bytes(path).startswith(b"GGUF")


def other_kind(start: bytes) -> str | None:
    """What a file that is not safetensors is instead, with what to do."""
    return next((kind for signature, kind in _KINDS.items() if start.startswith(signature)), None)
