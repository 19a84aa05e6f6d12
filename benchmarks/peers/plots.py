"""The plots in the docs. They have no background, and their colours read on light and dark pages alike."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.peers.splits import Json

_INK, _PRODUCT, _PEER, _OTHER_PEER = "#7d858e", "#2f81f7", "#d9730d", "#a371f7"
_STYLE: Any = {
    "svg.hashsalt": "kp-node",  # the same figures then give the same bytes
    "svg.fonttype": "none",
    "font.size": 10,
    "axes.titlesize": 11,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    **dict.fromkeys(("text.color", "axes.edgecolor", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}


def draw(results: Json, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(_STYLE):
        for part, plot in (("accuracy", _accuracy), ("rounds", _rounds)):
            if part in results:
                plot(results[part]).savefig(folder / f"{part}.svg", transparent=True, metadata={"Date": None})


def _accuracy(results: Json) -> Figure:
    figure = Figure(figsize=(8, 3.1))
    panels = figure.subplots(1, len(results["sets"]), sharey=True, squeeze=False)[0]
    for axes, (name, found) in zip(panels, results["sets"].items(), strict=True):
        epsilons = list(found["product"])
        for key, label, colour, shift in (
            ("product", "kp-node", _PRODUCT, 0.2),
            ("opacus_fedavg", "Opacus with FedAvg", _PEER, -0.2),
        ):
            places = [place + shift for place in range(len(epsilons))]
            heights = [found[key][epsilon]["top1"] for epsilon in epsilons]
            bars = axes.bar(places, heights, 0.38, color=colour, label=label)
            for bar, height in zip(bars, heights, strict=True):
                axes.text(bar.get_center()[0], 3, f"{height:.0f}", color="white", ha="center", weight="bold")
        for key, label, dashes in (("pooled", "All data pooled, no privacy", "--"), ("alone", "Alone", ":")):
            axes.axhline(found[key]["top1"], color=_INK, linestyle=dashes, linewidth=1.4, label=label)
        axes.set_xticks(range(len(epsilons)), [f"ε = {epsilon}" for epsilon in epsilons])
        axes.set(title=name, ylim=(0, 100))
    panels[0].set_ylabel("Next tool right (%)")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles[2:] + handles[:2], labels[2:] + labels[:2], loc="outside lower center", ncols=4)
    return figure


def _rounds(results: Json) -> Figure:
    federations = results["federations"]
    figure = Figure(figsize=(8, 1.2 + 0.8 * len(federations)))
    axes = figure.subplots()
    seconds = [
        found["flower"]["seconds_per_round"] | {"product": found["product"]["seconds_per_round"]}
        for found in federations
    ]
    for key, label, colour, shift in (
        ("product", "kp-node, training included", _PRODUCT, -0.27),
        ("fedavg", "Flower FedAvg, no training", _OTHER_PEER, 0),
        ("secagg", "Flower SecAgg+, no training", _PEER, 0.27),
    ):
        places = [place + shift for place in range(len(seconds))]
        bars = axes.barh(places, [each[key] for each in seconds], 0.24, color=colour, label=label, log=True)
        axes.bar_label(bars, [f"{each[key]:.3g} s" for each in seconds], padding=4)
    axes.set_yticks(range(len(federations)), [f"{found['nodes']} nodes" for found in federations])
    axes.set(xlabel="Seconds a round (log scale)", xlim=(0.01, 3 * max(each["secagg"] for each in seconds)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=3)
    return figure
