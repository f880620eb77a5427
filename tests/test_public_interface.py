"""What the manual shows, and so what a program may rely on."""

import importlib
import inspect

import pytest
from typer.main import get_command

from generules import learn, rules
from generules.service.cli import app
from generules.service.web.app import create_app
from tests.support import small_document, synthetic

PATHS = """
    learn.DamcClassifier  learn.DecisionTrunk  learn.FuzzyGeneSelector  learn.FuzzyRandomForest
    learn.FuzzyRuleClassifier  learn.train  rules.RuleSet  service.web.app.create_app
"""
FITTED = "classes_ feature_names_in_ n_features_in_ genes_ n_jobs"
CLASSIFIER = f"{FITTED} predict(X) predict_proba(X) score(X,y,sample_weight)"
MEMBERS = {
    "DamcClassifier": f"""{CLASSIFIER} __init__(n_neighbors,n_genes,n_jobs) fit(X,y) support(X)
        class_genes_ whole_genes_""",
    "DecisionTrunk": f"""{CLASSIFIER} __init__(procedure,criterion,depth,uncertain,n_jobs) fit(X,y)
        rules_ stability_ thresholds_""",
    "FuzzyGeneSelector": f"""{FITTED} __init__(max_genes,n_estimators,random_state,n_jobs) fit(X,y)
        transform(X) get_support(indices) importances_ partitions_ preselected_ ranking_""",
    "FuzzyRandomForest": f"""{CLASSIFIER} fit(X,y) predict_sets(X,margin) partitions_ oob_score_
        __init__(n_estimators,strategy,weighting,random_state,n_jobs) oob_decision_function_""",
    "FuzzyRuleClassifier": f"""{CLASSIFIER} __init__(max_genes,portable,random_state,n_jobs)
        fit(X,y,groups) min_probability_ partitions_ reference_genes_ rules_""",
    "RuleSet": "load(path) classify(samples,library_size,tumour_content) classes genes fingerprint",
}
LEARNING = """--labels --label-column --classes --genes --panel --max-genes --transform --portable
    --primary --seed --jobs --scheduler --housekeeping --sensitivity --prevalence --rules
    --include --exclude --decline --min-tumour-content --accept-confounding"""
SAVING = "--out --name --intended-use --specimen --platform --no-validate --class-name"
READING = "--samples-in --gene-column --value-column --sheet --layer --entrez --reference-lane"
FLAGS = {
    "demo": "--out --no-serve --port",
    "train": f"{LEARNING} {SAVING}",
    "panel": f"{LEARNING} {SAVING} --sizes",
    "bridge": f"{LEARNING} {SAVING} --originals",
    "validate": f"{LEARNING} --method --model --folds --repeats --leave-one-out --split --json"
    " --save-as --out",
    "predict": "--out --json --explain --subjects",
    "report": "--out --pdf --fhir --hl7 --subjects --patient-system",
    "review": "--out",
    "diff": "",
    "export": "--to --out --table",
    "inspect": "--model --json",
    "sign": "--key --new-key",
    "verify": "--key",
    "serve": "--host --port --allow-open --key --audit-log --allow-host --allow-origin --cds-keys"
    " --patient-system",
}
ROUTES = {
    "GET": """/ /example /example.tsv /healthz /openapi.json /api/v1/models
        /api/v1/models/m/rules /metrics /cds-services""",
    "POST": "/ /download /api/v1/models/m/classify /api/v1/models/m/report /cds-services/m",
}


@pytest.mark.parametrize("path", PATHS.split())
def test_import_paths(path):
    module, _, name = f"generules.{path}".rpartition(".")
    assert callable(getattr(importlib.import_module(module), name))


def test_every_exported_name_is_listed_here():
    exported = {f"learn.{n}" for n in learn.__all__} | {f"rules.{n}" for n in rules.__all__}
    assert exported == {path for path in PATHS.split() if path.count(".") == 1}


@pytest.mark.parametrize("name", MEMBERS)
def test_members_and_their_parameters(name):
    if name == "RuleSet":
        instance = rules.RuleSet(small_document())
    else:
        instance = getattr(learn, name)().fit(*synthetic())
    for entry in MEMBERS[name].split():
        member, _, listed = entry.removesuffix(")").partition("(")
        found, wanted = getattr(instance, member), listed.split(",")
        if listed:
            assert list(inspect.signature(found).parameters)[: len(wanted)] == wanted, entry


def test_train_takes_the_commands_options():
    keywords = {f"--{name.replace('_', '-')}" for name in inspect.signature(learn.train).parameters}
    assert keywords >= set(FLAGS["train"].split()) - {"--labels", "--out"}


@pytest.mark.parametrize("command", FLAGS)
def test_commands_and_flags(command):
    offered = {flag for p in get_command(app).commands[command].params for flag in p.opts}
    assert offered >= set(FLAGS[command].split())
    if command in ("inspect", "train", "validate", "panel", "bridge", "predict", "report", "diff"):
        assert offered >= set(READING.split())


def test_routes(model):
    assert set(inspect.signature(create_app).parameters) >= {
        "models", "key", "audit_log", "example", "allow_host", "allow_origin", "cds_keys",
    }  # fmt: skip
    urls = create_app(model, allow_open=True).url_map.bind("localhost")
    for method, paths in ROUTES.items():
        assert [path for path in paths.split() if not urls.test(path, method)] == []
