"""The steps of bridging: map the genes, then set the scale and the limits on held-out samples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from generules.learn.assay.moving import class_profiles, moved_file
from generules.learn.cohort.alignment import GeneMap
from generules.learn.cohort.assembly import assemble
from generules.learn.cohort.cohort import Cohort, TrainingSet
from generules.learn.cohort.labels import MIN_CLASS, Labelled, class_key
from generules.learn.cohort.splits import Fold
from generules.learn.cohort.transforms import assay_of
from generules.learn.listener import Listener
from generules.learn.parameters import Parameters
from generules.learn.run import TrainingRun
from generules.learn.scorecard.calibration import at_operating_point, fit_scale, lead_for
from generules.learn.scorecard.checks import tissue_limits
from generules.learn.scorecard.ranges import farthest_usual
from generules.learn.scorecard.rule_file import as_validated, sealed, with_chosen_checks
from generules.learn.scorecard.written import with_evidence
from generules.learn.validation.cross_validation import summary_of
from generules.learn.validation.metrics import Predictions
from generules.rules.arrays import Floats, Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.arithmetic import VALUE_LIMIT
from generules.rules.evaluation.engine import PURE, Engine
from generules.rules.evaluation.measures import CorrelationTest, class_centres
from generules.rules.format.private import BridgingFile, SampleRows
from generules.rules.format.schema import About, Decision, Gene, Parent, RuleFile
from generules.rules.format.validation import Validation
from generules.rules.model import Model
from generules.rules.ruleset import RuleSet

N_FOLDS = 10  # With up to so many patients, each is held out alone. More folds cost more time.
PARENT_WEIGHT = 30  # The parent's scale counts as this many bridging samples, against their noise.
# A handful of samples fail the usual test of a signal even if most are right, so this accuracy
# passes too. More silences many sound bridges, and less lets through more that are unsound.
CLEARLY_RIGHT = 0.8
# A few samples may overstate the usual correlation, so it is lowered by this many standard errors.
# More gives more calls, on unknown tissues too.
CAUTION = 1.5
KNOWN_BY = 40  # So many genes' values are kept, by which validation can tell a bridging sample.


@dataclass(frozen=True)
class Bridge:
    parent: Model
    run: TrainingRun  # Its cohort has the parent's classes.
    columns: dict[str, int]  # The cohort has these of the parent's genes, in these columns.
    originals: Floats | None  # The parent's platform gave these (genes, samples), in its unit.

    def model(self) -> Model:
        run = self.run
        with run.listener.step("Bridging"):
            file, values, lost = self._fitted(run.cohort.rows, final=True)
            rules = sealed(self._described(file, values, lost))
            metrics = None
            if not run.parameters.no_validate:
                rules, metrics = as_validated(rules, self._validation())
        genes, known = rules.file.genes[:KNOWN_BY], np.ma.masked_invalid(values[:KNOWN_BY])
        samples = SampleRows(
            genes=[gene.id for gene in genes],
            aliases={gene.id: gene.other_names for gene in genes},
            rows=known.filled(known.mean(axis=1, keepdims=True).filled(0.0)).T.tolist(),
        )
        seen = BridgingFile(training_run=run.digest, samples=[samples, *self.parent.seen_samples])
        patients = [run.cohort.patient_digests, *self.parent.patients]
        return Model(rules, None, metrics, bridging=seen, patients=patients)

    def _fitted(self, rows: Ints, final: bool = False) -> tuple[RuleFile, Floats, dict[str, str]]:
        """Run every step that sees the bridging samples. Validation repeats them in each fold.

        Also returns those samples' values of the new file's genes, and the genes that were lost.
        """
        cohort, parent = self.run.cohort, self.parent.rules
        training = TrainingSet.of(cohort, rows)
        new = np.full((len(parent.genes), len(rows)), np.nan)
        measured = training.to_unit(rows, np.array(list(self.columns.values()), np.int64))
        new[list(map(parent.genes.index, self.columns))] = measured.T
        lines = self._map(new, rows)
        lost = self._lost(lines, final)
        kept = [g for g, gene in enumerate(parent.genes) if gene not in lost]
        file, values = moved_file(parent, training, lines, new, lost)
        file = file.updated(checks=with_chosen_checks(file.checks, self.run.parameters))
        labels, centres = cohort.labels[rows], class_centres(file)
        # Find each sample's values as they would be if the lines had been drawn without it.
        held_out, checks = values.copy(), file.checks.correlation_checks
        scores = {key: np.empty(len(rows)) for key in checks}
        for train, held in self._folds(rows):
            without = self._map(new[:, train], rows[train])
            held_out[: len(kept), held] = lines.forward(without.back(new[:, held]))[kept]
            # The centroids are moved without it too, or it would be compared partly with itself.
            centres[: len(kept)] = without.forward(class_centres(parent.file))[kept]
            for key in checks:
                test = CorrelationTest.of(key, file, centres)
                scores[key][held] = test.score(values[:, held], labels[held])
        return recalibrated(file, held_out, scores, labels, self.run.about), values, lost

    def _map(self, new: Floats, rows: Ints) -> GeneMap:
        file = self.parent.rules.file
        if self.originals is None:
            return GeneMap.by_classes(*class_profiles(file), [new], self.run.cohort.labels[rows])
        return GeneMap.by_originals(file.genes, self.originals[:, rows], new)

    def _lost(self, lines: GeneMap, final: bool) -> dict[str, str]:
        """Say why each gene is given up. If too many are, a fold keeps all that are measured."""
        parent = self.parent.rules
        unmeasured = "it is not measured, or is a housekeeper now"
        absent = {gene: unmeasured for gene in parent.genes if gene not in self.columns}
        named = {gene.id for gene in parent.named_genes}
        against = "the classes" if self.originals is None else "the originals"
        lost = {
            gene: "it does not vary" if lines.flat[g] else f"it does not follow {against}"
            for g, gene in enumerate(parent.genes)
            if lines.flat[g] or (lines.contrary[g] and gene in named)
        } | absent
        gone = [gene for gene in parent.deciding_genes if gene in lost]
        ruleless = all(any(t.gene in lost for t in rule.if_) for rule in parent.file.fuzzy_rules)
        if 2 * len(gone) <= len(parent.deciding_genes) and not ruleless:
            return lost
        if final:
            raise InputError(
                f"Too few of the rules' genes carry over. Lost: {listing(gone, 10)}; the first "
                f"because {lost[(gone or [*lost])[0]]}. Check the genes' identifiers, the "
                "transform, and that each sample has its own label or original."
            )
        return absent

    def _folds(self, rows: Ints) -> Iterator[Fold]:
        """Yield positions among the rows. Patients are dealt out by class, as one may be tiny."""
        patients, labels = self.run.cohort.patients[rows], self.run.cohort.labels[rows]
        order = np.argsort(labels, kind="stable")
        fold = np.empty(len(rows), np.int64)
        fold[order] = pd.factorize(patients[order])[0] % N_FOLDS
        for k in np.unique(fold):
            yield np.flatnonzero(fold != k), np.flatnonzero(fold == k)

    def _described(self, file: RuleFile, values: Floats, lost: dict[str, str]) -> RuleFile:
        """The parent's counts are of another platform, so they give way to the samples' own."""
        run, parent, labels = self.run, self.parent.rules, self.run.cohort.labels
        about = run.about.updated(
            signal=parent.file.about.signal,
            warnings=[*(parent.file.about.warnings or ()), *run.cohort.warnings] or None,
            training_run=run.digest,
            parent=Parent(
                name=self.parent.name,
                fingerprint=parent.fingerprint,
                bridging_samples=len(labels),
                lost_genes=lost,
            ),
        )
        if self.originals is None:
            sizes = zip(file.classes, np.bincount(labels).tolist(), strict=True)
            about = about.updated(training_samples=dict(sizes))
            file = with_evidence(file, values, labels)
        return file.updated(about=about, genes=list(map(self._known_as, file.genes)))

    def _id_in_cohort(self, gene: Gene) -> str:
        return self.run.cohort.genes[self.columns[gene.id]] if gene.id in self.columns else gene.id

    def _known_as(self, gene: Gene) -> Gene:
        """Add the new laboratory's id for a gene to its aliases."""
        cohort_id = self._id_in_cohort(gene)
        known = cohort_id in (gene.id, gene.name, *gene.aliases)
        return gene if known else gene.updated(aliases=[*gene.aliases, cohort_id])

    def _validation(self) -> Validation:
        cohort, parts = self.run.cohort, []
        folds = list(self._folds(cohort.rows))
        for train, held in folds:
            file, *_ = self._fitted(train)
            samples = cohort.profiles(held, list(map(self._id_in_cohort, file.genes)))
            raw, sizes = samples.values.T, samples.library_size
            evaluation = Engine(file).evaluate(raw, sizes, tumour_content=PURE)
            parts.append(Predictions.of(evaluation, cohort.labels[held]))
        design = f"holding out the bridging samples in {len(folds)} folds"
        rows = np.concatenate([held for _, held in folds])
        summary = partial(summary_of, self.run, rows=rows, design=design)
        metrics = summary(pooled := Predictions.pooled(parts))
        signal = metrics.signal or (metrics.balanced_accuracy or 0) >= CLEARLY_RIGHT
        return (metrics if signal else summary(pooled.uncalled())).updated(
            signal=signal,
            rules_from="parent",
            truth=None if self.originals is None else "parent",
            parent=self.parent.validation and self.parent.validation.updated(parent=None),
        )


