"""The steps of bridging: map the genes, then set the scale and the limits on held-out samples."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from generules.learn.bridging.gene_map import GeneMap
from generules.learn.bridging.moving import moved_file
from generules.learn.data.cohort import Aim
from generules.learn.data.training_set import TrainingSet
from generules.learn.given.fitting import with_evidence
from generules.learn.job import Job
from generules.learn.scorecard.calibration import fit_scale
from generules.learn.scorecard.checks import (
    DISTANCE_MARGIN,
    distances,
)
from generules.learn.scorecard.likeness import fit_limits
from generules.learn.scorecard.operating_point import aimed
from generules.learn.scorecard.rule_file import provenance, sealed, without_calls
from generules.learn.validation.folds import Fold
from generules.learn.validation.metrics import Predictions, summarise
from generules.rules.arrays import Floats, Ints
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.engine import PURE, Engine
from generules.rules.format.bridging import BRIDGING_FORMAT, BridgingFile, SampleRows
from generules.rules.format.schema import Gene, Likeness, Parent, RuleFile
from generules.rules.format.validation import Validation
from generules.rules.model import Model

N_FOLDS = 10  # With up to so many samples, each is held out alone.
PARENT_WEIGHT = 30  # The parent's scale counts as this many bridging samples.
CLEARLY_RIGHT = 0.9  # A handful of samples fail the usual test of a signal even if all are right.
KNOWN_BY = 40  # genes, whose values are kept so that validation can tell a bridging sample
NOT_MEASURED = "it is not measured, or is a housekeeper now"


@dataclass(frozen=True)
class Bridge:
    parent: Model
    job: Job  # whose cohort has the parent's classes
    columns: dict[str, int]  # the cohort's, for those of the parent's genes that it has
    originals: Floats | None  # (the parent's genes, samples), in the parent's unit

    def model(self) -> Model:
        job, rows = self.job, np.arange(len(self.job.cohort.labels))
        with job.listener.step("Bridging"):
            file, values, lost = self._fitted(rows, final=True)
            rules = sealed(self._described(file, values, lost))
            figures = self._validation(rows) if job.validate else None
        if figures:
            rules = rules if figures.signal else without_calls(rules)
            figures = figures.model_copy(update={"fingerprint": rules.fingerprint})
        return Model(rules, None, figures, bridging=self._seen(rules.file, values))

    def _seen(self, file: RuleFile, values: Floats) -> BridgingFile:
        genes, known = file.genes[:KNOWN_BY], np.ma.masked_invalid(values[:KNOWN_BY])
        rows = np.where(known.mask, known.mean(axis=1).filled(0.0)[:, None], known.data)
        samples = SampleRows(
            genes=[gene.id for gene in genes],
            aliases={gene.id: [*gene.aliases, *filter(None, [gene.name])] for gene in genes},
            rows=rows.T.tolist(),
        )
        return BridgingFile(
            format=BRIDGING_FORMAT,
            format_version=1,
            training_run=str(file.about.training_run),
            samples=[samples, *self.parent.seen_samples],
        )

    def _fitted(self, rows: Ints, final: bool = False) -> tuple[RuleFile, Floats, dict[str, str]]:
        """Every step that sees the bridging samples. Validation repeats them in each fold.

        Also returns those samples' values of the new file's genes, and the genes that were lost.
        """
        cohort, parent = self.job.cohort, self.parent.rules
        training = TrainingSet.of(cohort, rows)
        new = np.full((len(parent.genes), len(rows)), np.nan)
        new[list(map(parent.genes.index, self.columns))] = training.to_unit(
            rows, np.array(list(self.columns.values()), np.int64)
        ).T
        lines = self._map(new, rows)
        lost = self._lost(lines, final)
        kept = [g for g, gene in enumerate(parent.genes) if gene not in lost]
        file, recipe = moved_file(parent, training, lines, new, lost), self.job.recipe
        chosen = {"declined": recipe.declined, "min_tumour_content": recipe.min_tumour_content}
        file = file.model_copy(update={"checks": file.checks.model_copy(update=chosen)})
        # Each sample as it would have come out, had the lines been drawn without it.
        held_out = np.empty_like(new)
        for train, held in self._folds(rows):
            held_out[:, held] = lines.there(
                self._map(new[:, train], rows[train]).back(new[:, held])
            )
        housekeepers = training.to_unit(rows, training.reference).T
        values, held_out = (np.r_[own[kept], housekeepers] for own in (new, held_out))
        return recalibrated(file, held_out, cohort.labels[rows], self.job.recipe.aim), values, lost

    def _map(self, new: Floats, rows: Ints) -> GeneMap:
        file = self.parent.rules.file
        if self.originals is None:
            return GeneMap.by_classes(file.genes, file.classes, new, self.job.cohort.labels[rows])
        return GeneMap.by_originals(file.genes, self.originals[:, rows], new)

    def _lost(self, lines: GeneMap, final: bool) -> dict[str, str]:
        """A fold goes on with every measured gene, where the whole cohort would be refused."""
        parent = self.parent.rules
        absent = {gene: NOT_MEASURED for gene in parent.genes if gene not in self.columns}
        named = {gene.id for gene in parent.named_genes}
        against = "the classes" if self.originals is None else "the originals"
        lost = {
            gene: "it does not vary" if lines.flat[g] else f"it does not follow {against}"
            for g, gene in enumerate(parent.genes)
            if lines.flat[g] or (lines.contrary[g] and gene in named)
        } | absent
        deciding = [parent.genes[g] for g in parent.engine.checks.deciding]
        gone = [gene for gene in deciding if gene in lost]
        ruleless = all(any(t.gene in lost for t in rule.if_) for rule in parent.file.fuzzy_rules)
        if 2 * len(gone) <= len(deciding) and not ruleless:
            return lost
        if final:
            raise InputError(
                f"Too few of the rules' genes carry over. Lost: {listing(gone, 10)}; the first "
                f"because {lost[(gone or [*lost])[0]]}. Check the genes' identifiers, the "
                "transform, and that each sample has its own label or original."
            )
        return absent

    def _folds(self, rows: Ints) -> Iterator[Fold]:
        """Positions among the rows. Patients are dealt out by class, since one may be tiny."""
        cohort = self.job.cohort
        patients = rows if cohort.patients is None else cohort.patients[rows]
        order = np.argsort(cohort.labels[rows], kind="stable")
        fold = np.empty(len(rows), np.int64)
        fold[order] = pd.factorize(patients[order])[0] % N_FOLDS
        for k in np.unique(fold):
            yield np.flatnonzero(fold != k), np.flatnonzero(fold == k)

    def _described(self, file: RuleFile, values: Floats, lost: dict[str, str]) -> RuleFile:
        """The parent's counts are of another platform, so they give way to the samples' own."""
        job, parent, labels = self.job, self.parent.rules, self.job.cohort.labels
        about = provenance(job.cohort, job.recipe) | {
            "signal": parent.file.about.signal,
            "warnings": [*(parent.file.about.warnings or ()), *job.cohort.warnings] or None,
            "training_run": job.recipe.run_on(job.cohort),
            "parent": Parent(
                name=self.parent.name,
                fingerprint=parent.fingerprint,
                bridging_samples=len(labels),
                lost_genes=lost,
            ),
        }
        if self.originals is None:
            about["training_samples"] = dict(
                zip(file.classes, np.bincount(labels).tolist(), strict=True)
            )
            fuzzy, trunk = with_evidence(file, Engine(file), values, labels)
            file = file.model_copy(update={"fuzzy_rules": fuzzy, "trunk_rules": trunk})
        genes = [self._known_as(gene) for gene in file.genes]
        return file.model_copy(update={"about": job.about.model_copy(update=about), "genes": genes})

    def _known_as(self, gene: Gene) -> Gene:
        own = self.job.cohort.genes[self.columns[gene.id]] if gene.id in self.columns else gene.id
        known = own in (gene.id, gene.name, *gene.aliases)
        return gene if known else gene.model_copy(update={"aliases": [*gene.aliases, own]})

    def _validation(self, rows: Ints) -> Validation:
        cohort, parts = self.job.cohort, []
        for train, held in self._folds(rows):
            file, *_ = self._fitted(train)
            ids = [
                cohort.genes[self.columns[g.id]] if g.id in self.columns else g.id
                for g in file.genes
            ]
            given = cohort.profiles(held, ids)
            found = Engine(file).evaluate(given.values.T, given.library_size, tumour_content=PURE)
            parts.append(Predictions.of(found, cohort.labels[held]))
        design = f"holding out the bridging samples in {len(parts)} folds"
        how = cohort.classes, 1, "rules", design, self.job.recipe.aim.prevalence
        figures = summarise(pooled := Predictions.pooled(parts), *how)
        if not (signal := figures.signal or (figures.balanced_accuracy or 0) >= CLEARLY_RIGHT):
            figures = summarise(pooled.uncalled(), *how)
        own = {
            "signal": signal,
            "rules_from": "parent",
            "truth": None if self.originals is None else "parent",
            "parent": self.parent.validation
            and self.parent.validation.model_copy(update={"parent": None}),
        }
        return figures.model_copy(update=own)


def recalibrated(file: RuleFile, held_out: Floats, labels: Ints, aim: Aim) -> RuleFile:
    """Lower the parent's confidence and loosen its limits, as far as held-out values call for."""
    engine, decision = Engine(file), file.decision
    points, model = engine.decide(held_out).points, engine.checks
    trust = min(fit_scale(points * decision.scale, labels), 1.0)
    scale = decision.scale * trust ** (len(labels) / (len(labels) + PARENT_WEIGHT))
    decision = decision.model_copy(update={"scale": float(f"{scale:.2g}")})

    apart = distances([file.genes[g] for g in model.ranged], held_out[model.ranged])
    farthest = round(DISTANCE_MARGIN * float(np.percentile(apart, 95)), 2)
    limits: dict[str, object] = {"max_distance": max(file.checks.max_distance, farthest)}
    for key, test in model.likenesses.items():
        correlations = test.pattern.correlation(held_out[test.rows], labels)
        _, lowest = fit_limits(correlations, labels, len(file.classes), len(test.rows))
        by_class = dict(zip(file.classes, lowest.tolist(), strict=True))
        limits[key] = Likeness(genes=file.checks.likenesses[key].genes, min_correlation=by_class)
    return file.model_copy(
        update={
            "decision": aimed(decision, aim, file.classes, (points, labels)),
            "checks": file.checks.model_copy(update=limits),
        }
    )
