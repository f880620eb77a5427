"""The upload page and its results, in a browser."""

import html
import io
import re

import pandas as pd
import pytest
from playwright.sync_api import expect
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from benchmarks.running import serving
from tests.pages import assert_readable, pdf_pages
from tests.service.web.conftest import ODD_NAME
from tests.support import cli, local_app, program, synthetic

AS_BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}


@pytest.fixture(scope="module")
def address(model, odd_model):
    with serving(model, odd_model, GENERULES_TOKEN="secret") as (address, _):
        yield address


@pytest.fixture
def page(browser, address):
    with browser.new_context(http_credentials={"username": "", "password": "secret"}) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(f"{address}/?model=tumours")
        yield page
        assert errors == []


def upload(page, *files):
    page.set_input_files("#file", files)
    page.get_by_role("button", name="Show the reports").press("Enter")


def headline(page):
    return expect(page.locator(".headline:visible"))


def saved(page, name, role="button"):
    with page.expect_download() as download:
        page.get_by_role(role, name=name).last.click()
    return download.value


def test_the_chosen_model_stays_after_wrong_files_that_are_all_named(page, tmp_path):
    for wanted in ("To tell A, B and C apart.", "As trained", "Edited", "genes make the call"):
        assert wanted in page.inner_text("main")
    example = saved(page, "download an example", "link").path()
    page.select_option("#model", ODD_NAME)
    for name in ("<b>.txt", "other.txt"):
        (tmp_path / name).write_text("nonsense")
    upload(page, *sorted(tmp_path.glob("*.txt")))
    expect(page.get_by_role("alert")).to_contain_text("<b>.txt, other.txt: no table was found")
    assert_readable(page)
    upload(page, example)
    expect(page.locator(".list")).to_contain_text(f"model {ODD_NAME}")
    expect(page.locator(".list")).to_contain_text("2 called")
    page.get_by_role("link", name="Classify other samples").click()
    expect(page.locator("#model")).to_have_value(ODD_NAME)


def test_without_scripts_the_choice_stays_too(model, odd_model):
    form = {"model": ODD_NAME, "file": (io.BytesIO(b"nonsense"), "a.txt")}
    found = local_app(model, odd_model).test_client().post("/?model=tumours", data=form)
    assert found.status_code == 422
    assert '<option value="a/b &lt;i&gt;ü" selected>' in found.text


def test_results_survive_navigation_or_say_why_not(page, browser, unseen_file):
    upload(page, unseen_file)
    page.get_by_role("link", name="patient-1-008").press("Enter")
    headline(page).to_contain_text("is that of C")
    assert page.title().startswith("Sample patient-1-008")
    link = page.url
    for move in (page.go_back, page.go_back):
        move()
    expect(page.locator("#file")).to_be_visible()
    for move in (page.go_forward, page.go_forward, page.reload):
        move()
    headline(page).to_contain_text("is that of C")
    tab = page.context.new_page()
    tab.goto(link)
    headline(tab).to_contain_text("is that of C")
    stranger = browser.new_page(http_credentials={"username": "", "password": "secret"})
    stranger.goto(link)
    expect(stranger.get_by_role("alert")).to_contain_text("no longer here")


def test_searching_sorting_and_saving_one_report_alone(page, model, unseen_file, tmp_path):
    upload(page, unseen_file)
    names = page.locator(".samples tbody th:visible")
    for first in ("patient-1-000", "patient-1-008"):
        page.locator(".samples").get_by_role("button", name="Sample").press("Enter")
        expect(names.first).to_have_text(first)
    assert_readable(page)
    table = saved(page, "Download the table", "link").path().read_text("utf-8-sig")
    assert table == cli("predict", model, unseen_file).out
    page.get_by_label("Search").fill("1-004")
    expect(names).to_have_text(["patient-1-004"])
    names.get_by_role("link").click()
    assert_readable(page)
    shown = page.inner_text(".report:target .workings")
    alone, pdf = saved(page, "Save this report"), saved(page, "Save as PDF")
    assert pdf.suggested_filename == "matrix-patient-1-004.pdf"
    page.pdf(path=tmp_path / "printed.pdf")
    for text in (
        *pdf_pages(pdf.path()),
        *pdf_pages(tmp_path / "printed.pdf"),
        alone.path().read_text(),
    ):
        assert set(re.findall(r"patient-1-\d+", text)) == {"patient-1-004"}
    page.set_content(alone.path().read_text())
    assert page.inner_text(".workings") == shown


