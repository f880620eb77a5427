"""The manual's commands and examples run as written, from the demo's files."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, cli, program

PAGES = [
    "README.md",
    *(
        f"docs/{name}.md"
        for name in ("files", "training", "assay", "reports", "chart", "review", "embedding")
    ),
]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "demo-output"
    return folder, cli("demo", "--no-serve", "--out", folder).out


def test_the_demo_trains_and_reports_on_the_other_samples(demo):
    folder, printed = demo
    assert "63 samples" in printed
    assert len(list(folder.glob("reports/TEST-*.html"))) == 25


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, demo, tmp_path):
    shutil.copytree(demo[0], tmp_path / "demo-output")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    blocks = re.findall(r"```(sh|python|js)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if code.startswith("make "):  # They are what runs these tests.
            continue
        (tmp_path / "example.mjs").write_text(code)
        runner = {"sh": ["bash", "-e"], "python": [sys.executable]}.get(language) or [
            program("node")
        ]
        done = subprocess.run(
            [*runner, "example.mjs"],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", own).replace(" ", "-") for own in headings]
                assert anchor in anchors, f"{page.name}: {name}#{anchor}"
