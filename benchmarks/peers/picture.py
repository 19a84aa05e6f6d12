"""The README's picture of the gain. It has no background, and its colours read on light and dark pages."""

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from benchmarks.splits import Json

_INK, _PRODUCT, _PEER = "#7d858e", "#2f81f7", "#d9730d"
_STYLE: Any = {
    "svg.hashsalt": "kp-node",  # the same figures then give the same bytes
    "svg.fonttype": "none",
    "font.size": 11,
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    **dict.fromkeys(("text.color", "axes.labelcolor", "ytick.color"), _INK),
}
_ROWS = {"bm25": "BM25 search", "minilm": "MiniLM search", "product": "kp-node"}
_PANELS = {"at_calls": "Chosen afresh for each call", "growing": "Only growing, over a conversation"}


def draw(found: Json, path: Path) -> None:
    """`found` is the shortlist's result for one set with definitions."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(8, 2.7))
        figure.suptitle("Tool definitions in the prompt", weight="bold")
        for axes, (form, title) in zip(figure.subplots(1, 2, sharey=True), _PANELS.items(), strict=True):
            sizes = [found["tools"], *(found[row][form]["tools"] for row in _ROWS)]
            bars = axes.barh(
                ["Every tool", *_ROWS.values()], sizes, 0.65, color=[_INK, _PEER, _PEER, _PRODUCT]
            )
            axes.bar_label(bars, [str(sizes[0]), *(f"{size:.1f}" for size in sizes[1:])], padding=4)
            covered = f"Each holds at least {found['product'][form]['covered']:.1f}% of the calls"
            axes.set(title=title, xticks=[], xlim=(0, 1.1 * sizes[0]), ylim=(len(sizes) - 0.5, -0.5))
            axes.set_xlabel(covered, fontsize=9)
            axes.tick_params(length=0)
            axes.spines[:].set_visible(False)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, transparent=True, metadata={"Date": None})
