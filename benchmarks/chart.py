"""Draws the medians that `benchmarks.compare --save` wrote: `python -m benchmarks.chart RESULTS.json CHART.png`."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

PANELS = {
    "tasks_per_second": ("Tasks a second\nmore is better", "{:,.0f}"),
    "lone_ms": ("One task at a time, median ms\nless is better", "{:.1f}"),
    "slow_seconds": ("2,000 tasks of three 1 s steps, s\nless is better", "{:.1f}"),
}


def draw(results):
    figure = Figure(figsize=(11, 3.4), dpi=130, layout="constrained")
    colours = ["#2563eb" if label.startswith("Wayline") else "#a8b1bd" for label in results]
    for axes, (name, (title, form)) in zip(figure.subplots(1, 3, sharey=True), PANELS.items(), strict=True):
        bars = axes.barh(list(results), [figures[name] for figures in results.values()], color=colours, height=0.65)
        axes.bar_label(bars, fmt=form, padding=3, fontsize=9)
        axes.set_title(title, loc="left", fontsize=10)
        axes.set(xticks=[], xmargin=0.18, ylim=(len(results) - 0.5, -0.5))
        axes.tick_params(length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    return figure


if __name__ == "__main__":
    draw(json.loads(Path(sys.argv[1]).read_text())).savefig(sys.argv[2])
