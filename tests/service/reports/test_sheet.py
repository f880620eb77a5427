"""The signed sheet stands alone, and leads to the verdict that `predict` gives."""

import copy
import json

import numpy as np
import pandas as pd
import pytest

from generules.learn import train
from tests.sheets import Sheet
from tests.support import (
    ROOT,
    as_measured,
    cli,
    predicted,
    rule_file,
    saved,
    small_document,
    synthetic,
)

RELEASED = ["format1-log2", "format2-counts", "format3-bridged", "format3-counts"]


def unchecked(document):
    """With checks so loose that the evidence alone decides."""
    loose = {"max_missing": 1, "max_one_sided": 1, "max_unusual": 1, "max_distance": 99}
    declined = {key: limit for key, limit in document["checks"].items() if key == "declined"}
    return document | {"checks": loose | declined}


def with_gaps(samples, document):
    """Every other sample lacks about a tenth of the markers."""
    markers = [g["id"] for g in document["genes"] if g.get("terms") and not g.get("reference")]
    gaps = np.random.default_rng(0).random((len(samples), len(markers))) < 0.1
    gaps[::2] = False
    return samples.assign(**samples[markers].mask(gaps))


def worked_calls(browser, document, samples):
    """The calls by the sheet, which must be those of `predict`."""
    document = unchecked(document)
    sheet, samples = Sheet(browser, document), with_gaps(samples, document)
    results = predicted(document, samples)
    calls = {r["sample"]: r["call"] for r in results if r["status"] != "rejected"}
    assert len(calls) > 0.8 * len(samples)
    assert {name: sheet.call(samples.loc[name]) for name in calls} == calls
    return set(calls.values())


@pytest.mark.parametrize(
    ("transform", "options"),
    [
        ("none", {}),
        ("log2", {"prevalence": {"A": 0.05}}),
        ("log2-housekeeping", {"sensitivity": {"B": 0.97}}),
        ("rank", {"primary": "trunk"}),
    ],
    ids=str,
)
def test_the_sheet_gives_predicts_verdict_on_the_evidence(browser, transform, options):
    values, labels = synthetic("ABCD", per_class=40, shift=1.3)
    values, of_unit = as_measured(values, transform)
    model = train(values[:-25], labels[:-25], no_validate=True, **of_unit, **options)
    samples = as_measured(synthetic("ABCD", per_class=50, shift=1.3, seed=1)[0], transform)[0]
    assert worked_calls(browser, model.rules.document, samples) == {*"ABCD", None}


def blends(folder, n):
    """Of two of a released model's samples each, so that many cases are close."""
    samples = pd.read_csv(folder / "samples.tsv", sep="\t", index_col=0).T.dropna()
    random = np.random.default_rng(0)
    first, second = samples.to_numpy()[random.integers(len(samples), size=(2, n))]
    share = random.random((n, 1))
    mixed = (share * first + (1 - share) * second).round(2)
    return pd.DataFrame(mixed, [f"blend-{k}" for k in range(n)], samples.columns)


@pytest.mark.parametrize("name", RELEASED)
def test_so_does_the_sheet_of_an_older_model_that_calls_by_probability(browser, name):
    folder = ROOT / "tests/released" / name
    assert {"A", "B", None} <= worked_calls(browser, rule_file(folder), blends(folder, 150))


def test_so_does_a_sheet_with_a_middle_term_and_two_conditions(browser):
    document = small_document()
    document["genes"][1]["terms"]["medium"] = [3, 5, 6, 9]
    document["fuzzy_rules"][0]["if"].append({"gene": "GATA3", "is": "medium"})
    document["decision"] |= {"class_min_probability": {"pos": 0.6}}
    genes = [gene["id"] for gene in document["genes"]]
    values = np.random.default_rng(0).uniform(2, 11, (100, len(genes))).round(1)
    samples = pd.DataFrame(values, [f"s{k}" for k in range(100)], genes)
    assert worked_calls(browser, document | {"format_version": 2}, samples) == {"neg", "pos", None}


