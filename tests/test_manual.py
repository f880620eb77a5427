"""The manual's commands and examples run as written, from the demo's files."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

from tests.support import ROOT, cli, program, require, rule_file

EXAMPLE = re.compile(r"```(sh|python|js|r)\n(.*?)```", re.DOTALL)
PAGES = sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md") if EXAMPLE.search(p.read_text()))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "demo-output"
    return folder, cli("demo", "--no-serve", "--out", folder).out


def test_the_demo_trains_and_reports_on_the_other_samples(demo):
    folder, printed = demo
    assert "63 samples" in printed
    assert len(list(folder.glob("reports/TEST-*.html"))) == 25


@pytest.fixture(scope="module")
def small_demo(demo, tmp_path_factory):
    """The demo's files with only its model's genes and a few more, on which training is quicker."""
    folder = tmp_path_factory.mktemp("small") / "demo-output"
    shutil.copytree(demo[0], folder, ignore=shutil.ignore_patterns("reports"))
    used = {gene["id"] for gene in rule_file(folder / "srbct")["genes"]}
    for path in (folder / "train.tsv", folder / "test.tsv"):
        lines = enumerate(path.read_text().splitlines(keepends=True))
        path.write_text("".join(s for k, s in lines if k < 100 or s.partition("\t")[0] in used))
    return folder


def run_shell(code):
    """The product's commands run in this process, which saves each some seconds of imports."""
    lines = code.replace("\\\n", " ").splitlines()
    for ours, group in groupby(lines, lambda line: line.startswith("generules ")):
        if ours:
            for line in group:
                cli(*shlex.split(line)[1:])
        else:
            subprocess.run(["bash", "-ec", "\n".join(group)], check=True)


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::ResourceWarning")
def test_the_examples_run(page, small_demo, tmp_path, monkeypatch):
    shutil.copytree(small_demo, tmp_path / "demo-output")
    monkeypatch.chdir(tmp_path)
    for language, code in EXAMPLE.findall((ROOT / page).read_text()):
        if language == "python":
            exec(code, {})
        elif language == "js":
            Path("example.mjs").write_text(code)
            subprocess.run([program("node"), "example.mjs"], check=True)
        elif language == "r":
            Path("example.R").write_text(code)
            environment = os.environ | {"RETICULATE_PYTHON": sys.executable}
            loading = subprocess.run([program("Rscript"), "-e", "library(reticulate)"], check=False)
            require(loading.returncode == 0, "R's package reticulate")
            subprocess.run([program("Rscript"), "example.R"], check=True, env=environment)
        else:
            run_shell(code)
    if page == "docs/walkthrough.md":
        assert "is that of Rhabdomyosarcoma" in Path("reports/TEST-17.fhir.json").read_text()


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings]
                assert anchor in anchors, f"{page.name}: {name}#{anchor}"
