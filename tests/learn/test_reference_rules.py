"""What `train` learns from fixed cohorts, so that no change to it goes unnoticed.

Renew a digest only in a commit that means to change the learning, and run the benchmarks then.
"""

import json

import pytest

from generules.rules.format.documents import fingerprint
from tests.support import cli, synthetic, write_cohort

CASES = {
    "log scale": ("AB", lambda x: x, []),
    "intensities": ("ABCD", lambda x: (2**x).round(1), ["--seed=3"]),
    "counts": ("ABC", lambda x: (2**x).round(), ["--transform=log2-cpm", "--max-genes=7"]),
    "portable": ("AB", lambda x: x, ["--portable"]),
    "trunk": ("AB", lambda x: x, ["--primary=trunk"]),
}
DIGESTS = {
    "log scale": "4c1b2f644d04",
    "intensities": "00acb23b95bf",
    "counts": "14d278c70c93",
    "portable": "441cf81fa3dc",
    "trunk": "d435512d5f29",
}
LOGIC = ("input", "fuzzy_rules", "trunk_rules", "decision", "checks", "genes")


@pytest.mark.parametrize("case", CASES)
def test_the_same_seed_learns_the_same_rules(tmp_path, case):
    classes, as_given, options = CASES[case]
    values, labels = synthetic(classes, shift=1.5)
    cohort = write_cohort(tmp_path, as_given(values), labels)
    cli("train", *cohort, "--out", tmp_path / "m", "--no-validate", *options)
    document = json.loads((tmp_path / "m/rules.json").read_text())
    assert fingerprint({key: document[key] for key in LOGIC})[:12] == DIGESTS[case]