def recalibrated(
    file: RuleFile, held_out: Floats, scores: Mapping[str, Floats], labels: Ints, about: About
) -> RuleFile:
    """Lower the parent's confidence and loosen its limits, as far as held-out values call for.

    `scores` has the held-out samples' correlations, for each of the checks that take one.
    """
    engine, decision = Engine(file), file.decision
    points, layout = engine.decide(held_out).points, engine.layout
    trust = min(fit_scale(points * decision.scale, labels), 1.0)
    scale = decision.scale * trust ** (len(labels) / (len(labels) + PARENT_WEIGHT))
    decision = _at_scale(decision, file.classes, float(f"{scale:.2g}"))

    farthest = farthest_usual([file.genes[g] for g in layout.ranged], held_out[layout.ranged])
    limits: dict[str, object] = {"max_distance": max(file.checks.max_distance, farthest)}
    for key, test in layout.correlation_checks.items():
        z = np.arctanh(scores[key].clip(-0.999, 0.999))
        least = np.tanh(z - CAUTION * z.std() / np.sqrt(len(z)))
        by_class = tissue_limits(least, labels, file.classes, len(test.rows))
        limits[key] = file.checks.correlation_checks[key].updated(min_correlation=by_class)
    both_lines = Engine(file.updated(decision=decision.updated(min_lead=VALUE_LIMIT)))
    each = [points, both_lines.decide(held_out).points]
    decision = at_operating_point(decision, about, file.classes, (each, labels))
    return file.updated(decision=decision, checks=file.checks.updated(**limits))


