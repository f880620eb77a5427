"""Choosing a panel's genes, and suggesting housekeepers and substitutes for them."""

from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np

from generules.learn.cohort.cohort import Cohort, TrainingSet
from generules.learn.cohort.screening import Moments, class_moments
from generules.learn.scorecard.checks import control_genes
from generules.learn.scorecard.learning import CONTROL_GENES, Learned
from generules.learn.scorecard.tissue import MIN_TISSUE_GENES, tissue_genes
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.transforms import TRANSFORMS
from generules.rules.genes.matching import GeneNote

N_HOUSEKEEPERS = 5
EXPRESSED = 75  # the percentile of genes' levels from which any sample should show one


def smallest_panel(cohort: Cohort) -> int:
    """It holds the tissue check's genes, among them a rule for each class and the control genes."""
    reference = (
        CONTROL_GENES + 1 if TRANSFORMS[cohort.transform].portable else len(cohort.reference)
    )
    return max(MIN_TISSUE_GENES, len(cohort.classes) + CONTROL_GENES) + reference


def with_room(training: TrainingSet, size: int) -> TrainingSet:
    """A portable model's reference genes take no more than half of a panel."""
    if not training.transform.portable or len(training.reference) <= size // 2:
        return training
    spaced = np.linspace(0, len(training.reference) - 1, size // 2 + 2)[1:-1].round().astype(int)
    return replace(training, reference=training.reference[spaced])


def on_panel(
    training: TrainingSet, learned: Learned, moments: Moments, size: int
) -> tuple[TrainingSet, Learned]:
    """Narrow a training set to its panel. Places that the rules leave go to each check in turn."""
    allowed = training.biological
    allowed[learned.rules.columns] = False
    control, tissue = control_genes(moments, allowed), tissue_genes(moments, allowed)
    further = (np.random.default_rng(0).permutation(genes).tolist() for genes in (tissue, control))
    controls = [] if training.transform.portable else control[:CONTROL_GENES].tolist()
    spare = [g for g in chain(controls, *zip_longest(*further)) if g is not None]
    columns = training.columns[[*learned.rules.columns, *spare]].tolist()
    panel = list(dict.fromkeys([*training.reference.tolist(), *columns]))[:size]
    kept = np.flatnonzero(np.isin(training.columns, panel))
    rules = replace(learned.rules, columns=kept.searchsorted(learned.rules.columns))
    return replace(training, columns=training.columns[kept]), replace(learned, rules=rules)


@dataclass(frozen=True)
class Suggestion:
    gene: str
    note: GeneNote
    statistic: float  # a housekeeper's standard deviation, or a substitute's correlation


class Adviser:
    """It looks at the whole cohort, so nothing that it suggests has been validated."""

    def __init__(self, cohort: Cohort) -> None:
        self._training = TrainingSet.of(cohort, np.arange(len(cohort.labels)))
        self._genes = list(map(str, self._training.names.genes))
        self._allowed = self._training.biological

    def housekeepers(self) -> list[Suggestion]:
        """Well-expressed genes that vary least, within the classes and between them."""
        (moments,) = class_moments([self._training.examples], None)
        level = moments.means.mean(axis=0)
        variation = moments.variation
        fit = self._allowed & (moments.usable > 0) & (variation > 0)
        fit &= level >= np.percentile(level, EXPRESSED)
        best = np.flatnonzero(fit)[np.argsort(variation[fit], kind="stable")][:N_HOUSEKEEPERS]
        return [self._suggestion(g, variation[g]) for g in best]

    def substitutes(self, panel: list[str]) -> dict[str, Suggestion]:
        """For each gene, the one outside the panel that follows it best. None serves twice."""
        training, cohort = self._training, self._training.cohort
        column_of = {gene: column for column, gene in enumerate(cohort.genes)}
        listed = self._standardised(np.array([column_of[gene] for gene in panel]))
        blocks = training.examples.matrix.gene_blocks
        r = np.hstack([listed.T @ self._standardised(training.columns[block]) for block in blocks])
        r[:, ~self._allowed | np.isin(self._genes, panel)] = 0.0
        substitutes = {}
        for k, gene in enumerate(panel):
            if r[k, best := int(r[k].argmax())] > 0:
                substitutes[gene], r[:, best] = self._suggestion(best, r[k, best]), 0.0
        return substitutes

    def _standardised(self, columns: Ints) -> Floats:
        values = np.ma.masked_invalid(self._training.to_unit(self._training.rows, columns))
        centred = (values - values.mean(axis=0)).filled(0.0)
        return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)

    def _suggestion(self, g: int, statistic: float) -> Suggestion:
        gene = self._genes[g]
        return Suggestion(gene, self._training.cohort.notes.get(gene, GeneNote()), float(statistic))
