"""All that a validation found, sample by sample, for its dossier."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain, compress
from typing import Self

import numpy as np

from generules.learn.cohort.cohort import TrainingSet
from generules.learn.cohort.examples import MANY_GENES, strongest
from generules.learn.cohort.labels import (
    Label,
    Labelled,
    chosen_classes,
    class_key,
    warn_of_unlabelled,
)
from generules.learn.cohort.patients import Sampling, by_barcode, by_id, number_patients, replicates
from generules.learn.cohort.quality import batch_columns, numbered
from generules.learn.cohort.seen import seen_by_values, seen_patients
from generules.learn.listener import Listener, Warn
from generules.learn.run import TrainingRun
from generules.learn.scorecard.rule_file import as_validated
from generules.learn.training import fit_model, learn_rules, on_fold, validated
from generules.learn.validation.baselines import Score, by_method, learning_curve
from generules.learn.validation.cross_validation import HeldOut, Scheme
from generules.learn.validation.metrics import Predictions, share_among, summarise
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.checks import CODES, cause
from generules.rules.evaluation.codes import CALLED, REJECTED, STATUSES, Code
from generules.rules.evaluation.engine import PURE, Evaluation
from generules.rules.format.validation import FROZEN, Proportion, Validation
from generules.rules.model import Model
from generules.rules.ruleset import RuleSet
from generules.rules.text.wording import counted

# A subgroup with fewer patients gives a wide interval, and might give away who they are.
SMALLEST_GROUP = 10
MOST_GROUPS = 12  # More would crowd a table and the legend of a plot.
UNLABELLED, OTHER_CLASS = "no label", "a label that is not one of the classes"
SEEN_VALUES = "having been used to train or bridge the model"
SEEN_PATIENT = "being of a patient that the model was trained or bridged on"


@dataclass(frozen=True)
class Dossier:
    """Each usable sample has a row. Its place is its position among all the samples read."""

    model: Model
    tables: Sequence[Labelled]
    places: Ints  # This and the next four arrays have an entry for each row.
    truth: Ints
    patients: Ints
    profiles: Floats  # These values of many genes, in the model's unit, are for plotting.
    values: Floats  # These are of the model's own genes.
    held_out: HeldOut
    scheme: Scheme | None = None  # A frozen model has none.
    failed: Mapping[int, str] = field(default_factory=dict)  # It says how a place's sample failed.
    unused: Mapping[int, str] = field(default_factory=dict)  # It says how the model knew a place.
    replicates: Sequence[Sequence[int]] = ()  # The rows of each group are copies of one profile.
    methods: Mapping[str, Score] = field(default_factory=dict)
    curve: Mapping[int, Score] = field(default_factory=dict)

    @classmethod
    def cross_validated(cls, run: TrainingRun, scheme: Scheme, tables: Sequence[Labelled]) -> Self:
        cohort, held_out = run.cohort, validated(run, scheme, beside_others=True)
        curve = learning_curve(run, scheme, on_fold("rules", run), held_out)
        model = Model(_validated_rules(run, scheme, held_out.metrics))
        whole = TrainingSet.of(cohort, rows := cohort.rows)
        blocks = (whole.to_unit(rows, whole.columns[block]) for block in whole.examples.gene_blocks)
        spread = np.concatenate([np.ma.masked_invalid(x).std(axis=0).filled(0) for x in blocks])
        assert cohort.places is not None
        return cls(
            model,
            tables,
            cohort.places,
            cohort.labels,
            cohort.patients,
            whole.to_unit(rows, whole.columns[strongest(spread, MANY_GENES)]),
            model.rules.engine.assess([whole.profiles(rows, model.rules.genes)]).values.T,
            held_out,
            scheme,
            cohort.failed,
            replicates=cohort.replicates,
            methods=by_method(held_out, cohort),
            curve=curve,
        )

    @classmethod
    def frozen(
        cls, model: Model, tables: Sequence[Labelled], classes: Sequence[str], listener: Listener
    ) -> Self:
        """Score a finished model on the samples of its classes whose patients it has not seen."""
        rules, profiles = model.rules, [table.profiles for table in tables]
        labels = [label for table in tables for label in table.labels]
        assessment = model.assess(profiles, PURE)
        evaluation, warn = assessment.rules, listener.warn
        for warning in model.warnings:
            warn(warning.message)
        warn_of_unlabelled(tables, warn)
        truth = _true_classes(labels, rules.classes, classes, warn)
        known = np.flatnonzero(truth >= 0)
        known_labels = list(filter(None, compress(labels, truth >= 0)))
        names = list(compress(assessment.samples, truth >= 0))
        studies = [label.study for label in known_labels]
        groups = [*by_id(known_labels, studies), *by_barcode(names)]
        by_values = seen_by_values(model, profiles, evaluation)[known]
        patients = number_patients(len(known), groups)
        seen, unsure = seen_patients(model, names, known_labels, by_values, patients, warn)
        places = known[~seen]
        matching = dict.fromkeys(chain.from_iterable(evaluation.match_warnings))
        for message in (*_rejections(rules, evaluation, places), *matching):
            warn(message)
        values = evaluation.values.T[places]
        copies = replicates(values, truth[places])
        groups += [np.flatnonzero(~seen)[rows].tolist() for rows in copies]
        batches = numbered(batch_columns(known_labels).values())
        sampling = Sampling(number_patients(len(known), groups), batches).take(~seen)
        predictions = Predictions.of(evaluation, truth).take(places)
        metrics = summarise(
            predictions, sampling, rules.classes, FROZEN, rules.file.about.prevalence
        ).updated(
            fingerprint=rules.fingerprint,
            seen=int(seen.sum()) if model.seen_samples or model.knows_ids else None,
            unverified=int(unsure.sum()),
        )
        causes = np.where(by_values, SEEN_VALUES, SEEN_PATIENT)
        return cls(
            model,
            tables,
            places,
            truth[places],
            sampling.patients,
            values,
            values,
            HeldOut(metrics, np.arange(len(places)), predictions, predictions.probabilities),
            unused=dict(zip(known[seen].tolist(), causes[seen].tolist(), strict=True)),
            replicates=copies,
        )

    @cached_property
    def labels(self) -> list[Label | None]:
        """Give the label at each place."""
        return [label for table in self.tables for label in table.labels]

    @cached_property
    def left_out(self) -> dict[int, str]:
        """Say why each place that has no row was left out."""
        causes = {p: OTHER_CLASS if label else UNLABELLED for p, label in enumerate(self.labels)}
        causes |= {**self.unused, **self.failed}
        return {p: causes[p] for p in np.setdiff1d(list(causes), self.places).tolist()}

    @cached_property
    def rejected(self) -> dict[int, Code]:
        """Give the check that failed at each place that was rejected."""
        found, places = self.held_out.predictions, self.places[self.held_out.rows].tolist()
        return {
            places[k]: cause(name for name, code in CODES.items() if found.codes[k] & code.mask)
            for k in np.flatnonzero(found.status == REJECTED)
        }

    @cached_property
    def findings(self) -> dict[str, set[int]]:
        """Give the places that have each kind of finding, the gravest kind first."""
        suspects = self.held_out.rows[self.held_out.suspects]
        return {
            "failed_sample": {*self.failed, *self.rejected},
            "suspect_label": set(self.places[suspects].tolist()),
            "replicate": {int(self.places[row]) for group in self.replicates for row in group},
        }

    def sample_rows(self) -> list[list[str | float]]:
        """Return the rows of samples.tsv, with its header."""
        names = [name for table in self.tables for name in table.profiles.samples]
        classes, details = self.model.rules.classes, dict(self.left_out)
        results: dict[int, list[str | float]] = {}
        found = self.held_out.predictions
        for k, place in enumerate(self.places[self.held_out.rows]):
            top = [classes[found.leader[k]], round(float(found.leading_probability[k]), 4)]
            shown = ["", ""] if place in self.rejected else top
            results[place] = [*shown, STATUSES[found.status[k]]]
        for group in self.replicates:
            for row in group:
                others = (names[self.places[other]] for other in group if other != row)
                details[self.places[row]] = f"nearly the same values as {', '.join(others)}"
        details |= {place: code.name for place, code in self.rejected.items()}
        table: list[list[str | float]] = [
            ["sample", "label", "top_class", "probability", "status", "finding", "detail"]
        ]
        for p, (name, label) in enumerate(zip(names, self.labels, strict=True)):
            result = results.get(p, ["", "", "left_out" if p in self.left_out else "training"])
            finding = next((kind for kind, places in self.findings.items() if p in places), "")
            table.append([name, label.name if label else "", *result, finding, details.get(p, "")])
        return table

    def column(self, heading: str) -> list[str]:
        """Return each row's group, or "" if it has none or the group is too small to name."""
        labels = (self.labels[place] for place in self.places)
        cells = [dict(label.details).get(heading, "") if label else "" for label in labels]
        sizes = Counter(cell for cell, _ in dict.fromkeys(zip(cells, self.patients, strict=True)))
        large = {cell for cell, n in sizes.most_common(MOST_GROUPS) if n >= SMALLEST_GROUP}
        return [cell if cell in large else "" for cell in cells]

    @cached_property
    def groupings(self) -> dict[str, list[str]]:
        """Group the rows by each column of the labels, and by file, if two groups are large."""
        headings = dict.fromkeys(h for label in self.labels if label for h, _ in label.details)
        columns = {heading: self.column(heading) for heading in headings}
        files = [f"file {k + 1}" for k, table in enumerate(self.tables) for _ in table.labels]
        if min(len(table.labels) for table in self.tables) >= SMALLEST_GROUP:
            columns["file"] = [files[place] for place in self.places]
        return {key: cells for key, cells in columns.items() if len(set(cells) - {""}) > 1}

    @property
    def batch(self) -> str | None:
        """Name the grouping that says where or when samples were measured."""
        batches = {"file", *(h for label in self.labels if label for h, _ in label.batches)}
        return next((heading for heading in self.groupings if heading in batches), None)

    def shares_of(self, members: Bools) -> list[Proportion | None]:
        """Return the shares of some rows that are right, called, and right when called."""
        predictions, members = self.held_out.predictions, members[self.held_out.rows]
        called = predictions.status == CALLED
        share = partial(share_among, self.patients[self.held_out.rows])
        return [
            share(predictions.right, members & (predictions.status != REJECTED)),
            share(called, members),
            share(predictions.right, members & called),
        ]


def _validated_rules(run: TrainingRun, scheme: Scheme, metrics: Validation) -> RuleSet:
    """Return the rules that a split tested, or else those that `train` gives."""
    if scheme.is_split:
        training = TrainingSet.of(run.cohort, scheme.folds[0][0])
        about = run.about.updated(training_run=run.digest)
        return learn_rules(training, run.parameters, about, run.parameters.jobs)[0]
    rules = fit_model(replace(run, parameters=run.parameters.updated(no_validate=True))).rules
    return as_validated(rules, metrics)[0]


def _true_classes(
    labels: Sequence[Label | None], classes: list[str], chosen: Sequence[str], warn: Warn
) -> Ints:
    """Number each label as a model's class, or give -1 unless it is one of those chosen."""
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


def _rejections(rules: RuleSet, evaluation: Evaluation, scored: Ints) -> Iterator[str]:
    rejected = scored[evaluation.status[scored] == REJECTED]
    for code, count in Counter(evaluation.codes[rejected].tolist()).most_common():
        reason = rules.reasons.of_sample(evaluation, int(np.argmax(evaluation.codes == code)))[0]
        samples = "sample is" if count == 1 else "samples are"
        yield f"{count} {samples} rejected as {reason.code}. {reason.message}"
