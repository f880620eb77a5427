import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cohorts import trained
from generules.rules import RuleSet
from tests.generated_rules import generated
from tests.support import predicted, rule_file, rule_genes, small_document, small_sample, synthetic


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


SPARE = {f"spare{k}": float(k) for k in range(30)}


def without_checks(document):
    """The same rules for values in their unit. With the SPARE genes, no check stops a call."""
    anything = {"low": -1e6, "high": 1e6}
    genes = [*document["genes"], *(document["genes"][0] | {"id": name} for name in SPARE)]
    opened = {"expected": anything, "possible": anything, "reference": None, "profile_only": None}
    checks = {"max_missing": 1, "max_one_sided": 1, "max_unusual": 1, "max_distance": 1e6}
    return document | {"input": {}, "checks": checks, "genes": [gene | opened for gene in genes]}


def assert_no_filling_undoes_a_call(document, values, hidden, fillings):
    rules = RuleSet(without_checks(document))
    partial, filled = (
        rules.classify(values.mask(hidden, other).assign(**SPARE)) for other in (np.nan, fillings)
    )
    assert "rejected" not in {*partial["status"], *filled["status"]}
    called = partial["status"] == "called"
    assert filled["call"][called].equals(partial["call"][called])
    gain = filled.filter(like="p_").max(axis=1) - partial.filter(like="p_").max(axis=1)
    assert (gain[called] > -1e-12).all()
    return called


def test_no_value_of_a_missing_gene_undoes_a_call(model, unseen):
    document, rng = rule_file(model), np.random.default_rng(0)
    values = pd.concat([unseen[0]] * 100, ignore_index=True)
    deciding = values.columns.get_indexer(rule_genes(document))
    hidden = np.zeros(values.shape, bool)
    for row in hidden:
        row[rng.choice(deciding, rng.integers(1, 4))] = True
    fillings = rng.uniform(0, 20, values.shape)
    called = assert_no_filling_undoes_a_call(document, values, hidden, fillings)
    assert 100 < called.sum() < len(called)


def test_no_value_of_a_missing_gene_undoes_a_call_of_learned_lines():
    document, rng = trained(*synthetic("ABCD", shift=1.2)).document, np.random.default_rng(0)
    values = synthetic("ABCD", per_class=2000, seed=1, shift=1.2)[0]
    hidden, fillings = rng.random(values.shape) < 0.04, rng.uniform(0, 20, values.shape)
    called = assert_no_filling_undoes_a_call(document, values, hidden, fillings)
    results = predicted(without_checks(document), values[called][:100].assign(**SPARE))
    assert 2 in {result["explanation"]["line"] for result in results}


@given(st.integers(0, 2**32 - 1))
def test_no_value_of_a_missing_gene_undoes_a_call_of_any_lines(seed):
    rules, rng = generated(seed)[0], np.random.default_rng(seed)
    size = 8 if rules.document["input"]["transform"] == "rank" else 1
    values, fillings = rng.uniform(0, 12 * size, (2, 500, len(rules.genes)))
    values, hidden = pd.DataFrame(values, columns=rules.genes), rng.random(values.shape) < 0.15
    assert_no_filling_undoes_a_call(rules.document, values, hidden, fillings)
