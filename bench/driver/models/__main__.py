"""Converts whole models with `fewbits quantize`, checks the results, and measures them."""

import argparse
import tempfile
from pathlib import Path

import torch

from .. import build, markdown
from . import calibration, calibration_chart, depths, folders, gguf_files, large, many

PARTS = {"folders": (folders, "models.md"), "gguf": (gguf_files, "gguf.md"), "large": (large, "models.md")}
PARTS |= {"many": (many, "models.md"), "calibration": (calibration, "calibration.md")}
PARTS["depths"] = depths, "calibration.md"

parser = argparse.ArgumentParser(prog="bench/models", description=__doc__)
parser.add_argument(
    "part",
    nargs="?",
    choices=PARTS,
    default="folders",
    help="SmolLM2 in each format (the default); beside llama-quantize; 1 GB beside 10 GB; very many tensors; "
    "--calibrate beside its peers; or its memory at two depths",
)
parser.add_argument("--publish", action="store_true", help="rewrite the manual's table")
options = parser.parse_args()
part, page = PARTS[options.part]
torch.set_grad_enabled(False)
rows = []
with tempfile.TemporaryDirectory(prefix="fewbits-") as work:
    print(" | ".join(part.HEADING))
    for row in part.measure(Path(work)):
        print(" | ".join(row), flush=True)
        rows.append(row)
if options.publish:
    markdown.rewrite({build.MANUAL / page: {options.part: markdown.table(part.HEADING, rows)}})
    if part is calibration:
        calibration_chart.draw(rows, build.MANUAL / "calibration.svg")
