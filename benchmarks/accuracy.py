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
from generules.learn.validation.metrics import Predictions
from generules.rules import RuleSet
from generules.rules.evaluation.codes import CALLED
from generules.rules.explanation import Explainer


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


def score_cohort(name: str, methods: dict[str, Maker], seed: int) -> tuple[pd.Series, pd.DataFrame]:
    """Return each method's score, and a row for each held-out result of the saved rules."""
    raw, labels = load(name)
    values, truth = on_log_scale(raw), pd.factorize(labels["label"], sort=True)[0]
    matrix, leaders, held, n_rules, lasting = values.to_numpy(), {}, [], [], []
    used: dict[str, list[int]] = {}
    for split, (train, test) in given_folds(labels):
        rules = trained(raw.iloc[train], labels["label"], seed=seed)
        held.append(outcomes(rules, raw.iloc[test], truth[test]))
        n_rules.append(len(rules.file.fuzzy_rules))
        lasting += still_true(rules, raw.iloc[test], truth[test])
        found = {"rules": held[-1]["leader"]}
        used.setdefault("rules", []).append(len(rules.deciding_genes))
        peers = {method: make(seed) for method, make in methods.items()}
        peers |= of_equal_size(n_rules[-1], len(rules.classes)) if methods else {}
        with warnings.catch_warnings(action="ignore"):
            for method, peer in peers.items():
                found[method] = peer.fit(matrix[train], truth[train]).predict(matrix[test])
                used.setdefault(method, []).append(genes_used(peer, matrix.shape[1]))
        for method, classes in found.items():
            leaders.setdefault((method, split), np.empty(len(truth), int))[test] = classes
    scores, results = mean_accuracy(leaders, truth), pd.concat(held)
    calls = results[results["called"]]
    scores["classes"] = truth.max() + 1
    scores["most rules a class"] = max(n_rules) / scores["classes"]
    scores["explained by: median"], scores["most"] = calls["genes"].median(), calls["genes"].max()
    scores["called"], scores["by line 1"] = (
        100 * len(calls) / len(results),
        100 * calls["line 1"].mean(),
    )
    scores["still true"], scores["of rules"] = 100 * np.mean(lasting), len(lasting)
    for method, counts in used.items():
        scores[f"genes of {method}"] = np.mean(counts)
    return scores, results


def outcomes(rules: RuleSet, samples: pd.DataFrame, truth: np.ndarray) -> pd.DataFrame:
    found, explain, each = evaluated(rules, samples), Explainer(rules).explain, range(len(truth))
    held, explanations = Predictions.of(found, truth), [explain(found, s) for s in each]
    return pd.DataFrame(
        {
            "leader": held.leader,
            "right": held.right,
            "probability": held.leading_probability,
            "called": held.status == CALLED,
            "narrowed": held.candidates.any(axis=1),
            "narrowed rightly": held.candidates[each, truth],
            "genes": [len(explanation.genes) for explanation in explanations],
            "line 1": [explanation.line == 1 for explanation in explanations],
        }
    )


def still_true(rules: RuleSet, samples: pd.DataFrame, truth: np.ndarray) -> list[bool]:
    """For each rule, whether it matches its class 1.5 times as often as its rivals in one fold."""
    matches = rules.engine.fuzzy.firing(evaluated(rules, samples).values) >= 0.5
    names, verdicts = np.array(rules.classes)[truth], []
    for rule, matched in zip(rules.file.fuzzy_rules, matches, strict=True):
        own = names == rule.then
        rivals = np.isin(names, rule.against) if rule.against else ~own
        if own.any() and rivals.any():
            verdicts.append(0 < matched[own].mean() >= 1.5 * matched[rivals].mean())
    return verdicts


def shared_genes(name: str) -> float:
    """Of two seeds' mean number of first-line genes on the whole cohort, the share in both."""
    values, labels = load(name)
    files = (trained(values, labels["label"], seed=seed).file for seed in SEEDS)
    genes = [{t.gene for r in file.fuzzy_rules if not r.against for t in r.if_} for file in files]
    return np.mean([200 * len(a & b) / (len(a) + len(b)) for a, b in combinations(genes, 2)])


def call_figures(held: pd.DataFrame) -> dict[str, float]:
    calls, gaps = held[held["called"]], held["probability"] - held["right"]
    tenths = (held["probability"] * 10).astype(int).to_numpy()
    return {
        "called": 100 * held["called"].mean(),
        "right when called": 100 * calls["right"].mean(),
        "by line 1": 100 * calls["line 1"].mean(),
        "narrowed": 100 * held["narrowed"].mean(),
        "rightly": 100 * held["narrowed rightly"].sum() / held["narrowed"].sum(),
        "calibration error": gaps.groupby(tenths).sum().abs().sum() / len(held),
    }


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
    tables = [pd.DataFrame([scores for scores, _ in run], cohorts) for run in runs]
    by_cohort = pd.concat(tables).groupby(level=0, sort=False)
    table = by_cohort.mean().assign(**by_cohort.max()[["most rules a class", "most"]])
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
    lasting = np.average(table["still true"], weights=table["of rules"])
    print(f"Still true, of all rules: {lasting:.1f}%")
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
