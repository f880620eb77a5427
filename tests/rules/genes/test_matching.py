import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from generules.rules import RuleSet
from tests.support import saved, small_document, small_sample

FILLERS = [f"filler{k}" for k in range(5)]


def document_of(aliases, duplicates="mean"):
    """Each wanted gene has a class, whose points are the gene's value. Others fill the checks."""
    document, classes = small_document(), [*aliases, "none"]
    wide, summary = {"low": -9, "high": 99}, {"low": 0, "median": 5, "high": 9}
    gene = {"expected": wide, "possible": wide, "spread": 99, "terms": {"high": [0, 8, None, None]}}
    gene["by_class"] = dict.fromkeys(classes, summary)
    rules = [{"id": g, "if": [{"gene": g, "is": "high"}], "then": g, "weight": 8} for g in aliases]
    every = aliases | {name: [] for name in FILLERS}
    document["decision"] |= {"baseline": dict.fromkeys(classes, 0), "doubt": 1e-6}
    document["checks"]["max_missing"] = 1
    return document | {
        "classes": classes,
        "input": {"duplicates": duplicates},
        "genes": [gene | {"id": name, "aliases": every[name]} for name in every],
        "fuzzy_rules": rules,
        "trunk_rules": [],
    }


def gathered(aliases, ids, duplicates="mean", heading=None):
    """The values that a model reads, where the ids have 1, 2 and so on, and its warnings."""
    columns = pd.Index([*ids, *FILLERS], name=heading)
    sample = pd.DataFrame([np.arange(1.0, len(columns) + 1)], columns=columns)
    result = RuleSet(document_of(aliases, duplicates)).classify(sample).iloc[0]
    warnings = " ".join(w.message for w in result["warnings"] if w.code == "gene_matching")
    absent = warnings.partition("are absent:")[2]
    values = [round(np.log(result[f"p_{gene}"] / result["p_none"]), 2) for gene in aliases]
    return [
        np.nan if repr(g) in absent else x for g, x in zip(aliases, values, strict=True)
    ], warnings


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ("ESR1", "esr1"),
        ("ENSG00000091831", "ENSG00000091831.24"),
        ("ENSG00000091831.3", "ENSG00000091831.24"),
        ("HLA-DRA", "HLA.DRA"),
        ("1007_s_at", "X1007_s_at"),
        ("HLA.DRA", "HLA-DRA"),
    ],
)
def test_another_spelling_matches_and_is_reported(wanted, found):
    values, warnings = gathered({wanted: []}, ["other", found])
    assert values == [2]
    assert repr(found) in warnings


def test_an_alias_matches_only_when_the_id_does_not():
    assert gathered({"SEPT2": ["SEPTIN2"]}, ["SEPTIN2"])[0] == [1]
    assert gathered({"SEPT2": ["SEPTIN2"]}, ["SEPTIN2", "SEPT2"]) == ([2], "")


@pytest.mark.parametrize(
    ("aliases", "found"),
    [({"ESR1": []}, ["esr1", "Esr1"]), ({"p1": ["ESR1"], "p2": ["ESR1"]}, ["ESR1"])],
)
def test_an_ambiguous_match_counts_as_missing(aliases, found):
    values, warnings = gathered(aliases, found)
    assert np.isnan(values).all()
    assert "More than one reading" in warnings


def test_a_clone_name_is_not_taken_for_a_version():
    assert np.isnan(gathered({"AL713997.1": []}, ["AL713997.2"])[0]).all()


@pytest.mark.parametrize(("policy", "value"), [("mean", 2), ("sum", 4)])
def test_duplicates_follow_the_models_policy(policy, value):
    assert gathered({"ESR1": []}, ["ESR1", "x", "ESR1"], policy)[0] == [value]


def test_no_match_shows_expected_and_found():
    with pytest.raises(ValueError, match=r"Expected such as 'ESR1'.*found 'probe_ESR1'"):
        RuleSet(small_document()).classify(small_sample().add_prefix("probe_"))


ESR1 = ["ESR1", "ESR", "ENSG00000091831", "ENSG00000091831.15_6", "ESR1|2099", "?|2099",
        "ENSG00000091831.12|ESR1", "ENSG00000091831_ESR1", "ESR1 (2099)"]  # fmt: skip


@pytest.mark.parametrize("wanted", ESR1)
def test_every_kind_of_identifier_matches_every_other(wanted):
    assert [gathered({wanted: []}, ["GATA3", found])[0] for found in ESR1] == [[2]] * len(ESR1)


def test_a_symbol_in_use_means_todays_gene_and_a_shared_former_one_means_none():
    assert gathered({"SEPTIN2": [], "SEPTIN4": []}, ["SEPT4", "SEPT2"])[0] == [2, 1]
    assert np.isnan(gathered({"AREG": []}, ["AR"])[0]).all()
    for id_ in ("ENSG00000091831|GATA3", "2099"):
        assert np.isnan(gathered({"ESR1": []}, [id_])[0]).all()
    assert gathered({"ESR1": []}, ["2099"], heading="Entrez ID")[0] == [1]
    assert np.isnan(gathered({"ESR1": []}, ["ESR", "ENSG00000091831"])[0]).all()


WATCHED = """
import sys, pandas
from generules.rules import RuleSet
sys.addaudithook(lambda event, of: event == "open" and "hgnc.tsv" in str(of) and print("read"))
for ids in (["esr1", "GATA3"], ["ESR1", "GATA3", "ENSG00000129514"], ["ESR", "GATA3"]):
    print(ids[0])
    RuleSet.load(".").classify(pandas.DataFrame(1.0, [0], ids + sys.argv[1:]))
"""


def test_hgncs_table_is_loaded_only_when_a_name_needs_it():
    folder = saved(document_of({"ESR1": [], "GATA3": []}))
    said = subprocess.check_output([sys.executable, "-c", WATCHED, *FILLERS], cwd=folder, text=True)
    assert said.split() == ["esr1", "ESR1", "ESR", "read"]


def test_compound_identifiers_do_not_match_by_a_shared_or_conflicting_part():
    assert np.isnan(gathered({"ESR1 (FAM)": []}, ["KRT14 (FAM)"])[0]).all()
    assert gathered({"ESR1 (FAM)": []}, ["krt14 (fam)", "esr1 (fam)"])[0] == [2]
    for conflict in ("ESR1|ESR2", "ESR1|999"):
        assert np.isnan(gathered({"ESR1": []}, [conflict])[0]).all()
