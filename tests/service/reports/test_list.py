"""Finding one's way in a list of results, in a folder and on the upload page."""

import io
import os
import re
import shutil

import pytest
from playwright.sync_api import expect

from benchmarks.running import serving
from tests.pages import assert_readable, opened
from tests.support import cli, local_app

NAMES = {"S10": "Lisa Nash", "S1": "Na Li", "S2": "Elina Berg", "S3": "Li Na", "S4": "Bo Li"}


@pytest.fixture(scope="module")
def inputs(unseen, tmp_path_factory):
    folder = tmp_path_factory.mktemp("list")
    unseen[0][:5].set_axis(list(NAMES)).T.to_csv(folder / "monday.tsv", sep="\t")
    unseen[0][8:].set_axis(["T1"]).T.to_csv(folder / "friday.tsv", sep="\t")
    rows = "".join(f"{sample},{name}\n" for sample, name in NAMES.items())
    (folder / "subjects.csv").write_text(f"sample,patient_name\n{rows}")
    return folder


@pytest.fixture(scope="module")
def index(model, inputs):
    out = "--out", inputs / "out"
    cli("report", model, inputs / "friday.tsv", *out)
    cli("report", model, inputs / "monday.tsv", "--subjects", inputs / "subjects.csv", *out)
    return inputs / "out/index.html"


@pytest.fixture(scope="module")
def address(model):
    with serving(model) as (address, _):
        yield address


def upload(page, file, subjects=()):
    page.set_input_files("#file", file)
    page.set_input_files("#subjects", subjects)
    page.get_by_role("button", name="Show the reports").click()
    expect(page.locator(".results")).to_be_visible()


def shown(page):
    return expect(page.locator(".samples tbody th:visible"))


def follow(page, way, sample):
    page.get_by_role("link", name=way, exact=True).click()
    expect(page.locator("h1:visible")).to_have_text(f"Sample {sample}")


def test_search_puts_exact_matches_first_and_a_run_can_be_chosen(browser, index):
    page = opened(browser, index)
    expect(page.locator("h1")).to_have_text("6 samples from friday.tsv and monday.tsv")
    assert_readable(page)
    for text, samples in (("Li Na", ["S3", "S1", "S10"]), ("s1", ["S1", "S10"])):
        page.get_by_label("Search").fill(text)
        shown(page).to_have_text(samples)
    page.get_by_label("Search").fill("C")
    expect(page.locator(".samples tbody th").first).to_have_text("T1")
    page.get_by_label("Search").fill("")
    page.select_option("#run", "1")
    shown(page).to_have_text(["T1"])


@pytest.mark.parametrize("where", ["folder", "upload"])
def test_next_follows_the_present_order_and_search(browser, inputs, index, address, where):
    page = browser.new_page()
    page.goto(index.as_uri() if where == "folder" else address)
    if where == "upload":
        upload(page, inputs / "monday.tsv", inputs / "subjects.csv")
    for _ in range(2):
        page.locator(".samples").get_by_role("button", name="Sample").click()
    page.get_by_label("Search").fill("li")
    shown(page).to_have_text(["S4", "S3", "S1", "S10"])
    follow(page, "S4", "S4")
    follow(page, "Next", "S3")
    page.reload()
    for way, sample in (("Next", "S1"), ("Next", "S10"), ("Previous", "S1")):
        follow(page, way, sample)
    page.get_by_role("link", name="All samples").click()
    shown(page).to_have_text(["S4", "S3", "S1", "S10"])


def test_next_goes_on_from_a_report_that_was_once_alone(browser, index):
    page = opened(browser, index)
    follow(page, "T1", "T1")
    follow(page, "Next", "S10")


def test_the_upload_page_lists_the_batches_that_the_tab_holds(browser, inputs, address):
    page = browser.new_page()
    page.goto(address)
    expect(page.locator("#held")).to_be_hidden()
    for file in ("monday.tsv", "friday.tsv"):
        upload(page, inputs / file)
        page.go_back()
    page.reload()
    links = page.locator("#held a")
    expect(links).to_contain_text(["T1 from friday.tsv", "5 samples from monday.tsv"])
    links.last.click()
    shown(page).to_have_count(5)
    assert page.title().startswith("5 samples from monday.tsv")


def test_files_with_the_same_fault_share_one_note(model, unseen):
    def file(k):
        text = unseen[0].iloc[k].rename("Tumour").to_csv(sep="\t") + "1-Mar\t5.0\n2-Sep\t6.0\n"
        return io.BytesIO(text.encode()), f"N{k}.tsv"

    page = local_app(model).test_client().post("/", data={"file": list(map(file, range(9)))}).text
    listed = page[page.index('class="list"') : page.index("<table")]
    assert listed.count("into dates") == 1
    assert "N0.tsv, N1.tsv and 7 more files: a spreadsheet" in listed


def test_the_chooser_says_which_version_is_newer(model, tmp_path):
    older = shutil.copytree(model, tmp_path / "older") / "rules.json"
    older.write_text(older.read_text().replace("Biopsy", "Resection"))
    os.utime(older, (1e9, 1e9))
    page = local_app(model, older.parent).test_client().get("/").text
    assert re.findall(r">tumours \(\w{8}, (\w+)\)</option>", page) == ["newer", "older"]
    assert "Saved on 2001-09-09 at 01:46 UTC" in page
