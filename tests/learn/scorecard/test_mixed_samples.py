"""Mixtures, classes that are never called, tumour content, and runs that have gone astray."""

import json
import re
from functools import cache, reduce

import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import load, on_log_scale, trained
from benchmarks.unknown import (
    ER_STUDIES,
    mixed,
    mixtures,
    panel_of,
    panel_shifted,
    with_silent_genes,
    wrong,
)
from generules.learn import train
from generules.rules import RuleSet
from tests import engines
from tests.support import (
    cli,
    codes,
    local_app,
    predicted,
    rule_file,
    rule_genes,
    shared,
    synthetic,
    write_cohort,
)


def tissues(seed):
    """Each class has 12 genes that are off in the others."""
    values, labels = synthetic("ABC", n_genes=300, seed=seed)
    for c, name in enumerate("ABC"):
        values.loc[labels == name, values.columns[20 + 12 * c : 32 + 12 * c]] += 7
    return values, labels


VALUES, LABELS = tissues(0)
NEW, TRUTH = tissues(1)
NAMES = {"A": "Liver cancer", "B": "Breast cancer", "C": "Normal liver"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed") / "m"
    options = {"decline": "c", "min_tumour_content": 30, "class_name": NAMES}
    train(VALUES, LABELS, no_validate=True, **options).save(folder)
    return folder


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain") / "m"
    train(VALUES, LABELS, no_validate=True).save(folder)
    return folder


def reported(folder, tmp_path, samples, content):
    subjects = pd.DataFrame({"Tumor purity (%)": content}, samples.index.rename("sample"))
    subjects.to_csv(tmp_path / "subjects.tsv", sep="\t")
    arguments = (
        folder,
        write_cohort(tmp_path, samples, TRUTH)[0],
        "--subjects",
        tmp_path / "subjects.tsv",
    )
    cli("report", *arguments, "--out", tmp_path / "out")
    pages = [(tmp_path / f"out/{name}.html").read_text() for name in samples.index]
    return json.loads(cli("predict", *arguments, "--json").out)["results"], pages


def test_a_mixture_gets_no_call_and_its_report_names_both_classes(folder, tmp_path):
    blends = mixed(NEW[TRUTH == "B"], NEW[TRUTH == "A"], 20).rename("s{}".format)
    rules = RuleSet.load(folder)
    assert (rules.classify(NEW[:40], tumour_content=80)["call"] == TRUTH[:40]).mean() >= 0.9
    found = rules.classify(blends, tumour_content=80)
    assert all("mixed_sample" in codes(reasons) for reasons in found["reasons"])
    _, (page,) = reported(folder, tmp_path, blends[:1], "80")
    assert re.search("most like [^,]+, but markers of Breast cancer are present too", page)
    (result,) = engines.node_results(
        rules, [{"values": dict(blends.iloc[0]), "tumour_content": 80}]
    )
    assert result["reasons"] == [reason.model_dump() for reason in found["reasons"].iloc[0]]


def test_the_check_for_mixtures_does_not_pass_without_its_markers(plain):
    document = rule_file(plain)
    (markers,) = (
        m for m in document["checks"]["mixtures"] if (m["host"], m["other"]) == ("A", "B")
    )
    lacking = NEW[:1].assign(
        **dict.fromkeys(set(markers["limits"]) - {*rule_genes(document)}, np.nan)
    )
    whole, partial = predicted(document, pd.concat([NEW[:1].rename("whole-{}".format), lacking]))
    assert (whole["call"], whole["checks"]["mixed_sample"]) == ("A", "passed")
    assert (partial["call"], partial["checks"]["mixed_sample"]) == (None, "not checked")


def test_each_sample_of_a_batch_has_its_own_other_class(plain):
    blends = pd.concat(mixed(NEW[TRUTH.eq(other)], NEW[TRUTH == "A"], 1) for other in "BC")
    first, second = RuleSet.load(plain).classify(blends)["reasons"]
    assert "markers of B " in first[-1].message
    assert "markers of C " in second[-1].message


def test_a_declined_class_is_never_called_and_is_named(folder):
    found = RuleSet.load(folder).classify(NEW[TRUTH == "C"].assign(tumour_content=50))
    assert set(found["status"]) == {"indeterminate"}
    assert all(own[-1].code == "declined_class" for own in found["reasons"])
    assert "Normal liver" in found["reasons"].iloc[0][-1].message


def test_a_declined_class_may_have_a_label_that_is_otherwise_left_out():
    labels = LABELS.replace("C", "Unclassified")
    for options in ({}, {"classes": "A,B"}):
        assert len(trained(VALUES, labels, decline="unclassified", **options).classes) == 3


def test_refitting_keeps_what_was_chosen(folder):
    checks = trained(NEW, TRUTH, rules=folder).document["checks"]
    assert (checks["declined"], checks["min_tumour_content"]) == (["C"], 30)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"decline": "Z"}, "no sample has the class"),
        ({"decline": ["A", "B", "C"]}, "no class would be left"),
        ({"min_tumour_content": 0.3}, "in percent"),
        ({"min_tumour_content": 101}, "in percent"),
    ],
)
def test_a_wrong_option_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        trained(VALUES, LABELS, **options)


