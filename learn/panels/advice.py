"""What else a laboratory needs beside a panel: housekeepers, and a substitute for each gene."""

from dataclasses import dataclass

import numpy as np

from generules.learn.data.cohort import Cohort
from generules.learn.data.screening import class_moments
from generules.learn.data.training_set import TrainingSet
from generules.rules.arrays import Floats, Ints
from generules.rules.describing.wording import is_control_probe
from generules.rules.genes.matching import GeneNote

N_HOUSEKEEPERS = 5
EXPRESSED = 75  # the percentile of genes' levels from which any sample should show one


@dataclass(frozen=True)
class Suggestion:
    gene: str
    note: GeneNote
    figure: float  # a housekeeper's standard deviation, or a substitute's correlation


class Adviser:
    """It looks at the whole cohort, so nothing that it suggests has been validated."""

    def __init__(self, cohort: Cohort) -> None:
        self._training = TrainingSet.of(cohort, np.arange(len(cohort.labels)))
        self._genes = list(map(str, self._training.names.genes))
        self._allowed = np.array([not is_control_probe(gene) for gene in self._genes])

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
        own = self._standardised(np.array([column_of[gene] for gene in panel]))
        blocks = training.examples.matrix.gene_blocks
        r = np.hstack([own.T @ self._standardised(training.columns[block]) for block in blocks])
        r[:, ~self._allowed | np.isin(self._genes, panel)] = 0.0
        found = {}
        for k, gene in enumerate(panel):
            if r[k, best := int(r[k].argmax())] > 0:
                found[gene], r[:, best] = self._suggestion(best, r[k, best]), 0.0
        return found

    def _standardised(self, columns: Ints) -> Floats:
        values = np.ma.masked_invalid(self._training.to_unit(self._training.rows, columns))
        centred = (values - values.mean(axis=0)).filled(0.0)
        return centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)

    def _suggestion(self, g: int, figure: float) -> Suggestion:
        gene = self._genes[g]
        return Suggestion(gene, self._training.cohort.notes.get(gene, GeneNote()), float(figure))
