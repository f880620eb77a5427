"""A sample is known by its file and its name together, and its report names no other."""

import base64
import gzip
import html
import io
import json
import re

import pandas as pd
import pytest

from tests.pages import pdf_pages
from tests.support import cli, local_app

PLATES = {"plate1.tsv": ["A01", "A02"], "plate2.tsv": ["A01", "A02", "A03"]}
OF_FIRST = "sample,patient_id\nA01,P-1\nA02,P-2\nA03,P-3\n"
OF_BOTH = (
    "plate,sample,patient_id\nplate1,A01,P-1\nplate1,A02,P-2\nplate1,A03,P-3\n"
    "plate2,A01,P-4\nplate2,A02,P-5\nplate2,A03,P-6\n"
)


@pytest.fixture
def inputs(unseen, tmp_path):
    def write(table, plates=PLATES):
        rows, paths = iter(unseen[0].index), []
        for name, wells in plates.items():
            values = unseen[0].loc[[next(rows) for _ in wells]].set_axis(wells)
            data = values.T.to_csv(sep="\t").encode()
            paths.append(path := tmp_path / name)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        (tmp_path / "whose.csv").write_text(table)
        return paths, tmp_path / "whose.csv"

    return write


@pytest.fixture
def report(model, inputs, tmp_path):
    """Returns each sample's patient, and what the command said."""

    def run(table, plates=PLATES, *options, expect=0):
        (files, whose), out = inputs(table, plates), tmp_path / "out"
        said = cli(
            "report", model, *files, "--subjects", whose, "--out", out, *options, expect=expect
        ).err
        entries = {} if expect else json.loads((out / "index.json").read_text())["reports"]
        return [entry["patient"] for entry in entries.values()], said

    return run


def form(files, whose):
    uploads = [(io.BytesIO(path.read_bytes()), path.name) for path in (*files, whose)]
    return {"file": uploads[:-1], "subjects": uploads[-1]}


@pytest.mark.parametrize("table", [OF_FIRST, "sample,patient_id\nA03,P-3\n"])
def test_a_row_that_could_be_either_plates_names_no_patient(report, table):
    patients, said = report(table)
    assert patients == [""] * 5
    assert said.count("Which file is each row for?") == 1


def test_one_table_serves_both_plates_and_a_row_with_no_sample_is_reported(report, tmp_path):
    patients, said = report(OF_BOTH, PLATES, "--pdf", "--hl7", "--fhir")
    assert patients == ["P-1", "P-2", "P-4", "P-5", "P-6"]
    index = html.unescape((tmp_path / "out/index.html").read_text())
    assert [text.count("no result for 'plate1/A03'") for text in (said, index)] == [1, 1]
    assert "subjects from whose.csv" in index
    texts = [path.read_text() for path in tmp_path.glob("out/plate2_A01.[hf]*")]
    texts.append(" ".join(pdf_pages(tmp_path / "out/plate2_A01.pdf")))
    assert len(texts) == 4
    for text in texts:
        assert "1 row with no sample." in text
        assert set(re.findall(r"\bP-\d\b|plate\d|(?:\b|_)A0\d\b", text)) <= {
            "P-4", "plate2", "A01", "_A01",
        }  # fmt: skip
    assert "subjects from whose.csv" in texts[-1]
    report("sample,patient_id\nS1,P-7\n", {"later.tsv": ["S1"]})
    assert "plate1/A03" in (tmp_path / "out/index.html").read_text()


def test_one_plate_takes_only_its_own_rows(report):
    assert report(OF_BOTH, {"plate2.tsv": ["A01", "A03"]})[0] == ["P-4", "P-6"]


@pytest.mark.parametrize(
    ("file", "typed", "matches"),
    [
        *(("b/Run.2.tsv.gz", typed, True) for typed in ("run.2", "Run.2.tsv", "Run.2.tsv.gz")),
        *(("b/Run.2.tsv", typed, True) for typed in ("b/Run.2", "b\\Run.2.tsv")),
        *(("b/Run.2.tsv", typed, False) for typed in ("Run", "c/Run.2", "Run.2.csv")),
        ("b/first.tsv", "first", False),
        ("b/first.tsv", "b/first", True),
    ],
)
def test_a_file_is_named_with_or_without_its_ending(report, file, typed, matches):
    plates = {"a/first.tsv": ["A01", "A02"], file: ["A01", "A03"]}
    patients, _ = report(f"File,sample,patient_id\n{typed},A03,P-3\n", plates)
    assert patients == ["", "", "", "P-3" if matches else ""]


