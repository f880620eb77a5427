import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import load, on_log_scale, trained
from generules.learn import FuzzyRuleClassifier, train
from generules.rules import RuleSet
from tests.support import cli, gene_of, shared, synthetic, write_cohort

VALUES, LABELS = synthetic(shift=1.5)
COUNTS = (2**VALUES).round().assign(OFF1=0, OFF2=0)


def fingerprint(values=VALUES, labels=LABELS, **options):
    return train(values, labels, no_validate=True, **options).rules.fingerprint


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (VALUES, {"seed": 4}),
        ((2**VALUES).round(2), {"portable": True, "no_validate": True, "specimen": "Biopsy"}),
        (
            COUNTS.assign(library_size=1e6),
            {"transform": "log2-cpm", "max_genes": 5, "no_validate": True},
        ),
    ],
)
def test_python_saves_the_folder_that_the_command_writes(tmp_path, values, options):
    labels = LABELS.to_frame().assign(patient=np.arange(40) // 2)
    flags = [f"--{k.replace('_', '-')}" + (v is not True) * f"={v}" for k, v in options.items()]
    cli("train", *write_cohort(tmp_path, values, labels), "--out", tmp_path / "model", *flags)
    model = train(values.iloc[::-1, ::-1], labels, **options)
    model.save(str(tmp_path / "saved"))
    assert RuleSet.load(tmp_path / "saved").fingerprint == model.rules.fingerprint
    assert contents(tmp_path / "saved") == contents(tmp_path / "model")
    assert (model.validation is None) == ("no_validate" in options)


@pytest.mark.parametrize("portable", [False, True])
def test_the_estimator_and_the_command_agree_on_colon(tmp_path, portable):
    shared("cohorts/colon")
    raw, labels = load("colon")
    values = on_log_scale(raw).round(5)
    options = ["--no-validate", "--seed=1", *["--portable"] * portable]
    cli("train", *write_cohort(tmp_path, values, labels), "--out", tmp_path / "m", *options)
    rules = RuleSet.load(tmp_path / "m")
    fitted = FuzzyRuleClassifier(portable=portable, random_state=1).fit(values, labels["label"])
    assert [r.model_dump(exclude_none=True) for r in fitted.rules_] == rules.document["fuzzy_rules"]
    assert fitted.min_probability_ == rules.document["decision"]["min_probability"]
    shares = rules.classify(values).filter(like="p_").dropna()
    assert np.array_equal(fitted.predict_proba(values.loc[shares.index]), shares)


def test_the_estimator_agrees_with_train_in_any_order_and_by_patient():
    values, patients = (
        VALUES.sample(frac=1, random_state=0),
        pd.Series(np.arange(40) // 2, LABELS.index),
    )
    rules = train(VALUES, LABELS.to_frame().assign(patient=patients), no_validate=True).rules
    fitted = FuzzyRuleClassifier(random_state=0)
    fitted.fit(values, LABELS[values.index], groups=patients[values.index])
    assert np.array_equal(fitted.predict_proba(values), rules.classify(values).filter(like="p_"))


def test_labels_match_by_name_or_else_by_position():
    wanted = fingerprint()
    for labels in (LABELS[::-1], LABELS.to_numpy(), list(LABELS), LABELS.reset_index(drop=True)):
        assert fingerprint(labels=labels) == wanted
    for heading in ("sample", "Unnamed: 0"):  # a label file, as pandas reads it
        table = LABELS[::-1].rename("label").rename_axis(heading).reset_index()
        assert fingerprint(labels=table) == wanted
    numbered = VALUES.reset_index(drop=True)
    assert fingerprint(numbered[::-1], LABELS.to_numpy()[::-1]) == fingerprint(numbered)
    assert fingerprint(numbered[::-1], LABELS.reset_index(drop=True)) == fingerprint(numbered)


def test_the_commands_warnings_reach_python():
    with pytest.warns(UserWarning, match="2 unlabelled samples are left out"):
        model = train(
            VALUES, LABELS.map({"A": 0, "B": 1}).mask(np.arange(40) < 2), no_validate=True
        )
    assert model.rules.document["about"]["training_samples"] == {"0": 18, "1": 20}


def test_annotation_and_panel_are_plain_python_values():
    genes = pd.DataFrame({"name": ["ESR1"]}, ["GENE0"])
    rules = train(VALUES, LABELS, genes=genes, panel=VALUES.columns[:9], no_validate=True).rules
    assert gene_of(rules.document, "GENE0")["name"] == "ESR1"
    assert set(rules.genes) <= set(VALUES.columns[:9])


@pytest.mark.parametrize(
    ("values", "labels", "options", "message"),
    [
        (VALUES.T, LABELS, {}, "X needs its samples in rows"),
        (VALUES.to_numpy(), LABELS, {}, "must be a DataFrame"),
        (VALUES, None, {}, "one class for each sample"),
        (VALUES, [None] * 40, {}, "holds no labels"),
        (VALUES, list(LABELS[1:]), {}, "39 labels, but X has 40"),
        (VALUES.assign(label=LABELS == "A"), LABELS, {}, "X has the column 'label'"),
        (VALUES.assign(site="left"), LABELS, {}, "must be numbers"),
        (VALUES.assign(GENE3=-np.inf), LABELS, {}, "infinite"),
        (VALUES, LABELS, {"transform": "log"}, "transform.*log2-cpm"),
        (VALUES, LABELS, {"max_genes": 0}, "max_genes.*1"),
        (VALUES, LABELS, {"panel": "panel.txt"}, "a list of genes"),
    ],
)
def test_a_fault_is_named(values, labels, options, message):
    with pytest.raises(ValueError, match=message):
        train(values, labels, **options)


def test_a_cohort_whose_labels_all_say_unknown_is_refused_in_plain_words():
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="No sample has a label"):
        train(VALUES, ["unknown"] * 40)


def test_all_that_changes_a_model_changes_its_training_run():
    def run(values=COUNTS, labels=LABELS, **options):
        model = train(values, labels, transform="log2-cpm", no_validate=True, **options)
        return model.rules.document["about"]["training_run"]

    runs = [
        run(),
        run(COUNTS.assign(library_size=np.linspace(1e6, 9e6, 40))),
        run(labels=LABELS.to_frame().assign(patient=np.arange(40) // 2)),
        run(panel=COUNTS.columns),
        run(seed=1),
        run(max_genes=3),
        run(primary="trunk"),
        run(include="GENE0"),
        run(exclude="GENE0"),
        run(prevalence={"A": 0.3}),
        run(sensitivity={"A": 0.9}),
        run(decline="A"),
        run(min_tumour_content=30),
    ]
    assert len(set(runs)) == len(runs)
    assert run(name="another") == runs[0]


@pytest.mark.parametrize(
    ("make", "wanted"),
    [
        (lambda logs: logs, "none"),
        (lambda logs: logs - 8, "none"),
        (lambda logs: 2**logs, "log2"),
        (lambda logs: 2 ** (logs - 8), "log2"),
        (lambda logs: np.round(2**logs) - 100, "log2"),
        (lambda logs: np.round(2**logs / 100), "none"),
        (lambda logs: np.floor(4**logs / 1000), "log2-cpm"),
    ],
)
def test_the_transform_is_detected(make, wanted):
    values, labels = synthetic(shift=0)
    assert trained(make(values.clip(upper=11.9)), labels).document["input"]["transform"] == wanted
