"""A folder of reports never has one patient's result under another's name, or an old one."""

import re
from urllib.parse import unquote

import pytest

from generules.service.reports.folder import file_stems
from tests.pages import pdf_pages
from tests.support import cli, write_cohort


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


def test_a_sample_written_again_is_renewed_everywhere(report, tmp_path):
    report("one", 0, "--pdf", "--fhir")
    report("two", 3)
    assert "were replaced for 'one'" in report("one", 8).err
    assert listed(tmp_path / "out") == {"one": "C", "two": "B"}
    assert "is that of C" in pdf_pages(tmp_path / "out/one.pdf")[0]
    assert "is that of C" in (tmp_path / "out/one.fhir.json").read_text()


def test_samples_that_are_named_after_like_files_keep_their_reports(model, unseen, tmp_path):
    for folder, row in (("ivanov", 0), ("petrov", 1), ("ivanov", 2)):
        path = tmp_path / folder / "expr.tsv"
        path.parent.mkdir(exist_ok=True)
        unseen[0].iloc[row].rename("value").to_csv(path, sep="\t")
        said = cli("report", model, path, "--out", tmp_path / "out").err
        assert ("were replaced" in said) == (row == 2)
    assert "from ivanov/expr.tsv" in (tmp_path / "out/expr.html").read_text()
    assert "from petrov/expr.tsv" in (tmp_path / "out/expr-2.html").read_text()


def test_stems_are_safe_and_distinct_and_leave_the_files_of_others():
    names = ["../x", "X", "index", "NUL", "样本", "???", "notes", "known"]
    assert file_stems([(n, "") for n in names], {"notes": None, "k-2": ("known", "")}) == [
        "x", "X-2", "index-2", "NUL-2", "样本", "sample", "notes-2", "k-2",
    ]  # fmt: skip
