"""The real cohorts, which lie in a folder beside the checkout."""

import os
import sys
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

from generules.learn import train
from generules.learn.cohort.splits import Fold
from generules.learn.cohort.transforms import detect_transform
from generules.rules import RuleSet
from generules.rules.evaluation.engine import Evaluation
from generules.rules.evaluation.samples import frame_profiles

SHARED = Path(os.environ.get("GENERULES_SHARED", Path(__file__).parents[2] / "shared"))

SEEDS = (0, 1, 2)
BENCHMARK = [
    "colon", "leukemia", "prostate", "dlbcl", "bladder_stransky", "breast_er_vdx",
    "breast_er_tcga", "breast_metastasis", "srbct", "breast_subtypes", "mll", "glioma",
]  # fmt: skip
LARGE = [
    "breast_intclust", "breast_pam50", "tcga_sites", "all_subtypes", "carcinoma_sites",
    "lung_types",
]  # fmt: skip
LABORATORY_PAIRS = [
    ("breast_er_vdx", "breast_er_expo"),
    ("breast_er_vdx", "breast_er_tcga"),
    ("breast_er_tcga", "breast_er_expo"),
    ("breast_er_vdx", "breast_er_nki"),
    ("bladder_stransky", "bladder_dyrskjot"),
    ("bladder_stransky", "bladder_blaveri"),
]


@cache
def load(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a cohort's samples × genes values as published, and its labels. Change neither."""
    folder = SHARED / "cohorts" / name
    if not folder.is_dir():
        sys.exit(f"{folder} is missing. Set GENERULES_SHARED to the folder that holds cohorts/.")
    labels = pd.read_csv(folder / "labels.tsv", sep="\t", index_col=0)
    values = pd.read_csv(folder / "expression.tsv.gz", sep="\t", index_col=0).T
    values = pd.DataFrame(values.to_numpy(float), values.index, values.columns.astype(str))
    return values.loc[labels.index], labels


def on_log_scale(values: pd.DataFrame) -> pd.DataFrame:
    """The values that every method gets in the accuracy benchmark."""
    matrix = values.to_numpy()
    transform, _ = detect_transform(matrix)
    if transform == "log2-cpm":
        return np.log2(values.div(values.sum(axis=1), axis=0) * 1e6 + 1)
    if transform == "log2":
        return np.log2(values.clip(lower=np.percentile(matrix[matrix > 0], 10)))
    return values


def given_folds(labels: pd.DataFrame) -> Iterator[tuple[str, Fold]]:
    for split in ("fold1", "fold2"):
        for k in sorted(set(labels[split])):
            yield split, (np.flatnonzero(labels[split] != k), np.flatnonzero(labels[split] == k))


def mean_accuracy(leaders: dict[tuple[str, str], np.ndarray], truth: np.ndarray) -> pd.Series:
    """From the held-out classes of each (method, split), each method's mean balanced accuracy."""
    scores = pd.Series({key: 100 * balanced_accuracy_score(truth, p) for key, p in leaders.items()})
    return scores.groupby(level=0, sort=False).mean()


def trained(values: pd.DataFrame, labels: pd.Series, **options: object) -> RuleSet:
    """The rules that `generules train` writes. Its warnings, such as of small classes, are off."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return train(values, labels, no_validate=True, jobs=1, **options).rules


def evaluated(rules: RuleSet, values: pd.DataFrame) -> Evaluation:
    """What `classify` computes, with the leading class of a rejected sample too."""
    return rules.engine.assess([frame_profiles(values, list(values.index))])


def print_table(table: pd.DataFrame, digits: int = 1) -> None:
    print(table.to_string(float_format=f"%.{digits}f", na_rep=""), end="\n\n", flush=True)
