import hashlib
import json
import re
import shutil
from importlib.resources import files

import jsonschema
import pytest

from generules.rules import RuleSet
from tests import engines
from tests.support import ROOT, cli, codes, small_document, small_sample, synthetic, write_cohort

TEXT = json.dumps(small_document())
RELEASED = sorted(ROOT.glob("tests/released/format*"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"gene": "ESR1"', '"gene": "ESR2"', "$.fuzzy_rules[0].if[0].gene: unknown gene 'ESR2'"),
        ('"is": "high"', '"is": "medium"', "$.fuzzy_rules[0].if[0].is: unknown term 'medium'"),
        ('"is": "high"', '"is": "huge"', "$.fuzzy_rules[0].if[0].is: unknown value 'huge'"),
        ('"then": "pos"', '"then": "maybe"', "$.fuzzy_rules[0].then: unknown class 'maybe'"),
        ("[6, 10, null", "[10, 6, null", "$.genes[0].terms.high: the trapezoid is out of order"),
        ('"weight": 2', '"weight": NaN', "$.fuzzy_rules[0].weight: NaN and infinity"),
        ('"weight": 2', '"weight": 1e999', "$.fuzzy_rules[0].weight: NaN and infinity"),
        ('"weight": 2', '"weight": "2"', "$.fuzzy_rules[0].weight: Input should be a valid number"),
        (
            '"weight": 2',
            '"weight": 2, "weight": 3',
            "$.fuzzy_rules[0]: the key 'weight' is repeated",
        ),
        ('"weight": 2', '"weight": 2, "wieght": 3', "$.fuzzy_rules[0].wieght: Extra inputs"),
        ('"id": "F2"', '"id": "F1"', "$.fuzzy_rules[1].id: 'F1' is repeated"),
        ('"id": "ACTB"', '"id": "GAPDH"', "$.genes[4].id: 'GAPDH' is repeated"),
        ('"neg": 0, ', "", "$.decision.baseline: no entry for the class 'neg'"),
        (
            '"format_version": 1',
            '"format_version": 5, "new": 1',
            "version 5 is newer than this release",
        ),
        ('"small"', '"\\ud800"', "$.about.name: the text is not valid Unicode"),
        pytest.param(
            '"small"', "[" * 20 + "]" * 20, "nested deeper than the limit of 12", id="deep"
        ),
        pytest.param('"small"', "[" * 99999, "nested deeper than the limit of 12", id="very deep"),
        pytest.param(
            '"small"', " " * 5_000_000, "larger than the limit of 5,000,000 bytes", id="large"
        ),
        ('"small"}', '"small"', "not valid JSON"),
    ],
)
def test_a_faulty_file_is_refused_with_its_path(tmp_path, old, new, message):
    (tmp_path / "rules.json").write_text(TEXT.replace(old, new, 1))
    with pytest.raises(ValueError, match=re.escape(message)):
        RuleSet.load(tmp_path)


@pytest.mark.parametrize(
    ("version", "change", "message"),
    [
        (1, {}, "$.checks.tissue: this key needs format_version 2"),
        (2, {"genes": ["ACTB", "GAPDH", "X"]}, "$.checks.tissue.genes[2]: unknown gene 'X'"),
        (2, {"genes": ["ACTB"] * 3}, "$.checks.tissue.genes[1]: 'ACTB' is repeated"),
        (2, {"min_correlation": {"neg": 0}}, "min_correlation: no entry for the class 'pos'"),
    ],
)
def test_a_faulty_correlation_check_is_refused(version, change, message):
    document = small_document() | {"format_version": version}
    tissue = {"genes": ["ACTB", "GAPDH", "RPLP0"], "min_correlation": {"neg": 0, "pos": 0}}
    document["checks"]["tissue"] = tissue | change
    with pytest.raises(ValueError, match=re.escape(message)):
        RuleSet(document)


