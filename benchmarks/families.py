"""One scorecard for all classes, against one for the family and then one for the type."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.cluster import AgglomerativeClustering

from benchmarks.cohorts import (
    BENCHMARK,
    LARGE,
    SEEDS,
    given_folds,
    load,
    mean_accuracy,
    on_log_scale,
    print_table,
)
from generules.learn import FuzzyRuleClassifier
from generules.learn.compiling.sizes import sizes_to_try
from generules.learn.data.examples import Examples
from generules.learn.data.screening import class_moments, screen

SCREENED = 500  # genes over which the classes' means are compared


def families_of(matrix: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each class's family, by Ward's method. There are about as many as each has members."""
    n_classes = labels.max() + 1
    (moments,) = class_moments([Examples.of(matrix, labels, n_classes, np.arange(len(labels)))])
    means = (moments.means / (moments.spread + moments.typical_spread))[
        :, screen(moments, SCREENED)
    ]
    return AgglomerativeClustering(round(n_classes**0.5)).fit_predict(means)


def leaders(
    matrix: np.ndarray, labels: np.ndarray, held: np.ndarray, seed: int
) -> dict[str, np.ndarray]:
    """The steps share the one scorecard's limit of genes, by how many ways each branches."""
    family = families_of(matrix, labels)
    members = np.bincount(family)
    branches = len(members) + members[members > 1].sum()
    per_branch = sizes_to_try(None, len(family), False)[0] / branches

    def step(rows: np.ndarray | slice, targets: np.ndarray) -> np.ndarray:
        limit = round(per_branch * len(set(targets[rows])))
        rules = FuzzyRuleClassifier(max_genes=limit, random_state=seed)
        return rules.fit(matrix[rows], targets[rows]).predict_proba(held)

    first, within = step(slice(None), family[labels]), np.ones((len(held), len(family)))
    for own in np.flatnonzero(members > 1):
        within[:, family == own] = step(family[labels] == own, labels)
    return {
        "one scorecard": FuzzyRuleClassifier(random_state=seed).fit(matrix, labels).predict(held),
        "family, then type": (within * (family == first.argmax(axis=1)[:, None])).argmax(axis=1),
        "probabilities multiplied": (within * first[:, family]).argmax(axis=1),
    }


def compared(name: str, seed: int) -> pd.Series:
    raw, labels = load(name)
    matrix, truth = on_log_scale(raw).to_numpy(), pd.factorize(labels["label"], sort=True)[0]
    found: dict[tuple[str, str], np.ndarray] = {}
    for split, (train, test) in given_folds(labels):
        for design, classes in leaders(matrix[train], truth[train], matrix[test], seed).items():
            found.setdefault((design, split), np.empty(len(truth), int))[test] = classes
    return mean_accuracy(found, truth)


def main() -> None:
    cohorts = [name for name in BENCHMARK + LARGE if load(name)[1]["label"].nunique() >= 4]
    runs = (Parallel(-1)(delayed(compared)(name, seed) for name in cohorts) for seed in SEEDS)
    table = sum(pd.DataFrame(run, cohorts) for run in runs) / len(SEEDS)
    groups = {"the large": LARGE, "all": cohorts}
    means = pd.DataFrame({key: table.loc[names].mean() for key, names in groups.items()})
    print_table(pd.concat([table, means.T]))


if __name__ == "__main__":
    main()
