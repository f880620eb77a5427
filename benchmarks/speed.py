"""Speed, as ratios to a peer in the same run. Kernels are compiled before anything is timed."""

import argparse
import http.client
import io
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from flask.testing import FlaskClient
from sklearn.ensemble import RandomForestClassifier

from benchmarks.cohorts import LARGE, SHARED, load, on_log_scale, print_table
from benchmarks.running import GENERULES, best_time, best_times, run, serving
from generules.learn import (
    DamcClassifier,
    DecisionTrunk,
    FuzzyRandomForest,
    FuzzyRuleClassifier,
    train,
)
from generules.rules import RuleSet
from generules.rules.export.onnx import as_onnx
from generules.service.web.app import create_app

COHORTS = ["colon", "prostate", "breast_er_tcga", "glioma"]


def train_command(name: str, out: Path) -> list[object]:
    folder = SHARED / "cohorts" / name
    files = [folder / "expression.tsv.gz", "--labels", folder / "labels.tsv"]
    return [GENERULES, "train", *files, "--out", out]


def fitting(name: str, out: Path) -> dict[str, float]:
    """Everything here runs on one thread, as the forest that is the unit does."""
    values, labels = load(name)
    matrix, truth = np.ascontiguousarray(on_log_scale(values)), labels["label"].to_numpy()
    estimators = {
        "unit (s)": RandomForestClassifier(500, random_state=0),
        "fuzzy forest": FuzzyRandomForest(500, random_state=0),
        "rules": FuzzyRuleClassifier(random_state=0),
        "trunk": DecisionTrunk(),
        "DAMC-MC": DamcClassifier(),
    }
    times = {
        key: best_time(lambda e=estimator: e.fit(matrix, truth))
        for key, estimator in estimators.items()
    }
    times["train"] = best_time(lambda: run(*train_command(name, out), "--jobs", 1), repeats=1)
    return {
        key: seconds / (1 if key == "unit (s)" else times["unit (s)"])
        for key, seconds in times.items()
    }


def training_ratio() -> float:
    """The geometric mean, over the cohorts, of the time of `train` in fits of the forest."""
    with tempfile.TemporaryDirectory() as folder:
        ratios = [fitting(name, Path(folder, name))["train"] for name in COHORTS]
    return float(np.exp(np.log(ratios).mean()))


def fitting_large(name: str) -> dict[str, float]:
    values, labels = load(name)
    matrix, truth = np.ascontiguousarray(on_log_scale(values)), labels["label"].to_numpy()
    estimators = RandomForestClassifier(500, random_state=0), FuzzyRuleClassifier(random_state=0)
    unit, rules = best_times(*(partial(e.fit, matrix, truth) for e in estimators), repeats=2)
    return {"unit (s)": unit, "rules": rules / unit}


def one_prediction(model: Path, sample: pd.DataFrame) -> None:
    sample.T.to_csv(model / "sample.tsv", sep="\t")
    ours, peer = best_times(
        lambda: run(GENERULES, "predict", model, model / "sample.tsv"),
        lambda: run(sys.executable, "-c", "import pandas"),
    )
    print(f"predict, one sample: {ours / peer:.2f} × importing pandas ({ours:.2f} s)")


def requests(model: Path, sample: pd.DataFrame) -> None:
    rules = RuleSet.load(model)
    body = json.dumps({"samples": [{"id": "s", "values": sample[rules.genes].iloc[0].to_dict()}]})
    with serving(model) as (address, _):
        connection = http.client.HTTPConnection(address.removeprefix("http://"))

        def thousand(method: str, path: str, body: bytes | None = None) -> None:
            for _ in range(1000):
                connection.request(method, path, body, {"Content-Type": "application/json"})
                response = connection.getresponse()
                response.read()
                assert response.status == 200

        ours, peer = best_times(
            lambda: thousand("POST", f"/api/v1/models/{model.name}/classify", body.encode()),
            lambda: thousand("GET", "/healthz"),
        )
    print(f"classify over HTTP: {peer / ours:.2f} × the rate of /healthz ({1000 / ours:,.0f}/s)")


