"""What each stage of FRF-fs adds to the rules, and how steady the chosen genes are."""

from dataclasses import replace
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
from generules.learn.fuzzy.frf_fs import Ranking, frf_fs
from generules.learn.fuzzy.partition import ofp_class
from generules.learn.scorecard.lines import Scorecard, learn_lines
from generules.learn.scorecard.markers import RANKED_GENES, Candidates, Markers
from generules.rules.format.schema import MAX_RULE_GENES

NO_GENES = np.zeros(0, np.int64)


def variants(examples: Examples, seed: int) -> dict[str, Scorecard]:
    """They differ only in how each class's candidate genes are found."""
    moments = examples.moments()
    ranking = frf_fs(examples, moments, seed)
    by_chance = np.random.default_rng(seed).random(ranking.by_class.shape)
    screened = ofp_class(examples, moments, np.random.default_rng(seed), None, moments.screened)
    t_scores = np.abs(moments.contrasts()[:, screened.genes])
    rankings = {
        "the filter and the ranking": ranking,
        f"any {RANKED_GENES} of the filter's": replace(ranking, by_class=by_chance),
        "t-scores alone": Ranking(screened, t_scores.max(axis=0), t_scores),
    }
    offered = {key: Markers.ranked(ranked, NO_GENES) for key, ranked in rankings.items()}
    return {
        key: learn_lines(Candidates(markers, examples, False), examples, MAX_RULE_GENES, NO_GENES)
        for key, markers in offered.items()
    }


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
