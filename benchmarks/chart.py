"""Draw Dendrum's speed-ups from the file that ``benchmarks.forest --json`` wrote."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from benchmarks.forest import speed_ups
from benchmarks.libraries import INTELEX, SKLEARN, YDF
from benchmarks.measure import geometric_mean

STYLES = {SKLEARN: ("#0072B2", "o"), INTELEX: ("#D55E00", "s"), YDF: ("#009E73", "^")}


def draw_panel(axes, results: dict, step: str) -> None:
    names = list(results)
    ratios = {peer: speed_ups(results, step, peer) for peer in STYLES if peer in results[names[0]]}
    means = {peer: geometric_mean(each.values()) for peer, each in ratios.items() if each}
    for peer, mean in means.items():
        color, marker = STYLES[peer]
        heights = [*map(names.index, ratios[peer]), len(names) + 0.5]
        values = [*ratios[peer].values(), mean]
        axes.scatter(values, heights, c=color, marker=marker, label=peer, zorder=3)
        # From left to right, labels take turns above and below, since two means may be close.
        offset = [(-5, 7), (0, -14), (5, 7)][sorted(means.values()).index(mean)]
        style = {"textcoords": "offset points", "ha": "center", "color": color, "weight": "bold"}
        axes.annotate(f"{mean:.1f}x", (mean, heights[-1]), offset, **style)
    axes.axvline(1, color="0.3", linewidth=1)
    axes.set(xscale="log", title=step.capitalize(), xlabel="times faster (1x is the same speed)")
    axes.set_yticks([*range(len(names)), len(names) + 0.5], [*names, "geometric mean"])
    axes.set_ylim(len(names) + 1.6, -0.7)
    axes.margins(x=0.08)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid(color="0.92")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("picture", type=Path, help="a .png or .svg file to write")
    options = parser.parse_args()

    record = json.loads(options.json.read_text())
    figure = Figure(figsize=(9, 2 + 0.27 * len(record["results"])), layout="constrained")
    for axes, step in zip(figure.subplots(1, 2, sharey=True), ("fit", "predict"), strict=True):
        draw_panel(axes, record["results"], step)
    figure.suptitle(f"How much faster Dendrum is than each peer ({record['settings']})")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    figure.savefig(options.picture, dpi=150)


if __name__ == "__main__":
    main()
