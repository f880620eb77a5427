"""Cohorts, rule files and helpers for the tests."""

import atexit
import contextlib
import copy
import functools
import io
import json
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import SHARED
from generules.service.cli import main
from generules.service.web.app import create_app

ROOT = Path(__file__).parents[1]


def require(present, what):
    """Skip where something is absent, but fail in CI, which must run every test."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not available")
    return present


def shared(path):
    require((SHARED / path).exists(), f"../shared/{path}")
    return SHARED / path


def program(name):
    return require(shutil.which(name), name)


def synthetic(classes="AB", per_class=20, n_genes=150, seed=0, shift=2.5):
    """Log-scale values in which genes 4c to 4c + 3 are the markers of class c."""
    levels = np.random.default_rng(99).uniform(4, 12, n_genes)
    labels = np.repeat(list(classes), per_class)
    values = levels + np.random.default_rng(seed).normal(0, 0.7, (len(labels), n_genes))
    for c, name in enumerate(classes):
        values[labels == name, 4 * c : 4 * c + 4] += shift
    samples = pd.Index([f"patient-{seed}-{i:03}" for i in range(len(labels))], name="sample")
    genes = pd.Index([f"GENE{g}" for g in range(n_genes)], name="gene")
    return pd.DataFrame(values.round(4), samples, genes), pd.Series(labels, samples, name="label")


def write_cohort(folder, values, labels):
    """Write a matrix and its labels, and return the arguments that name them."""
    folder.mkdir(parents=True, exist_ok=True)
    values.T.to_csv(folder / "matrix.tsv", sep="\t")
    labels.to_csv(folder / "labels.tsv", sep="\t")
    return folder / "matrix.tsv", "--labels", folder / "labels.tsv"


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def table(self):
        return pd.read_csv(
            io.StringIO(self.out), sep="\t", index_col=0, dtype=str, keep_default_na=False
        )


def cli(*arguments, expect=0):
    out, err = io.StringIO(), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stop,
    ):
        main([str(argument) for argument in arguments])
    assert stop.value.code == expect, err.getvalue()
    return Outcome(stop.value.code, out.getvalue(), err.getvalue())


def local_app(*models, **options):
    """The app as `serve` builds it on loopback."""
    return create_app(*models, **{"allow_open": True, "allow_host": "localhost"} | options)


def scratch():
    """A new folder, for helpers whose results outlive one test."""
    folder = tempfile.mkdtemp(prefix="generules-test-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def saved(document):
    """A model's folder with this rule file in it."""
    (folder := scratch()).joinpath("rules.json").write_text(json.dumps(document))
    return folder


def rule_file(folder):
    return json.loads((folder / "rules.json").read_text())


def gene_of(document, gene_id):
    return next(gene for gene in document["genes"] if gene["id"] == gene_id)


def rule_genes(document):
    """The genes that a rule file's fuzzy rules name, in the file's order."""
    named = {test["gene"] for rule in document["fuzzy_rules"] for test in rule["if"]}
    return [gene["id"] for gene in document["genes"] if gene["id"] in named]


def in_unit(document, samples):
    """Whole profiles in a rule file's unit, by the specification and not by the product."""
    settings = document["input"]
    if settings["transform"] == "log2":
        return np.log2(samples.clip(lower=settings["floor"]))
    if settings["transform"] == "log2-cpm":
        return np.log2(samples.div(samples.sum(axis=1), axis=0) * 1e6 + 1)
    if settings["transform"] == "rank":
        reference = [gene["id"] for gene in document["genes"] if gene.get("reference")]
        below = (
            samples.gt(samples[g], axis=0) * 1 + samples.ge(samples[g], axis=0) for g in reference
        )
        return sum(below) * 50 / len(reference)
    assert settings["transform"] == "none"
    return samples


def exported(document, target, *flags):
    """The file that `export` writes. Several engines ask for the same one."""
    return _exported(json.dumps(document), target, *flags)


@functools.cache
def _exported(text, target, *flags):
    folder = saved(json.loads(text))
    out = folder / ("model.mjs" if target == "javascript" else target)
    cli("export", folder, "--to", target, "--out", out, *flags)
    return out


def model_and_file(document, samples):
    """A model's folder, and a file in it of these samples × genes."""
    file = (folder := saved(document)) / "samples.tsv"
    samples.T.rename_axis("gene").to_csv(file, sep="\t", na_rep="NA")
    return folder, file


