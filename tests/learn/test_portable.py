import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from generules.learn import FuzzyRuleClassifier
from generules.rules import RuleSet
from tests.support import cli, codes, predicted, rule_genes, small_document, synthetic, write_cohort


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("portable")
    cli(
        "train",
        *write_cohort(folder, *synthetic(per_class=30, n_genes=400)),
        "--portable",
        "--out",
        folder / "m",
        "--no-validate",
    )
    return folder / "m"


@pytest.fixture(scope="module")
def rules(folder):
    return RuleSet.load(folder)


SAMPLES, LABELS = synthetic(n_genes=400, seed=1)


def test_the_ranking_has_every_gene_of_the_rules(rules):
    selection = rules.document["selection"]
    assert set(rule_genes(rules.document)) <= set(selection["importance"])


@pytest.mark.parametrize("copies", [1, 30], ids=["searched", "compared"])
def test_a_rank_is_the_share_of_reference_genes_below(copies):
    document = small_document() | {"input": {"transform": "rank"}}
    document["checks"] |= {
        "max_missing": 1,
        "max_one_sided": 1,
        "max_unusual": 1,
        "max_distance": 9,
    }
    document["genes"].append(document["genes"][-1] | {"id": "TBP"})
    for gene in document["genes"]:
        gene |= {"reference": not gene["terms"], "possible": {"low": 0, "high": 100}}
    samples = pd.DataFrame({"ESR1": [0, 2, 2.5, 9, np.nan] * copies}).rename("s{}".format)
    samples = samples.assign(GATA3=1, FOXC1=1, ACTB=3, GAPDH=1, OR5H15=np.nan, RPLP0=2, TBP=4)
    ranks = [
        next(gene["value"] for gene in result["explanation"]["genes"] if gene["gene"] == "ESR1")
        for result in predicted(document, samples)
    ]
    assert ranks == [0, 37.5, 50, 100, None] * copies


@given(st.integers(0, 2**32 - 1), st.floats(-1e6, 1e6), st.floats(-20, 60))
def test_any_increasing_function_changes_nothing(rules, seed, offset, size):
    rng = np.random.default_rng(seed)
    samples = SAMPLES[::5].round(1).mask(rng.random((8, 400)) < 0.03)
    samples = pd.concat([samples, samples[rules.genes[:1]] + 0.55], axis=1)  # a repeated gene
    levels = np.unique(samples.to_numpy())
    new_levels = (offset + np.cumsum(rng.exponential(size=len(levels)) ** 3 + 1e-3)) * 10**size
    changed = pd.DataFrame(
        np.where(samples.isna(), np.nan, new_levels[levels.searchsorted(samples)]),
        samples.index,
        samples.columns,
    )
    pd.testing.assert_frame_equal(
        rules.classify(changed), rules.classify(samples), check_exact=True
    )


def test_all_three_opinions_survive_a_change_of_units(folder, tmp_path):
    logged, unlogged = (
        cli("predict", folder, write_cohort(tmp_path, v, LABELS)[0]).table
        for v in (SAMPLES, 2**SAMPLES)
    )
    pd.testing.assert_frame_equal(logged, unlogged)
    for column in ("call", "trunk", "damc"):
        assert (unlogged[column] == LABELS).mean() > 0.8


def test_constant_missing_and_scrambled_samples_are_rejected(rules):
    assert codes(rules.classify(SAMPLES * 0 + 7)["reasons"].iloc[0]) == ["constant_profile"]
    reference = [g["id"] for g in rules.document["genes"] if g.get("reference") and not g["terms"]]
    (reason,) = rules.classify(SAMPLES.drop(columns=reference))["reasons"].iloc[0]
    assert reason.code == "too_many_missing"
    assert reference[0] in reason.message
    scrambled = pd.DataFrame(
        np.random.default_rng(0).permuted(SAMPLES, axis=1), columns=SAMPLES.columns
    )
    assert (rules.classify(scrambled)["status"] == "rejected").mean() >= 0.9


def test_the_estimator_is_portable_too():
    fitted = FuzzyRuleClassifier(portable=True, random_state=0).fit(
        *synthetic(per_class=30, n_genes=400)
    )
    assert len(fitted.reference_genes_) == 100
    assert fitted.score(2**SAMPLES, LABELS) >= 0.9
    assert np.array_equal(fitted.predict_proba(2**SAMPLES), fitted.predict_proba(SAMPLES))


def test_a_file_is_told_how_many_genes_it_lacks(folder, rules, tmp_path):
    matrix = write_cohort(tmp_path, SAMPLES.drop(columns=rules.genes[-2:]), LABELS)[0]
    assert (
        f"2 of the model's {len(rules.genes)} genes are absent"
        in cli("predict", folder, matrix).err
    )


def test_studies_in_different_units_train_together_and_are_left_out_in_turn(tmp_path):
    first = write_cohort(tmp_path / "1", *synthetic(per_class=30, n_genes=400))
    second = write_cohort(tmp_path / "2", 2 ** SAMPLES.iloc[:, :300], LABELS)
    metrics = json.loads(
        cli("validate", *first, *second, "--portable", "--json", "--repeats", 1).out
    )
    assert metrics["leave_one_study_out"]["samples"] == 100
    assert metrics["leave_one_study_out"]["balanced_accuracy"] > 0.9


def test_an_ordinary_model_points_to_portable(model, unseen):
    (reason,) = RuleSet.load(model).classify(unseen[0] + 4)["reasons"].iloc[0]
    assert "portable" in reason.message