def _at_scale(decision: Decision, classes: list[str], scale: float) -> Decision:
    """Ask for the leads that are worth the same odds as before. Old models have probabilities."""
    if decision.min_probability == 1:  # The parent has no signal.
        return decision
    if decision.call_lead:
        odds = np.exp(decision.scale * np.array([decision.call_lead[name] for name in classes]))
    else:
        shares = np.array(list(map(decision.threshold, classes)))
        odds = shares / np.maximum(1 - shares, decision.smoothing)
    leads = dict(zip(classes, lead_for(odds, scale).tolist(), strict=True))
    return decision.updated(scale=scale, call_lead=leads, class_min_probability=None)


def bridge_of(
    parent: Model,
    tables: Sequence[Labelled],
    parameters: Parameters,
    listener: Listener,
    originals: Floats | None = None,
) -> Bridge:
    """`originals` has a column for each row of the tables, labelled by the parent's leader."""
    rules, known = parent.rules, {class_key(c): k for k, c in enumerate(parent.rules.classes)}
    labelled = {label.name for table in tables for label in table.labels if label}
    shared = sorted(name for name in labelled if class_key(name) in known)
    if not shared:
        raise InputError(f"No label is one of the model's classes, {listing(rules.classes, 30)}.")
    if foreign := sorted(labelled.difference(shared)):
        listener.warn(f"Left out as of another class: the samples labelled {listing(foreign)}.")
    like_parent = _like_parent(parameters, tables, rules).updated(classes=shared, decline=[])
    cohort = assemble(tables, like_parent, listener, to_learn=False)
    labels = np.array([known[class_key(name)] for name in cohort.classes])[cohort.labels]
    cohort = replace(cohort, labels=labels, classes=rules.classes)

    groups = {f"the class {quoted(name)}": labels == c for c, name in enumerate(rules.classes)}
    if originals is not None:
        groups = {"both platforms": labels >= 0}
    for group, members in groups.items():
        if (n := len(np.unique(cohort.patients[members]))) < MIN_CLASS:
            raise InputError(
                f"Bridging needs samples of at least {MIN_CLASS} patients for {group}, and has {n}."
            )
    match = rules.matcher.match(cohort.genes, tables[0].profiles.entrez)
    columns = {gene: c for gene, c in match.column_of.items() if c in cohort.eligible}
    if not columns:
        raise InputError(
            f"No identifier matches the model's genes. Expected such as {listing(rules.genes, 4)}; "
            f"found {listing(cohort.genes, 4)}."
        )
    # The parent's platform and its sensitivity say nothing of the new laboratory.
    earlier = rules.file.about.updated(platform=None, sensitivity=None)
    parameters = parameters.updated(primary=rules.file.decision.primary)
    run = TrainingRun.on(cohort, parameters, listener, rules.file.updated(about=earlier))
    return Bridge(parent, run, columns, None if originals is None else originals[:, cohort.places])


