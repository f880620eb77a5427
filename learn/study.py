"""All that a validation found, sample by sample, for its dossier."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, compress
from typing import Self

import numpy as np

from generules.learn.cohort.cohort import TrainingSet
from generules.learn.cohort.labels import (
    Label,
    Labelled,
    chosen_classes,
    class_key,
    warn_of_unlabelled,
)
from generules.learn.cohort.patients import (
    by_barcode,
    number_patients,
    replicates,
    seen_by,
    sharing,
)
from generules.learn.listener import Listener, Warn
from generules.learn.run import TrainingRun
from generules.learn.training import fit_model, on_fold, validated
from generules.learn.validation.baselines import Score, by_method, learning_curve, with_alternatives
from generules.learn.validation.cross_validation import (
    HeldOut,
    Scheme,
    by_sample,
    suspect_labels,
)
from generules.learn.validation.metrics import Predictions, proportion, summarise
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.codes import CALLED, REJECTED, STATUSES
from generules.rules.evaluation.engine import PURE, Evaluation
from generules.rules.format.validation import FROZEN, Proportion
from generules.rules.model import Model
from generules.rules.ruleset import RuleSet
from generules.rules.text.wording import counted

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
        held_out = validated(run, scheme, "rules", partial(with_alternatives, rules_on_fold))
        curve = learning_curve(run, scheme, rules_on_fold, held_out)
        model = fit_model(replace(run, parameters=run.parameters.updated(no_validate=True)))
        rows = np.arange(len(cohort.labels))
        whole = TrainingSet.of(cohort, rows)
        blocks = (whole.to_unit(rows, whole.columns[b]) for b in whole.examples.matrix.gene_blocks)
        spread = np.concatenate([np.ma.masked_invalid(x).std(axis=0).filled(0) for x in blocks])
        variable = whole.columns[np.argsort(-spread, kind="stable")[:PLOTTED_GENES]]
        assert cohort.places is not None
        return cls(
            model,
            tables,
            cohort.places,
            cohort.labels,
            cohort.patients,
            whole.to_unit(rows, variable),
            model.rules.engine.assess([whole.profiles(rows, model.rules.genes)]).values.T,
            held_out,
            scheme.repeats,
            cohort.failed,
            replicates=cohort.replicates,
            methods=by_method(held_out, cohort, scheme.repeats),
            curve=curve,
        )

    @classmethod
    def frozen(
        cls, model: Model, tables: Sequence[Labelled], classes: Sequence[str], listener: Listener
    ) -> Self:
        """Score a finished model on those samples of its classes that it has not seen."""
        rules, profiles = model.rules, [table.profiles for table in tables]
        labels = [label for table in tables for label in table.labels]
        assessment = model.assess(profiles, PURE)
        evaluation, names = assessment.rules, assessment.samples
        for warning in model.warnings:
            listener.warn(warning.message)
        warn_of_unlabelled(tables, listener.warn)
        truth = _true_classes(labels, rules.classes, classes, listener.warn)
        seen = seen_by(model, profiles, evaluation)
        scored = _unseen(truth >= 0, seen, names, listener.warn)
        matching = dict.fromkeys(chain.from_iterable(evaluation.match_warnings))
        for message in (*_rejections(rules, evaluation, scored), *matching):
            listener.warn(message)
        predictions, about = Predictions.of(evaluation, truth).take(scored), rules.file.about
        metrics = summarise(predictions, rules.classes, FROZEN, about.prevalence)
        n_seen = None if seen is None else int(np.sum(seen & (truth >= 0)))
        metrics = metrics.updated(fingerprint=rules.fingerprint, seen=n_seen)

        places, values = np.flatnonzero(scored), evaluation.values.T[scored]
        ids = (label.patient.casefold() or None for label in compress(labels, scored) if label)
        copies = replicates(values, truth[scored])
        groups = [*sharing(ids), *by_barcode(list(compress(names, scored))), *copies]
        used = [] if seen is None else np.flatnonzero(seen).tolist()
        return cls(
            model,
            tables,
            places,
            truth[scored],
            number_patients(len(places), groups),
            values,
            values,
            HeldOut(metrics, np.arange(len(places)), predictions),
            unused=dict.fromkeys(used, "having been used to train or bridge the model"),
            replicates=copies,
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


def _true_classes(
    labels: Sequence[Label | None], classes: list[str], chosen: Sequence[str], warn: Warn
) -> Ints:
    """Each label's place among a model's classes, or -1 unless it is one of those chosen."""
    wanted = set(map(class_key, chosen_classes(classes, chosen)))
    number = {class_key(name): c for c, name in enumerate(classes) if class_key(name) in wanted}
    names = [label.name if label else "" for label in labels]
    truth = np.array([number.get(class_key(name), -1) for name in names])
    foreign = [name for name, c in zip(names, truth, strict=True) if name and c < 0]
    if (truth < 0).all():
        raise InputError(
            f"No label is one of the model's classes, {listing(classes)}. "
            f"Found {listing(dict.fromkeys(foreign)) or 'none'}."
        )
    if foreign:
        warn(
            f"Left out as of another class: {counted(len(foreign), 'sample')}, labelled "
            f"{listing(dict.fromkeys(foreign))}."
        )
    return truth


def _unseen(labelled: Bools, seen: Bools | None, names: Sequence[str], warn: Warn) -> Bools:
    if seen is None:
        warn(
            "Samples that the model was trained or bridged on cannot be told without its folder's "
            "damc.json or bridging.json. Leave them out yourself."
        )
        return labelled
    left_out = list(compress(names, labelled & seen))
    if len(left_out) == labelled.sum():
        raise InputError(
            f"The model was trained or bridged on all {len(left_out)} of these samples, so they "
            "cannot test it. Give other samples."
        )
    if left_out:
        warn(
            "Left out, because the model was trained or bridged on them: "
            f"{counted(len(left_out), 'sample')}, {listing(left_out, 10)}."
        )
    return labelled & ~seen


def _rejections(rules: RuleSet, evaluation: Evaluation, scored: Bools) -> Iterator[str]:
    rejected = scored & (evaluation.status == REJECTED)
    for code, count in Counter(evaluation.codes[rejected].tolist()).most_common():
        reason = rules.reasons.of_sample(evaluation, int(np.argmax(evaluation.codes == code)))[0]
        samples = "sample is" if count == 1 else "samples are"
        yield f"{count} {samples} rejected as {reason.code}. {reason.message}"
