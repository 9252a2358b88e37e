"""Size against KL, from the rows of the table on calibration."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from ..chart import OURS, REFERENCE, STYLE
from .calibration import GPTQ, HEADING, IMATRIX, IMPORTANCE, SAMPLING, WITH_TEXT

MARKS: dict[str, dict[str, object]] = {
    IMPORTANCE: {"marker": "s", "color": "#777"},
    IMATRIX: {"marker": "D", "color": REFERENCE},
    GPTQ: {"marker": "^", "color": "#c4622d"},
    WITH_TEXT: {"marker": "o", "color": OURS, "markerfacecolor": "none", "markersize": 10},
    SAMPLING: {"marker": "o", "color": OURS},
}


def draw(rows: list[list[str]], path: Path) -> None:
    """Of the first model."""
    rows = [row for row in rows if row[0] == rows[0][0]]
    matplotlib.rcParams.update(STYLE)
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    for axes, column in zip(figure.subplots(1, 2, sharey=True), (-2, -1), strict=True):
        for method, mark in MARKS.items():
            sizes, divergences = ([float(row[each]) for row in rows if row[2] == method] for each in (3, column))
            axes.plot(sizes, divergences, linestyle="", label=method.replace("`", ""), **mark)
        for name in dict.fromkeys(row[1] for row in rows):
            highest, size = max((float(row[column]), float(row[3])) for row in rows if row[1] == name)
            axes.annotate(name, (size, highest), (0, 8), textcoords="offset points", ha="center")
        axes.set(title=f"{rows[0][0]}: {HEADING[column]}", xlabel="MB", yscale="log")
        ticks = 0.01, 0.02, 0.05, 0.1, 0.2
        axes.set_yticks(ticks, map(str, ticks))
        axes.margins(0.1)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(MARKS), frameon=False)
    figure.savefig(path, metadata={"Date": None})
    print(f"Wrote {path}")
