"""FRF-fs as a scikit-learn feature selector."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from generules.learn.data.cohort import RandomState
from generules.learn.data.screening import class_moments
from generules.learn.estimators import GeneEstimator, check_count, generator
from generules.learn.fuzzy.frf_fs import RANKING_TREES, frf_fs
from generules.learn.fuzzy.wrapper import leave_one_out_error, wrapper_method
from generules.rules.arrays import Bools

CANDIDATES_PER_GENE = 16  # Trying more in the wrapper costs time, and lets in more by chance.


class FuzzyGeneSelector(SelectorMixin, GeneEstimator):
    """Select genes by fuzzy partitioning, a fuzzy forest's ranking, and a wrapper.

    Parameters
    ----------
    max_genes : the largest final subset. The default is 6 per class.
    n_estimators : the number of trees that rank the genes.

    Attributes
    ----------
    preselected_ : the genes that the partitioning kept, in the order of the columns.
    ranking_ : the same genes, most important first.
    importances_ : (len(ranking_),) their OWA importances.
    genes_ : the final subset, most important first.
    partitions_ : preselected gene to term to trapezoid (a, b, c, d). Outer terms reach to infinity.

    References
    ----------
    Cadenas et al. (2013), Using a fuzzy decision tree ensemble for tumor classification from gene
    expression data, Algorithms 3 to 5.
    """

    def __init__(
        self,
        *,
        max_genes: int | None = None,
        n_estimators: int = RANKING_TREES,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_genes = max_genes
        self.n_estimators = n_estimators
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Run the three stages on X (n_samples, n_genes)."""
        check_count("n_estimators", self.n_estimators)
        examples = self._examples(X, y)
        budget = 6 * examples.n_classes if self.max_genes is None else self.max_genes
        check_count("max_genes", budget)
        rng, (moments,) = generator(self.random_state), class_moments([examples], self.n_jobs)
        found = frf_fs(examples, moments, rng, self.n_jobs, self.n_estimators)
        candidates = found.partitions.take(slice(CANDIDATES_PER_GENE * budget))
        error = leave_one_out_error(
            candidates.memberships(examples.values(candidates.genes)), examples
        )
        self._columns = candidates.genes[wrapper_method(len(candidates.genes), error, budget)]
        self.preselected_ = self._genes(sorted(found.by_gene))
        self.ranking_ = self._genes(list(found.by_gene))
        self.importances_ = np.array(list(found.by_gene.values()))
        self.genes_ = self._genes(self._columns)
        self.partitions_ = {gene: found.partitions.terms(g) for g, gene in enumerate(self.ranking_)}
        return self

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self._columns)
