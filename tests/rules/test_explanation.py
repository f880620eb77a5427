import json
import re

import numpy as np
import pytest

from benchmarks.cohorts import trained
from tests.support import (
    cli,
    local_app,
    model_and_file,
    predicted,
    small_document,
    small_sample,
    synthetic,
)


def leads_needed(document, samples):
    """By sample, as its report gives it."""
    folder, file = model_and_file(document, samples)
    cli("report", folder, file, "--out", folder)
    pages = {name: (folder / f"{name}.html").read_text() for name in samples.index}
    shown = {name: re.search(r"Needed for a call.*?(\d+\.\d+)", pages[name]) for name in pages}
    return {name: float(number[1]) for name, number in shown.items() if number}


def test_each_gene_counts_from_halfway_between_the_two_classes():
    document = small_document()
    document["decision"]["baseline"]["neg"] = 0.25
    sample = small_sample(GATA3=5, FOXC1=5)
    assert predicted(document, sample)[0]["explanation"] == {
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
    needed = np.log(0.799 / 0.199)
    assert leads_needed(document, small_sample()) == {"s": pytest.approx(needed, abs=0.01)}


@pytest.mark.parametrize("primary", ["fuzzy", "trunk"])
def test_the_genes_add_up_to_the_lead_even_if_some_are_missing(primary):
    rules = trained(*synthetic("ABCD", shift=1.5), primary=primary)
    samples = synthetic("ABCD", seed=5, shift=1.5)[0]
    samples[::2] = samples[::2].mask(np.random.default_rng(0).random(samples[::2].shape) < 0.15)
    results = [r for r in predicted(rules.document, samples) if r["status"] != "rejected"]
    needed, decision = leads_needed(rules.document, samples), rules.document["decision"]
    assert 0 < sum(result["status"] == "called" for result in results) < len(results)
    for result in results:
        why, floor = result["explanation"], decision["doubt"] / 4
        second, first = np.sort(list(result["probabilities"].values()))[-2:] - floor
        assert why["lead"] == pytest.approx(np.log(first / second) / decision["scale"])
        assert why["start"] + sum(g["points"] for g in why["genes"]) == pytest.approx(why["lead"])
        assert len({gene["gene"] for gene in why["genes"]}) == len(why["genes"])
        if primary == "fuzzy" and result["sample"] in needed:
            weak = {"weak_evidence", "no_markers"} & {x["code"] for x in result["reasons"]}
            enough = round(why["lead"], 2) >= needed[result["sample"]]
            assert enough if result["call"] else not (weak and enough)
    assert primary == "trunk" or len(needed) > len(results) / 2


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