MIXTURE = {"host": "neg", "other": "pos", "limits": {"ESR1": 9, "X": 1}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(input={"transform": "rank"}), "the rank transform needs reference"),
        (lambda d: d["genes"][3].update(reference=True), "the none transform takes no reference"),
        (lambda d: d["input"].update(floor=1), "floor goes with the log2 transform"),
        (lambda d: d["genes"][0]["expected"].update(low=99), "expected: low is above high"),
        (lambda d: d["genes"][0]["terms"].update(low=[None] * 4), "at least one closed side"),
        (lambda d: d["genes"][0]["terms"].update(low=[None, 1, 2, 3]), "null for both"),
        (lambda d: d["trunk_rules"][0]["if"][0].update(gene="X"), "if[0].gene: unknown gene 'X'"),
        (lambda d: d["trunk_rules"][1].update(trunk="pos"), "[1].trunk: either every trunk rule"),
        (lambda d: d["trunk_rules"][0].pop("then"), "[0].then: a class is needed"),
        (lambda d: [r.update(trunk="pos") for r in d["trunk_rules"]], "the trunk's own class"),
        (lambda d: d["checks"].update(mixtures=[MIXTURE]), "limits: unknown gene 'X'"),
        (lambda d: d["checks"].update(declined=["pos"]), "declined: this key needs format_version"),
        (
            lambda d: d["decision"].update(class_min_probability={"pos": 0.9}),
            "class_min_probability: this key needs format_version 2",
        ),
    ],
)
def test_parts_that_do_not_fit_together_are_refused(change, message):
    change(document := small_document())
    with pytest.raises(ValueError, match=re.escape(message)):
        RuleSet(document)


def test_a_lead_never_excuses_a_failed_check():
    document = small_document()
    document["checks"] |= {"excusing_lead": 1, "max_distance": 0.1}
    found = RuleSet(document).classify(small_sample(ACTB=16, GAPDH=11))
    assert codes(found["reasons"].item()) == ["unlike_every_class"]
    with pytest.raises(ValueError, match="excusing_lead"):
        RuleSet(document | {"format_version": 2})


def test_damc_from_another_run_is_refused(model, unseen_file, tmp_path):
    cli(
        "train",
        *write_cohort(tmp_path, *synthetic("ABC", seed=5)),
        "--out",
        tmp_path / "m",
        "--no-validate",
    )
    shutil.copy(model / "damc.json", tmp_path / "m")
    said = cli("predict", tmp_path / "m", unseen_file, expect=2).err
    assert re.search(r"damc.json.*another training run", said)


def test_the_shipped_schema_fits_real_files(model):
    shipped = json.loads((files("generules.rules") / "rules.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(shipped)
    validator = jsonschema.Draft202012Validator(shipped)
    validator.validate(json.loads((model / "rules.json").read_text()))
    assert not validator.is_valid(small_document() | {"classes": ["one"]})


def test_the_fingerprint_is_that_of_the_canonical_json():
    # For ASCII keys and these numbers, sorting the keys is all that RFC 8785 asks.
    canonical = json.dumps(small_document(), sort_keys=True, separators=(",", ":"))
    respelled = json.loads(TEXT.replace('"weight": 2,', '"weight": 2.0,'))
    assert RuleSet(respelled).fingerprint == hashlib.sha256(canonical.encode()).hexdigest()


@pytest.mark.parametrize("folder", RELEASED, ids=lambda folder: folder.name)
def test_released_models_load_and_give_their_results(folder, tmp_path):
    rules, vectors = RuleSet.load(folder), json.loads((folder / "vectors.json").read_text())
    assert rules.fingerprint == vectors["fingerprint"]
    cases = engines.released_cases(folder)
    assert engines.failures(cases, engines.in_python(rules, cases)) == []
    schema = json.loads((files("generules.rules") / "rules.schema.json").read_text())
    jsonschema.validate(rules.document, schema)
    found = cli("predict", folder, folder / "samples.tsv").table
    wanted = json.loads((folder / "results.json").read_text())
    assert found[["status", "call", "trunk", "damc"]].to_numpy().tolist() == wanted
    assert not re.search("no_signal|edited_rules|stale_validation", " ".join(found["warnings"]))
    cli("review", folder, "--out", tmp_path / "review.html")
    assert "Confusion between the classes" in (tmp_path / "review.html").read_text()
    cli("verify", folder, "--key", folder / "key.pub")
