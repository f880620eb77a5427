import gc
import os
import shutil

os.environ["SCIPY_ARRAY_API"] = "1"  # One of scikit-learn's checks needs it before scipy loads.

import pytest
from hypothesis import settings

from tests.support import cli, program, synthetic, write_cohort

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left alone with one at the end."""
    longest = "test_manual.py", "test_runtimes.py", "test_upload.py", "test_web.py"
    items.sort(key=lambda item: (item.path.name not in longest, "service" not in item.path.parts))


def pytest_collection_finish():
    """The collector would walk the libraries' million objects again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("GENERULES_TOKEN", raising=False)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A folder with a three-class model named "tumours". Beside it is what `train` printed."""
    folder = tmp_path_factory.mktemp("trained")
    cohort = write_cohort(folder, *synthetic("ABC"))
    about = [
        "--intended-use",
        "To tell A, B and C apart.",
        "--specimen",
        "Biopsy",
        "--platform",
        "Array",
    ]
    printed = cli("train", *cohort, "--out", folder / "tumours", *about).out
    (folder / "printed.txt").write_text(printed)
    return folder / "tumours"


@pytest.fixture(scope="session")
def unseen():
    """Clear samples of each class."""
    return synthetic("ABC", per_class=3, seed=1, shift=3.2)


@pytest.fixture(scope="session")
def unseen_file(unseen, tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("unseen"), *unseen)[0]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    # The headless shell opens a page in a third of the whole browser's time.
    chromium = shutil.which("chromium-headless-shell") or program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