def predicted(document, samples):
    """The results of `predict --json --explain`."""
    arguments = *model_and_file(document, samples), "--json", "--explain"
    return json.loads(cli("predict", *arguments).out)["results"]


def inspected(path, *flags):
    """What `inspect --json` says of a file, with its first values as a frame of samples × genes."""
    (file,) = json.loads(cli("inspect", path, "--json", *flags).out)["files"]
    return file | {"preview": pd.DataFrame(file["preview"], dtype=float)}


def file_of(content, name="data.txt"):
    (path := scratch() / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def codes(reasons):
    return [reason.code for reason in reasons]


def _gene(name, medians, ramp=None):
    return {
        "id": name,
        "terms": {"low": [None, None, *ramp], "high": [*ramp, None, None]} if ramp else {},
        "expected": {"low": min(medians) - 4, "high": max(medians) + 4},
        "possible": {"low": -20, "high": 40},
        "spread": 2,
        "by_class": {
            name: {"low": m - 1, "median": m, "high": m + 1}
            for name, m in zip(("neg", "pos"), medians, strict=True)
        },
    }


def _rule(number, gene, term, then, weight):
    return {"id": f"F{number}", "if": [{"gene": gene, "is": term}], "then": then, "weight": weight,
            "evidence": {"matched": 20, "correct": 18}}  # fmt: skip


def _branch(number, gene, relation, value, then):
    return {"id": f"T{number}", "if": [{"gene": gene, "is": relation, "value": value}],
            "then": then, "weight": 2}  # fmt: skip


_SMALL = {
    "format": "generules",
    "format_version": 1,
    "about": {"name": "small"},
    "classes": ["neg", "pos"],
    "input": {"transform": "none"},
    "fuzzy_rules": [
        _rule(1, "ESR1", "high", "pos", 2),
        _rule(2, "ESR1", "low", "neg", 2),
        _rule(3, "GATA3", "high", "pos", 1),
        _rule(4, "GATA3", "low", "neg", 1),
        _rule(5, "FOXC1", "low", "pos", 1),
        _rule(6, "FOXC1", "high", "neg", 1),
    ],
    "trunk_rules": [
        _branch(1, "ESR1", "at_most", 7, "neg"),
        _branch(2, "ESR1", "at_least", 9, "pos"),
        _branch(3, "GATA3", "at_most", 6, "neg"),
        _branch(4, "GATA3", "at_least", 6, "pos"),
    ],
    "decision": {
        "baseline": {"neg": 0, "pos": 0},
        "scale": 1,
        "doubt": 0.002,
        "min_probability": 0.8,
    },
    "checks": {"max_missing": 0.34, "max_one_sided": 0.3, "max_unusual": 0.25, "max_distance": 1.5},
    "genes": [
        _gene("ESR1", (6, 10), (6, 10)),
        _gene("GATA3", (4, 8), (4, 8)),
        _gene("FOXC1", (7, 3), (3, 7)),
        _gene("ACTB", (14, 14)),
        _gene("GAPDH", (13, 13)),
        _gene("OR5H15", (1, 1)),
        _gene("RPLP0", (12, 12)),
    ],
}


def small_document():
    """A rule file that is small enough to evaluate with a pencil."""
    return copy.deepcopy(_SMALL)


def small_sample(**changes):
    """A typical "pos" sample for `small_document`."""
    values = {"ESR1": 10, "GATA3": 8, "FOXC1": 3, "ACTB": 14, "GAPDH": 13, "OR5H15": 1, "RPLP0": 12}
    return pd.DataFrame([values | changes], ["s"], dtype=float)


def node_tool(path):
    """A file of the packages in tests/package.json, which `make test` installs if npm is there."""
    return require(
        next((ROOT / "tests/node_modules").glob(path), None), f"tests/node_modules/{path}"
    )


TRANSFORMS = ["none", "log2", "log2-cpm", "rank", "delta-ct", "log2-housekeeping"]
HOUSEKEEPERS = ["GENE147", "GENE148", "GENE149"]


def as_measured(logged, transform):
    """Log-scale values as a transform takes them, and the options that choose it."""
    options = {"portable": True} if transform == "rank" else {"transform": transform}
    if transform in ("delta-ct", "log2-housekeeping"):
        options["housekeeping"] = HOUSEKEEPERS
    if transform == "delta-ct":
        return 35 - logged, options
    return (2**logged * 10).round() if transform.startswith("log2") else logged, options
