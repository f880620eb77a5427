"""Genes that no t-score can see."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import evaluated, trained
from generules.learn import FuzzyGeneSelector
from generules.learn.data.examples import Examples
from generules.learn.data.pairs import screen_pairs
from generules.learn.data.screening import class_moments, screen


def cohort(kind, seed, n=200):
    rng = np.random.default_rng(seed)
    values, labels = rng.normal(size=(n, 2000)), np.arange(n) % 2
    if kind == "crossed":
        labels = ((values[:, 7] > 0) ^ (values[:, 900] > 0)).astype(int)
    elif kind != "noise":
        shared = rng.normal(0, 6, n)
        values[:, 7] = shared + labels
        values[:, 900] = (shared + values[:, 900] / 4) * (1 if kind == "apart" else -1)
    return pd.DataFrame(values + 30).add_prefix("g"), labels


@pytest.mark.parametrize("kind", ["crossed", "apart", "in step"])
def test_two_genes_that_matter_only_together_are_selected_and_make_the_call(kind):
    values, labels = cohort(kind, 0)
    assert {"g7", "g900"} <= set(
        FuzzyGeneSelector(random_state=0).fit(values, labels).ranking_[:10]
    )
    rules = trained(values, labels, transform="none")
    assert any({test.gene for test in r.if_} == {"g7", "g900"} for r in rules.file.fuzzy_rules)
    unseen, truth = cohort(kind, 1)
    assert (evaluated(rules, unseen).verdict.leader == truth).mean() > 0.8


def test_clear_markers_are_not_paired():
    values, labels = cohort("apart", 0)
    values[["g7", "g900"]] += 12 * labels[:, None]
    values["g7"] += 3 * labels
    examples = Examples.of(np.asarray(values), labels, 2)
    assert screen_pairs(examples, *class_moments([examples])) == []


def test_noise_has_no_pairs():
    examples = Examples.of(*map(np.asarray, cohort("noise", 0)), 2)
    assert screen_pairs(examples, *class_moments([examples])) == []


def test_the_screen_keeps_a_gene_that_parts_only_two_close_classes():
    rng, labels = np.random.default_rng(0), np.arange(300) % 6
    values = rng.normal(size=(300, 600))
    values[:, :500] += 4 * np.eye(5)[np.maximum(labels - 1, 0)].repeat(100, axis=1)
    values[:, 599] += 0.7 * (labels == 0) - 0.7 * (labels == 1)
    assert 599 in screen(*class_moments([Examples.of(values, labels, 6)]), 30)
