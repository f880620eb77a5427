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
from generules.learn import FuzzyRuleClassifier
from generules.learn.compiling.compiler import Scorecard, compile_scorecard
from generules.learn.compiling.sizes import sizes_to_try
from generules.learn.data.examples import Examples
from generules.learn.data.screening import Moments, class_moments, in_turns
from generules.learn.fuzzy.attributes import Attributes
from generules.learn.fuzzy.forward import Separation, forward_selection
from generules.learn.fuzzy.frf_fs import frf_fs

HALF_WIDTH = 1.5  # in standard deviations, like the partitions' usual ramp


def by_t_score(moments: Moments, n_genes: int) -> Attributes:
    """Each class's strongest genes in turn, with a ramp about the middle of the class means."""
    genes = in_turns(np.abs(moments.contrasts()), n_genes)
    low, high = moments.means[:, genes].min(axis=0), moments.means[:, genes].max(axis=0)
    reach = HALF_WIDTH * np.hypot(moments.spread[genes], (high - low) / 2)
    ramps = ((low + high) / 2)[:, None] + np.outer(reach, [-1, 1])
    return Attributes.of_genes(genes, ramps)


def variants(examples: Examples, seed: int) -> dict[str, Scorecard]:
    """All have the most genes that the default allows, and the same compiler."""
    (moments,), size = class_moments([examples]), sizes_to_try(None, examples.n_classes, False)[0]
    ranking = frf_fs(examples, moments, np.random.default_rng(seed))

    def compiled(attributes: Attributes, importance: np.ndarray | None = None) -> Scorecard:
        separation = Separation.of(attributes, examples, moments.typical_spread)
        importance = np.ones(len(attributes)) if importance is None else importance
        chosen = forward_selection(separation, importance, attributes.sizes, size)
        return compile_scorecard(attributes.take(chosen), separation.take(chosen))

    return {
        "FRF-fs": compiled(ranking.attributes, ranking.importance),
        "no ranking": compiled(ranking.attributes),
        "t-score, then the wrapper": compiled(by_t_score(moments, len(ranking.by_gene))),
        "t-score alone": compiled(by_t_score(moments, size)),
    }


def ablation(name: str, seed: int) -> pd.Series:
    raw, labels = load(name)
    matrix, truth = on_log_scale(raw).to_numpy(), pd.factorize(labels["label"], sort=True)[0]
    leaders: dict[tuple[str, str], np.ndarray] = {}
    for split, folds in given_folds(labels):
        train, test = (Examples.of(matrix, truth[rows], truth.max() + 1, rows) for rows in folds)
        for variant, card in variants(train, seed).items():
            own = leaders.setdefault((variant, split), np.empty(len(truth), int))
            own[test.rows] = card.points(test).argmax(axis=0)
    return mean_accuracy(leaders, truth)


def shared_genes(name: str) -> float:
    """Of two seeds' mean number of genes on the whole cohort, the share that both have."""
    raw, labels = load(name)
    fits = (FuzzyRuleClassifier(random_state=seed) for seed in SEEDS)
    genes = [set(fit.fit(on_log_scale(raw), labels["label"]).genes_) for fit in fits]
    return np.mean([200 * len(a & b) / (len(a) + len(b)) for a, b in combinations(genes, 2)])


def main() -> None:
    cohorts, parallel = BENCHMARK + LARGE, Parallel(-1)
    runs = (parallel(delayed(ablation)(name, seed) for name in cohorts) for seed in SEEDS)
    table = sum(pd.DataFrame(run, cohorts) for run in runs) / len(SEEDS)
    table["genes shared by two seeds"] = parallel(map(delayed(shared_genes), cohorts))
    groups = {"the 12": BENCHMARK, "the 6 large": LARGE, "all 18": cohorts}
    means = pd.DataFrame({key: table.loc[names].mean() for key, names in groups.items()})
    print_table(pd.concat([table, means.T]))


if __name__ == "__main__":
    main()
