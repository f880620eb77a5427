import io
import re
from datetime import datetime
from html import unescape

import openpyxl
import pandas as pd
import pytest

from tests.pages import assert_readable, opened, pdf_pages
from tests.support import cli, local_app, model_and_file, small_document, small_sample, write_cohort


def reported(table, samples, expect):
    values = pd.concat([small_sample()] * len(samples)).set_axis(samples)
    folder, file = model_and_file(small_document(), values)
    (folder / "whose").write_bytes(table.encode() if isinstance(table, str) else table)
    options = "--subjects", folder / "whose", "--out", folder / "out"
    return folder / "out", cli("report", folder, file, *options, expect=expect).err


def read(table, samples=("S1",)):
    """What each sample's report says of its subject, and what the command said."""
    out, said = reported(table, samples, 0)
    pages = [path.read_text() for path in out.glob("*.html") if path.name != "index.html"]
    by_title = {unescape(re.search("<h1>Sample (.*?)</h1>", page)[1]): page for page in pages}
    entries = "<span>([A-Z][a-z ]+) <b><bdi>(.*?)</bdi>"
    return [dict(re.findall(entries, by_title[sample])) for sample in samples], said


def refusal(table):
    return reported(table, ["S1"], 2)[1]


@pytest.mark.parametrize(
    ("typed", "wanted"),
    [
        *(
            (typed, "2024-03-09")
            for typed in ("2024-03-09", "2024/3/9", "20240309", "9 March 2024", "Mar 9th, 2024",
                          "09-MAR-24", "9Mar2024", "2024-03-09 00:00:00", "2024.03.09")
        ),
        *((typed, "2024-03-25") for typed in ("25/03/2024", "3/25/24", "25.3.2024", "03-25-2024")),
        ("3/3/2024", "2024-03-03"),
        ("25/03/2024 2:30 pm", "2024-03-25T14:30:00"),
        *(
            (typed, "2024-03-09T14:30:00+01:00")
            for typed in ("2024-03-09T14:30+01:00", "2024-03-09 14:30 UTC+1",
                          "Sat Mar 09 2024 14:30:00 GMT+0100")
        ),
    ],
)  # fmt: skip
def test_dates_as_people_type_them(typed, wanted):
    assert read(f"sample;collected\nS1;{typed}")[0] == [{"Collected": wanted.replace("T", " ")}]


@pytest.mark.parametrize(
    ("column", "typed", "message"),
    [
        *(("collected", t, "which is the day") for t in ("03/09/2024", "9.3.2024", "24-03-19")),
        *(
            ("collected", typed, "not a whole date")
            for typed in (
                "March 2024",
                "2024",
                "45360",
                "2024-25-03",
                "31/02/2024",
                "9 March",
                "Monday",
            )
        ),
        ("collected", "2999-01-01", "future"),
        ("birth_date", "25/03/24", "century"),
        ("sex", "2.0", "'female'"),
        ("patient_id", "1.23457E+11", "spreadsheet"),
    ],
)
def test_a_doubtful_entry_gets_a_question_that_does_not_quote_it(column, typed, message):
    said = refusal(f"sample;{column}\nS1;{typed}").partition(f"{column} of the sample 'S1': ")[2]
    assert message in said
    assert typed not in said.partition("Write it as")[0]


def test_a_column_settles_its_own_order():
    for other, wanted in {"25/03/1960": "1961-04-03", "03/25/60": "1961-03-04"}.items():
        assert read(f"sample,DOB\nS1,03/04/61\nS2,{other}")[0][0]["Born"] == wanted
    assert "which is the day" in refusal("sample,DOB\nS1,03/04/1961\nS2,25/03/1960\nS3,03/25/1960")


def test_a_list_as_people_save_it():
    wanted = [{"Patient": "Na (007)", "Sex": "female", "Collected": "2024-03-09"}]
    text = "Run 7\n\nPatient ID;Sample;Patient name;Gender;Collection date;Order ID\n"
    text += "007; s1 ;Na;F;9 Mar 2024;NA\n"
    found, said = read(text)
    assert found == wanted
    assert "not used" not in said
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["sample", "patient_id", "patient_name", "sex", "collected"])
    book.active.append(["S1", "007", "Na", "female", datetime(2024, 3, 9)])
    book.save(data)
    assert read(data.getvalue())[0] == wanted


