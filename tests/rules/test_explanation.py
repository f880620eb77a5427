import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cohorts import evaluated, trained
from generules.rules import RuleSet
from generules.rules.explanation import Explainer, lead_needed
from generules.rules.text import wording
from tests.support import cli, local_app, small_document, small_sample, synthetic


def test_each_gene_counts_from_halfway_between_the_two_classes():
    document = small_document()
    document["decision"]["baseline"]["neg"] = 0.25
    rules = RuleSet(document)
    found = evaluated(rules, small_sample(GATA3=5, FOXC1=5))
    assert Explainer(rules).explain(found, 0).model_dump() == {
        "class": "pos",
        "against": "neg",
        "line": 1,
        "lead": 1.25,
        "start": -0.25,
        "genes": [
            {"gene": "ESR1", "value": 10, "points": 2},
            {"gene": "FOXC1", "value": 5, "points": 0},
            {"gene": "GATA3", "value": 5, "points": -0.5},
        ],
    }
    assert lead_needed(rules, found, 0) == pytest.approx(np.log(0.799 / 0.199))


@pytest.mark.parametrize("primary", ["fuzzy", "trunk"])
def test_the_genes_add_up_to_the_lead_even_if_some_are_missing(primary):
    rules = trained(*synthetic("ABCD", shift=1.5), primary=primary)
    samples = synthetic("ABCD", seed=5, shift=1.5)[0]
    samples[::2] = samples[::2].mask(np.random.default_rng(0).random(samples[::2].shape) < 0.15)
    found, explain = evaluated(rules, samples), Explainer(rules).explain
    for s in range(len(samples)):
        own, (second, first) = explain(found, s), np.sort(found.verdict.points[:, s])[-2:]
        assert own.lead == pytest.approx(first - second)
        assert own.start + sum(gene.points for gene in own.genes) == pytest.approx(own.lead)
        assert len({gene.gene for gene in own.genes}) == len(own.genes)
        if primary == "fuzzy":
            assert (own.lead >= lead_needed(rules, found, s)) == found.verdict.called[s]
    assert 0 < found.verdict.called.sum() < len(samples)


@given(st.lists(st.floats(-20, 20), min_size=1, max_size=30))
def test_rounded_rows_add_up_to_the_rounded_sum(terms):
    shown = wording.adding_up(terms)
    assert abs(sum(shown) - sum(terms)) < 0.005 + 1e-9
    assert np.abs(np.subtract(shown, terms)).max() < 0.01 + 1e-9


def test_two_probabilities_as_shown_add_up():
    assert [wording.chance(p, 0.937) for p in (0.937, 0.063)] == ["93%", "7%"]


def test_the_command_and_the_route_explain_only_if_asked(model, unseen, unseen_file):
    plain = json.loads(cli("predict", model, unseen_file, "--json").out)["results"][0]
    wanted = json.loads(cli("predict", model, unseen_file, "--json", "--explain").out)["results"][0]
    assert set(wanted) - set(plain) == {"explanation"}
    samples = [{"id": wanted["sample"], "values": unseen[0].iloc[0].to_dict()}]
    body = {"samples": [*samples, {"id": "empty", "values": {}}]}
    client = local_app(model).test_client()
    found = client.post("/api/v1/models/tumours/classify?explain=true", json=body).json["results"]
    assert found[0] == wanted
    assert "explanation" not in found[1]
    assert (
        cli("predict", model, unseen_file, "--explain")
        .table["explanation"]
        .iloc[0]
        .startswith(
            f"A leads {wanted['explanation']['against']} by {wanted['explanation']['lead']:.2f}: "
        )
    )
