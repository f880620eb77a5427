"""The five scikit-learn estimators. Each checks its input, and calls its algorithm."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from generules.learn.cohort.assembly import by_content
from generules.learn.cohort.cohort import Cohort, Platform, TrainingSet
from generules.learn.cohort.examples import Examples, Names
from generules.learn.cohort.patients import number_patients, replicates, sharing
from generules.learn.cohort.splits import RandomState, Splits, first_seed, generator
from generules.learn.damc.divide import N_GENES, N_NEIGHBOURS, divide
from generules.learn.fuzzy.forest import Strategy, Weighting, frf_learning
from generules.learn.fuzzy.frf_fs import RANKING_TREES, frf_fs, leave_one_out_error, wrapper_method
from generules.learn.fuzzy.imprecise import class_shares, imprecise_memberships, split_imprecise
from generules.learn.fuzzy.partition import ofp_class
from generules.learn.listener import warnings_at_caller
from generules.learn.parameters import Parameters
from generules.learn.scorecard.calibration import SMOOTHING
from generules.learn.scorecard.learning import learn_scorecard
from generules.learn.trunks.growth import MAX_STABLE_GENES, Criterion, Procedure, TrunkOptions
from generules.learn.trunks.rules import fit_trunks
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import VALUE_LIMIT, probabilities
from generules.rules.evaluation.damc import Neighbours, Support
from generules.rules.evaluation.fuzzy import FuzzyRules, Tally
from generules.rules.evaluation.trunks import Descent

_MATRIX = {"dtype": np.float64, "order": "C", "ensure_all_finite": "allow-nan"}

CANDIDATES_PER_GENE = 16  # Trying more in the wrapper costs time, and lets in more by chance.


class GeneEstimator(BaseEstimator):
    """The base of estimators that take samples × genes, with NaN for missing.

    Each is a dataclass, whose fields are its parameters.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        return tags

    @warnings_at_caller()
    def _labelled(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Ints]:
        """Check the training data, and set `classes_`, `n_features_in_` and `feature_names_in_`."""
        matrix, target = validate_data(self, X, y, **_MATRIX)
        check_classification_targets(target)
        self.classes_, labels = np.unique(target, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class, {self.classes_[0]!r}, but at least two are needed.")
        return matrix, labels.astype(np.int64)

    def _training(
        self, matrix: Floats, labels: Ints, patients: Ints, portable: bool = False
    ) -> TrainingSet:
        """Order the samples and the genes as `train` does, so that a seed gives the same result."""
        genes, classes = self._names()
        columns = np.argsort(self._genes(range(len(genes))), stable=True)
        one_study = np.zeros_like(labels), Platform(transform="rank" if portable else "none")
        cohort = Cohort(matrix, genes, labels, classes, columns, patients, *one_study)
        return TrainingSet.of(cohort, by_content(matrix, labels))

    @warnings_at_caller()
    def _matrix(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_MATRIX)

    def _names(self) -> Names:
        genes = self._genes(range(self.n_features_in_))
        return Names(list(map(str, genes)), list(map(str, self.classes_)))

    def _genes(self, columns: Iterable[int]) -> list[Any]:
        """Return the columns' names, or their indices if the input had no names."""
        genes = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return [genes[column] for column in columns]


def check_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: object) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")


@dataclass(kw_only=True, repr=False, eq=False)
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
    min_probability_ : a cautious limit under which to doubt a result. It is 1 with no signal.
    """

    max_genes: int | None = None
    portable: bool = False
    random_state: RandomState = None
    n_jobs: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Learn from X (n_samples, n_genes). `groups` names each sample's patient."""
        parameters = Parameters.checked(max_genes=self.max_genes, portable=self.portable)
        matrix, labels = self._labelled(X, y)
        patients = np.arange(len(labels)) if groups is None else np.asarray(groups)
        if (n := len(patients)) != len(labels):
            raise ValueError(f"groups has {n} entries, but X has {len(labels)} samples.")
        related = sharing(patients.tolist()) + replicates(matrix, labels)
        patients = number_patients(len(labels), related)
        training = self._training(matrix, labels, patients, self.portable)
        splits = Splits(training, self.random_state, self.n_jobs)
        learned = learn_scorecard(training, splits, parameters, self.n_jobs)

        decision = learned.baseline, learned.min_lead, learned.head_starts
        self._rules = FuzzyRules(learned.rules, learned.terms, *decision)
        self._transform, self._reference = training.transform, training.reference
        self._columns, self._scale = training.columns[learned.columns], learned.calibration.scale
        self.min_probability_ = learned.calibration.min_probability
        self.genes_ = self._genes(self._columns)
        self.reference_genes_ = self._genes(self._reference)
        self.rules_ = learned.rules
        self.partitions_ = dict(zip(self.genes_, learned.terms.values(), strict=True))
        return self

    def _tally(self, X: ArrayLike) -> Tally:
        raw = self._matrix(X).T
        values = self._transform.apply(raw[self._columns], raw[self._reference], None)
        return self._rules.tally(values)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return (n_samples, n_classes) probabilities, the least favourable if genes are absent."""
        tally = self._tally(X)
        # A leader that is level with an earlier class gets a tiny lead, so that it stays first.
        level = tally.points.argmax(axis=0) != tally.leader
        ahead = 1e-9 * level * np.eye(len(self.classes_))[:, tally.leader]
        return probabilities(tally.points + ahead, self._scale, SMOOTHING).T

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the leading class of each sample, however weak its lead."""
        leaders = self._tally(X).leader
        return self.classes_[leaders]


