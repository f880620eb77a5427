import json

import numpy as np
import pytest

from generules.rules import RuleSet
from tests import engines
from tests.support import codes, exported, predicted, small_document, small_sample


def by_lead(pos=2.5, **decision):
    """A typical "pos" sample earns 4 points of the 2 that it needs, and leads by 3.5."""
    document = small_document() | {"format_version": 4}
    document["decision"] |= {"baseline": {"neg": -1.5, "pos": -2}} | decision
    document["decision"]["call_lead"] = {"neg": 0.5, "pos": pos}
    return document


def outcome(document, **changes):
    result = RuleSet(document).classify(small_sample(**changes))
    return result["call"].item(), codes(result["reasons"].item())


@pytest.mark.parametrize(
    ("changes", "wanted"),
    [
        ({"ESR1": 9}, ("pos", [])),  # a lead of just 2.5
        ({"ESR1": 8.999}, (None, ["weak_evidence"])),  # with a probability of 92%
        ({"ESR1": 6}, ("neg", [])),  # a lead of just 0.5, with a probability of 62%
        ({"ESR1": 6.001}, (None, ["weak_evidence"])),
        ({"GATA3": np.nan}, (None, ["missing_genes"])),  # from 1.5 to 3.5
        ({"GATA3": np.nan, "ESR1": 8.5}, (None, ["weak_evidence", "missing_genes"])),
    ],
)
def test_each_class_is_called_at_its_own_lead(changes, wanted):
    assert outcome(by_lead(), **changes) == wanted


def test_a_trunk_is_called_at_its_lead():
    assert outcome(by_lead(2, primary="trunk")) == ("pos", [])
    assert outcome(by_lead(2.5, primary="trunk")) == (None, ["weak_evidence"])


def test_one_probable_class_is_never_a_short_list_by_itself():
    document = by_lead(5)
    document["classes"].append("other")
    document["decision"]["baseline"]["other"] = -9
    document["decision"]["call_lead"]["other"] = 1
    for gene in document["genes"]:
        gene["by_class"]["other"] = gene["by_class"]["neg"]
    (result,) = predicted(document, small_sample())
    assert result["probabilities"]["pos"] > 0.9
    assert (result["call"], result["candidates"]) == (None, ["pos", "neg"])


def test_the_vectors_have_a_case_exactly_on_a_call_lead():
    document = by_lead(1.5)
    cases = json.loads(exported(document, "vectors").read_text())["cases"]
    exact = [case for case in cases if case["note"].endswith("at the limit")]
    assert sorted(case["expected"]["call"] for case in exact) == ["neg", "pos"]
    document["decision"]["call_lead"] = {"neg": 0.5 + 1e-12, "pos": 1.5 + 1e-12}
    assert len(engines.failures(exact, engines.in_python(RuleSet(document), exact))) == 2


@pytest.mark.parametrize(
    ("leads", "version", "cause"),
    [
        ({"pos": 1}, 4, "call_lead: no entry for the class"),
        ({}, 4, "call_lead: no entry for the class"),
        ({"neg": 1, "pos": 1, "other": 1}, 4, "call_lead: unknown class"),
        ({"neg": 0, "pos": 1}, 4, "call_lead"),
        ({"neg": 1, "pos": 1}, 3, "call_lead: this key needs format_version 4"),
    ],
)
def test_broken_call_leads_are_refused(leads, version, cause):
    document = by_lead() | {"format_version": version}
    document["decision"]["call_lead"] = leads
    with pytest.raises(ValueError, match=cause):
        RuleSet(document)
