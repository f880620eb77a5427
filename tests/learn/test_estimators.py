import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from generules.learn import (
    DamcClassifier,
    DecisionTrunk,
    FuzzyGeneSelector,
    FuzzyRandomForest,
    FuzzyRuleClassifier,
)
from tests.support import synthetic

CLASSIFIERS = [
    FuzzyRandomForest(30, random_state=0),
    FuzzyRuleClassifier(random_state=0),
    DecisionTrunk(),
    DecisionTrunk(procedure="original"),
    DamcClassifier(),
]


def waived(estimator):
    if getattr(estimator, "procedure", None) == "original":
        return {
            "check_classifiers_train": "the authors' thresholds miss its 83% on overlapping blobs"
        }
    return {}


@parametrize_with_checks(
    [*CLASSIFIERS, FuzzyGeneSelector(random_state=0)], expected_failed_checks=waived
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=repr)
@pytest.mark.parametrize("classes", ["AB", "ABCD"])
def test_accurate_inside_a_pipeline(classifier, classes):
    pipeline = make_pipeline(StandardScaler(), FuzzyGeneSelector(random_state=0), classifier)
    assert cross_val_score(pipeline, *synthetic(classes), cv=3).mean() > 0.8


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=repr)
def test_threads_change_nothing(classifier):
    values, labels = synthetic("ABC", n_genes=3000, shift=1)
    one, two = (clone(classifier).set_params(n_jobs=n).fit(values, labels) for n in (1, 2))
    assert np.array_equal(one.predict_proba(values), two.predict_proba(values))


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=repr)
def test_missing_values_in_training(classifier):
    values, labels = synthetic()
    holes = values.mask(np.random.default_rng(0).random(values.shape) < 0.1)
    holes["GENE20"] = np.nan
    assert clone(classifier).fit(holes, labels).score(*synthetic(seed=1)) > 0.85


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=repr)
def test_constant_genes_give_no_confidence(classifier):
    fitted = clone(classifier).fit(np.ones((20, 4)), [0, 1] * 10)
    assert fitted.predict_proba(np.ones((1, 4))).max() < 0.6


def test_genes_are_names_or_indices():
    values, labels = synthetic()
    named = FuzzyRuleClassifier(random_state=0).fit(values, labels).genes_
    numbered = FuzzyRuleClassifier(random_state=0).fit(values.to_numpy(), labels).genes_
    assert named == [f"GENE{g}" for g in numbered]
