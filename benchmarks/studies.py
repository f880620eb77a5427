"""Train on several studies, leaving out each in turn, and on one cohort cut into small batches."""

import sys
import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import balanced_accuracy_score

from benchmarks.cohorts import SEEDS, evaluated, given_folds, load, print_table, trained
from generules.learn import train
from generules.rules.evaluation.codes import CALLED

STUDIES = [
    ["breast_er_vdx", "breast_er_nki", "breast_er_expo", "breast_er_tcga"],
    ["bladder_stransky", "bladder_dyrskjot", "bladder_blaveri"],
]
IN_BATCHES, BATCH_SIZE = ["colon", "srbct", "breast_er_vdx", "breast_subtypes"], 12


def joined(names: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The studies' values as they were published, and their labels with a `study` column."""
    values = pd.concat([load(name)[0] for name in names], ignore_index=True)
    labels = [load(name)[1][["label"]].assign(study=name) for name in names]
    return values, pd.concat(labels, ignore_index=True)


def left_out(names: list[str], seed: int) -> pd.DataFrame:
    """The rows of `studies` in the validation that `train` makes."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        metrics = train(*joined(names), seed=seed, jobs=1).validation
    rows = {
        each.study: {
            "tested": each.samples,
            "rejected": each.rejected,
            # A study whose samples are all rejected counts as chance.
            "balanced accuracy": 100 * (each.balanced_accuracy or 0.5),
            "called": 100 * each.called.value,
            "right": 100 * each.right_when_called.value if each.right_when_called else np.nan,
        }
        for each in metrics.studies
    }
    return pd.DataFrame(rows).T


def in_batches(name: str, seed: int) -> pd.DataFrame:
    """A cohort's first five folds, with and without random batches that are named as studies."""
    values, labels = load(name)
    truth, rows = pd.factorize(labels["label"], sort=True)[0], []
    for _, (known, test) in list(given_folds(labels))[:5]:
        whole = labels[["label"]].iloc[known]
        batch = np.random.default_rng(seed).permutation(len(known)) % (len(known) // BATCH_SIZE)
        for design, table in {"whole": whole, "batches": whole.assign(study=batch)}.items():
            found = evaluated(trained(values.iloc[known], table, seed=seed), values.iloc[test])
            columns = {"truth": truth[test], "leader": found.verdict.leader, "status": found.status}
            rows.append(pd.DataFrame(columns).assign(design=design))
    scores = {
        (design, name): {
            "balanced accuracy": 100 * balanced_accuracy_score(part.truth, part.leader),
            "called": 100 * (part.status == CALLED).mean(),
            "right": 100 * (part.truth == part.leader)[part.status == CALLED].mean(),
        }
        for design, part in pd.concat(rows).groupby("design")
    }
    return pd.DataFrame(scores).T


def main(parts: list[str]) -> None:
    parallel = Parallel(-1)
    if "studies" in parts:
        runs = parallel(delayed(left_out)(names, seed) for names in STUDIES for seed in SEEDS)
        table = pd.concat(runs).groupby(level=0, sort=False).mean()
        print_table(pd.concat([table, table.mean().to_frame("mean").T]))
    if "batches" in parts:
        runs = parallel(delayed(in_batches)(name, seed) for name in IN_BATCHES for seed in SEEDS)
        table = pd.concat(runs).groupby(level=[0, 1]).mean()
        print_table(table)
        print_table(table.groupby(level=0).mean())


if __name__ == "__main__":
    main(sys.argv[1:] or ["studies", "batches"])
