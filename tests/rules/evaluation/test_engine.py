import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import trained
from generules.rules import RuleSet
from tests.support import (
    cli,
    codes,
    predicted,
    rule_genes,
    small_document,
    small_sample,
    synthetic,
    write_cohort,
)

SMALL = RuleSet(small_document())


def result(rules=SMALL, library_size=None, **changes):
    return rules.classify(small_sample(**changes), library_size).iloc[0]


def probability(lead):
    return 0.998 / (1 + np.exp(-lead)) + 0.001


def test_points_become_a_probability():
    found = result(ESR1=9, GATA3=7, FOXC1=3)  # pos: 1.5 + 0.75 + 1; neg: 0.5 + 0.25
    assert (found["status"], found["call"], found["reasons"]) == ("called", "pos", ())
    assert (found["p_pos"], found["p_neg"]) == pytest.approx((probability(2.5), probability(-2.5)))


def test_weak_evidence_is_no_call():
    found = result(ESR1=8, GATA3=6, FOXC1=4)
    assert (found["status"], found["call"], codes(found["reasons"])) == (
        "indeterminate",
        None,
        ["weak_evidence"],
    )


def test_a_conjunction_fires_as_its_weakest_condition():
    document = small_document()
    document["fuzzy_rules"][0]["if"].append({"gene": "GATA3", "is": "high"})
    assert result(RuleSet(document), GATA3=7)["p_pos"] == pytest.approx(
        probability(1.5 + 0.75 + 1 - 0.25)
    )


def test_markers_that_are_off_block_a_call():
    document = small_document()
    document["decision"]["min_points"] = {"neg": 3.5, "pos": 3.5}
    found = result(RuleSet(document), ESR1=9, GATA3=7)
    assert (found["call"], codes(found["reasons"])) == (None, ["no_markers"])


@pytest.mark.parametrize(
    ("esr1", "gata3", "answer"),
    [
        (7, 9, 0),
        (np.nextafter(7, 8), 9, 1),
        (9, 1, 1),
        (8, 6, 0),
        (8, 6.01, 1),
        (np.nan, 9, -1),
        (9, np.nan, 1),
        (8, np.nan, -1),
    ],
)
def test_the_trunk_answers_on_a_threshold_and_stops_at_a_missing_gene(esr1, gata3, answer):
    (found,) = predicted(small_document(), small_sample(ESR1=esr1, GATA3=gata3))
    assert found["trunk"] == ["neg", "pos", None][answer]


def test_the_trunk_can_make_the_call():
    document = small_document()
    document["decision"]["primary"] = "trunk"
    found = result(RuleSet(document), ESR1=7)
    assert (found["call"], found["p_neg"]) == ("neg", pytest.approx(probability(2)))


def test_a_missing_gene_that_cannot_matter_gives_the_least_favourable_call():
    found = result(GATA3=np.nan)
    assert (found["call"], found["p_pos"]) == ("pos", pytest.approx(probability(2)))
    assert codes(found["reasons"]) == ["missing_genes"]
    assert "GATA3" in found["reasons"][0].message


def test_a_missing_gene_that_could_matter_gives_no_call():
    found = result(ESR1=np.nan)
    assert (found["status"], codes(found["reasons"]), found["p_pos"]) == (
        "indeterminate",
        ["missing_genes"],
        0.5,
    )


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda s: s * np.nan, "too_many_missing"),
        (lambda s: s.drop(columns=["ESR1", "GATA3"]), "too_many_missing"),
        (lambda s: s * 0, "constant_profile"),
        (lambda s: 2**s, "wrong_scale"),
        (lambda s: np.log2(s), "wrong_scale"),
        (lambda s: s.assign(ACTB=5, OR5H15=9), "platform_shift"),
        (lambda s: s.assign(ESR1=1000), "out_of_range"),
        (lambda s: s.assign(ESR1=np.inf), "out_of_range"),
        (lambda s: s + np.array([4, -8, 8, 4, -4, 4, -4]), "unlike_every_class"),
    ],
)
def test_unsuitable_samples_are_rejected(change, code):
    found = SMALL.classify(change(small_sample())).iloc[0]
    assert (found["status"], found["call"], codes(found["reasons"])) == ("rejected", None, [code])
    assert found[["p_neg", "p_pos"]].isna().all()


def test_the_wrong_scale_message_says_what_was_expected():
    message = SMALL.classify(2 ** small_sample()).iloc[0]["reasons"][0].message
    assert "scale looks wrong" in message
    assert "log-scale values, typically from 1 to 14" in message


