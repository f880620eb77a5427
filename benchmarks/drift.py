"""How often a folder's trends flag clean runs, and runs that have drifted.

Each half of a cohort trains a model, and runs are drawn from the other half with replacement, since
many halves hold few more samples than one run. Name a folder to keep the trained models in it.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cohorts import BENCHMARK, LARGE, SHARED, load, print_table, trained
from generules.rules import RuleSet
from generules.rules.evaluation.samples import frame_profiles
from generules.rules.model import Model
from generules.service.reports.runs import BASELINE_RUNS, FEWEST_RUNS, Run, Trends
from generules.service.reports.sample import sample_reports

RUN_SIZE = 16
N_RUNS = 40  # of each kind, for each half of a cohort
EARLIER = (0, FEWEST_RUNS, BASELINE_RUNS)  # the clean runs that a folder already holds
SLOW_RUNS = 40  # A slow drift begins with a folder's first run, and reaches an SD of 1 in so many.
NCOUNTER = "ovarian_ncounter"


def cohort(name: str) -> tuple[pd.DataFrame, pd.Series, dict[str, object]]:
    """The values, the labels and the options for training. Of the nCounter's, the first CodeSet."""
    if name != NCOUNTER:
        values, labels = load(name)
        return values, labels["label"], {}
    counts = pd.read_csv(SHARED / "cohorts" / name / "counts.tsv", sep="\t", index_col="Name")
    steady = list(counts.index[counts["Code.Class"] == "Housekeeping"])
    counts = counts[counts["Code.Class"].isin(["Endogenous", "Housekeeping"])].iloc[:, 2:].T
    labels = pd.read_csv(SHARED / "cohorts" / name / "labels.tsv", sep="\t", index_col="sample")
    labels = labels.loc[labels["codeset"] == "CS1", "label"]
    options = {"transform": "log2-housekeeping", "housekeeping": steady}
    return counts.loc[labels.index].astype(float), labels, options


class Laboratory:
    """Measures the held-out half of a cohort in runs, as `report` records them."""

    def __init__(self, name: str, half: int, cache: Path | None) -> None:
        values, labels, options = cohort(name)
        training = (labels.groupby(labels).cumcount() % 2 == half).to_numpy()
        saved = cache and cache / f"{name}-{half}.json"
        if saved and saved.exists():
            rules = RuleSet.load(saved)
        else:
            rules = trained(values[training], labels[training], **options)
        if saved:
            saved.write_text(json.dumps(rules.document))
        self.model, self.transform = Model(rules), rules.file.input.transform
        self.has_counts = self.transform in ("log2-cpm", "log2-housekeeping")
        # The other genes matter only to a library's size, so they are dropped unless it is needed.
        self.values = (
            values.loc[~training, :] if self.has_counts else values[~training][rules.genes]
        )
        self.rng = np.random.default_rng(half)

    def offsets(self) -> np.ndarray:
        return self.rng.normal(0, 1, self.values.shape[1])

    def run(self, offsets: np.ndarray | float = 0.0, depth: float = 1.0) -> Run:
        values = self.values.sample(RUN_SIZE, replace=True, random_state=self.rng)
        values = values + offsets if self.transform == "none" else values * np.exp2(offsets)
        if depth < 1:
            values[:] = self.rng.binomial(values.to_numpy(np.int64), depth)
        profiles = frame_profiles(values, [f"S{k}" for k in range(RUN_SIZE)])
        return Run.of(sample_reports(self.model, self.model.assess([profiles])))


def flagged(runs: list[Run]) -> list[bool]:
    return list(map(bool, Trends(runs).flags.values()))


def trial(laboratory: Laboratory) -> dict[tuple[str, object], float]:
    """Percentages of the runs. Each is judged after its own draw of other, clean runs."""
    history = [laboratory.run() for _ in range(N_RUNS)]
    kinds = {
        "clean": [laboratory.run() for _ in range(N_RUNS)],
        "offset": [laboratory.run(laboratory.offsets()) for _ in range(N_RUNS)],
    }
    if laboratory.has_counts:
        kinds["thinned"] = [laboratory.run(depth=0.1) for _ in range(N_RUNS)]

    def earlier(n: int) -> list[Run]:
        return [history[k] for k in laboratory.rng.choice(N_RUNS, n, replace=False)]

    row: dict[tuple[str, object], float] = {
        (kind, n): 100 * np.mean([flagged([*earlier(n), run])[-1] for run in runs])
        for kind, runs in kinds.items()
        for n in EARLIER
    }
    offsets = laboratory.offsets()
    slow = flagged([laboratory.run(offsets * k / SLOW_RUNS) for k in range(1, SLOW_RUNS + 1)])
    row["slow", "by SD 0.5"] = 100.0 * any(slow[: SLOW_RUNS // 2])
    row["slow", "by SD 1"] = 100.0 * any(slow)
    return row


def main() -> None:
    cache = Path(sys.argv[1]) if sys.argv[1:] else None
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
    rows = {
        name: pd.DataFrame([trial(Laboratory(name, half, cache)) for half in (0, 1)]).mean()
        for name in [*BENCHMARK, *LARGE, NCOUNTER]
    }
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    table.columns = pd.MultiIndex.from_tuples(table.columns, names=["runs", "earlier runs"])
    print("Percent flagged. For a slow drift, the percentage of folders with a flag so far.")
    print_table(table)


if __name__ == "__main__":
    main()