def _like_parent(parameters: Parameters, tables: Sequence[Labelled], parent: RuleSet) -> Parameters:
    """Files of the parent's own kind of assay take its transform and housekeepers by default."""
    name, genes = parent.file.input.transform, tables[0].profiles.genes
    if parameters.transform == "auto" and assay_of(tables) == name:
        parameters = parameters.updated(transform=name)
    housekeepers = parent.file.reference_genes
    fitting = parent.file.input.housekeeping and set(housekeepers) <= set(genes)
    if fitting and parameters.transform == name and not parameters.housekeeping:
        return parameters.updated(housekeeping=housekeepers)
    return parameters


def bridged(
    rules: RuleSet, parameters: Parameters, about: About, cohort: Cohort, rows: Ints
) -> RuleSet:
    """Do what `generules bridge` would, with some rows of one study as a cohort of their own."""
    local = Cohort(
        cohort.values[rows],
        cohort.genes,
        cohort.labels[rows],
        cohort.classes,
        cohort.eligible,
        cohort.patients[rows],
        np.zeros_like(rows),
        cohort.platforms[cohort.studies[rows[0]]],
        library_size=None if cohort.library_size is None else cohort.library_size[rows],
        reference=cohort.reference,
    )
    about = about.updated(sensitivity=None)  # That needs more samples than a bridge has.
    run = TrainingRun(local, parameters.updated(no_validate=False), about, Listener())
    eligible = {cohort.genes[column]: int(column) for column in cohort.eligible}
    columns = {gene: eligible[gene] for gene in rules.genes if gene in eligible}
    return Bridge(Model(rules), run, columns, None).model().rules
