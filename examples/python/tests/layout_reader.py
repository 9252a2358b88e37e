"""Reads a lone file in our layout into PyTorch tensors, by docs/reference/checkpoints.md and without fewbits."""

import json
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import torch
from safetensors import safe_open

CODES_PER_BYTE = {"int4": 2, "int2": 4, "mxfp4": 2, "nvfp4": 2}
SMALL_FLOATS = {
    "mxfp6": ml_dtypes.float6_e2m3fn,
    "mxfp6-e3m2": ml_dtypes.float6_e3m2fn,
    "mxfp4": ml_dtypes.float4_e2m1fn,
    "nvfp4": ml_dtypes.float4_e2m1fn,
}


def code_values(codes: torch.Tensor, format_name: str, rows: int, columns: int) -> torch.Tensor:
    """The codes as a matrix of fp32 numbers, before any scale."""
    codes = codes.reshape(rows, -1)
    if per_byte := CODES_PER_BYTE.get(format_name):
        bits = 8 // per_byte
        codes = torch.stack([codes >> shift & (2**bits - 1) for shift in range(0, 8, bits)], dim=2)
        codes = codes.flatten(1)[:, :columns]
    if format_name in SMALL_FLOATS:
        return torch.from_numpy(codes.numpy().view(SMALL_FLOATS[format_name]).astype(np.float32))
    return codes.float()


def dequantize(name: str, record: dict[str, Any], entries: dict[str, torch.Tensor]) -> torch.Tensor:
    """Takes the parts of one quantized tensor out of `entries`, and returns its values."""
    shape = torch.Size(record["shape"])
    rows = record.get("rows", shape[0])
    columns = shape.numel() // rows
    group_of_column = torch.arange(columns) // record["group_size"]
    values = code_values(entries.pop(record.get("codes", name)), record["format"], rows, columns)
    if "zero_points" in record:
        values -= entries.pop(record["zero_points"])[:, group_of_column]
    scales = entries.pop(record["scales"])
    scales = (scales.view(torch.float8_e8m0fnu) if record["format"].startswith("mx") else scales).float()
    if "tensor_scale" in record:
        scales *= entries.pop(record["tensor_scale"])
    return (values * scales[:, group_of_column]).reshape(shape)


def load(path: Path) -> dict[str, torch.Tensor]:
    """All the tensors of a file under their original names, the quantized ones as fp32."""
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        entries = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    if (version := metadata.get("fewbits.format_version", "1")) not in ("1", "2", "3"):
        raise ValueError(f"{path} has fewbits format version {version}; this reads versions 1 to 3")
    for name, record in json.loads(metadata.get("fewbits.quantized", "{}")).items():
        entries[name] = dequantize(name, record, entries)
    return entries
