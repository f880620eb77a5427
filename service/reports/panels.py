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
# A panel's `estimates`, as pages and curve.tsv name them.
FIGURES = "Balanced accuracy", "Called", "Right when called"
KEYS = "balanced_accuracy", "called", "right_when_called"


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
    def estimates(self) -> list[Estimate | None]:
        return [self.metrics.balanced, self.metrics.called, self.metrics.right_when_called]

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
    rows = [["genes", *(key + end for key in KEYS for end in ("", "_low", "_high")), "genes_used"]]
    for panel in panels:
        bounds = ((e.value, e.low, e.high) if e else (None,) * 3 for e in panel.estimates)
        cells = ("" if share is None else f"{share:.4f}" for three in bounds for share in three)
        rows.append([str(panel.size), *cells, str(len(panel.model.rules.genes))])
    return rows


def summary_rows(panels: Sequence[Panel]) -> list[tuple[str, ...]]:
    return [("Size", *FIGURES, "Checks that cannot run")] + [
        (str(p.size), *map(wording.share, p.estimates), ", ".join(p.not_run) or "none")
        for p in panels
    ]


def panel_page(name: str, panels: Sequence[Panel], housekeepers: Sequence["Suggestion"]) -> str:
    accuracy = {panel.size: panel.metrics.balanced_accuracy or 0.0 for panel in panels}
    curves = {
        label: [(panel.size, estimate) for panel in panels if (estimate := panel.estimates[k])]
        for k, label in enumerate(FIGURES[:2])
    }
    return render(
        "panel.html",
        name=name,
        panels=panels,
        enough=next(p for p in panels if accuracy[p.size] >= max(accuracy.values()) - AS_GOOD),
        as_good=AS_GOOD,
        summary=summary_rows(panels),
        scheme=tables.scheme(panels[0].metrics),
        chart=charts.size_chart(curves),
        housekeepers=housekeepers,
    )
