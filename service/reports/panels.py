"""The answer to "how many genes do we need?": its table, and its page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from generules.rules.format.schema import Gene
from generules.rules.format.validation import Estimate, Validation
from generules.rules.model import Model
from generules.rules.text import metrics as tables
from generules.rules.text import wording
from generules.service.reports import charts
from generules.service.reports.pages import render

if TYPE_CHECKING:
    from generules.learn.assay.panels import Suggestion

AS_GOOD = 0.02  # of balanced accuracy; a smaller gap is noise in any cohort of the usual size


@dataclass(frozen=True)
class Panel:
    size: int  # the limit that was asked for
    model: Model
    substitutes: Mapping[str, "Suggestion"]

    @property
    def metrics(self) -> Validation:
        assert self.model.validation is not None
        return self.model.validation

    @property
    def estimates(self) -> dict[str, Estimate | None]:
        metrics = self.metrics
        return {
            "balanced_accuracy": metrics.balanced,
            "called": metrics.called,
            "right_when_called": metrics.right_when_called,
        }

    @property
    def not_run(self) -> list[str]:
        """The checks that it has too few genes for."""
        inspector = self.model.rules.engine.inspector
        return [check.title for check in inspector.listed if check not in inspector.ways]

    def role(self, gene: Gene) -> str:
        rules = self.model.rules
        if gene.id in rules.deciding_genes:
            return "decides"
        if gene.reference:
            return "reference for ranks" if rules.engine.transform.portable else "housekeeper"
        return "checks the sample"


def curve_rows(panels: Sequence[Panel]) -> list[list[str]]:
    """With a header. Shares run from 0 to 1."""
    parts = {"": "value", "_low": "low", "_high": "high"}
    header = [name + ending for name in panels[0].estimates for ending in parts]
    return [["genes", *header, "genes_used"]] + [
        [
            str(panel.size),
            *(
                f"{getattr(estimate, part):.4f}" if estimate else ""
                for estimate in panel.estimates.values()
                for part in parts.values()
            ),
            str(len(panel.model.rules.genes)),
        ]
        for panel in panels
    ]


def summary_rows(panels: Sequence[Panel]) -> list[tuple[str, ...]]:
    header = "Size", "Balanced accuracy", "Called", "Right when called", "Checks that cannot run"
    return [header] + [
        (str(p.size), *map(wording.share, p.estimates.values()), ", ".join(p.not_run) or "none")
        for p in panels
    ]


def panel_page(name: str, panels: Sequence[Panel], housekeepers: Sequence["Suggestion"]) -> str:
    accuracies = [panel.metrics.balanced_accuracy or 0.0 for panel in panels]
    curves = {
        label: [(panel.size, estimate) for panel in panels if (estimate := panel.estimates[key])]
        for label, key in {"Balanced accuracy": "balanced_accuracy", "Called": "called"}.items()
    }
    return render(
        "panel.html",
        name=name,
        panels=panels,
        enough=next(
            p for p, a in zip(panels, accuracies, strict=True) if a >= max(accuracies) - AS_GOOD
        ),
        as_good=AS_GOOD,
        summary=summary_rows(panels),
        scheme=tables.scheme(panels[0].metrics),
        chart=charts.size_chart(curves),
        housekeepers=housekeepers,
    )
