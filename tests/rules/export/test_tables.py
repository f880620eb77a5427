"""Each transform and check is defined once. These tests name whatever still lacks one."""

import json
import re
from importlib.resources import files

import pytest

from generules.learn.cohort.cohort import SETTINGS
from generules.rules.evaluation.checks import CODES
from generules.rules.evaluation.transforms import TRANSFORMS
from generules.rules.export.sql import samples as sql_transforms
from generules.rules.format.migration import json_schema
from generules.rules.format.schema import UNITS
from tests import support
from tests.support import ROOT


def javascript_keys(table):
    source = (ROOT / "rules/export/evaluator.js").read_text()
    body = re.search(rf"^const {table} = {{$(.*?)^}};$", source, re.MULTILINE | re.DOTALL)[1]
    return re.findall(r'^  "([^"]+)":', body, re.MULTILINE)


def table_rows(page):
    return re.findall(r"^\| `([^`]+)` \|", (ROOT / "docs" / page).read_text(), re.MULTILINE)


TRANSFORM_TABLES = {
    "schema": UNITS,
    "training": SETTINGS,
    "SQL": sql_transforms.TRANSFORMS,
    "JavaScript": javascript_keys("TRANSFORMS"),
}


@pytest.mark.parametrize("place", TRANSFORM_TABLES)
def test_every_transform_is_there(place):
    assert set(TRANSFORM_TABLES[place]) == set(TRANSFORMS)


def test_the_manual_has_every_transform_and_reason():
    assert set(table_rows("specification.md")) >= {*TRANSFORMS, *CODES}
    assert set(table_rows("reports.md")) >= set(CODES)


def test_bits_never_move():
    released = """too_many_missing library_size_needed constant_profile wrong_scale platform_shift
        out_of_range unlike_every_class weak_evidence no_markers missing_genes unfamiliar_tissue
        class_not_confirmed ranges_not_checked tissue_not_checked class_not_checked bad_housekeepers
        failed_run_controls no_template_signal mixed_sample declined_class low_tumour_content
        tumour_content_needed wrong_units failed_control"""
    assert " ".join(CODES).startswith(" ".join(released.split()))
    # ONNX's metadata lists the codes, and its users take a code's place in that list for its bit.
    assert [code.bit for code in CODES.values()] == list(range(len(CODES)))


def test_the_shipped_schema_is_current():
    shipped = (files("generules.rules") / "rules.schema.json").read_text()
    assert json.loads(shipped) == json.loads(json_schema())


def test_the_tests_cover_every_transform():
    assert set(support.TRANSFORMS) == set(TRANSFORMS)
