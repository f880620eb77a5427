""" "Try the rules" gives what `predict` gives for the same values."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from generules.learn import train
from generules.rules.text.wording import chance
from tests.pages import opened
from tests.support import (
    TRANSFORMS,
    as_measured,
    cli,
    predicted,
    saved,
    small_document,
    small_sample,
    synthetic,
)


def paste(page, text):
    """In one step, as a clipboard does. Playwright's `fill` enters a line at a time."""
    enter = "(box, text) => { box.value = text; box.dispatchEvent(new Event('input')); }"
    page.locator("#paste").evaluate(enter, text)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_a_pasted_list_gets_the_results_of_predict(browser, transform, tmp_path):
    values, labels = synthetic(shift=1.5)
    values, options = as_measured(values, transform)
    train(values, labels, no_validate=True, **options).save(tmp_path)
    samples = synthetic(per_class=4, seed=3, shift=1.5)[0]
    samples.iloc[0] = samples.iloc[[0, -1]].mean()
    samples.iloc[1] = samples.iloc[1].to_numpy()[::-1]
    samples.iloc[2, 0] = samples.iloc[3, :100] = np.nan
    table = as_measured(samples, transform)[0].rename(columns=str.lower)
    if transform == "log2-cpm":  # The others are whole profiles, with a counter's total.
        table = table.assign(library_size=table.sum(axis=1)[::2], __no_feature=10**5)
    table.T.to_csv(tmp_path / "samples.csv")
    wanted = json.loads(cli("predict", tmp_path, tmp_path / "samples.csv", "--json").out)["results"]
    assert {"called", "rejected"} <= {result["status"] for result in wanted}

    cli("review", tmp_path, "--out", tmp_path / "review.html")
    page = opened(browser, tmp_path / "review.html")
    for result in wanted:
        paste(page, table.loc[result["sample"]].dropna().to_csv(sep="\t"))
        why = ", ".join(reason["code"].replace("_", " ") for reason in result["reasons"])
        call, verdict = result["call"], page.inner_text("#verdict")
        assert verdict == (f"Called {call}" if call else f"No call ({result['status']}): {why}")
        cautions = page.inner_text("#cautions")
        assert "matched by another spelling" in cautions
        if call:
            for name, share in result["probabilities"].items():
                shown = f"{name} {chance(share, result['probability'])}"
                assert shown in page.inner_text("#shares")


def test_pasted_values_as_people_have_them(browser):
    page, sample = trial_of(browser, small_document()), small_sample(ESR1=9.5)
    down = sample.T.rename_axis("gene")
    for text in (
        down.to_csv(sep="\t", header=False),
        "\r\n" + down.to_csv(sep=";", decimal=",", lineterminator="\r\n"),
        down.to_csv(),
        down.to_string(header=False, index_names=False),
    ):
        paste(page, text)
        assert page.get_by_label("Value of ESR1").input_value() == "9.5"
        assert page.inner_text("#verdict") == "Called pos"
    assert page.inner_text("#totals") == "First line: pos 3.75 · neg 0.25."
    for text in (
        pd.concat([down, down + 1]).to_csv(),
        sample.to_csv(),
        down.assign(total_reads=5).to_csv(sep="\t"),
        "<Header>\nESR1,9",
    ):
        paste(page, text)
        assert re.match("Not read.*use generules predict", page.inner_text("#verdict"))
    for corner in ("Hugo_Symbol", "#gene"):
        paste(page, down.set_axis([20240117], axis=1).rename_axis(corner).to_csv())
        assert page.inner_text("#source").startswith("Pasted: 7 of")
    page.get_by_label("Value of ESR1").fill("1,200")
    assert page.inner_text("#verdict").startswith("Not read. “1,200” is not a plain number")
    page.get_by_label("Value of ESR1").fill("1200")
    assert page.inner_text("#verdict") == "No call (rejected): out of range"


def trial_of(browser, document):
    folder = saved(document)
    cli("review", folder, "--out", folder / "review.html")
    return opened(browser, folder / "review.html")


def test_the_sheets_names_are_read_and_one_that_fits_two_genes_is_not(browser):
    document = small_document()
    document["genes"][0]["name"] = document["genes"][1]["name"] = "CDK6"
    page = trial_of(browser, document)
    paste(page, "CDK6 [ESR1] 10\nCDK6 [GATA3]\t8\nFOXC1 2\nFOXC1 4")
    boxes = page.locator(".boxes [type=text]")
    assert [box.input_value() for box in boxes.all()[:3]] == ["10", "8", "3"]
    assert "combined by their mean: FOXC1." in page.inner_text("#cautions")
    paste(page, "CDK6 10\nFOXC1 3")
    assert [box.input_value() for box in boxes.all()[:3]] == ["", "", "3"]
    assert "More than one reading fits ESR1, GATA3" in page.inner_text("#cautions")
    assert "6 of the model's 7 genes are absent" in page.inner_text("#cautions")


def test_a_typed_library_size_outlasts_a_paste_and_a_pasted_one_does_not(browser):
    counts = {"transform": "log2-cpm", "profile_genes": 8}
    page = trial_of(browser, small_document() | {"input": counts})
    listed = (2 ** small_sample().iloc[0] - 1).to_csv(sep="\t", header=False)
    paste(page, listed + "library_size\t1000000")
    assert page.inner_text("#verdict") == "Called pos"
    for rest in "", "OTHER\t970000.5":  # Neither is a whole profile of whole counts.
        paste(page, listed + rest)
        assert page.inner_text("#verdict") == "No call (rejected): library size needed"
    page.fill("#size", "1e6")
    paste(page, listed)
    assert page.inner_text("#verdict") == "Called pos"
    assert "the library size that was typed" in page.inner_text("#source")
    paste(page, "gene\tTPM\n" + listed)
    assert page.inner_text("#verdict").startswith("Not read. The heading says TPM")


@pytest.mark.parametrize("primary", ["fuzzy", "trunk"])
def test_the_models_warnings_and_a_dispute_are_shown_as_predict_gives_them(browser, primary):
    document = small_document()
    document["decision"] |= {"primary": primary, "min_probability": 0.6}
    sample = small_sample(ESR1=7)
    (result,) = predicted(document, sample)
    assert [warning["code"] for warning in result["warnings"]] == ["edited_rules", "disputed_call"]
    paste(page := trial_of(browser, document), sample.T.to_csv())
    shown = page.locator("#cautions p").all_inner_texts()
    assert shown == [warning["message"] for warning in result["warnings"]]
