"""The README's chart: the main jobs beside their fastest peers, in and out of cache."""

from importlib.util import find_spec
from pathlib import Path

from .results import IN_CACHE, IN_MEMORY, Run, size_name
from .terminal import number, peer_speed

SHOWN = {
    "stochastic/bf16": "fp32 to bf16, stochastic",
    "convert/f32_bf16": "fp32 to bf16, nearest",
    "convert/f32_f16": "fp32 to fp16",
    "convert/f32_e4m3": "fp32 to fp8",
    "narrow/i64_checked": "int64 to int32, checked",
    "quantize/int8": "quantize int8, per tensor",
    "quantize/int8_last_axis": "quantize int8, last axis",
    "quantize/int4_blocks_32": "quantize int4, blocks of 32",
    "dynamic/int8_tokens": "choose and quantize per token",
    "dynamic/mxfp4": "quantize MXFP4",
    "dequantize/int8": "dequantize int8",
    "initialize/normal": "normal initialisation",
    "update/adamw_nearest": "AdamW step, nearest bf16",
    "update/adamw_stochastic": "AdamW step, stochastic bf16",
}
SIZES = {IN_CACHE: "In cache", IN_MEMORY: "From memory"}


def can_draw(run: Run) -> bool:
    if find_spec("matplotlib") is None:
        return False
    return all((row := run.find(case, size)) and row.peers for case in SHOWN for size in SIZES)


def draw(run: Run, path: Path) -> None:
    """Needs `can_draw(run)`."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fewbits", "font.size": 9})
    figure = Figure(figsize=(10, 6), layout="constrained")
    places = range(len(SHOWN))
    for axes, (size, title) in zip(figure.subplots(1, 2, sharey=True), SIZES.items(), strict=True):
        rows = [row for case in SHOWN if (row := run.find(case, size))]
        ours = axes.barh([y - 0.2 for y in places], [row.ours for row in rows], 0.4, color="#1f6fb2", label="fewbits")
        peers = axes.barh(
            [y + 0.2 for y in places], [peer_speed(row) for row in rows], 0.4, color="#b8bcc2", label="fastest peer"
        )
        axes.bar_label(ours, [f"{number(row.ours)} ({number(row.to_peer)}x)" for row in rows], padding=3)
        axes.bar_label(
            peers, [f"{number(peer_speed(row))} {row.fastest_peer}" for row in rows], padding=3, color="#555"
        )
        axes.set(title=f"{title}: {size_name(size)} elements", xlabel="billions of elements a second")
        axes.set_yticks(places, SHOWN.values())
        axes.set_ylim(len(SHOWN) - 0.4, -0.6)
        axes.margins(x=0.4)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(handles=[ours, peers], loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(f"One thread; {run.title}; {run.cpu}")
    figure.savefig(path, metadata={"Date": None})
    print(f"Wrote {path}")