def test_each_sample_names_its_own_missing_genes():
    found = SMALL.classify(pd.concat([small_sample(GATA3=np.nan), small_sample(FOXC1=np.nan)]))
    assert [reasons[0].message.split()[-1] for reasons in found["reasons"]] == ["GATA3.", "FOXC1."]


def test_counts_need_a_library_size_or_a_whole_profile():
    document = small_document()
    document["input"] = {"transform": "log2-cpm", "profile_genes": 8, "duplicates": "sum"}
    rules, counts = RuleSet(document), (2 ** small_sample() - 1) * 3
    assert codes(rules.classify(counts).iloc[0]["reasons"]) == ["library_size_needed"]
    whole = counts.assign(rest=3e6 - counts.sum(axis=1))
    for found in (
        rules.classify(counts, 3e6),
        rules.classify(counts, pd.Series({"t": 1, "s": 3e6})),
        rules.classify(whole),
        rules.classify(counts.assign(library_size=3e6)),
        rules.classify(whole.assign(**{"Library size": 3e6})),
        rules.classify(whole.assign(library_size=np.nan)),
        rules.classify(whole.assign(library_size=7), 3e6),
    ):
        assert found["p_pos"].item() == pytest.approx(probability(4))


def test_a_failed_library_is_rejected():
    values, labels = synthetic()
    counts = (2**values * 20).round()
    rules = trained(counts, labels, transform="log2-cpm")
    assert (
        rules.document["input"]["min_library_size"] == 100_000
    )  # a twentieth of about 2.4 million
    assert "rejected" not in set(rules.classify((counts / 10).round())["status"])
    shallow = rules.classify((counts / 100).round())
    assert set(shallow["status"]) == {"rejected"}
    assert {reasons[0].code for reasons in shallow["reasons"]} == {"library_size_needed"}
    assert "100,000 reads" in shallow["reasons"].iloc[0][0].message


def test_zero_is_no_measurement_on_a_platform_that_never_gives_it():
    values, labels = synthetic()
    rules = trained(values, labels)
    markers = {"GENE0", "GENE1", "GENE4", "GENE5"}.intersection(rule_genes(rules.document))
    assert markers
    for gene in markers:
        filled = rules.classify(values.assign(**{gene: 0.0}))
        assert {reasons[0].code for reasons in filled["reasons"]} == {"out_of_range"}
        assert "0 stands for a missing value" in filled["reasons"].iloc[0][0].message


def test_the_floor_comes_before_the_logarithm():
    document = small_document()
    document["input"] = {"transform": "log2", "floor": 16}
    found = RuleSet(document).classify((2 ** small_sample()).assign(FOXC1=-50))
    assert found["p_pos"].item() == pytest.approx(probability(3.5))


def test_a_result_is_the_same_alone_in_a_batch_and_with_its_genes_reversed(model, unseen):
    rules, values = RuleSet.load(model), unseen[0].copy()
    values.iloc[1, :2], values.iloc[2] = np.nan, 0
    batch = rules.classify(pd.concat([values] * 300))
    for i in range(len(values)):
        alone = rules.classify(values.iloc[[i], ::-1])
        pd.testing.assert_frame_equal(alone, batch.iloc[[i - len(values)]], check_exact=True)


def test_predict_imports_no_heavy_library(model, unseen_file):
    script = (
        "import sys, atexit\n"
        "banned = {'sklearn', 'numba', 'scipy', 'flask', 'pandas'}\n"
        "atexit.register(lambda: print('imported:', sorted(banned & set(sys.modules))))\n"
        "from generules.service.cli import main; main(sys.argv[1:])"
    )
    out = subprocess.check_output(
        [sys.executable, "-c", script, "predict", model, unseen_file], text=True
    )
    assert "called" in out
    assert out.endswith("imported: []\n")


@pytest.mark.parametrize(
    ("trained_on", "transform", "given"),
    [
        (lambda x: x, "none", np.exp2),
        (lambda x: 1 + x / 9, "none", lambda x: x),
        (np.exp2, "log2", lambda x: x),
    ],
)
def test_the_signs_of_the_values_betray_a_wrong_scale(tmp_path, trained_on, transform, given):
    values, labels = synthetic()
    ratios = values - values.mean()
    cli(
        "train",
        *write_cohort(tmp_path, trained_on(ratios), labels),
        "--out",
        tmp_path / "m",
        "--no-validate",
        f"--transform={transform}",
    )
    found = RuleSet.load(tmp_path / "m").classify(given(ratios))
    assert {reasons[0].code for reasons in found["reasons"]} == {"wrong_scale"}