def large_batch(model: Path, values: pd.DataFrame) -> None:
    rules = RuleSet.load(model)
    batch = values[rules.genes].sample(100_000, replace=True, random_state=0)
    session, matrix = onnxruntime.InferenceSession(as_onnx(rules)), np.ascontiguousarray(batch)
    ours, peer = best_times(
        lambda: rules.classify(batch), lambda: session.run(None, {"expression": matrix})
    )
    print(f"RuleSet.classify, 100,000 samples: {ours / peer:.2f} × onnxruntime ({ours:.3f} s)")


def uploads(folder: Path) -> None:
    values, _ = load("breast_er_tcga")
    run(*train_command("breast_er_tcga", folder), "--no-validate")
    client, table = create_app(folder, allow_open=True).test_client(), values.T.astype(int)
    matrix = [table.to_csv(sep="\t").encode()]
    singles = [table[[sample]].to_csv(sep="\t").encode() for sample in table]

    def upload(texts: list[bytes]) -> None:
        files = [(io.BytesIO(text), f"{k}.tsv") for k, text in enumerate(texts)]
        assert client.post("/", data={"file": files}).status_code == 200

    ours, peer = best_times(lambda: upload(singles), lambda: upload(matrix), repeats=3)
    print(
        f"Uploading {len(singles)} one-sample files: {ours / peer:.2f} × one matrix ({ours:.1f} s)"
    )


def many_reports(folder: Path) -> None:
    """Of tcga_sites, whole and with a twentieth of the values missing, and of 16 classes."""
    (values, labels), rng = load("tcga_sites"), np.random.default_rng(0)
    classes = np.arange(320) % 16
    noise = rng.normal(8, 1, (320, 3000)) + 3 * (np.arange(3000) // 10 == classes[:, None])
    made_up = pd.DataFrame(noise.round(3)).add_prefix("g").rename("s{}".format)
    for name, cohort, truth, samples in (
        ("tcga_sites", values, labels["label"], values),
        (
            "with missing genes",
            values,
            labels["label"],
            values.mask(rng.random(values.shape) < 0.05),
        ),
        ("16 classes", made_up, [f"c{c}" for c in classes], made_up),
    ):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            train(cohort, truth, no_validate=True).save(folder / "model")
        files = [folder / "200.tsv", folder / "1.tsv"]
        for file in files:
            samples[: int(file.stem)].T.to_csv(file, sep="\t")
        client, sizes = create_app(folder / "model", allow_open=True).test_client(), []

        def upload(file: Path, client: FlaskClient = client, sizes: list[int] = sizes) -> None:
            page = client.post("/", data={"file": (io.BytesIO(file.read_bytes()), file.name)})
            assert page.status_code == 200
            sizes.append(len(page.data))

        def report(file: Path) -> None:
            run(GENERULES, "report", folder / "model", file, "--out", tempfile.mkdtemp(dir=folder))

        for way in (report, upload):
            many, one = best_times(*(partial(way, file) for file in files), repeats=3)
            print(f"200 reports, {name}, by {way.__name__}: {many / one:.1f} × one ({many:.2f} s)")
        print(f"Their page has {max(sizes) / 1e6:.1f} MB.")


def first_run(folder: Path) -> None:
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
    for which in ("first", "second"):
        start = time.perf_counter()
        subprocess.run(
            [GENERULES, "demo", "--no-serve", "--out", folder / "demo"],
            env=fresh,
            check=True,
            capture_output=True,
        )
        print(f"The demo's {which} run: {time.perf_counter() - start:.0f} s")


def main() -> None:
    parts = ["fitting", "applying", "reports", "compiling"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(*train_command("prostate", folder / "model"), "--no-validate")
        if only in (None, "fitting"):
            table = pd.DataFrame({name: fitting(name, folder / name) for name in COHORTS}).T
            table.loc["geometric mean"] = np.exp(np.log(table).mean())
            print_table(table, digits=2)
            print_table(pd.DataFrame({name: fitting_large(name) for name in LARGE}).T, digits=2)
        if only in (None, "applying"):
            values, _ = load("prostate")
            one_prediction(folder / "model", values[:1])
            requests(folder / "model", values[:1])
            large_batch(folder / "model", values)
            uploads(folder / "counts")
        if only in (None, "reports"):
            many_reports(folder / "reports")
        if only in (None, "compiling"):
            first_run(folder)


if __name__ == "__main__":
    main()