@pytest.mark.parametrize(
    ("plates", "names"),
    [
        ({"a.tsv": ["S1"], "b.tsv": ["S2"]}, ["S1", "S2"]),
        ({"a.tsv": ["Tumour"], "b.tsv": ["Tumour"]}, ["a", "b"]),
        ({"a.tsv": ["S1", "S2"], "b.tsv": ["S1", "S2"]}, ["a/S1", "a/S2", "b/S1", "b/S2"]),
        ({"a.tsv": ["S1", "S1"]}, ["S1", "S1 (2)"]),
    ],
)
def test_names_that_are_beyond_doubt_need_no_file(report, plates, names):
    wanted = [f"P-{k}" for k in range(len(names))]
    rows = map(",".join, zip(names, wanted, strict=True))
    assert report("\n".join(["sample,patient_id", *rows]), plates)[0] == wanted


def test_rows_that_leave_their_file_open_are_refused(report):
    merged = OF_BOTH.replace("plate1,A03", ",A03")
    assert "line 4: the row names no file" in report(merged, expect=2)[1]
    assert "in a column 'file'" in report(OF_FIRST + "A01,P-4\n", expect=2)[1]


def test_a_patient_whose_row_has_no_sample_is_reported(report):
    said = report("sample,patient_id\nS1,P-1\n,P-2\nChecked today\n", {"a.tsv": ["S1"]})[1]
    assert "1 row with no sample, so this run has no result for 'line 3'" in said


def test_a_report_names_no_other_sample_or_column(report, model, unseen, tmp_path):
    report("sample,patient_id\nRoe,P-1\n", {"a.tsv": ["Roe", "Doe", "Doe", "Poe"]}, "--pdf")
    values = unseen[0][:3].set_axis(["S1", "S2", "S3"]).T.assign(S4="failed")
    values.to_csv(tmp_path / "b.tsv", sep="\t")
    arguments = "report", model, tmp_path / "b.tsv", "--out", tmp_path / "out", "--pdf"
    assert "'S4' holds text" in cli(*arguments).err
    cli(*arguments, "--value-column", "S2")
    for stem in ("Roe", "S1", "S2"):
        page, pdf = (tmp_path / f"out/{stem}.{ending}" for ending in ("html", "pdf"))
        for text in (page.read_text().partition("<main>")[2], " ".join(pdf_pages(pdf))):
            assert set(re.findall(r"\b(?:[RDP]oe|S\d)\b", text)) == {stem}
            assert "same name" not in text
    assert "not every column was read" in (tmp_path / "out/S1.html").read_text()
    assert "same name" in (tmp_path / "out/Doe.html").read_text()


@pytest.mark.parametrize(
    ("table", "wanted"), [(OF_FIRST, []), (OF_BOTH, ["P-1", "P-2", "P-4", "P-5", "P-6"])]
)
def test_the_service_matches_as_the_command_does(model, inputs, table, wanted):
    client, (files, whose) = local_app(model).test_client(), inputs(table)
    headers = {"Accept": "x-application/hl7-v2+er7"}
    found = client.post("/api/v1/models/tumours/report", data=form(files, whose), headers=headers)
    assert re.findall(r"PID\|1\|\|(P-\d)", found.text) == wanted
    answer = client.post("/api/v1/models/tumours/classify", data=form(files, whose)).json
    predicted = json.loads(cli("predict", model, *files, "--subjects", whose, "--json").out)
    assert [answer[key] for key in ("results", "warnings")] == [
        predicted[key] for key in ("results", "warnings")
    ]
    assert answer["read"][-1] == "whose.csv: the table of subjects."
    assert all("subjects_table" in str(result["warnings"]) for result in answer["results"])
    assert "plate1/A03" not in str(answer["results"])


def test_two_uploads_of_one_name_are_two_files(model, inputs):
    plates = {"a/plate.tsv": ["A01", "A02"], "b/plate.tsv": ["A01", "A03"]}
    for table in (OF_FIRST, "file,sample,patient_id\nplate,A03,P-3\n"):
        page = local_app(model).test_client().post("/", data=form(*inputs(table, plates))).text
        assert ("Which file" in page, "P-3" in page) == (True, False)


def test_downloads_name_the_table_and_keep_its_warnings(model, inputs):
    client = local_app(model).test_client()
    page = client.post("/", data=form(*inputs(OF_BOTH))).text
    assert page.count("plate1/A03") == 1
    encoded = re.search('values;charset=utf-8;base64,(.*?)"', page)[1]
    table = pd.read_csv(io.BytesIO(base64.b64decode(encoded)), sep="\t")
    assert list(table["subjects_table"]) == ["whose.csv"] * 5
    assert table["warnings"].str.contains("1 row with no sample").all()
    ticket = html.unescape(re.search('name="ticket" value="(.*?)"', page)[1])
    saved = client.post("/download", data={"ticket": ticket}).text
    assert "subjects from whose.csv" in saved
    assert "1 row with no sample" in saved


def test_the_page_of_one_sample_names_the_rows_without_one(model, inputs):
    data = form(*inputs(OF_FIRST, {"plate1.tsv": ["A01"]}))
    page = html.unescape(local_app(model).test_client().post("/", data=data).text)
    assert re.search("screen-only\">[^<]*no result for 'A02', 'A03'", page)