def test_the_tumour_content_is_printed_and_must_suffice(folder, tmp_path):
    results, pages = reported(folder, tmp_path, NEW[:3], ["30,0 %", "29", ""])
    assert [(r["status"], [x["code"] for x in r["reasons"]]) for r in results] == [
        ("called", []),
        ("rejected", ["low_tumour_content"]),
        ("indeterminate", ["tumour_content_needed"]),
    ]
    assert results[2]["checks"]["low_tumour_content"] == "not checked"
    assert "Tumour content <b><bdi>30%" in pages[0]


@pytest.mark.parametrize("typed", ["0.4", "20-30", "140", "high"])
def test_an_unclear_tumour_content_is_an_error(folder, tmp_path, typed):
    (tmp_path / "s.csv").write_text(f"sample,tumour_content\n{NEW.index[0]},{typed}\n")
    matrix = write_cohort(tmp_path, NEW[:1], TRUTH)[0]
    assert (
        "percent" in cli("predict", folder, matrix, "--subjects", tmp_path / "s.csv", expect=2).err
    )


def test_the_route_takes_the_tumour_content_from_the_subject(folder):
    samples = [
        {"id": f"s{n}", "values": dict(NEW.iloc[0]), "subject": {"tumour_content": n}}
        for n in (60, 10)
    ]
    found = (
        local_app(folder)
        .test_client()
        .post("/api/v1/models/model/classify", json={"samples": samples})
    )
    assert [result["status"] for result in found.json["results"]] == ["called", "rejected"]


@pytest.mark.parametrize(
    ("batch", "sign"),
    [
        (NEW[::2], None),
        (NEW[:9] + 0.9, None),
        (NEW[::2] + 0.9, "control genes have moved"),
        (NEW[:20], "calls are A"),
    ],
)
def test_a_run_that_has_gone_astray_gets_one_warning_and_no_other_result(
    plain, tmp_path, batch, sign
):
    whole, alone = (
        json.loads(cli("predict", plain, write_cohort(tmp_path, own, TRUTH)[0], "--json").out)
        for own in (batch, batch[:1])
    )
    about_run = [text for text in whole["warnings"] if text.startswith("About this run")]
    assert [sign in text for text in about_run] == [True] * bool(sign)
    of_run = [{"code": "unusual_run", "message": text} for text in about_run]
    first = alone["results"][0]
    assert whole["results"][0] == first | {"warnings": of_run + first["warnings"]}


def test_a_metastasis_is_not_called_as_its_host_organs_cancer():
    shared("cohorts/tcga_sites_normal")
    shares = mixtures("tcga_sites")
    assert shares["a metastasis, as cancer of the liver"] < 10 < 70 < shares["known"]
    assert shares["normal tissue"] < 15


def test_silent_genes_change_nothing_in_the_tissue_check():
    shared("cohorts/tcga_sites")
    values, labels = load("tcga_sites")
    gut = labels["label"].isin(["COAD", "STAD"])
    plain, padded = (
        trained(own[gut], labels["label"]).classify(own[~gut])["call"].notna().mean()
        for own in (values, with_silent_genes(values))
    )
    assert max(plain, padded) < 0.1
    assert np.isclose(plain, padded, atol=0.02)


@cache
def er_studies():
    """Each study's logged values of the genes that they all have, and its labels."""
    cohorts = {name: load(name) for name in ER_STUDIES if shared(f"cohorts/{name}")}
    genes = reduce(pd.Index.intersection, (values.columns for values, _ in cohorts.values()))
    return {name: (on_log_scale(x)[genes], y["label"]) for name, (x, y) in cohorts.items()}


@pytest.mark.parametrize("study", ER_STUDIES)
@pytest.mark.parametrize("logged", [True, False], ids=["logged", "unlogged"])
def test_a_small_panel_makes_few_wrong_calls_in_other_studies(study, logged):
    cohorts = er_studies()
    scaled = {name: values if logged else 2**values for name, (values, _) in cohorts.items()}
    rules = panel_of(scaled[study], cohorts[study][1], scaled[study].columns)
    for other in scaled.keys() - {study}:
        assert wrong(rules, scaled[other], cohorts[other][1]) <= 3


@pytest.mark.parametrize("study", ER_STUDIES)
def test_a_small_panel_notices_a_shift_or_a_scaling(study):
    shared(f"cohorts/{study}")
    shares = panel_shifted(study)
    # Within half a doubling, the errors are the panel's own.
    changed = [n for how, n in shares.items() if not re.search(r"known|by [+-]0(\.5)?:", how)]
    assert len(changed) == 12
    assert max(changed) <= 3
