"""The review's charts, as SVG images that a page can embed."""

import base64
import io
import warnings
from collections.abc import Callable

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from generules.rules.format.validation import ClassFigures, Validation

INK = "#14507a"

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
