"""A folder of reports never has one patient's result under another's name, or an old one."""

import json
import re
import shutil
import subprocess
from urllib.parse import unquote

import pandas as pd
import pytest

from benchmarks.running import GENERULES
from tests.pages import pdf_pages
from tests.support import ROOT, cli, synthetic, write_cohort


@pytest.fixture
def report(model, unseen, tmp_path):
    def write(name, row, *options):
        matrix = write_cohort(tmp_path, unseen[0].iloc[[row]].set_axis([name]), unseen[1])[0]
        return cli("report", model, matrix, "--out", tmp_path / "out", *options)

    return write


def listed(folder):
    """Each sample in the index, with its result there and the heading and result of its page."""
    rows = re.findall(
        r'href="(.*?)">(.*?)</a></th>\s*<td><b>(.)', (folder / "index.html").read_text()
    )
    pages = [(folder / unquote(link)).read_text() for link, _, _ in rows]
    for (_, name, call), page in zip(rows, pages, strict=True):
        assert f"<h1>Sample {name}</h1>" in page
        assert f"is that of {call}" in page
        assert 'href="index.html"' in page
    return {name: call for _, name, call in rows}


@pytest.mark.parametrize("names", [("Иванов", "Петров"), ("a/b", "a?b"), ("Ab", "aB"), ("+", "!")])
def test_a_later_batch_keeps_the_reports_of_other_samples(report, tmp_path, names):
    report(names[0], 0)
    report(names[1], 8)
    assert listed(tmp_path / "out") == {names[0]: "A", names[1]: "C"}


def subjects(folder, *rows):
    (folder / "subjects.csv").write_text("\n".join(["sample,patient_id,patient_name", *rows]))
    return "--subjects", folder / "subjects.csv"


def entries(folder):
    return json.loads((folder / "index.json").read_text())["reports"]


def test_a_sample_written_again_is_renewed_everywhere(report, tmp_path):
    report("one", 0, "--pdf", "--fhir")
    report("one", 0, *subjects(tmp_path, "one,P-7,"))
    assert list(entries(tmp_path / "out")) == ["one"]
    assert "P-7" in pdf_pages(tmp_path / "out/one.pdf")[0]
    assert "P-7" in (tmp_path / "out/one.fhir.json").read_text()


def test_other_values_patients_and_models_under_one_name_are_all_kept(report, model, tmp_path):
    report("S1", 0, *subjects(tmp_path, "S1,P-1,"))
    first = (tmp_path / "out/S1.html").read_text()
    assert "the new ones are named 'S1-2'" in report("S1", 8).err
    report("S1", 0, *subjects(tmp_path, "S1,P-2,"))
    report("S1", 0)
    (tmp_path / "other.json").write_text((model / "rules.json").read_text().replace("Biopsy", "b"))
    cli("report", tmp_path / "other.json", tmp_path / "matrix.tsv", "--out", tmp_path / "out")
    kept = [(own["result"], own["patient"]) for own in entries(tmp_path / "out").values()]
    assert kept == [("A", "P-1"), ("C", ""), ("A", "P-2"), ("A", ""), ("A", "")]
    assert first.partition("<header>")[2] in (tmp_path / "out/S1.html").read_text()


def test_samples_that_are_named_after_like_files_keep_their_reports(model, unseen, tmp_path):
    for folder, row in (("ivanov", 0), ("petrov", 1)):
        path = tmp_path / folder / "expr.tsv"
        path.parent.mkdir()
        unseen[0].iloc[row].rename("value").to_csv(path, sep="\t")
        cli("report", model, path, "--out", tmp_path / "out")
    assert "from ivanov/expr.tsv" in (tmp_path / "out/expr.html").read_text()
    assert "from petrov/expr.tsv" in (tmp_path / "out/expr-2.html").read_text()


def test_stems_are_safe_and_distinct_and_leave_the_files_of_others(model, unseen, tmp_path):
    names = ["../x", "X", "index", "NUL", "样本", "???", "notes"]
    (tmp_path / "notes.html").write_text("mine")
    matrix = write_cohort(tmp_path, unseen[0][:7].set_axis(names), unseen[1])[0]
    cli("report", model, matrix, "--out", tmp_path)
    assert list(entries(tmp_path)) == ["x", "X-2", "index-2", "NUL-2", "样本", "sample", "notes-2"]
    assert (tmp_path / "notes.html").read_text() == "mine"


def test_two_runs_at_once_lose_nothing_and_clear_what_a_killed_one_left(model, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "unfinished-0123.tmp").write_text("a patient's report")
    runs = []
    for seed in (1, 2):
        values, labels = synthetic("ABC", per_class=10, seed=seed)
        matrix = write_cohort(
            tmp_path / str(seed), values.set_axis([f"S{k}" for k in range(30)]), labels
        )[0]
        runs.append(subprocess.Popen([GENERULES, "report", model, matrix, "--out", out]))
    assert [run.wait() for run in runs] == [0, 0]
    assert len(entries(out)) == (out / "index.html").read_text().count('<th scope="row"><a') == 60
    assert len(list(out.iterdir())) == 62


def test_a_folder_of_format_version_2_keeps_its_reports(report, tmp_path):
    shutil.copytree(ROOT / "tests/released/reports-format2", tmp_path / "out")
    report("patient-7-000", 0)
    found = entries(tmp_path / "out")
    assert list(found) == ["patient-7-000", "patient-7-001", "patient-7-000-2"]
    assert found["patient-7-000"]["patient"] == "P-1"


