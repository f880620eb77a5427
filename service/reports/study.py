"""All that a validation found, sample by sample, for its dossier."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from generules.learn.cohort.cohort import TrainingSet
from generules.learn.cohort.labels import Label, Labelled
from generules.learn.run import TrainingRun
from generules.learn.training import fit_model, on_fold
from generules.learn.validation.baselines import Score, by_method, learning_curve, with_alternatives
from generules.learn.validation.cross_validation import (
    HeldOut,
    Scheme,
    by_sample,
    cross_validate,
    suspect_labels,
)
from generules.learn.validation.metrics import proportion
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.codes import CALLED, REJECTED, STATUSES
from generules.rules.format.validation import Proportion
from generules.rules.model import Model

SMALLEST_GROUP, MOST_GROUPS = 10, 12  # Fewer samples give too wide an interval, and may be known.
PLOTTED_GENES = 2000  # the most variable, for the principal components
NO_LABEL, OTHER_CLASS = "no label", "a label that is not one of the classes"


@dataclass(frozen=True)
class Study:
    """A row is a sample that was fit to be used, and its place is among all that were read."""

    model: Model
    tables: Sequence[Labelled]
    places: Ints  # of each row, as are the next four
    truth: Ints
    patients: Ints | None
    profiles: Floats  # (rows, genes) in the model's unit, of many genes
    values: Floats  # the same, of the model's genes
    held_out: HeldOut
    repeats: int = 1
    failed: Mapping[int, str] = field(default_factory=dict)  # the cause, by place
    unused: Mapping[int, str] = field(default_factory=dict)  # likewise, but for those unlabelled
    replicates: Sequence[Sequence[int]] = ()  # rows
    methods: Mapping[str, Score] = field(default_factory=dict)
    curve: Mapping[int, Score] = field(default_factory=dict)

    @classmethod
    def cross_validated(cls, run: TrainingRun, scheme: Scheme, tables: Sequence[Labelled]) -> Self:
        cohort, rules_on_fold = run.cohort, on_fold("rules", run)
        held_out = cross_validate(run, scheme, "rules", partial(with_alternatives, rules_on_fold))
        curve = learning_curve(run, scheme, rules_on_fold, held_out)
        model = fit_model(replace(run, parameters=run.parameters.updated(no_validate=True)))
        rows = np.arange(len(cohort.labels))
        whole = TrainingSet.of(cohort, rows)
        spread = np.concatenate(
            [
                np.ma.masked_invalid(whole.to_unit(rows, whole.columns[block]))
                .std(axis=0)
                .filled(0)
                for block in whole.examples.matrix.gene_blocks
            ]
        )
        variable = whole.columns[np.argsort(-spread, kind="stable")[:PLOTTED_GENES]]
        assert cohort.places is not None
        return cls(
            model,
            tables,
            cohort.places,
            cohort.labels,
            cohort.patients,
            whole.to_unit(rows, variable),
            model.rules.engine.assess([cohort.profiles(rows, model.rules.genes)]).values.T,
            held_out,
            scheme.repeats,
            cohort.failed,
            replicates=cohort.replicates,
            methods=by_method(held_out, cohort, scheme.repeats),
            curve=curve,
        )

    @cached_property
    def labels(self) -> list[Label | None]:
        """By place."""
        return [label for table in self.tables for label in table.labels]

    @cached_property
    def left_out(self) -> dict[int, str]:
        """The cause, by place."""
        return {
            p: self.failed.get(p) or self.unused.get(p) or (OTHER_CLASS if label else NO_LABEL)
            for p in np.setdiff1d(np.arange(len(self.labels)), self.places).tolist()
            for label in [self.labels[p]]
        }

    @cached_property
    def findings(self) -> dict[str, set[int]]:
        """The places of each kind, the gravest first."""
        rows, _, status = by_sample(self.held_out)
        return {
            "failed_sample": {*self.failed, *self.places[rows[status == REJECTED]].tolist()},
            "suspect_label": set(self.places[rows[suspect_labels(self.held_out)]].tolist()),
            "replicate": {int(self.places[row]) for group in self.replicates for row in group},
        }

    def sample_rows(self) -> list[list[str | float]]:
        """Those of samples.tsv, with its header."""
        names = [name for table in self.tables for name in table.profiles.samples]
        classes, details = self.model.rules.classes, dict(self.left_out)
        results: dict[int, list[str | float]] = {}
        for row, shares, status in zip(*by_sample(self.held_out), strict=True):
            top: list[str | float] = [classes[shares.argmax()], round(float(shares.max()), 4)]
            results[self.places[row]] = [
                *(["", ""] if status == REJECTED else top),
                STATUSES[status],
            ]
        for group in self.replicates:
            for row in group:
                others = (names[self.places[other]] for other in group if other != row)
                details[self.places[row]] = f"nearly the same values as {', '.join(others)}"
        table: list[list[str | float]] = [
            ["sample", "label", "top_class", "probability", "status", "finding", "detail"]
        ]
        for p, (name, label) in enumerate(zip(names, self.labels, strict=True)):
            result = results.get(p, ["", "", "left_out" if p in self.left_out else "training"])
            finding = next((kind for kind, places in self.findings.items() if p in places), "")
            table.append([name, label.name if label else "", *result, finding, details.get(p, "")])
        return table

    def column(self, heading: str) -> list[str]:
        """Each row's group. One that is too small to name, or has no entry, is left empty."""
        labels = (self.labels[place] for place in self.places)
        cells = [dict(label.details).get(heading, "") if label else "" for label in labels]
        large = {cell for cell, n in Counter(cells).most_common(MOST_GROUPS) if n >= SMALLEST_GROUP}
        return [cell if cell in large else "" for cell in cells]

    @cached_property
    def groupings(self) -> dict[str, list[str]]:
        """The labels' columns that have two large groups or more, and the files if several."""
        headings = dict.fromkeys(h for label in self.labels if label for h, _ in label.details)
        columns = {heading: self.column(heading) for heading in headings}
        files = [f"file {k + 1}" for k, table in enumerate(self.tables) for _ in table.labels]
        if min(len(table.labels) for table in self.tables) >= SMALLEST_GROUP:
            columns["file"] = [files[place] for place in self.places]
        return {key: cells for key, cells in columns.items() if len(set(cells) - {""}) > 1}

    @property
    def batch(self) -> str | None:
        """The heading of the grouping that says where or when samples were measured."""
        batches = {"file", *(h for label in self.labels if label for h, _ in label.batches)}
        return next((heading for heading in self.groupings if heading in batches), None)

    def shares_of(self, members: Bools) -> list[Proportion | None]:
        """For some rows: the shares that are right, called, and right when called."""
        predictions = self.held_out.predictions.take(members[self.held_out.rows])
        called = predictions.status == CALLED
        hits = predictions.right[predictions.status != REJECTED], called, predictions.right[called]
        return [proportion(each, self.repeats) if len(each) else None for each in hits]
