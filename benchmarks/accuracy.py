"""Balanced accuracy on the benchmark cohorts, with the peers on the same folds and values."""

import argparse
import warnings
from collections.abc import Callable
from itertools import combinations

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks.cohorts import (
    BENCHMARK,
    LARGE,
    SEEDS,
    evaluated,
    given_folds,
    load,
    mean_accuracy,
    on_log_scale,
    print_table,
    trained,
)
from benchmarks.peers import of_equal_size
from generules import learn
from generules.learn import DamcClassifier, DecisionTrunk, FuzzyRandomForest


def figs(seed: int) -> BaseEstimator:
    from imodels import FIGSClassifier

    return FIGSClassifier(max_rules=12, random_state=seed)


Maker = Callable[[int], BaseEstimator]
OURS: dict[str, Maker] = {
    "fuzzy forest": lambda seed: FuzzyRandomForest(random_state=seed),
    "DAMC-MC": lambda _: DamcClassifier(),
    "trunk": lambda _: DecisionTrunk(),
}
PEERS: dict[str, Maker] = {
    "random forest": lambda seed: RandomForestClassifier(
        500, class_weight="balanced", random_state=seed
    ),
    "logistic": lambda _: make_pipeline(
        StandardScaler(), LogisticRegression(class_weight="balanced", max_iter=1000)
    ),
    "SVM": lambda _: make_pipeline(StandardScaler(), SVC(kernel="linear", class_weight="balanced")),
    "CART": lambda seed: DecisionTreeClassifier(class_weight="balanced", random_state=seed),
    "FIGS": figs,
}


def genes_used(fitted: BaseEstimator, n_genes: int) -> int:
    if hasattr(fitted, "genes_"):
        return len(fitted.genes_)
    return np.count_nonzero(getattr(fitted, "feature_importances_", np.ones(n_genes)))


def draw_chart(accuracy: pd.Series, genes: pd.Series, path: str) -> None:
    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for method in accuracy.index:
        ours = method in ("rules", *OURS)
        place, colour = (genes[method], accuracy[method]), "#14507a" if ours else "#666"
        axes.plot(*place, "o" if ours else "s", color=colour)
        # A label goes under its point if another lies just above.
        near = (genes / genes[method]).between(0.5, 2)
        crowded = (near & (accuracy - accuracy[method]).between(0, 2, "right")).any()
        axes.annotate(
            method,
            place,
            (0, -13 if crowded else 6),
            textcoords="offset points",
            ha="center",
            color=colour,
        )
    axes.set(
        xscale="log",
        xlabel="Genes in the model (geometric mean over the cohorts)",
        ylabel="Mean balanced accuracy (%)",
    )
    axes.margins(0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def score_cohort(name: str, methods: dict[str, Maker], seed: int) -> pd.Series:
    """Return each method's score, and the number of its genes."""
    raw, labels = load(name)
    values, truth = on_log_scale(raw), pd.factorize(labels["label"], sort=True)[0]
    matrix, leaders = values.to_numpy(), {}
    used: dict[str, list[int]] = {}
    for split, (train, test) in given_folds(labels):
        rules = trained(raw.iloc[train], labels["label"], seed=seed)
        found = {"rules": evaluated(rules, raw.iloc[test]).verdict.leader}
        used.setdefault("rules", []).append(len(rules.deciding_genes))
        peers = {method: make(seed) for method, make in methods.items()}
        peers |= of_equal_size(len(rules.file.fuzzy_rules), len(rules.classes)) if methods else {}
        with warnings.catch_warnings(action="ignore"):
            for method, peer in peers.items():
                found[method] = peer.fit(matrix[train], truth[train]).predict(matrix[test])
                used.setdefault(method, []).append(genes_used(peer, matrix.shape[1]))
        for method, classes in found.items():
            leaders.setdefault((method, split), np.empty(len(truth), int))[test] = classes
    scores = mean_accuracy(leaders, truth)
    scores["classes"] = truth.max() + 1
    for method, counts in used.items():
        scores[f"genes of {method}"] = np.mean(counts)
    return scores


def shared_genes(name: str) -> float:
    """Of two seeds' mean number of first-line genes on the whole cohort, the share in both."""
    values, labels = load(name)
    files = (trained(values, labels["label"], seed=seed).file for seed in SEEDS)
    genes = [{t.gene for r in file.fuzzy_rules if not r.against for t in r.if_} for file in files]
    return np.mean([200 * len(a & b) / (len(a) + len(b)) for a, b in combinations(genes, 2)])


def shuffled_labels(seed: int) -> float:
    """What `validate` reports for prostate with its labels shuffled."""
    values, labels = load("prostate")
    shuffled = np.random.default_rng(seed).permutation(labels["label"])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # It has no signal.
        return 100 * learn.train(values, shuffled, jobs=1).validation.balanced_accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--no-peers", action="store_true", help="skip the other methods, which take longest"
    )
    parser.add_argument("--large", action="store_true", help="use the large cohorts")
    parser.add_argument("--chart", metavar="FILE", help="draw accuracy against model size")
    options = parser.parse_args()
    cohorts, methods = LARGE if options.large else BENCHMARK, OURS | PEERS
    if options.large:  # The trees trail far behind, and FIGS takes hours.
        methods = {name: PEERS[name] for name in ("random forest", "logistic", "SVM")}
    methods = {} if options.no_peers else methods
    parallel = Parallel(-1)

    # The other methods get one seed, since the peers take most of the time.
    runs = [
        parallel(delayed(score_cohort)(name, {} if seed else methods, seed) for name in cohorts)
        for seed in SEEDS
    ]
    table = (
        pd.concat(pd.DataFrame(run, cohorts) for run in runs).groupby(level=0, sort=False).mean()
    )
    table["shared by two seeds"] = parallel(map(delayed(shared_genes), cohorts))
    sizes = table.filter(like="genes of ").rename(columns=lambda c: c.removeprefix("genes of "))
    accuracy, two_classes = table[sizes.columns], table["classes"] == 2
    if options.chart:  # FasterRisk is for two classes, so its mean is of other cohorts.
        genes = np.exp(np.log(sizes.dropna(axis=1)).mean())
        draw_chart(accuracy.dropna(axis=1).mean(), genes, options.chart)
    means = {"mean": accuracy.mean(skipna=False), "mean, two classes": accuracy[two_classes].mean()}
    print_table(pd.concat([accuracy, pd.DataFrame(means).T]))
    table = table.drop(columns=[*sizes, *table.filter(like="genes of ")]).assign(
        genes=sizes["rules"]
    )
    print_table(pd.concat([table, table.mean().to_frame("mean").T]))
    if options.large:
        return
    chance = np.mean(parallel(delayed(shuffled_labels)(seed) for seed in range(10)))
    print(f"prostate with shuffled labels, mean of 10 shuffles: {chance:.1f}")


if __name__ == "__main__":
    main()