@dataclass(kw_only=True, repr=False, eq=False)
class FuzzyGeneSelector(SelectorMixin, GeneEstimator):
    """Select genes by fuzzy partitioning, a fuzzy forest's ranking, and a wrapper.

    Given the same log-scale values and seed, it has the partitions and the ranking that the rules
    of `train` are made from.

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

    max_genes: int | None = None
    n_estimators: int = RANKING_TREES
    random_state: RandomState = None
    n_jobs: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Run the three stages on X (n_samples, n_genes)."""
        check_count("n_estimators", self.n_estimators)
        matrix, labels = self._labelled(X, y)
        training = self._training(matrix, labels, np.arange(len(labels)))
        examples, columns, jobs = training.examples, training.columns, self.n_jobs
        budget = 6 * examples.n_classes if self.max_genes is None else self.max_genes
        check_count("max_genes", budget)
        seed = first_seed(self.random_state)
        ranking = frf_fs(examples, examples.moments(jobs), seed, jobs, n_trees=self.n_estimators)
        candidates = ranking.partitions.take(slice(CANDIDATES_PER_GENE * budget))
        memberships = candidates.memberships(examples.values(candidates.genes))
        error = leave_one_out_error(memberships, examples)
        chosen = wrapper_method(len(candidates.genes), error, budget)
        self._columns, ranked = columns[candidates.genes[chosen]], columns[ranking.partitions.genes]
        self.preselected_, self.ranking_ = self._genes(np.sort(ranked)), self._genes(ranked)
        self.importances_ = ranking.importance
        self.genes_ = self._genes(self._columns)
        self.partitions_ = ranking.partitions.by_gene(self.ranking_)
        return self

    @warnings_at_caller()
    def transform(self, X: ArrayLike) -> Any:
        """Reduce X to the selected genes."""
        return super().transform(X)

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self._columns)