def test_an_id_with_two_identities_is_not_filed_until_it_is_settled(model, unseen_file, tmp_path):
    def filed(*rows):
        cli(
            "report",
            model,
            unseen_file,
            "--out",
            tmp_path,
            "--hl7",
            "--fhir",
            *subjects(tmp_path, *rows),
        )
        return {path.name for path in tmp_path.glob("patient-1-00[012].[hf][lh]*")}

    assert filed("patient-1-000,P-1,Ann", "patient-1-001,P-1,Bo") == {
        "patient-1-002.hl7", "patient-1-002.fhir.json",
    }  # fmt: skip
    assert len(filed("patient-1-000,P-1,Ann", "patient-1-001,P-2,Bo")) == 6
    assert len(entries(tmp_path)) == 9


def test_an_id_with_two_identities_in_two_runs_is_a_conflict(report, tmp_path):
    out, both = tmp_path / "out", ("--hl7", "--fhir")
    report("one", 0, *both, *subjects(tmp_path, "one,P-1,Ann"))
    sent = (out / "one.hl7").read_bytes()
    for _ in range(2):  # Asking again does not settle it.
        said = report("two", 8, *both, *subjects(tmp_path, "two,P-1,Bob")).err
        assert "written earlier for that id: 'one.fhir.json', 'one.hl7'." in said
        assert [path.name for path in out.glob("two*")] == ["two.html"]
    assert not re.search("P-1|Ann|Bob", said)
    page = (out / "two.html").read_text()
    assert ("another name, birth date or sex" in page, "Ann" in page) == (True, False)
    assert "written earlier" not in report("other", 4, *subjects(tmp_path, "other,P-9,Cy")).err
    assert "one.hl7" in (out / "index.html").read_text()
    assert (out / "one.hl7").read_bytes() == sent

    report("two", 8, *both, *subjects(tmp_path, "two,P-2,Bob"))
    report("three", 1, *both, *subjects(tmp_path, "three,P-1,"))
    assert sorted(path.stem for path in out.glob("*.hl7")) == ["one", "three", "two"]
    assert "one.hl7" not in (out / "index.html").read_text()


def test_a_conflict_ends_when_the_wrong_report_is_moved_out(report, tmp_path):
    report("one", 0, "--hl7", *subjects(tmp_path, "one,P-1,Ann"))
    right = "two", 8, "--hl7", *subjects(tmp_path, "two,P-1,Bob")
    report(*right)
    for path in list(tmp_path.glob("out/one.*")):
        path.rename(tmp_path / path.name)
    assert "Warning" not in report(*right).err
    assert "PID|1||P-1||Bob" in (tmp_path / "out/two.hl7").read_text()


@pytest.mark.parametrize("system", ["urn:oid:1.2.3", "https://a.example/x|y\\,$%20"])
@pytest.mark.parametrize("again", [(), ("--fhir",)])
def test_a_transaction_written_again_stays_one(report, tmp_path, system, again):
    def filed(*options):
        report("one", 0, *subjects(tmp_path, "one,P|1,"), *options)
        bundle = json.loads((tmp_path / "out/one.fhir.json").read_text())
        return bundle["type"], bundle["entry"][-1]["resource"]["subject"]

    first = filed("--patient-system", system)
    assert first[0] == "transaction"
    assert filed(*again) == first


def test_a_folder_of_format_version_3_opens_whole(tmp_path):
    released = ROOT / "tests/released"
    out = shutil.copytree(released / "reports-format3", tmp_path / "out")
    before, saved = entries(out), {path.name: path.read_bytes() for path in out.glob("patient*")}
    values = pd.read_csv(released / "format3-counts/samples.tsv", sep="\t", index_col=0)

    def write(sample, details):
        values[[sample]].to_csv(tmp_path / "run.tsv", sep="\t")
        heading = "sample,patient_id,birth_date,specimen_id,order_id"
        (tmp_path / "s.csv").write_text(f"{heading}\n{sample},{details}")
        options = "--subjects", tmp_path / "s.csv", "--hl7", "--out", out
        return cli("report", released / "format3-counts", tmp_path / "run.tsv", *options).err

    said = write("patient-7-001", "P-2,1980-01-01,S-9,O-9")
    assert "that id: 'patient-7-002.fhir.json', 'patient-7-002.hl7'." in said
    assert not (out / "patient-7-001.hl7").exists()
    assert all((out / name).read_bytes() == data for name, data in saved.items())
    for stem, entry in before.items():
        assert entry.pop("subject").items() <= entries(out)[stem]["subject"].items()
        assert entry.items() <= entries(out)[stem].items()
    assert all(f'href="{stem}.html"' in (out / "index.html").read_text() for stem in before)

    write("patient-7-000", "P-1,1960-02-03,S-1,O-1")
    assert list(entries(out)) == [*before, "patient-7-001"]
    name = "patient-7-000.fhir.json"
    assert (out / name).read_bytes() != saved[name]
    old, new = json.loads(saved[name]), json.loads((out / name).read_text())
    assert new["type"] == "transaction"
    assert new["entry"][-1]["resource"]["subject"] == old["entry"][-1]["resource"]["subject"]