def test_starting_points_are_shown_as_needs_with_the_same_leads(browser):
    document = small_document() | {"format_version": 3}
    document["fuzzy_rules"][4]["against"] = ["neg"]
    document["decision"] |= {"baseline": {"neg": 1.3, "pos": 0.2}, "min_lead": 2}
    document["decision"] |= {"head_starts": {"pos": {"neg": 0.4}}}
    document["decision"]["min_points"] = {"neg": 2.3, "pos": 2.3}
    sheet = Sheet(browser, document)
    assert sheet.heading["neg"].startswith("neg needs 0 of 4.")
    assert sheet.heading["pos"].startswith("pos needs 1.1 of 3.")
    assert sheet.heading["pos"].endswith("It has no call unless it earns 2.1 here.")
    assert sheet.cards == ["neg or pos"]
    assert [side[0][0] for side in sheet.sides] == ["neg needs 0.4.", "pos needs 0 of 1."]
    assert "a probability of 80%." in sheet.text


@pytest.mark.parametrize("primary", ["fuzzy", "trunk"])
def test_the_sheet_identifies_each_marker(browser, primary):
    document = json.loads(json.dumps(small_document()).replace("ESR1", "101"))
    document["decision"] |= {"primary": primary, "min_lead": 2}
    document["genes"][0]["description"] = "oestrogen receptor"
    document["genes"][1]["name"] = document["genes"][2]["name"] = "CDK6"
    for rule in document["fuzzy_rules"][:2]:
        rule["against"] = ["neg" if rule["then"] == "pos" else "pos"]
    text = Sheet(browser, document | {"format_version": 3}).text
    assert "CDK6 [GATA3]" in text and "oestrogen receptor" in text
    assert ("CDK6 [FOXC1]" in text, "T1" in text) == (primary == "fuzzy", primary == "trunk")


def test_the_sheet_says_that_a_model_has_no_validation_and_makes_no_calls(browser):
    document = small_document()
    document["about"]["signal"], document["decision"]["min_probability"] = False, 1
    sheet = Sheet(browser, document)
    assert all(said in sheet.top for said in ("makes no calls", "No signal", "No validation"))
    assert "makes no calls" in sheet.text and "A call needs" not in sheet.text


def test_an_edited_threshold_is_marked_where_it_stands_and_diff_gives_it_in_words(browser):
    original = train(*synthetic("ABC", shift=1.2), no_validate=True).rules.document
    document = copy.deepcopy(original)
    decision, was = document["decision"], original["decision"]
    name, rival = next((a, b) for a, rivals in was["head_starts"].items() for b in rivals)
    decision["baseline"]["A"], decision["call_lead"]["B"], decision["min_lead"] = -0.25, 7, 9
    decision["head_starts"][name][rival], document["checks"]["max_missing"] = -0.75, 0.9
    sheet = Sheet(browser, document)
    assert [" ".join(part.split()[-3:]) for part in sheet.text.split(" Edited")[:-1]] == [
        " ".join(sheet.heading["A"].partition(" Edited")[0].split()[-3:]),
        "lead of 7.",
        "best score remain.",
        "worked by hand.",
        next(" ".join(s[0][0].split()[-4:-1]) for s in sheet.sides if " 0.75 " in s[0][0]),
    ]
    changes = {
        "number of points that A needs in the first line": (-was["baseline"]["A"], 0.25),
        "distance from the best score within which a class remains": (was["min_lead"], 9),
        f"number of points that {name} needs against {rival}": (
            -was["head_starts"][name][rival],
            0.75,
        ),
        "lead that a call of B needs": (was["call_lead"]["B"], 7),
        "share of the markers that may be missing": (original["checks"]["max_missing"], 0.9),
    }
    folder = saved(document)
    assert cli("diff", saved(original), folder).out.splitlines()[3:] == [
        f"The {what} changed from {old:g} to {new}." for what, (old, new) in changes.items()
    ]
    cli("review", folder, "--out", folder / "review.html")
    assert (folder / "review.html").read_text().count("Edited since training: the") == len(changes)