@dataclass(kw_only=True, repr=False, eq=False)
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

    n_estimators: int = field(default=300, kw_only=False)
    strategy: Strategy = "leaves"
    weighting: Weighting = "both"
    random_state: RandomState = None
    n_jobs: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Partition the genes of X (n_samples, n_genes) and grow the trees."""
        check_count("n_estimators", self.n_estimators)
        check_choice("strategy", self.strategy, get_args(Strategy))
        check_choice("weighting", self.weighting, get_args(Weighting))
        crisp, cells = split_imprecise(X)
        matrix, examples = self._replicated_examples(crisp, y)
        rng, jobs = generator(self.random_state), self.n_jobs
        self._partitions = ofp_class(examples, examples.moments(jobs), rng, jobs)
        memberships = imprecise_memberships(cells, matrix, examples.rows, self._partitions)
        n_terms = self._partitions.n_terms
        self._ensemble = frf_learning(memberships, n_terms, examples, self.n_estimators, rng, jobs)
        self.genes_ = self._genes(self._partitions.genes)
        self.partitions_ = self._partitions.by_gene(self.genes_)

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
        memberships = imprecise_memberships(cells, matrix, np.arange(len(matrix)), self._partitions)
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


@dataclass(kw_only=True, repr=False, eq=False)
class DecisionTrunk(ClassifierMixin, GeneEstimator):
    """A few levels, each of which decides the clear cases by one gene and passes on the rest.

    With more than two classes there is one trunk for each class against all the others.

    Parameters
    ----------
    procedure : "original" follows the authors' program. "robust" withstands outliers and ties.
    criterion : the score that picks a level's gene, "t" or "polarization".
    depth : the number of levels, at most 5. By default it is chosen by stability.
    uncertain : keep two thresholds at the last level. `predict` gives None between them.

    Attributes
    ----------
    genes_ : each level's gene. With more than two classes, the genes of all the trunks.
    thresholds_ : a (low, high) pair per level, keyed by class if there are more than two. A side
        on which a level decides nothing is infinite.
    stability_ : a table of `class`, `level`, `n_genes`, `genes` (with their counts) and `stable`
        over the leave-one-out trunks.
    rules_ : the trunks as if-then rules.

    References
    ----------
    Ulfenborg et al. (2013), Classification of tumor samples from expression data using decision
    trunks.
    """

    procedure: Procedure = "robust"
    criterion: Criterion = "t"
    depth: int | None = None
    uncertain: bool = False
    n_jobs: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Grow the trunk on X (n_samples, n_genes)."""
        check_choice("procedure", self.procedure, get_args(Procedure))
        check_choice("criterion", self.criterion, get_args(Criterion))
        if self.depth is not None:
            check_count("depth", self.depth)
        options = TrunkOptions(self.procedure, self.criterion, self.depth, self.uncertain)
        examples, names = Examples.of(*self._labelled(X, y), len(self.classes_)), self._names()
        fitted = fit_trunks(examples, names, options, self.n_jobs)
        self._rules, self._columns, trunks = fitted.evaluator(names), fitted.columns, fitted.trunks
        by_class = dict(zip(self.classes_[-len(trunks) :].tolist(), trunks, strict=True))
        pairs = {c: [(level.low, level.high) for level in t.levels] for c, t in by_class.items()}
        self.thresholds_: Any = pairs if len(pairs) > 1 else pairs.popitem()[1]
        self.genes_ = self._genes(self._columns)
        self.rules_ = fitted.rules
        stability = []
        for name, trunk in by_class.items():
            for level, counts in enumerate(trunk.stability, start=1):
                genes = dict(zip(self._genes(counts), counts.values(), strict=True))
                stability.append((name, level, len(genes), genes, len(genes) <= MAX_STABLE_GENES))
        headings = ["class", "level", "n_genes", "genes", "stable"]
        self.stability_ = pd.DataFrame(stability, columns=headings)
        return self

    def _descend(self, X: ArrayLike) -> Descent:
        values = self._matrix(X)[:, self._columns].T
        return self._rules.descend(np.clip(values, -VALUE_LIMIT, VALUE_LIMIT))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return (n_samples, n_classes) shares from the training counts of the branch taken.

        They are equal where the trunk meets a missing gene, or is uncertain.
        """
        return probabilities(self._descend(X).points, scale=1.0, smoothing=0.0).T

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the leading class of each sample, or None where an uncertain trunk has none."""
        descent = self._descend(X)
        leaders = self.classes_[descent.points.argmax(axis=0)]
        if not self.uncertain:
            return leaders
        return np.where(descent.answer >= 0, leaders.astype(object), np.array(None))


@dataclass(kw_only=True, repr=False, eq=False)
class DamcClassifier(ClassifierMixin, GeneEstimator):
    """Nearest neighbours on a gene subset of each class's own, merged by support.

    Parameters
    ----------
    n_neighbors : k, both for the Fscore and for the support.
    n_genes : the size of each subset.

    Attributes
    ----------
    class_genes_ : class to its subset, best gene first.
    whole_genes_ : the subset for all classes at once, which settles ties.
    genes_ : the genes of all the subsets.
    """

    n_neighbors: int = N_NEIGHBOURS
    n_genes: int = N_GENES
    n_jobs: int | None = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Pick the subsets from X (n_samples, n_genes), and keep its rows on those genes."""
        check_count("n_neighbors", self.n_neighbors)
        check_count("n_genes", self.n_genes)
        examples, k = Examples.of(*self._labelled(X, y), len(self.classes_)), int(self.n_neighbors)
        file, self._columns = divide(examples, self._names(), k, self.n_genes, self.n_jobs)
        self._neighbours = Neighbours(file)
        self.genes_ = self._genes(self._columns)
        *by_class, self.whole_genes_ = ([self.genes_[g] for g in subset] for subset in file.subsets)
        self.class_genes_ = dict(zip(self.classes_.tolist(), by_class, strict=True))
        return self

    def _support(self, X: ArrayLike) -> Support:
        values = self._matrix(X)[:, self._columns]
        return self._neighbours.support(values)

    def support(self, X: ArrayLike) -> Floats:
        """Count each class among its own k neighbours (step 3): (n_samples, n_classes).

        A row has NaN if more than a quarter of a subset's genes are missing.
        """
        return self._support(X).by_class

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the merged supports (step 4), scaled to sum to 1. They are not calibrated."""
        merged = self._support(X).merged
        merged[np.isnan(merged).any(axis=1)] = 1.0
        return merged / merged.sum(axis=1, keepdims=True)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the class with the highest support. A tie goes to the whole set's support."""
        leaders = self.predict_proba(X).argmax(axis=1)
        return self.classes_[leaders]
