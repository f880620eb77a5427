"""Balanced accuracy on the benchmark cohorts, with the peers on the same folds and values."""

import argparse
import warnings
from collections.abc import Callable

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
from generules import learn
from generules.learn import DamcClassifier, DecisionTrunk, FuzzyRandomForest
from generules.learn.validation.metrics import Predictions
from generules.rules import RuleSet
from generules.rules.describing.explanation import Explainer
from generules.rules.evaluation.codes import CALLED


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
        place, colour = (genes[method], accuracy[method]), "#666" if method in PEERS else "#14507a"
        axes.plot(*place, "s" if method in PEERS else "o", color=colour)
        # A label goes under its point if another lies just above.
        near = (genes / genes[method]).between(0.5, 2)
        crowded = (near & (accuracy - accuracy[method]).between(0, 1.5, "right")).any()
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


def score_cohort(name: str, methods: dict[str, Maker], seed: int) -> tuple[pd.Series, pd.DataFrame]:
    """Return each method's score, and a row for each held-out result of the saved rules."""
    raw, labels = load(name)
    values, truth = on_log_scale(raw), pd.factorize(labels["label"], sort=True)[0]
    matrix, leaders, held, sizes = values.to_numpy(), {}, [], []
    used: dict[str, list[int]] = {}
    for split, (train, test) in given_folds(labels):
        rules = trained(raw.iloc[train], labels["label"], seed=seed)
        held.append(outcomes(rules, raw.iloc[test], truth[test]))
        sizes.append((len(rules.engine.checks.deciding), len(rules.file.fuzzy_rules)))
        found = {"rules": held[-1]["leader"]}
        used.setdefault("rules", []).append(sizes[-1][0])
        with warnings.catch_warnings(action="ignore"):
            for method, make in methods.items():
                fitted = make(seed).fit(matrix[train], truth[train])
                found[method] = fitted.predict(matrix[test])
                used.setdefault(method, []).append(genes_used(fitted, matrix.shape[1]))
        for method, classes in found.items():
            leaders.setdefault((method, split), np.empty(len(truth), int))[test] = classes
    scores = mean_accuracy(leaders, truth)
    scores["classes"] = truth.max() + 1
    scores["genes"], scores["of rules"] = np.mean(sizes, axis=0)
    for method, counts in used.items():
        scores[f"genes of {method}"] = np.mean(counts)
    return scores, pd.concat(held)


def outcomes(rules: RuleSet, samples: pd.DataFrame, truth: np.ndarray) -> pd.DataFrame:
    found, explain, each = evaluated(rules, samples), Explainer(rules).explain, range(len(truth))
    held = Predictions.of(found, truth)
    return pd.DataFrame(
        {
            "leader": held.leader,
            "right": held.right,
            "probability": held.leading_probability,
            "called": held.status == CALLED,
            "narrowed": held.candidates.any(axis=1),
            "narrowed rightly": held.candidates[each, truth],
            "genes agree": [sum(g.points for g in explain(found, s).genes) > 0 for s in each],
        }
    )


def call_figures(held: pd.DataFrame) -> dict[str, float]:
    calls, gaps = held[held["called"]], held["probability"] - held["right"]
    tenths = (held["probability"] * 10).astype(int).to_numpy()
    return {
        "called": 100 * held["called"].mean(),
        "right when called": 100 * calls["right"].mean(),
        "genes favour the call": 100 * calls["genes agree"].mean(),
        "narrowed": 100 * held["narrowed"].mean(),
        "rightly": 100 * held["narrowed rightly"].sum() / held["narrowed"].sum(),
        "calibration error": gaps.groupby(tenths).sum().abs().sum() / len(held),
    }


def shuffled_labels(seed: int) -> float:
    """What `validate` reports for prostate with its labels shuffled."""
    values, labels = load("prostate")
    shuffled = np.random.default_rng(seed).permutation(labels["label"])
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
    tables = [pd.DataFrame([scores for scores, _ in run], cohorts) for run in runs]
    table = tables[0].assign(rules=sum(own["rules"] for own in tables) / len(SEEDS))
    accuracy, sizes = table[["rules", *methods]], table.filter(like="genes of ")
    table = table.drop(columns=sizes.columns)
    if options.chart:
        genes = np.exp(np.log(sizes).mean()).rename(lambda column: column.removeprefix("genes of "))
        draw_chart(accuracy.mean(), genes, options.chart)
    means = {"mean": accuracy.mean(), "mean, two classes": accuracy[table["classes"] == 2].mean()}
    print_table(pd.concat([table, pd.DataFrame(means).T]))
    by_seed = pd.DataFrame(
        [call_figures(pd.concat(held for _, held in run)) for run in runs], SEEDS
    )
    by_seed["balanced accuracy"] = [own["rules"].mean() for own in tables]
    by_seed.loc["mean"] = by_seed.mean()
    print_table(by_seed, digits=3)
    if options.large:
        return
    chance = np.mean(parallel(delayed(shuffled_labels)(seed) for seed in range(10)))
    print(f"prostate with shuffled labels, mean of 10 shuffles: {chance:.1f}")


if __name__ == "__main__":
    main()