def test_rows_go_by_name_and_never_by_guess():
    text = "sample,patient_id\nS.1,P1\nS2,P2\nS2,P2\nS3,P3\nS4,P4\n"
    found, said = read(text, ["S3", "S-1", "S2", "S4", "S4 (2)"])
    assert [subject.get("Patient") for subject in found] == ["P3", None, "P2", None, None]
    assert "Two samples are named 'S4'" in said
    assert "'S2' disagree on 'patient_id'" in refusal(text + "S2,P9")
    assert "'S1' disagree on 'patient_id'" in refusal("sample,patient_id\nS1,P1\ns1,P2")
    assert read("sample,patient_id\nS1,P1\ns1,P2", ["s1", "S1"])[0][0]["Patient"] == "P2"
    for rest in ("\nS1,Family, Given,O1", "\nS1,Family, Given,", ",\nS1,Family, Given,O1"):
        assert "more cells than the header" in refusal("sample,patient_name,order_id" + rest)


@pytest.mark.parametrize(
    ("style", "shown"),
    [("General", "123"), ("00", "123"), ("000000", "000123"), ('"P"00\\-000', "P00-123")],
)
def test_an_id_is_read_as_its_workbook_shows_it(style, shown):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["sample", None, "MRN"])
    book.active.append(["S1", None, 123])
    book.active["C2"].number_format = style
    book.save(data)
    assert read(data.getvalue())[0][0]["Patient"] == shown


@pytest.mark.parametrize("kind", ["application/fhir+json", "x-application/hl7-v2+er7"])
def test_doubts_about_a_patient_reach_the_ehr(model, unseen, kind):
    subjects = [{"patient_id": "P2"}, None]
    values = unseen[0].iloc[0].to_dict()
    body = [{"id": f"S{k}", "values": values, "subject": own} for k, own in enumerate(subjects)]
    client = local_app(model).test_client()
    text = client.post(
        "/api/v1/models/tumours/report", json={"samples": body}, headers={"Accept": kind}
    ).text
    assert text.count("No patient is named") == 1


@pytest.fixture
def batch(unseen, tmp_path):
    matrix = write_cohort(tmp_path, unseen[0][:2].set_axis(["S1", "S2"]), unseen[1])[0]
    whose = tmp_path / "whose.tsv"
    whose.write_text(
        "sample\tpatient_id\tpatient_name\tspecimen_id\tcollected\torder_id\n"
        "S1\tMRN-71\t<i>Family</i>, Given\tSP-72\t2024-03-09\tORD-73\n"
    )
    return matrix, whose


def test_every_page_says_whose_it_is(model, batch, tmp_path, browser):
    done = cli("report", model, batch[0], "--subjects", batch[1], "--out", tmp_path, "--pdf")
    assert "'S2': No patient is named" in done.err
    assert "MRN-71" not in done.err + done.out
    pages = pdf_pages(tmp_path / "S1.pdf")
    assert len(pages) > 1
    for text in ("<i>Family</i>, Given (MRN-71)", "SP-72", "2024-03-09", "ORD-73"):
        assert all(text in page for page in pages)
    assert "No patient is named" in (tmp_path / "S2.html").read_text()
    for name in ("S1.html", "index.html"):
        page = opened(browser, tmp_path / name)
        assert "<i>Family</i>" in page.inner_text("main")
        assert "MRN" not in page.title()
        assert_readable(page)


def test_another_patients_namesake_keeps_the_earlier_report(model, batch, unseen, tmp_path):
    arguments = "report", model, batch[0], "--subjects", batch[1], "--out", tmp_path / "out"
    cli(*arguments)
    write_cohort(tmp_path, unseen[0][5:6].set_axis(["S1"]), unseen[1])
    batch[1].write_text("sample,patient_id\nS1,MRN-99\n")
    cli(*arguments)
    assert "MRN-71" in (tmp_path / "out/S1.html").read_text()
    assert "MRN-99" in (tmp_path / "out/S1-2.html").read_text()


def test_an_upload_and_its_download_keep_the_patient_out_of_the_logs(model, batch, tmp_path):
    client = local_app(model, audit_log=tmp_path / "log").test_client()
    files = {
        key: (own.open("rb"), own.name)
        for key, own in zip(("file", "subjects"), batch, strict=True)
    }
    page = client.post("/", data=files).text
    ticket = unescape(re.search('name="ticket" value="(.*?)"', page)[1])
    saved = client.post("/download", data={"ticket": ticket})
    assert "MRN-71" in saved.text
    elsewhere = [*re.findall('href="(.*?)"', page), str(saved.headers), client.get("/metrics").text]
    assert "MRN-71" not in "".join([*elsewhere, (tmp_path / "log").read_text()])
