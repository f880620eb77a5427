"""What each stage of FRF-fs adds to the rules, and how steady the chosen genes are."""

from itertools import combinations

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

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
from generules.learn.cohort.examples import Examples
from generules.learn.cohort.screening import class_moments, screen
from generules.learn.fuzzy.frf_fs import frf_fs
from generules.learn.scorecard.lines import Limits, Scorecard, learn_lines

TOP_RANKED = 20  # genes a class


def variants(examples: Examples, seed: int) -> dict[str, Scorecard]:
    """They differ only in the genes that the first line is chosen from."""
    (moments,), n = class_moments([examples]), examples.n_classes
    ranked = frf_fs(examples, moments, np.random.default_rng(seed)).partitions.genes
    offered = {
        "the filter": ranked,
        "the top of the ranking": ranked[: TOP_RANKED * n],
        "a t-score screen": screen(moments, len(ranked)),
    }
    limits = Limits.of(n, None, np.zeros(0, np.int64), False)
    return {key: learn_lines(examples, moments, genes, limits) for key, genes in offered.items()}


def first_line_accuracy(name: str, seed: int) -> pd.Series:
    raw, labels = load(name)
    matrix, truth = on_log_scale(raw).to_numpy(), pd.factorize(labels["label"], sort=True)[0]
    leaders: dict[tuple[str, str], np.ndarray] = {}
    for split, folds in given_folds(labels):
        train, test = (Examples.of(matrix, truth[rows], truth.max() + 1, rows) for rows in folds)
        for variant, card in variants(train, seed).items():
            own = leaders.setdefault((variant, split), np.empty(len(truth), int))
            own[test.rows] = card.totals(test)[0].argmax(axis=0)
    return mean_accuracy(leaders, truth)


def shared_genes(name: str) -> pd.Series:
    """Of two seeds' mean number of first-line genes on the whole cohort, the share in both."""
    raw, labels = load(name)
    truth = pd.factorize(labels["label"], sort=True)[0]
    examples = Examples.of(on_log_scale(raw).to_numpy(), truth, truth.max() + 1)
    genes = pd.DataFrame(variants(examples, seed) for seed in SEEDS).map(
        lambda card: set(card.markers.genes[~card.rivals.any(axis=1)])
    )
    return genes.apply(
        lambda sets: np.mean(
            [200 * len(a & b) / (len(a) + len(b)) for a, b in combinations(sets, 2)]
        )
    )


def main() -> None:
    cohorts, parallel = BENCHMARK + LARGE, Parallel(-1)
    runs = (parallel(delayed(first_line_accuracy)(c, seed) for c in cohorts) for seed in SEEDS)
    accuracy = sum(pd.DataFrame(run, cohorts) for run in runs) / len(SEEDS)
    shared = pd.DataFrame(parallel(map(delayed(shared_genes), cohorts)), cohorts)
    table = accuracy.join(shared, rsuffix=": shared")
    groups = {"the 12": BENCHMARK, "the 6 large": LARGE}
    means = pd.DataFrame({key: table.loc[names].mean() for key, names in groups.items()})
    print_table(pd.concat([table, means.T]))


if __name__ == "__main__":
    main()
