import json

import numpy as np
import pytest

from generules.learn import train
from generules.learn.scorecard.calibration import at_operating_point
from tests.support import cli, synthetic


@pytest.fixture(scope="module")
def cohort():
    return synthetic(per_class=100, n_genes=60, shift=0.8)


def fitted(cohort, **aim):
    return train(*cohort, no_validate=True, **aim).rules


@pytest.mark.filterwarnings("ignore:No sample can reach", "ignore:The cohort is too weak")
def test_a_sensitivity_bounds_the_missed_cases(tmp_path):
    """The bound is on the mean over cohorts. That of six has a standard error of 0.4%."""
    new, missed = synthetic(per_class=3000, n_genes=60, shift=0.45, seed=9)[0][:3000], []
    for seed in range(6):
        cohort = synthetic(per_class=100, n_genes=60, shift=0.45, seed=seed)
        plain, careful = (fitted(cohort, sensitivity=aim) for aim in (None, ["A=99%"]))
        missed.append([(own.classify(new)["call"] == "B").mean() for own in (plain, careful)])
    by_default, aimed = np.mean(missed, axis=0)
    assert aimed <= 0.01 + 2 * 0.004 < by_default
    (tmp_path / "rules.json").write_text(json.dumps(careful.document))
    cli("review", tmp_path, "--out", tmp_path / "review.html")
    assert "at most 1% of A as another class" in (tmp_path / "review.html").read_text()


def test_too_few_samples_are_told_how_many_would_do():
    with pytest.raises(ValueError, match=r"20 patients of 'A' .* takes 49 patients"):
        train(*synthetic(), sensitivity={"A": 0.98})


def test_a_prevalence_moves_the_odds_by_bayes_rule(cohort):
    even, rare = (fitted(cohort, prevalence=aim).classify(cohort[0]) for aim in (None, "A=0.2"))
    middling = even["p_A"].between(0.4, 0.8)
    odds = [(own["p_A"] / own["p_B"])[middling] for own in (even, rare)]
    assert np.median(odds[1] / odds[0]) == pytest.approx(0.25, rel=0.1)


def test_predictive_values_are_for_the_population(cohort):
    own = train(*cohort, prevalence={"A": 0.1}).validation.classes["A"]
    found, false = 0.1 * own.sensitivity.value, 0.9 * (1 - own.specificity.value)
    value = own.in_population.positive_predictive_value
    assert value.value == pytest.approx(found / (found + false), abs=0.01)
    assert value.low < value.value <= value.high


@pytest.mark.parametrize("given", ["A=1.5", "A=many", "Z=0.1", ["A=0.5", "B=0.9"], "0.1"])
def test_a_wrong_prevalence_is_refused(given):
    with pytest.raises(ValueError, match="prevalence"):
        train(*synthetic(), prevalence=given)


def test_a_sensitivity_allows_for_a_wrong_lead_that_the_second_line_would_lengthen(cohort):
    file = fitted(cohort).file
    about, labels = file.about.updated(sensitivity={"A": 0.95}), np.zeros(19, int)
    first_line, both_lines = (np.array([[5.0] * 18 + [-lead], [0] * 19]) for lead in (6, 11))
    held_out = [first_line, both_lines], labels
    assert at_operating_point(file.decision, about, ["A", "B"], held_out).call_lead["B"] == 11.5
