"""Two lines of fuzzy marker rules, as a scikit-learn classifier."""

from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from generules.learn.data.cohort import Cohort, RandomState
from generules.learn.data.order import by_content
from generules.learn.data.patients import number_patients, replicates, sharing
from generules.learn.data.splits import Splits
from generules.learn.data.training_set import TrainingSet
from generules.learn.estimators import GeneEstimator, check_count, generator
from generules.learn.scorecard.calibration import DOUBT
from generules.learn.training import learn_scorecard
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.arithmetic import probabilities
from generules.rules.evaluation.fuzzy import Tally


class FuzzyRuleClassifier(ClassifierMixin, GeneEstimator):
    """A short list of weighted fuzzy rules, with probabilities calibrated on inner folds.

    Given the same log-scale values and seed, it has the rules that `train` learns.

    Parameters
    ----------
    max_genes : the most genes that the rules may use. By default there are up to 15 rules a class.
    portable : learn on each gene's rank, from 0 to 100, among reference genes of the same sample.

    Attributes
    ----------
    genes_ : the genes in the rules.
    rules_ : the rules, each with `id`, `if_`, `then`, `against`, `weight` and `evidence`, as in
        rules.json.
    partitions_ : gene to term to trapezoid, with None for an open side.
    reference_genes_ : the genes that ranks are taken among. Empty unless portable.
    min_probability_ : the probability below which a result should count as indeterminate.
    """

    def __init__(
        self,
        *,
        max_genes: int | None = None,
        portable: bool = False,
        random_state: RandomState = None,
        n_jobs: int | None = None,
    ) -> None:
        self.max_genes = max_genes
        self.portable = portable
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Learn from X (n_samples, n_genes). `groups` names each sample's patient."""
        if self.max_genes is not None:
            check_count("max_genes", self.max_genes)
        matrix, labels = self._labelled(X, y)
        patients = np.arange(len(labels)) if groups is None else np.asarray(groups)
        if len(patients) != len(labels):
            raise ValueError(
                f"groups has {len(patients)} entries, but X has {len(labels)} samples."
            )
        names, named = self._names(), hasattr(self, "feature_names_in_")
        cohort = Cohort(
            matrix,
            [str(gene) for gene in names.genes],
            labels,
            list(names.classes),
            _by_name(names.genes) if named else np.arange(self.n_features_in_),
            number_patients(len(labels), sharing(patients.tolist()) + replicates(matrix, labels)),
            "rank" if self.portable else "none",
        )
        training = TrainingSet.of(cohort, by_content(matrix, labels))
        rng = generator(self.random_state)
        splits = Splits.of(training.examples, training.patients, rng, self.n_jobs)
        scorecard = learn_scorecard(training, splits, self.max_genes, self.n_jobs)

        self._rules, self._scale = scorecard.rules, scorecard.calibration.scale
        self._transform, self._reference = training.transform, training.reference
        self._columns = training.columns[self._rules.columns]
        self.min_probability_ = scorecard.calibration.min_probability
        self.genes_ = self._genes(self._columns)
        self.reference_genes_ = self._genes(self._reference)
        self.rules_ = self._rules.rules
        self.partitions_ = dict(zip(self.genes_, self._rules.terms.values(), strict=True))
        return self

    def _tally(self, X: ArrayLike) -> Tally:
        raw = self._matrix(X).T
        values = self._transform.apply(raw[self._columns], raw[self._reference], None)
        return self._rules.tally(values)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return (n_samples, n_classes) probabilities, the least favourable if genes are absent."""
        tally = self._tally(X)  # Of classes that are level, the leader stays first by a hair.
        level = tally.points.argmax(axis=0) != tally.leader
        ahead = 1e-9 * level * np.eye(len(self.classes_))[:, tally.leader]
        return probabilities(tally.points + ahead, self._scale, DOUBT).T

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the leading class of each sample, however weak its lead."""
        leaders = self._tally(X).leader
        return self.classes_[leaders]


def _by_name(names: Iterable[object]) -> Ints:
    return np.argsort(np.array([str(name) for name in names], object), kind="stable")
