"""The Fuzzy Random Forest as a scikit-learn classifier."""

from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_consistent_length

from generules.learn.data.cohort import RandomState
from generules.learn.data.examples import Examples
from generules.learn.data.screening import class_moments
from generules.learn.estimators import GeneEstimator, check_choice, check_count, generator
from generules.learn.fuzzy.ensemble import Strategy, Weighting, frf_learning
from generules.learn.fuzzy.imprecise import class_shares, split_imprecise
from generules.learn.fuzzy.partition import ofp_class
from generules.rules.arrays import Floats


class FuzzyRandomForest(ClassifierMixin, GeneEstimator):
    """A forest of fuzzy decision trees over fuzzy partitions of the genes.

    A cell of X is a number, NaN (missing), an interval `(low, high)` or `pandas.Interval`, or a
    fuzzy value `(a, b, c)` or `(a, b, c, d)`. An entry of y is a class, a set of classes, or a
    dict from class to weight.

    Parameters
    ----------
    n_estimators : the number of trees.
    strategy : "trees" lets each tree decide, then counts the decisions (the paper's strategy 1).
        "leaves" pools the leaves of all trees (strategy 2).
    weighting : "leaf" weighs a leaf by the degree to which the sample reaches it, "tree" weighs a
        tree by its out-of-bag accuracy, "both" does both, and "none" does neither.

    Attributes
    ----------
    genes_ : the genes that the partitioning kept.
    partitions_ : gene to term to trapezoid (a, b, c, d). Outer terms reach to infinity.
    oob_score_ : balanced accuracy of each sample's out-of-bag trees. It is optimistic, because
        the partitions saw every sample.
    oob_decision_function_ : (n_samples, n_classes) out-of-bag shares of the vote.

    References
    ----------
    Cadenas et al. (2013), Using a fuzzy decision tree ensemble for tumor classification from gene
    expression data, Algorithms 1 and 2.
    """

    def __init__(
        self,
        n_estimators: int = 300,
        *,
        strategy: Strategy = "leaves",
        weighting: Weighting = "both",
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.strategy = strategy
        self.weighting = weighting
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Partition the genes of X (n_samples, n_genes) and grow the trees."""
        check_count("n_estimators", self.n_estimators)
        check_choice("strategy", self.strategy, get_args(Strategy))
        check_choice("weighting", self.weighting, get_args(Weighting))
        crisp, cells = split_imprecise(X)
        matrix, examples = self._replicated_examples(crisp, y)
        rng, jobs = generator(self.random_state), self.n_jobs
        self._partitions = ofp_class(examples, class_moments([examples], jobs)[0], rng, jobs)
        memberships = cells.memberships(matrix, examples.rows, self._partitions)
        self._ensemble = frf_learning(
            memberships, self._partitions.n_terms, examples, self.n_estimators, rng, jobs
        )
        self.genes_ = self._genes(self._partitions.genes)
        self.partitions_ = {gene: self._partitions.terms(g) for g, gene in enumerate(self.genes_)}

        voters = self._ensemble.out_of_bag
        support = self._ensemble.support(memberships, self.strategy, self.weighting, voters, jobs)
        self.oob_decision_function_ = np.empty((len(matrix), len(self.classes_)))
        self.oob_decision_function_[examples.rows] = support
        right = support.argmax(axis=1) == examples.labels
        weights = examples.balanced_weights * voters.any(axis=0)
        self.oob_score_ = float(np.average(right, weights=weights)) if weights.any() else np.nan
        return self

    def _replicated_examples(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Examples]:
        shares = class_shares(y)
        if shares is None:
            matrix, labels = self._labelled(X, y)
            return matrix, Examples.of(matrix, labels, len(self.classes_))
        check_consistent_length(X, shares)
        rows = np.repeat(np.arange(len(shares)), [len(sample) for sample in shares])
        names = [name for sample in shares for name in sample]
        classes, labels = np.unique(names, return_inverse=True)
        # Stand-in labels let X be checked as usual, even if no sample has a single class.
        matrix, _ = self._labelled(X, np.minimum(np.arange(len(shares)), len(classes) > 1))
        self.classes_ = classes
        weights = np.array([weight for sample in shares for weight in sample.values()])
        return matrix, Examples.of(matrix, labels, len(classes), rows, weights)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's share of the vote: (n_samples, n_classes). It is not calibrated."""
        crisp, cells = split_imprecise(X)
        matrix = self._matrix(crisp)
        memberships = cells.memberships(matrix, np.arange(len(matrix)), self._partitions)
        return self._ensemble.support(memberships, self.strategy, self.weighting, None, self.n_jobs)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the leading class of each sample."""
        leaders = self.predict_proba(X).argmax(axis=1)
        return self.classes_[leaders]

    def predict_sets(self, X: ArrayLike, *, margin: float = 0.1) -> list[set[Any]]:
        """Return for each sample the classes whose share is within `margin` of the highest."""
        shares = self.predict_proba(X)
        return [set(self.classes_[row >= row.max() - margin].tolist()) for row in shares]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: Any = None) -> float:
        """Return the accuracy. Any member of a set-valued class counts as right."""
        shares = class_shares(y)
        if shares is None:
            return super().score(X, y, sample_weight)
        right = [name in sample for name, sample in zip(self.predict(X), shares, strict=True)]
        return float(np.average(right, weights=sample_weight))
