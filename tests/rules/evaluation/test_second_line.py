import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cohorts import evaluated, trained
from generules.rules import RuleSet
from tests.generated_rules import generated
from tests.support import predicted, small_document, small_sample, synthetic


def two_lines():
    """ESR1 and GATA3 are the first line, and FOXC1 the second."""
    document = small_document() | {"format_version": 3}
    document["decision"] |= {"min_lead": 2, "head_starts": {"neg": {"pos": 0.25}}}
    document["fuzzy_rules"][4]["against"], document["fuzzy_rules"][5]["against"] = ["neg"], ["pos"]
    return document


@pytest.mark.parametrize(
    ("changes", "line", "leader", "lead", "n_genes"),
    [
        ({"FOXC1": 7}, 1, "pos", 3, 2),
        ({"ESR1": 9, "FOXC1": 7}, 1, "pos", 2, 2),
        ({"ESR1": 9, "GATA3": 7}, 2, "pos", 2.25, 3),
        ({"ESR1": 8, "GATA3": 7, "FOXC1": 7}, 2, "neg", 0.75, 3),
    ],
)
def test_the_second_line_counts_only_under_the_deciding_lead(changes, line, leader, lead, n_genes):
    why = predicted(two_lines(), small_sample(**changes))[0]["explanation"]
    assert (why["line"], why["class"], why["lead"], len(why["genes"])) == (
        line,
        leader,
        lead,
        n_genes,
    )
    assert why["start"] + sum(gene["points"] for gene in why["genes"]) == pytest.approx(lead)


def test_a_gene_of_an_unused_second_line_changes_no_probability():
    rules = RuleSet(two_lines())
    whole, partial = (rules.classify(small_sample(FOXC1=x)) for x in (3, np.nan))
    assert partial["p_pos"].item() == whole["p_pos"].item()


def test_a_reviewer_may_strike_a_whole_second_line():
    document = two_lines()
    del document["fuzzy_rules"][4:]
    assert RuleSet(document).classify(small_sample(ESR1=8, GATA3=6))["p_pos"].item() == 0.5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d["decision"].pop("min_lead"), "needs .*min_lead"),
        (lambda d: d.update(format_version=2), "needs format_version 3"),
        (lambda d: d["fuzzy_rules"][4].update(against=["pos"]), "against"),
        (lambda d: d["fuzzy_rules"][4].update(against=["other"]), "against"),
    ],
)
def test_a_broken_second_line_is_refused(change, cause):
    document = two_lines()
    change(document)
    with pytest.raises(ValueError, match=cause):
        RuleSet(document)


def assert_no_filling_undoes_a_call(rules, values, hidden, fillings):
    partial = rules.engine.decide(np.where(hidden, np.nan, values))
    filled, called = rules.engine.decide(np.where(hidden, fillings, values)), partial.called
    assert filled.called[called].all()
    assert np.array_equal(filled.leader[called], partial.leader[called])
    gain = filled.probabilities.max(axis=0) - partial.probabilities.max(axis=0)
    assert (gain[called] > -1e-12).all()
    return called


def test_no_value_of_a_missing_gene_undoes_a_call_of_learned_lines():
    rules, rng = trained(*synthetic("ABCD", shift=1.2)), np.random.default_rng(0)
    values = evaluated(rules, synthetic("ABCD", per_class=2000, seed=1, shift=1.2)[0]).values
    hidden, fillings = rng.random(values.shape) < 0.04, rng.uniform(0, 20, values.shape)
    called = assert_no_filling_undoes_a_call(rules, values, hidden, fillings)
    assert rules.engine.fuzzy.tally(values).parted[:, called].any()


@given(st.integers(0, 2**32 - 1))
def test_no_value_of_a_missing_gene_undoes_a_call_of_any_lines(seed):
    rules, rng = generated(seed)[0], np.random.default_rng(seed)
    size = 8 if rules.engine.transform.portable else 1
    values, fillings = rng.uniform(0, 12 * size, (2, len(rules.genes), 500))
    assert_no_filling_undoes_a_call(rules, values, rng.random(values.shape) < 0.15, fillings)
