"""Train in one laboratory, and classify each sample of another alone."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score

from benchmarks.cohorts import (
    BENCHMARK,
    LABORATORY_PAIRS,
    SEEDS,
    evaluated,
    given_folds,
    load,
    on_log_scale,
    print_table,
    trained,
)
from generules.rules.evaluation.codes import CALLED, REJECTED


def ranks(values: np.ndarray) -> np.ndarray:
    """Each value's rank within its sample, as a share of the measured genes."""
    return pd.DataFrame(values).rank(axis=1, pct=True).to_numpy()


def forest(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    peer = RandomForestClassifier(500, class_weight="balanced", random_state=0)
    return peer.fit(train, labels).predict(test)


def top_scoring_pairs(
    train: np.ndarray, labels: np.ndarray, test: np.ndarray, k: int = 11
) -> np.ndarray:
    """k-TSP (Tan et al. 2005) among the 200 genes whose mean ranks differ most each way."""
    ranked = ranks(train)
    shift = ranked[labels == 1].mean(axis=0) - ranked[labels == 0].mean(axis=0)
    down, up = np.argsort(shift)[:200], np.argsort(shift)[-200:]
    above = train[:, up, None] > train[:, None, down]
    score = above[labels == 1].mean(axis=0) - above[labels == 0].mean(axis=0)
    score += 1e-9 * (shift[up, None] - shift[down])
    votes = np.zeros(len(test))
    for _ in range(k):
        i, j = np.unravel_index(score.argmax(), score.shape)
        score[i], score[:, j] = -np.inf, -np.inf
        votes += np.nan_to_num(np.sign(test[:, up[i]] - test[:, down[j]]))
    return (votes > 0).astype(int)


def across(source: str, target: str, seed: int) -> dict[str, float]:
    (values, labels), (others, truth) = load(source), load(target)
    shared = values.columns.intersection(others.columns)
    known, wanted = (pd.factorize(table["label"], sort=True)[0] for table in (labels, truth))
    rules = trained(values, labels["label"], portable=True, panel=shared, seed=seed)
    found = evaluated(rules, others)
    train, test = (on_log_scale(table)[shared].to_numpy() for table in (values, others))
    answers = {
        "portable rules": found.verdict.leader,
        "11 top-scoring pairs": top_scoring_pairs(train, known, test),
        "forest on ranks": forest(ranks(train), known, ranks(test)),
        "forest on values": forest(train, known, test),
    }
    called = found.status == CALLED
    return {method: 100 * balanced_accuracy_score(wanted, a) for method, a in answers.items()} | {
        "genes": len(rules.deciding_genes),
        "samples": len(wanted),
        "rejected": np.sum(found.status == REJECTED),
        "called": called.sum(),
        "right": np.sum(called & (found.verdict.leader == wanted)),
    }


def within(name: str, seed: int) -> dict[str, float]:
    """Portable rules on a benchmark cohort's folds: clean samples, and ones without their order."""
    values, labels = load(name)
    truth, logs = pd.factorize(labels["label"], sort=True)[0], on_log_scale(values)
    inputs = {
        "clean": values,
        "scrambled": pd.DataFrame(
            np.random.default_rng(0).permuted(values, axis=1), columns=values.columns
        ),
        "as Ct": 35 - logs,
        "z-scores": ((logs - logs.mean()) / logs.std()).fillna(0),
    }
    called: dict[str, list[np.ndarray]] = {key: [] for key in inputs}
    wanted, leaders = [], []
    for _, (train, test) in given_folds(labels):
        rules = trained(values.iloc[train], labels["label"], portable=True, seed=seed)
        found = {key: evaluated(rules, samples.iloc[test]) for key, samples in inputs.items()}
        wanted.append(truth[test])
        leaders.append(found["clean"].verdict.leader)
        for key in inputs:
            called[key].append(found[key].status == CALLED)
    accuracy = balanced_accuracy_score(np.concatenate(wanted), np.concatenate(leaders))
    shares = {f"{key}: called": 100 * np.concatenate(own).mean() for key, own in called.items()}
    return {"samples": len(values), "balanced accuracy": 100 * accuracy} | shares


def main() -> None:
    parallel = Parallel(-1)
    crossings = [(*pair, seed) for pair in LABORATORY_PAIRS for seed in SEEDS]
    names = [f"{source} -> {target}" for source, target, _ in crossings]
    table = pd.DataFrame(parallel(delayed(across)(*crossing) for crossing in crossings), names)
    table = table.groupby(level=0, sort=False).mean()
    print_table(pd.concat([table, table.iloc[:, :4].mean().to_frame("mean").T]))
    total = table.sum()
    print(
        f"Called {total['called'] / total['samples']:.1%}, right when called "
        f"{total['right'] / total['called']:.1%}\n",
        flush=True,
    )
    runs = [(name, seed) for name in BENCHMARK for seed in SEEDS]
    table = pd.DataFrame(parallel(delayed(within)(*run) for run in runs), [n for n, _ in runs])
    table = table.groupby(level=0, sort=False).mean()
    sizes = table.pop("samples")
    table.loc["pooled"], table.loc["mean"] = np.average(table, axis=0, weights=sizes), table.mean()
    print_table(table)


if __name__ == "__main__":
    main()
