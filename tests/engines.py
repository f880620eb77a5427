"""Running every export on the same cases, and reducing the answers to one form."""

import atexit
import contextlib
import functools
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
from generules.rules.evaluation.checks import CODES
from tests.support import exported, local_app, program, require, saved

STATUSES = ["called", "indeterminate", "rejected"]
# It answers each line of its input, which names a module and its function, and lists some cases.
NODE_SCRIPT = """
import { createInterface } from "node:readline";
const options = (c) => ({ librarySize: c.library_size, tumourContent: c.tumour_content });
for await (const line of createInterface({ input: process.stdin })) {
  const [url, name, cases] = JSON.parse(line);
  const run = (await import(url))[name];
  console.log(JSON.stringify(cases.map((c) => run(c.values, options(c)))));
}
"""


def answer(status, call, probabilities, reasons, trunk):
    return {
        "status": status,
        "call": call,
        "probabilities": probabilities,
        "reasons": reasons,
        "trunk": trunk,
    }


def served_results(rules, cases):
    """Python's results, from the service, which takes each case's own list of genes."""
    samples = [
        {
            "id": str(k),
            "values": case["values"],
            # The service refuses a size under 1, which a rule file takes for none.
            "library_size": size if (size := case.get("library_size") or 0) >= 1 else None,
            "subject": {"tumour_content": case.get("tumour_content")},
        }
        for k, case in enumerate(cases)
    ]
    client = local_app(saved(rules.document)).test_client()
    route = f"/api/v1/models/{rules.document['about']['name']}/classify"
    response = client.post(
        route, data=json.dumps({"samples": samples}), mimetype="application/json"
    )
    assert response.status_code == 200, response.text
    return response.json["results"]


def answers(results):
    return [
        answer(
            r["status"],
            r["call"],
            r["probabilities"],
            [x["code"] for x in r["reasons"]],
            r["trunk"],
        )
        for r in results
    ]


def in_python(rules, cases):
    return answers(served_results(rules, cases))


def with_expected(rules, cases):
    return [
        case | {"expected": found}
        for case, found in zip(cases, in_python(rules, cases), strict=True)
    ]


def in_onnx(rules, cases):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported(rules.document, "onnx"), options)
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


@functools.cache
def node():
    """One process serves every test, since Node takes longer to start than to run most cases."""
    command = [program("node"), "--input-type=module", "--eval", NODE_SCRIPT]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(process.communicate)  # This closes its input, which ends it.
    return process


def node_results(rules, cases, function="classify"):
    request = [exported(rules.document, "javascript").as_uri(), function, cases]
    node().stdin.write(json.dumps(request).encode() + b"\n")
    node().stdin.flush()
    if not (line := node().stdout.readline()):
        node.cache_clear()  # The next test gets a new one.
        raise AssertionError("Node stopped with an error.")
    return json.loads(line)


def in_node(rules, cases):
    return answers(node_results(rules, cases))


def sql(rules, *flags):
    return exported(rules.document, "sql", *flags).read_text()


def in_database(database, rules, cases):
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
    found = sorted(database.execute(sql(rules)).fetchall())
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
    "duckdb": lambda: duckdb.connect(config={"threads": 1}),
    "postgres": postgres,
}
OTHERS = {"python": in_python, "onnx": in_onnx, "node": in_node}


def agrees(found, wanted):
    ours, theirs = (own["probabilities"] or {} for own in (found, wanted))
    close = ours.keys() == theirs.keys() and all(abs(ours[c] - theirs[c]) <= 1e-9 for c in ours)
    return close and found == wanted | {"probabilities": found["probabilities"]}


def failures(cases, found_answers):
    """The cases whose answer is none of the permitted ones."""
    return [
        (case.get("note"), found, case["expected"])
        for case, found in zip(cases, found_answers, strict=True)
        if not any(
            agrees(found, wanted) for wanted in [case["expected"], *case.get("also_permitted", [])]
        )
    ]


@functools.cache
def released_cases(folder):
    """A release's vectors. A sample that lacks genes may now get no call, for that reason alone."""
    cases = json.loads((folder / "vectors.json").read_text())["cases"]
    rules = RuleSet.load(folder)
    excusing = "excusing_lead" in rules.document["checks"]
    for case, now in zip(cases, in_python(rules, cases), strict=True):
        was = case["expected"]
        unchecked = [code for code in now["reasons"] if code.endswith("_not_checked")]
        if unchecked and any(case["values"].get(gene) is None for gene in rules.genes):
            reasons = [code for code in CODES if code in (*was["reasons"], *unchecked)]
            withheld = {"status": "indeterminate", "call": None, "reasons": reasons}
            case["expected"] = was | withheld
            case["also_permitted"] = [c | withheld for c in case.get("also_permitted", [])]
        elif excusing and now["reasons"] == ["unlike_every_class"]:
            case["expected"] = now
    return cases
