"""Running every export on the same cases, and reducing the answers to one form."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import psycopg

from generules.rules import RuleSet
from generules.rules.evaluation.samples import Profiles
from generules.rules.export.javascript import as_module
from generules.rules.export.onnx.model import as_onnx
from generules.rules.export.sql.query import as_sql
from generules.rules.model import Model
from generules.rules.result import results
from tests.support import program, require

STATUSES = ["called", "indeterminate", "rejected"]
NODE_SCRIPT = """
import { readFileSync } from "node:fs";
import { classify } from "./model.mjs";
const cases = JSON.parse(readFileSync(0, "utf8"));
const options = (c) => ({ librarySize: c.library_size, tumourContent: c.tumour_content });
console.log(JSON.stringify(cases.map((c) => classify(c.values, options(c)))));
"""


def answer(status, call, probabilities, reasons, trunk):
    return {
        "status": status,
        "call": call,
        "probabilities": probabilities,
        "reasons": reasons,
        "trunk": trunk,
    }


def profiles(cases):
    return [
        Profiles(
            ["s"],
            list(c["values"]),
            np.array([list(c["values"].values())], float),
            np.array([c.get("library_size")], float),
        )
        for c in cases
    ]


def in_python(rules, cases):
    model, contents = Model(rules), np.array([c.get("tumour_content") for c in cases], float)
    return [
        answer(r.status, r.call, r.probabilities, [x.code for x in r.reasons], r.trunk)
        for r in results(model, model.assess(profiles(cases), contents))
    ]


def with_expected(rules, cases):
    return [
        case | {"expected": found}
        for case, found in zip(cases, in_python(rules, cases), strict=True)
    ]


def in_onnx(rules, cases, export=None):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(export or as_onnx(rules), options)
    meta = session.get_modelmeta().custom_metadata_map
    genes, classes, codes = (json.loads(meta[key]) for key in ("genes", "classes", "reasons"))
    inputs = {"expression": np.array([[c["values"].get(g) for g in genes] for c in cases], float)}
    for further in session.get_inputs()[1:]:
        inputs[further.name] = np.array([c.get(further.name) for c in cases], float)
    outputs = session.run(["status", "call", "probabilities", "reasons", "trunk"], inputs)
    return [
        answer(
            STATUSES[status],
            [*classes, None][call],
            None if np.isnan(shares).all() else dict(zip(classes, shares, strict=True)),
            [code for bit, code in enumerate(codes) if reasons >> bit & 1],
            [*classes, None][trunk],
        )
        for status, call, shares, reasons, trunk in zip(*outputs, strict=True)
    ]


def node_results(rules, cases, export=None):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.mjs").write_text(export or as_module(rules))
        Path(folder, "run.mjs").write_text(NODE_SCRIPT)
        printed = subprocess.check_output(
            [program("node"), "run.mjs"], input=json.dumps(cases).encode(), cwd=folder
        )
    return json.loads(printed)


def in_node(rules, cases, export=None):
    return [
        answer(
            r["status"],
            r["call"],
            r["probabilities"],
            [x["code"] for x in r["reasons"]],
            r["trunk"],
        )
        for r in node_results(rules, cases, export)
    ]


def in_database(database, rules, cases, export=None):
    rows = [
        (s, gene, value) for s, case in enumerate(cases) for gene, value in case["values"].items()
    ]
    for key in ("library_size", "tumour_content"):
        rows += [(s, key, case[key]) for s, case in enumerate(cases) if key in case]
    database.execute("DROP TABLE IF EXISTS expression")
    database.execute("CREATE TABLE expression (sample INTEGER, gene TEXT, value DOUBLE PRECISION)")
    if isinstance(database, psycopg.Connection):
        with database.cursor().copy("COPY expression FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        database.execute("ANALYZE expression")
    elif isinstance(database, sqlite3.Connection):
        database.executemany("INSERT INTO expression VALUES (?, ?, ?)", rows)
    else:
        database.append("expression", pd.DataFrame(rows).astype({1: object, 2: float}))
    found = sorted(database.execute(export or as_sql(rules)).fetchall())
    return [
        answer(
            status,
            call,
            None if shares[0] is None else dict(zip(rules.classes, shares, strict=True)),
            reasons.split(",") if reasons else [],
            trunk,
        )
        for _, status, call, _, trunk, reasons, *shares, _, _ in found
    ]


@contextlib.contextmanager
def postgres():
    """A private server that listens only on a socket in a temporary folder."""
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    found = shutil.which("initdb") or max(debian, default=None)
    tools = Path(require(found, "PostgreSQL")).resolve().parent
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(tool, *arguments):
            command = [tools / tool, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "tester", "-E", "UTF8", "--no-locale", "--no-sync", "-A", "trust")
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-k {folder} -h '' -F -c jit=off")
        try:
            with psycopg.connect(
                host=folder, user="tester", dbname="postgres", autocommit=True
            ) as database:
                yield database
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


DATABASES = {
    "sqlite": lambda: contextlib.closing(sqlite3.connect(":memory:")),
    "duckdb": duckdb.connect,
    "postgres": postgres,
}
OTHERS = {"python": in_python, "onnx": in_onnx, "node": in_node}


def agrees(found, wanted):
    ours, theirs = (own["probabilities"] or {} for own in (found, wanted))
    close = ours.keys() == theirs.keys() and all(abs(ours[c] - theirs[c]) <= 1e-9 for c in ours)
    return close and found == wanted | {"probabilities": found["probabilities"]}


def failures(cases, answers):
    """The cases whose answer is none of the permitted ones."""
    return [
        (case.get("note"), found, case["expected"])
        for case, found in zip(cases, answers, strict=True)
        if not any(
            agrees(found, wanted) for wanted in [case["expected"], *case.get("also_permitted", [])]
        )
    ]


def released_cases(folder):
    """A release's vectors. A sample that lacks genes may now get no call, for that reason alone."""
    cases = json.loads((folder / "vectors.json").read_text())["cases"]
    rules = RuleSet.load(folder)
    excusing = "excusing_lead" in rules.document["checks"]
    for case, now in zip(cases, in_python(rules, cases), strict=True):
        was = case["expected"]
        unchecked = [code for code in now["reasons"] if code.endswith("_not_checked")]
        if unchecked and any(case["values"].get(gene) is None for gene in rules.genes):
            kept = [code for code in was["reasons"] if code not in unchecked]
            withheld = {"status": "indeterminate", "call": None, "reasons": kept + unchecked}
            case["expected"] = was | withheld
            case["also_permitted"] = [c | withheld for c in case.get("also_permitted", [])]
        elif excusing and now["reasons"] == ["unlike_every_class"]:
            case["expected"] = now
    return cases
