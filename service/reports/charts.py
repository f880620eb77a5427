"""The review's charts, as SVG images that a page can embed."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from generules.rules.format.schema import RuleFile
from generules.rules.format.validation import ClassFigures, Estimate, Validation

INK = "#14507a"
LINES = (INK, "-", "o"), ("#a04000", "--", "s"), ("#555", ":", "^")  # never by colour alone

_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "generules",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _image(draw: Callable[[Axes], None], width: float, height: float, left: float) -> str:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure((width, height))
        figure.subplots_adjust(left, 0.42 / height, 0.97, 1 - 0.08 / height)
        draw(figure.subplots())
        data = io.BytesIO()
        figure.savefig(data, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(data.getvalue()).decode()


def roc_chart(own: ClassFigures) -> str:
    """A class to a chart, so that its name can stand beside it in full."""

    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1)
        axes.plot(*zip((0, 0), *own.roc, strict=True), color=INK)
        axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xticks=[0, 1], yticks=[0, 1])

    return _image(draw, 1.9, 1.8, left=0.22)


def calibration_chart(figures: Validation) -> str:
    def draw(axes: Axes) -> None:
        axes.plot([0, 1], [0, 1], color="#bbb", linewidth=1)
        for group in figures.calibration:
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


def trade_chart(own: ClassFigures, file: RuleFile) -> str:
    """The axis is in log-odds, so that the highest thresholds stay apart."""

    def draw(axes: Axes) -> None:
        x, *curves = zip(*own.trade, strict=True)
        for label, y, (colour, dash, _) in zip(
            ("Missed", "False calls", "No call"), curves, LINES, strict=True
        ):
            axes.plot(x, y, dash, color=colour, label=label, clip_on=False)
        for threshold in sorted(set(map(file.decision.threshold, file.classes))):
            axes.axvline(min(threshold, x[-1]), color="#999", linewidth=1)
        axes.set_xscale("logit")
        axes.minorticks_off()
        axes.set_xticks(ticks := [0.5, 0.8, 0.95, 0.99], [f"{tick:.0%}" for tick in ticks])
        axes.set_yscale("function", functions=(lambda y: np.sqrt(np.maximum(y, 0)), np.square))
        axes.set_yticks(ticks := [0, 0.02, 0.1, 0.25, 0.5, 1], [f"{tick:.0%}" for tick in ticks])
        axes.set(xlabel="Probability needed for a call", ylim=(0, 1))
        axes.legend(frameon=False, loc="upper left")

    return _image(draw, 2.9, 2.5, left=0.16)


def size_chart(curves: Mapping[str, Sequence[tuple[int, Estimate]]]) -> str:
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
        axes.set(xlabel="Genes measured", ylabel="Percent, with 95% interval", ylim=(0, 100))
        axes.legend(frameon=False, loc="lower right")

    return _image(draw, 5.2, 3.0, left=0.11)
