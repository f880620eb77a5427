"""The scorecard's figures in one table, so that none is bought with another unseen.

Each is a mean over cohorts and seeds, through `train` with all of its checks.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import speed, unknown
from benchmarks.cohorts import (
    BENCHMARK,
    LARGE,
    SEEDS,
    evaluated,
    given_folds,
    load,
    on_log_scale,
    print_table,
    trained,
)
from generules.learn import FuzzyGeneSelector
from generules.learn.validation.metrics import Predictions
from generules.rules import RuleSet
from generules.rules.evaluation.codes import CALLED
from generules.rules.explanation import Explainer

Figures = dict[str, float]

LATER = ["srbct", "leukemia"]
FOREIGN = {
    "other organs": "Called: other organs",
    "a class left out": "Called: a left-out class",
    "normal tissue": "Called: normal tissue",
    "one type in another": "Called: mixtures",
}
HIGHEST = ["Rules a class, at most", "Genes in a call's explanation, at most"]


def outcomes(rules: RuleSet, samples: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    """A row for each sample."""
    found, explain = evaluated(rules, samples), Explainer(rules).explain
    held = Predictions.of(found, labels.map(rules.classes.index).to_numpy())
    explanations = [explain(found, s) for s in range(len(labels))]
    return pd.DataFrame(
        {
            "class": labels.to_numpy(),
            "right": held.right,
            "probability": held.leading_probability,
            "called": held.status == CALLED,
            "narrowed": held.candidates.any(axis=1),
            "narrowed rightly": held.candidates[np.arange(len(labels)), held.truth],
            "genes": [len(explanation.genes) for explanation in explanations],
            "first line": [explanation.line == 1 for explanation in explanations],
        }
    )


def still_true(rules: RuleSet, samples: pd.DataFrame, labels: pd.Series) -> list[bool]:
    """For each rule, whether it matches its class 1.5 times as often as its rivals in one fold."""
    matches = rules.engine.fuzzy.firing(evaluated(rules, samples).values) >= 0.5
    verdicts = []
    for rule, matched in zip(rules.file.fuzzy_rules, matches, strict=True):
        own = (labels == rule.then).to_numpy()
        rivals = labels.isin(rule.against).to_numpy() if rule.against else ~own
        if own.any() and rivals.any():
            verdicts.append(0 < matched[own].mean() >= 1.5 * matched[rivals].mean())
    return verdicts


def held_out(name: str, seed: int) -> Figures:
    values, labels = load(name)
    parts, lasting, most_rules = [], [], 0
    for _, (train, test) in given_folds(labels):
        rules = trained(values.iloc[train], labels["label"], seed=seed)
        parts.append(outcomes(rules, values.iloc[test], labels["label"].iloc[test]))
        lasting += still_true(rules, values.iloc[test], labels["label"].iloc[test])
        by_class = pd.Series([rule.then for rule in rules.file.fuzzy_rules]).value_counts()
        most_rules = max(most_rules, by_class.max())
    held = pd.concat(parts, ignore_index=True)
    calls, by_class = held[held["called"]], held.groupby("class")
    tenths, gaps = (held["probability"] * 10).astype(int), held["probability"] - held["right"]
    return {
        "Right when called": 100 * calls["right"].mean(),
        "Rules a class, at most": most_rules,
        "Called": 100 * held["called"].mean(),
        "Called in the average class": 100 * by_class["called"].mean().mean(),
        "Balanced accuracy": 100 * by_class["right"].mean().mean(),
        "Calls that the first line makes": 100 * calls["first line"].mean(),
        "Genes in a call's explanation, the median": calls["genes"].median(),
        "Genes in a call's explanation, at most": calls["genes"].max(),
        "Rules that hold on held-out samples": 100 * np.mean(lasting),
        "Not called, but narrowed to two or three classes": 100 * held["narrowed"].mean(),
        "Of those, with the true class": 100 * held["narrowed rightly"][held["narrowed"]].mean(),
        "Calibration error, in points": 100 * gaps.groupby(tenths).sum().abs().sum() / len(held),
    }


def from_partitions(name: str, seed: int) -> Figures:
    values, labels = load(name)
    logged = on_log_scale(values)
    rules = trained(logged, labels["label"], transform="none", seed=seed)
    partitions = FuzzyGeneSelector(random_state=seed).fit(logged, labels["label"]).partitions_
    same = [
        rules.gene_by_id[test.gene].terms[test.is_]
        == [None if np.isinf(x) else x for x in partitions.get(test.gene, {}).get(test.is_, ())]
        for rule in rules.file.fuzzy_rules
        for test in rule.if_
    ]
    return {"Rules' terms that come from a partition": 100 * np.mean(same)}


def later_calls(name: str, seed: int) -> int:
    values, labels = load(name)
    earlier = labels["split"] == "train"
    rules = trained(values[earlier], labels["label"], seed=seed)
    return rules.classify(values[~earlier])["call"].notna().sum()


def foreign_trials() -> Iterator[Callable[..., Figures]]:
    for cohort in unknown.ORGANS:
        for pair in combinations(sorted(set(load(cohort)[1]["label"])), 2):
            yield partial(unknown.other_classes, cohort, "other organs", list(pair))
        yield partial(unknown.mixtures, cohort)
    yield from unknown.left_out_trials()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=len(SEEDS), help="use only the first few")
    seeds, parallel = SEEDS[: parser.parse_args().seeds], Parallel(-1)

    runs = [(name, seed) for name in BENCHMARK + LARGE for seed in seeds]
    by_run = pd.concat(
        [
            pd.DataFrame(parallel(delayed(trial)(*run) for run in runs), [n for n, _ in runs])
            for trial in (held_out, from_partitions)
        ],
        axis=1,
    )
    how = dict.fromkeys(by_run, "mean") | dict.fromkeys(HIGHEST, "max")
    by_cohort = by_run.groupby(level=0, sort=False).agg(how)
    print_table(by_cohort[["Called", "Right when called", "Balanced accuracy"]])
    table = pd.DataFrame(
        {"the 12": by_cohort.loc[BENCHMARK].agg(how), "the 6": by_cohort.loc[LARGE].agg(how)}
    )
    trials = (delayed(trial)(seed=seed) for trial in foreign_trials() for seed in seeds)
    others = pd.DataFrame(parallel(trials))[list(FOREIGN)].mean().rename(FOREIGN)
    later = parallel(delayed(later_calls)(name, seed) for name in LATER for seed in seeds)
    others["Called, of the 54 later samples"] = sum(later) / len(seeds)
    others["train, in fits of the 500-tree forest"] = speed.training_ratio()
    print_table(pd.concat([table, others.to_frame("all")]))


if __name__ == "__main__":
    main()
