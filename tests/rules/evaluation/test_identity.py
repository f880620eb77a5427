import json

import numpy as np
import pytest

from generules.rules import RuleSet
from tests import engines
from tests.support import codes, exported, small_document, small_sample

TISSUE = ["ACTB", "GAPDH", "OR5H15", "RPLP0"]
FURTHER = [f"G{k}" for k in range(12)]


def with_further_genes():
    """Each lies at 12 in both classes, with a spread of 2."""
    document = small_document() | {"format_version": 4}
    document["genes"] += [document["genes"][-1] | {"id": g, "profile_only": True} for g in FURTHER]
    return document


def with_tumour_genes(limit=-1, **changes):
    document = with_further_genes()
    document["checks"]["tissue"] = {
        "genes": TISSUE,
        "min_correlation": {"neg": limit, "pos": limit},
        "tumour_genes": FURTHER[:4],
        "tumour_weight": 0.5,
    } | changes
    return document


def reasons(document, **changes):
    sample = small_sample(**dict.fromkeys(FURTHER, 12) | changes)
    return codes(RuleSet(document).classify(sample)["reasons"].item())


@pytest.mark.parametrize(
    ("changes", "shortfall"),
    [
        ({}, 0),
        ({"G0": 20, "G1": 10}, 0),
        ({"G0": 4, "G1": 14}, 0.75),
        ({"G0": 4, "G1": np.nan, "G2": np.nan}, 2),
    ],
)
def test_too_little_of_the_tumour_genes_lowers_the_correlation(changes, shortfall):
    r = np.corrcoef([14, 13, 1, 12], [14, 9, 4, 12])[0, 1]
    score, changes = float(r - 0.5 * shortfall * (1 - r * r)), changes | {"GAPDH": 9, "OR5H15": 4}
    assert reasons(with_tumour_genes(score - 1e-9), **changes) == []
    assert reasons(with_tumour_genes(score + 1e-9), **changes) == ["unfamiliar_tissue"]


def test_the_tissue_is_not_checked_without_most_tumour_genes():
    lacking = dict.fromkeys(FURTHER[:3], np.nan)
    assert reasons(with_tumour_genes(), **lacking) == ["tissue_not_checked"]


@pytest.mark.parametrize(
    ("host", "listed", "measured", "hidden"),
    [("pos", 4, 2, False), ("pos", 5, 2, True), ("pos", 2, 1, True), ("neg", 5, 2, False)],
)
def test_a_mixture_that_could_hide_is_not_checked(host, listed, measured, hidden):
    document, other = with_further_genes(), {"neg": "pos", "pos": "neg"}[host]
    document["checks"]["mixtures"] = [
        {"host": host, "other": other, "limits": dict.fromkeys(FURTHER[:listed], 13)},
        {"host": other, "other": host, "limits": dict.fromkeys(FURTHER[listed:], 13)},
    ]
    lacking = dict.fromkeys(FURTHER[measured:listed], np.nan)
    assert reasons(document, **lacking) == ["class_not_checked"] * hidden


@pytest.mark.parametrize("weight", [0.49, 0.51])
def test_the_vectors_catch_a_changed_weight_of_the_tumour_genes(weight):
    tissue = {"limit": 0.9, "genes": [*TISSUE, *FURTHER[4:]]}
    cases = json.loads(exported(with_tumour_genes(**tissue), "vectors").read_text())["cases"]
    changed = RuleSet(with_tumour_genes(**tissue, tumour_weight=weight))
    assert engines.failures(cases, engines.in_python(changed, cases))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d["checks"]["tissue"].update(tumour_genes=["G0", "G0"]), r"genes\[1\].*repeat"),
        (lambda d: d["checks"]["tissue"].update(tumour_genes=["other"]), "unknown gene"),
        (lambda d: d["checks"].update(confirmation=d["checks"]["tissue"]), "only the tissue"),
        (lambda d: d.update(format_version=3), "tumour_genes: this key needs format_version 4"),
    ],
)
def test_broken_tumour_genes_are_refused(change, cause):
    document = with_tumour_genes()
    change(document)
    with pytest.raises(ValueError, match=cause):
        RuleSet(document)
