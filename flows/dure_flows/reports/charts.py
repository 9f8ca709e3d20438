"""The report's charts, as SVG. They hold no words of the user's, and the tables have their numbers."""

import io
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from dure_core.evaluation.metrics import has_long_tail
from dure_flows.reports.outcome import Outcome

_BEFORE, _AFTER, _OTHER = "#98a2ad", "#1257b8", "#c26100"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "dure",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebee",
}
_SHARE = -2, 102


def _chart[**P](draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Markup]:
    @wraps(draw)
    def svg(*arguments: P.args, **named: P.kwargs) -> Markup:
        with matplotlib.rc_context(_STYLE), io.StringIO() as stream:
            axes = (figure := Figure((4.2, 3))).add_axes((0.18, 0.16, 0.79, 0.73))
            draw(axes, *arguments, **named)
            if len(axes.get_legend_handles_labels()[0]) > 1:
                axes.legend(loc="lower left", bbox_to_anchor=(-0.03, 1), ncols=3, frameon=False, columnspacing=1)
            figure.savefig(stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
            return Markup("<svg" + stream.getvalue().partition("<svg")[2])

    return svg


def _sides(outcome: Outcome) -> list[dict[str, Any]]:
    """The look of each compared round."""
    return [{"label": "before", "color": _BEFORE}, {"label": "after", "color": _AFTER}][-len(outcome.compared) :]


def _percent(shares: Sequence[float | None]) -> Any:
    return 100 * np.array(shares, float)


def _counts_on(axes: Axes, side: str, label: str, most: int) -> None:
    axes.set(**{f"{side}scale": "symlog", f"{side}label": label, f"{side}lim": (-0.3, 2 * max(5, most))})
    getattr(axes, f"{side}axis").set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())


@_chart
def by_round(axes: Axes, outcome: Outcome) -> None:
    scores = [summary["dev"] for summary in outcome.report["rounds"]]
    axes.plot(_percent([own["f1"] for own in scores]), "o-", color=_AFTER, label="all")
    if has_long_tail(scores[0]):
        axes.plot(_percent([own["lt_f1"] for own in scores]), "s--", color=_OTHER, label="long tail")
    if "raw" in scores[0]:
        axes.plot(_percent([own["raw"]["f1"] for own in scores]), "^:", color=_BEFORE, label="from raw text")
    axes.set(xlabel="Round", ylabel="F1", xlim=(-0.3, len(scores) - 0.7))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


@_chart
def by_group(axes: Axes, outcome: Outcome) -> None:
    places, width = np.arange(len(outcome.groups)), 0.8 / len(outcome.compared)
    for n, look in enumerate(_sides(outcome)):
        axes.bar(
            places - 0.4 + n * width, _percent([g.tallies[n].f1 for g in outcome.groups]), width, align="edge", **look
        )
    axes.set_xticks(places, [group.name for group in outcome.groups], fontsize=8)
    axes.set(xlabel="Training triples a relation", ylabel="F1", ylim=(0, 100), xlim=(-0.6, len(places) - 0.4))
    axes.grid(False, axis="x")


@_chart
def by_count(axes: Axes, outcome: Outcome) -> None:
    counts = [row.trained for row in outcome.relations]
    for n, look in enumerate(_sides(outcome)):
        axes.scatter(counts, _percent([row.tallies[n].f1 for row in outcome.relations]), 12, alpha=0.8, **look)
    _counts_on(axes, "x", "Training triples", max(counts))
    axes.set(ylabel="F1", ylim=_SHARE)


@_chart
def precision_recall(axes: Axes, outcome: Outcome, inspections: Sequence[Mapping[str, Any]]) -> None:
    for summary, own, look in zip(outcome.compared, inspections, _sides(outcome), strict=True):
        axes.plot(_percent(own["recall"]), _percent(own["precision"]), **look)
        axes.plot(100 * summary["dev"]["recall"], 100 * summary["dev"]["precision"], "o", color=look["color"])
    axes.set(xlabel="Recall", ylabel="Precision", xlim=_SHARE, ylim=_SHARE)


@_chart
def calibration(axes: Axes, outcome: Outcome, inspections: Sequence[Mapping[str, Any]]) -> None:
    axes.plot([0, 1], [0, 100], ":", color="#57606a")
    for own, look in zip(inspections, _sides(outcome), strict=True):
        scores, shares, _ = np.reshape(own["bins"], (-1, 3)).T
        axes.plot(scores, 100 * shares, "o-", markersize=4, **look)
    axes.set(xlabel="Score", ylabel="Right, in percent", ylim=_SHARE)


@_chart
def pseudo_labels(axes: Axes, outcome: Outcome) -> None:
    trained, pseudo = np.array([(row.trained, row.pseudo_labels) for row in outcome.relations]).T
    even = np.geomspace(1, 2 * max(5, trained.max()))
    axes.plot(even, even * pseudo.sum() / trained.sum(), ":", color="#57606a")
    axes.scatter(trained, pseudo, 12, _AFTER, alpha=0.8)
    _counts_on(axes, "x", "Training triples", trained.max())
    _counts_on(axes, "y", "Pseudo labels", pseudo.max())
