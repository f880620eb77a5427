"""Choosing a panel's genes, and suggesting housekeepers and substitutes for them."""

from dataclasses import dataclass, replace
from itertools import chain, zip_longest

import numpy as np

from generules.learn.cohort.cohort import Cohort, TrainingSet
from generules.learn.cohort.examples import Moments, strongest
from generules.learn.scorecard.checks import MIN_TISSUE_GENES, tissue_genes
from generules.learn.scorecard.learning import FEWEST_CONTROLS, Learned
from generules.learn.scorecard.ranges import control_genes
from generules.rules.arrays import Floats, Ints
from generules.rules.genes.matching import GeneNote

N_HOUSEKEEPERS = 5  # A laboratory needs about three, so this leaves it a choice.
EXPRESSED = 75  # A housekeeper lies above this percentile of the genes, so every sample shows it.


def smallest_panel(cohort: Cohort) -> int:
    """It holds the tissue check's genes, among them a rule for each class and the control genes."""
    reference = FEWEST_CONTROLS + 1 if cohort.portable else len(cohort.reference)
    return max(MIN_TISSUE_GENES, len(cohort.classes) + FEWEST_CONTROLS) + reference


def with_fewer_reference_genes(training: TrainingSet, size: int) -> TrainingSet:
    """A portable model's reference genes take no more than half of a panel."""
    if not training.transform.portable or len(training.reference) <= size // 2:
        return training
    spaced = np.linspace(0, len(training.reference) - 1, size // 2 + 2)[1:-1].round().astype(int)
    return replace(training, reference=training.reference[spaced])


def on_panel(
    training: TrainingSet, learned: Learned, moments: Moments, size: int
) -> tuple[TrainingSet, Learned]:
    """Narrow a training set to its panel. Places that the rules leave go to each check in turn."""
    allowed = training.fit_for_checks()
    allowed[learned.columns] = False
    control, tissue = control_genes(moments, allowed), tissue_genes(moments, allowed)
    further = (np.random.default_rng(0).permutation(genes).tolist() for genes in (tissue, control))
    controls = [] if training.transform.portable else control[:FEWEST_CONTROLS].tolist()
    spare = [g for g in chain(controls, *zip_longest(*further)) if g is not None]
    columns = training.columns[[*learned.columns, *spare]].tolist()
    panel = list(dict.fromkeys([*training.reference.tolist(), *columns]))[:size]
    kept = np.flatnonzero(np.isin(training.columns, panel))
    learned = replace(learned, columns=kept.searchsorted(learned.columns))
    return replace(training, columns=training.columns[kept]), learned


@dataclass(frozen=True)
class Suggestion:
    gene: str
    note: GeneNote
    statistic: float  # This is a housekeeper's standard deviation, or a substitute's correlation.


class Adviser:
    """It looks at the whole cohort, so nothing that it suggests has been validated."""

    def __init__(self, cohort: Cohort) -> None:
        self._training = TrainingSet.of(cohort, cohort.rows)
        self._genes = self._training.names.genes
        self._allowed = self._training.fit_for_checks()

    def housekeepers(self) -> list[Suggestion]:
        """Suggest well-expressed genes that vary least, within the classes and between them."""
        moments = self._training.examples.moments()
        level, variation = moments.means.mean(axis=0), moments.variation
        varied = self._allowed & moments.usable & (variation > 0)
        fit = np.flatnonzero(varied & (level >= np.percentile(level, EXPRESSED)))
        best = fit[strongest(-variation[fit], N_HOUSEKEEPERS)]
        return [self._suggestion(g, variation[g]) for g in best]

    def substitutes(self, panel: list[str]) -> dict[str, Suggestion]:
        """For each gene, suggest the one outside the panel that follows it best, but none twice."""
        training = self._training
        listed = self._standardised(np.array(list(map(training.cohort.genes.index, panel))))
        blocks = training.examples.gene_blocks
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
