"""Time and memory on synthetic cohorts of modern size, with planted markers."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cohorts import print_table
from benchmarks.running import GENERULES, best_time, best_times, run
from generules.learn import DamcClassifier, DecisionTrunk, FuzzyRandomForest, FuzzyRuleClassifier
from generules.rules import RuleSet
from generules.service.readers.expression import read_table
from generules.service.readers.source import Hints, Source

MARKERS_PER_CLASS = 6
LARGE = 2000, 60_000, 10  # samples, genes, classes


def planted(n_samples: int, n_genes: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal noise, in which each class's markers are raised by 2.5 standard deviations."""
    rng, labels = np.random.default_rng(0), np.arange(n_samples) % n_classes
    values = rng.standard_normal((n_samples, n_genes))
    values += rng.uniform(4, 12, n_genes)
    for gene in range(MARKERS_PER_CLASS * n_classes):
        values[labels == gene % n_classes, gene] += 2.5
    return values.round(3, out=values), labels


def write_matrix(
    values: np.ndarray, path: Path, above: str = "", below: str = "", note: bool = False
) -> None:
    row = "g%d\t" + "text\t" * note + "\t".join(["%.3f"] * len(values)) + "\n"
    with path.open("w") as file:
        file.write(
            above
            + "\t".join(["gene", *["description"] * note, *(f"s{s}" for s in range(len(values)))])
            + "\n"
        )
        file.writelines(row % (g, *gene.tolist()) for g, gene in enumerate(values.T))
        file.write(below)


def write_large(folder: Path) -> int:
    """Write the large cohort, and return the size of its matrix in memory."""
    values, labels = planted(*LARGE)
    write_matrix(values, folder / "matrix.tsv")
    pd.Series(labels, [f"s{s}" for s in range(len(labels))], name="label").to_csv(
        folder / "labels.csv"
    )
    return values.nbytes


def threads(_folder: Path) -> None:
    values, labels = planted(*LARGE)
    for name, make in (
        ("rules", FuzzyRuleClassifier),
        ("fuzzy forest", FuzzyRandomForest),
        ("trunk", DecisionTrunk),
        ("DAMC-MC", DamcClassifier),
    ):
        make().fit(values[:100, :100], labels[:100])
        fits = (partial(make(n_jobs=n).fit, values, labels) for n in (1, 2))
        one, two = best_times(*fits, repeats=3)
        print(f"{name}: {one:.1f} s on one thread, {one / two:.2f} times as fast on two")


def large_training(folder: Path) -> None:
    size = write_large(folder)
    files = [folder / "matrix.tsv", "--labels", folder / "labels.csv"]
    for jobs in (2, 16):
        start = time.perf_counter()
        peak = run(GENERULES, "train", *files, "--out", folder / "model", "--jobs", jobs)
        seconds = time.perf_counter() - start
        print(f"train --jobs {jobs}: {seconds:.0f} s, peaking at {peak / size:.2f} × the matrix")
    rules = RuleSet.load(folder / "model")
    chosen = [int(gene[1:]) for gene in rules.deciding_genes]
    markers = sum(g < 10 * MARKERS_PER_CLASS for g in chosen)
    print(f"{markers} of the rules' {len(chosen)} genes are among the 60 planted")


def writers() -> dict[str, Callable[[np.ndarray, Path], object]]:
    def h5ad(values: np.ndarray, path: Path) -> None:
        import anndata

        anndata.AnnData(values).write_h5ad(path)

    return {
        "text.tsv": write_matrix,
        "rows.csv": lambda values, path: (
            pd.DataFrame(values).add_prefix("g").to_csv(path, index_label="sample")
        ),
        "matrix.gct": lambda v, path: write_matrix(
            v, path, f"#1.2\n{v.shape[1]}\t{len(v)}\n", note=True
        ),
        "series.txt": lambda v, path: write_matrix(
            v, path, "!series_matrix_table_begin\n", "!series_matrix_table_end\n"
        ),
        "book.xlsx": lambda v, path: (
            pd.DataFrame(v.T).add_prefix("s").to_excel(path, index_label="gene")
        ),
        "cells.h5ad": h5ad,
    }


def growth(folder: Path) -> None:
    """The cost of ten times the samples, and of ten times the genes."""
    times: dict[str, list[float]] = {}
    for n_samples, n_genes in ((200, 3000), (2000, 3000), (200, 30_000)):
        values, labels = planted(n_samples, n_genes, 4)
        for make in (FuzzyRuleClassifier, FuzzyRandomForest, DecisionTrunk, DamcClassifier):
            seconds = best_time(lambda m=make, v=values, y=labels: m().fit(v, y), repeats=2)
            times.setdefault(make.__name__, []).append(seconds)
        for name, write in writers().items():
            part = values[: n_samples // 5, : n_genes // (5 if name == "book.xlsx" else 1)]
            write(part, folder / name)
            seconds = best_time(
                lambda n=name: read_table(Source.at(folder / n), Hints()), repeats=2
            )
            times.setdefault(f"reading {name}", []).append(seconds)
    table = pd.DataFrame(times, ["base (s)", "10 × samples", "10 × genes"]).T
    table.iloc[:, 1:] = table.iloc[:, 1:].div(table["base (s)"], axis=0)
    print_table(table, digits=2)


def main() -> None:
    parts = {"growth": growth, "threads": threads, "large": large_training}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder:
        for part in [only] if only else parts:
            parts[part](Path(folder))


if __name__ == "__main__":
    main()
