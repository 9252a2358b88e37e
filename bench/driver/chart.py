"""The README's chart: the main cases beside their peers, in and out of cache."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .results import IN_CACHE, IN_MEMORY, REFERENCE_PEERS, Row, Run, size_name
from .terminal import number

SHOWN = {
    "stochastic/bf16": "fp32 to bf16, stochastic",
    "stochastic/bf16_ars7": "the same with the option ars7",
    "convert/f32_bf16": "fp32 to bf16, nearest",
    "convert/f32_e4m3": "fp32 to fp8, nearest",
    "narrow/f64_checked": "fp64 to fp32, checked",
    "dynamic/int8_tokens_4096": "quantize_dynamic to int8, per token",
    "dynamic/int4_blocks_32": "quantize_dynamic to int4, blocks of 32",
    "dynamic/e4m3_tokens": "quantize_dynamic to fp8, per token",
    "dynamic/mxfp4": "quantize_dynamic to MXFP4",
    "quantize/int8": "quantize int8, per tensor",
    "quantize/int8_last_axis": "quantize int8, last axis",
    "dequantize/int8": "dequantize int8",
    "initialize/normal": "normal initialisation",
    "update/adamw_stochastic": "AdamW step, stochastic bf16",
}
SIZES = {IN_CACHE: "In cache", IN_MEMORY: "From memory"}
OURS, PEER, REFERENCE = "#1f6fb2", "#b8bcc2", "#e3b778"
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "fewbits", "font.size": 9}
LEGEND = {
    OURS: "fewbits",
    PEER: "fastest other peer",
    REFERENCE: "hand-written AVX2 loop, or a step that rounds to nearest",
}


def can_draw(run: Run) -> bool:
    if find_spec("matplotlib") is None:
        return False
    return all((row := run.find(case, size)) and row.peers for case in SHOWN for size in SIZES)


def draw_bars(axes: Any, row: Row, top: float) -> None:
    """Ours at `top`, and each peer's under it, with our speed over that peer's."""
    axes.bar_label(axes.barh(top, row.ours, 1, color=OURS), [number(row.ours)], padding=3)
    for place, name in enumerate(row.shown_peers, 1):
        bar = axes.barh(top + place, row.peers[name], 1, color=REFERENCE if name in REFERENCE_PEERS else PEER)
        label = f"{number(row.peers[name])} {name} (fewbits {number(row.to_named(name))}x)"
        axes.bar_label(bar, [label], padding=3, color="#555")


def draw(run: Run, path: Path) -> None:
    """Needs `can_draw(run)`."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    matplotlib.rcParams.update(STYLE)
    figure = Figure(figsize=(11, 8.5), layout="constrained")
    rows = {size: [row for case in SHOWN if (row := run.find(case, size))] for size in SIZES}
    heights = [1 + max(len(row.shown_peers) for row in each) for each in zip(*rows.values(), strict=True)]
    tops = [sum(heights[:index]) + 0.7 * index for index in range(len(heights))]
    for axes, (size, title) in zip(figure.subplots(1, 2, sharey=True), SIZES.items(), strict=True):
        for row, top in zip(rows[size], tops, strict=True):
            draw_bars(axes, row, top)
        axes.set(title=f"{title}: {size_name(size)} elements", xlabel="billions of elements a second")
        axes.set_yticks([top + (height - 1) / 2 for top, height in zip(tops, heights, strict=True)], SHOWN.values())
        axes.set_ylim(tops[-1] + heights[-1], -1)
        axes.margins(x=0.8)
        axes.spines[["top", "right"]].set_visible(False)
    handles = [Patch(color=color, label=label) for color, label in LEGEND.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    figure.suptitle(f"One thread; {run.title}; {run.cpu}")
    figure.savefig(path, metadata={"Date": None})
    print(f"Wrote {path}")