def test_a_question_has_choices_and_one_sample_opens_on_its_report(page, unseen, tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for sheet, row in (("first run", 0), ("second run", 8)):
            unseen[0].iloc[[row]].T.to_excel(book, sheet_name=sheet)
    upload(page, tmp_path / "two.xlsx")
    page.get_by_role("radio", name="second run").check()
    page.get_by_role("button", name="Show the reports").click()
    headline(page).to_contain_text("is that of C")


def test_a_file_over_the_limit_is_refused_with_the_remedy(page, tmp_path):
    with (tmp_path / "large.tsv").open("wb") as file:
        file.truncate(64_000_000 + 1)
    upload(page, tmp_path / "large.tsv")
    expect(page.get_by_role("alert")).to_contain_text("limit is 64 MB. Upload fewer samples")


@pytest.mark.parametrize(
    ("path", "token", "status", "remedy"),
    [
        ("/", "wrong", 401, "token as the password"),
        ("/?model=absent", "secret", 404, "choose one of the models"),
        ("/api/v1/models/absent/rules", "secret", 404, "choose one of the models"),
    ],
)
def test_a_browser_gets_a_page_with_the_remedy(model, monkeypatch, path, token, status, remedy):
    monkeypatch.setenv("GENERULES_TOKEN", "secret")
    found = local_app(model).test_client().get(path, headers=AS_BROWSER, auth=("", token))
    assert (found.status_code, found.mimetype) == (status, "text/html")
    assert remedy in found.text
    assert found.headers["Cache-Control"] == "no-store"


def test_a_download_is_refused_if_the_model_has_changed(model, odd_model):
    client = local_app(model, odd_model).test_client()
    ticket = html.unescape(re.search('name="ticket" value="(.*?)"', client.get("/example").text)[1])
    for name, given, wanted in ((ODD_NAME, ticket, "has changed"), ("tumours", "{", "not valid")):
        found = client.post("/download", data={"model": name, "ticket": given})
        assert (found.status_code, wanted in found.text) == (422, True)


def test_a_short_run_in_firefox(model, unseen_file, tmp_path):
    def shows(selector, text):
        WebDriverWait(firefox, 20, 0.05).until(
            lambda _: any(text in e.text for e in firefox.find_elements(By.CSS_SELECTOR, selector))
        )

    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("--headless")
    driver = webdriver.FirefoxService(program("geckodriver"))
    cli("review", model, "--out", tmp_path / "review.html")
    with serving(model) as (address, _), webdriver.Firefox(options, driver) as firefox:
        firefox.get(address)
        firefox.find_element(By.ID, "file").send_keys(str(unseen_file))
        firefox.find_element(By.TAG_NAME, "button").click()
        shows("h1", "9 samples")
        firefox.find_element(By.LINK_TEXT, "patient-1-008").click()
        for move in (firefox.back, firefox.back, firefox.forward, firefox.forward, firefox.refresh):
            move()
        shows(":target .headline", "is that of C")
        firefox.get((tmp_path / "review.html").as_uri())
        firefox.find_element(By.CSS_SELECTOR, "[data-class='1']").click()
        shows("#verdict", "Called B")


def test_one_batchs_patients_do_not_go_with_the_next(page, unseen_file, tmp_path):
    (tmp_path / "subjects.csv").write_text("sample,patient_id\npatient-1-000,P-77")
    page.set_input_files("#subjects", tmp_path / "subjects.csv")
    upload(page, unseen_file)
    expect(page.locator(".list")).to_contain_text("P-77")
    page.go_back()
    upload(page, unseen_file)
    expect(page.locator(".list")).to_be_visible()
    assert "P-77" not in page.content()


def test_a_table_does_not_outlive_its_refused_file(page, unseen_file, tmp_path):
    text = unseen_file.read_text()
    (tmp_path / "plate1.tsv").write_text(re.sub(r"(GENE5\t)[^\t]+", r"\1oops", text))
    for name, patient in (("first.csv", "P-77"), ("second.csv", "P-88")):
        (tmp_path / name).write_text(f"sample,patient_id\npatient-1-000,{patient}")
    for table in (None, "second.csv"):
        page.set_input_files("#subjects", tmp_path / "first.csv")
        upload(page, tmp_path / "plate1.tsv")
        expect(page.get_by_role("alert")).to_contain_text("oops")
        page.set_input_files("#file", unseen_file)
        expect(page.get_by_text("their table was removed")).to_be_visible()
        if table:
            page.set_input_files("#subjects", tmp_path / table)
        page.get_by_role("button", name="Show the reports").click()
        expect(page.locator(".list")).to_be_visible()
        assert "P-77" not in page.content()
        shown = page.inner_text(".list")
        assert ["P-88" in shown, "subjects from second.csv" in shown] == [bool(table)] * 2
        page.go_back()


def test_no_model_is_chosen_beforehand_and_each_links_to_its_review(page, address):
    page.goto(address)
    expect(page.locator("#model")).to_have_value("")
    assert re.search(
        r"apart\. Saved on \d{4}-\d\d-\d\d at \d\d:\d\d UTC, as", page.inner_text(".models")
    )
    page.get_by_role("link", name="Review its rules").first.click()
    page.get_by_role("button", name="B", exact=True).click()
    assert page.inner_text("#verdict") == "Called B"


def test_a_large_batch_is_a_small_page_that_keeps_the_readers_place(page, tmp_path):
    values = synthetic("ABC", per_class=66, seed=4)[0]
    values.T.to_csv(tmp_path / "many.tsv", sep="\t")
    rows = "".join(
        f"{name},Zoë Møller,1990-03-{k % 28 + 1:02}\n" for k, name in enumerate(values.index[:90])
    )
    (tmp_path / "subjects.csv").write_text(f"sample,patient_name,birth_date\n{rows}")
    page.set_input_files("#subjects", tmp_path / "subjects.csv")
    upload(page, tmp_path / "many.tsv")
    page.get_by_label("Search").fill("zoe moller 1990-03")
    expect(page.locator(".list [role=status]")).to_have_text("90 of 198 shown")
    assert len(page.content()) < 1_000_000
    table = saved(page, "Download the table", "link")
    assert re.fullmatch(r"results-many-tumours-[\d-]{10}.tsv", table.suggested_filename)
    assert pd.read_csv(table.path(), sep="\t")["patient_name"][0] == "Zoë Møller"
    last = page.locator(".samples tbody a:visible").last
    last.scroll_into_view_if_needed()
    name, place = last.inner_text(), page.evaluate("scrollY")
    last.click()
    expect(page.locator(".report:target h1")).to_have_text(f"Sample {name}")
    page.get_by_role("link", name="Previous").click()
    headline(page).to_contain_text("is that of")
    page.get_by_role("link", name="All samples").click()
    page.wait_for_function(f"() => scrollY === {place}")
    page.reload()
    expect(page.locator(".list [role=status]")).to_have_text("90 of 198 shown")


def test_a_full_tab_forgets_old_batches_first_or_says_that_it_cannot_keep_one(page, unseen_file):
    fill = """(key) => { sessionStorage[key] = JSON.stringify("x".repeat(200_000));
      for (let n = 2 ** 22, k = 0; n >= 1; k++) {
        try { sessionStorage[k] = "x".repeat(n); } catch { n /= 2; } } }"""
    page.evaluate("sessionStorage.batches = JSON.stringify(['old'])")
    page.evaluate(fill, "old")
    upload(page, unseen_file)
    expect(page.locator(".list")).to_be_visible()
    page.reload()
    expect(page.locator(".list")).to_be_visible()
    page.get_by_role("link", name="Classify other samples").click()
    page.evaluate("sessionStorage.clear()")
    page.evaluate(fill, "another program's")
    upload(page, unseen_file)
    expect(page.locator(".results > .warning")).to_contain_text("a reload would lose them")


def test_a_failed_save_stays_on_the_report(page, unseen_file):
    upload(page, unseen_file)
    page.get_by_role("link", name="patient-1-008").click()
    page.route("**/download", lambda route: route.abort())
    page.get_by_role("button", name="Save this report").click()
    expect(page.locator(".report:target [role=alert]")).to_contain_text("was not saved")
    headline(page).to_contain_text("is that of C")


def test_remedies_name_the_forms_fields_the_limit_and_the_right_model(
    model, odd_model, unseen_file
):
    def posted(name, *files):
        form = {
            "model": name,
            "file": [(io.BytesIO(data), f"{k}.tsv") for k, data in enumerate(files)],
        }
        return html.unescape(local_app(model, odd_model).test_client().post("/", data=form).text)

    assert "meant for the model 'tumours'" in posted(ODD_NAME, unseen_file.read_bytes())
    many = posted("tumours", synthetic(per_class=101)[0].to_csv(sep="\t").encode())
    assert "the limit is 200" in many
    assert "The limit is 64 MB" not in many
    assert "limit of 2,000 files" in posted("tumours", *[b""] * 2100)
    with pd.ExcelWriter(book := io.BytesIO()) as sheets:
        for sheet in ("first", "second"):
            synthetic(per_class=1)[0].T.to_excel(sheets, sheet_name=sheet)
    question = posted("tumours", book.getvalue())
    assert "Choose with “Sheet of a workbook”" in question
    assert "--sheet" not in question
