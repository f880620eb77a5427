"""The charts of the review and the dossier, as SVG images that a page can embed."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from generules.rules.arrays import Floats
from generules.rules.format.schema import RuleFile
from generules.rules.format.validation import ClassMetrics, Estimate, Validation

INK = "#14507a"
LINES = (INK, "-", "o"), ("#a04000", "--", "s"), ("#555", ":", "^")  # never by colour alone

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "generules",
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _image(
    draw: Callable[[Axes], None], width: float, height: float, left: float, right: float = 0.97
) -> str:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure((width, height))
        figure.subplots_adjust(left, 0.42 / height, right, 1 - 0.08 / height)
        draw(figure.subplots())
        data = io.BytesIO()
        figure.savefig(data, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(data.getvalue()).decode()


def roc_chart(metrics: ClassMetrics) -> str:
    """A class to a chart, so that its name can stand beside it in full."""

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1)
        axes.plot(*zip((0, 0), *metrics.roc, strict=True), color=INK)
        axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xticks=[0, 1], yticks=[0, 1])

    return _image(draw, 1.9, 1.8, left=0.22)


def calibration_chart(metrics: Validation) -> str:
    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1)
        for group in metrics.calibration:
            axes.vlines(group.probability, group.right.low, group.right.high, INK, linewidth=1)
            axes.plot(
                group.probability,
                group.right.value,
                "o",
                color=INK,
                markersize=3 + min(group.right.of, 100) ** 0.5,
            )
        axes.set(xlabel="Probability of the leading class", ylabel="Share right, with 95% interval")

    return _image(draw, 3.8, 3.1, left=0.15)


def trade_chart(metrics: ClassMetrics, file: RuleFile) -> str:
    """The axis is in log-odds, so that the highest thresholds stay apart."""

    def draw(axes: Axes) -> None:
        x, *curves = zip(*metrics.trade, strict=True)
        for label, y, (colour, dash, _) in zip(
            ("Missed", "False calls", "No call"), curves, LINES, strict=True
        ):
            axes.plot(x, y, dash, color=colour, label=label, clip_on=False)
        decision = file.decision
        worth = {1 / (1 + np.exp(-decision.scale * n)) for n in (decision.call_lead or {}).values()}
        for threshold in sorted(worth or set(map(decision.threshold, file.classes))):
            axes.axvline(min(threshold, x[-1]), color="#999", linewidth=1)
        axes.set_xscale("logit")
        axes.minorticks_off()
        axes.set_xticks(ticks := [0.5, 0.8, 0.95, 0.99], [f"{tick:.0%}" for tick in ticks])
        axes.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
        axes.set_yticks(ticks := [0, 0.02, 0.1, 0.25, 0.5, 1], [f"{tick:.0%}" for tick in ticks])
        axes.set(xlabel="Threshold on the probability", ylim=(0, 1))
        axes.legend(frameon=False, loc="upper left")

    return _image(draw, 2.9, 2.5, left=0.16)


def size_chart(
    curves: Mapping[str, Sequence[tuple[int, Estimate]]], size: str = "Genes measured"
) -> str:
    def draw(axes: Axes) -> None:
        for k, (label, points) in enumerate(curves.items()):
            colour, dash, marker = LINES[k]
            sizes = [size for size, _ in points]
            x = np.array(sizes) * 1.03 ** (k - 0.5)  # so that the intervals do not overlap
            value, low, high = 100 * np.array([[e.value, e.low, e.high] for _, e in points]).T
            axes.vlines(x, low, high, colour, linewidth=1)
            axes.plot(x, value, dash, color=colour, marker=marker, label=label, clip_on=False)
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.set_xticks(sizes, list(map(str, sizes)))
        axes.set(xlabel=size, ylabel="Percent, with 95% interval", ylim=(0, 100))
        axes.legend(frameon=False, loc="lower right")

    return _image(draw, 5.2, 3.0, left=0.11)


def scatter_chart(points: Floats, groups: Sequence[str]) -> str:
    def draw(axes: Axes) -> None:
        names = sorted(set(groups))
        marks = [
            axes.plot(*points[np.array(groups) == name].T, "os^Dv<>"[k % 7], markersize=3)[0]
            for k, name in enumerate(names)
        ]
        axes.set(xlabel="First component", ylabel="Second component", xticks=[], yticks=[])
        labels = [name[:18] or "other" for name in names]
        axes.legend(
            marks, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1), fontsize=7
        )

    return _image(draw, 4.6, 3.1, left=0.06, right=0.72)


def heat_map(scores: Floats, genes: Sequence[str], classes: Sequence[str]) -> str:
    """`scores` is (genes, samples), with each class's samples together."""

    def draw(axes: Axes) -> None:
        axes.imshow(scores, "RdBu_r", vmin=-2.5, vmax=2.5, aspect="auto", interpolation="nearest")
        names = list(dict.fromkeys(classes))
        edges = np.array([*map(list(classes).index, names), len(classes)]) - 0.5
        axes.vlines(edges[1:-1], -0.5, len(genes) - 0.5, "#000", linewidth=0.8)
        axes.set_xticks((edges[1:] + edges[:-1]) / 2, [name[:12] for name in names], fontsize=7)
        axes.set_yticks(range(len(genes)), [gene[:18] for gene in genes], fontsize=7)

    return _image(draw, 7.5, 0.6 + 0.14 * len(genes), left=0.15)


def decision_chart(thresholds: Floats, benefit: Floats, share: float) -> str:
    """`share` is the class's, which is the benefit of a perfect test."""

    def draw(axes: Axes) -> None:
        everyone = share - (1 - share) * thresholds / (1 - thresholds)
        curves = {"By the model": benefit, "On all": everyone, "On none": 0 * benefit}
        for (label, y), (colour, dash, _) in zip(curves.items(), LINES, strict=True):
            axes.plot(thresholds, y, dash, color=colour, label=label)
        axes.set(
            xlabel="Threshold for acting", ylabel="Net benefit", ylim=(-share / 10, 1.05 * share)
        )
        axes.legend(frameon=False, loc="center", fontsize=7)

    return _image(draw, 2.9, 2.2, left=0.22)
