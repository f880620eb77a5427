"""From a cohort to an assay: panels, Ct values, bridges and an operating point."""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.cohorts import (
    BENCHMARK,
    LABORATORY_PAIRS,
    SEEDS,
    SHARED,
    evaluated,
    given_folds,
    load,
    on_log_scale,
    print_table,
    trained,
)
from generules.learn.assay.bridge import bridge_of
from generules.learn.cohort.frames import labelled_frame
from generules.learn.listener import Listener
from generules.learn.parameters import Parameters
from generules.learn.run import TrainingRun
from generules.learn.scorecard.calibration import samples_needed
from generules.learn.training import fit_model
from generules.learn.validation.metrics import Predictions
from generules.rules import RuleSet
from generules.rules.evaluation.codes import CALLED, REJECTED
from generules.rules.evaluation.transforms import UNDETECTED_CT
from generules.rules.model import Model

PANEL_SIZE = 16
PER_CLASS = 10
N_DRAWS = 5  # of the bridging samples, for each seed
SENSITIVITY = 0.95


class Silent(Listener):
    def warn(self, message: str) -> None:
        pass


def predictions(rules: RuleSet, values: pd.DataFrame, labels: pd.Series) -> Predictions:
    return Predictions.of(evaluated(rules, values), labels.map(rules.classes.index).to_numpy())


def metrics(found: Predictions) -> dict[str, float]:
    called = found.status == CALLED
    return {
        "balanced accuracy": 100 * found.balanced_accuracy,
        "called": 100 * called.mean(),
        "right": 100 * found.right[called].mean() if called.any() else np.nan,
        "rejected": 100 * np.mean(found.status == REJECTED),
    }


def folds_of(values: pd.DataFrame, labels: pd.DataFrame) -> Iterator[tuple]:
    for _, (rows, held) in given_folds(labels):
        yield (
            values.iloc[rows],
            labels["label"].iloc[rows],
            values.iloc[held],
            labels["label"].iloc[held],
        )


def panel_trial(name: str, seed: int) -> dict[tuple[str, str], float]:
    """The panel's model gets its own genes, and a library size."""
    found: dict[str, list[Predictions]] = {"default": [], "panel": []}
    for values, labels, new, truth in folds_of(*load(name)):
        found["default"].append(predictions(trained(values, labels, seed=seed), new, truth))
        parameters = Parameters(seed=seed, panel_size=PANEL_SIZE, no_validate=True, jobs=1)
        table = labelled_frame(values, labels, None, [])
        rules = fit_model(TrainingRun.of([table], parameters, Silent())).rules
        assert len(rules.genes) <= PANEL_SIZE
        listed = new[rules.genes].assign(library_size=new.sum(axis=1))
        found["panel"].append(predictions(rules, listed, truth))
    return _by_kind(found)


def as_cycles(logged: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """The median at Ct 28, three housekeepers with noise of 0.15, and loading within 2 cycles."""
    cycles = 28 - (logged - np.median(logged))
    for k in range(3):
        cycles[f"HK{k}"] = 19 + k + rng.normal(0, 0.15, len(cycles))
    return cycles.add(rng.uniform(-2, 2, len(cycles)), axis=0).clip(upper=UNDETECTED_CT).round(2)


def ct_trial(name: str, seed: int) -> dict[tuple[str, str], float]:
    values, labels = load(name)
    logged = on_log_scale(values)
    kinds = {
        "log values": (logged, {"transform": "none"}),
        "Ct": (
            as_cycles(logged, np.random.default_rng(seed)),
            {"transform": "delta-ct", "housekeeping": "HK0,HK1,HK2"},
        ),
    }
    return _by_kind(
        {
            kind: [
                predictions(trained(x, y, seed=seed, **options), new, truth)
                for x, y, new, truth in folds_of(own, labels)
            ]
            for kind, (own, options) in kinds.items()
        }
    )


def _by_kind(found: dict[str, list[Predictions]]) -> dict[tuple[str, str], float]:
    return {
        (what, kind): figure
        for kind, parts in found.items()
        for what, figure in metrics(Predictions.pooled(parts)).items()
    }


def bridged(
    parent: RuleSet,
    values: pd.DataFrame,
    labels: pd.Series,
    originals: np.ndarray | None = None,
    **options: object,
) -> RuleSet:
    table = labelled_frame(values, labels, None, [])
    parameters = Parameters.checked(no_validate=True, **options)
    return bridge_of(Model(parent), [table], parameters, Silent(), originals).model().rules


def bridge_trial(pair: tuple[str, str], seed: int) -> dict[str, float]:
    """The parent learns from the genes that both measure. At most half of a class bridges."""
    (old, old_labels), (new, labels) = map(load, pair)
    shared, rng = old.columns.intersection(new.columns), np.random.default_rng(seed)
    size = {"library_size": old.sum(axis=1)} if "tcga" in pair[0] else {}
    parent, labels = (
        trained(old[shared].assign(**size), old_labels["label"], seed=seed),
        labels["label"],
    )
    found, lost = [], []
    for _ in range(N_DRAWS):
        members = (own.index for _, own in labels.groupby(labels))
        few = [s for own in members for s in rng.permutation(own)[: min(PER_CLASS, len(own) // 2)]]
        rules = bridged(parent, new.loc[few], labels[few])
        found.append(predictions(rules, new.drop(few), labels.drop(few)))
        lost.append(len(parent.deciding_genes) - len(rules.deciding_genes))
    return metrics(Predictions.pooled(found)) | {"genes lost": float(np.mean(lost))}


def codesets_trial(direction: str, seed: int) -> dict[str, float]:
    """The parent learns from every tumour on one CodeSet, and 12 of them bridge it to the other."""
    folder = SHARED / "cohorts" / "ovarian_ncounter"
    counts = pd.read_csv(folder / "counts.tsv", sep="\t", index_col="Name")
    steady = list(counts.index[counts["Code.Class"] == "Housekeeping"])
    counts = counts[counts["Code.Class"].isin(["Endogenous", "Housekeeping"])].iloc[:, 2:].T
    samples = pd.read_csv(folder / "labels.tsv", sep="\t").set_index("patient")
    first, second = (samples[samples["codeset"] == name] for name in direction.split(" → "))
    old, new = (
        counts.loc[own["sample"]].set_axis(own.index).loc[first.index] for own in (first, second)
    )
    options = {"transform": "log2-housekeeping", "housekeeping": steady}
    parent, rng, rows = (
        trained(old, first["label"], seed=seed, **options),
        np.random.default_rng(seed),
        [],
    )
    before = evaluated(parent, old)
    leaders = pd.Series(np.array(parent.classes)[before.verdict.leader], old.index)
    for _ in range(N_DRAWS):
        few = rng.choice(np.flatnonzero(before.status != REJECTED), 12, replace=False)
        rules = bridged(parent, new.iloc[few], leaders.iloc[few], before.values[:, few], **options)
        others = new.drop(new.index[few])
        after, unmoved = (
            predictions(own, others, leaders[others.index]) for own in (rules, parent)
        )
        rows.append(
            {
                "same leader": 100 * after.right.mean(),
                "same, where called": 100 * after.right[after.status == CALLED].mean(),
                "without a bridge": 100 * unmoved.right.mean(),
                "called": 100 * np.mean(after.status == CALLED),
                "by the parent": 100 * np.mean(before.status == CALLED),
            }
        )
    return dict(pd.DataFrame(rows).mean())


def sensitivity_trial(case: tuple[str, str], seed: int) -> dict[str, float]:
    name, kept = case
    counts = pd.Series(
        0.0, ["samples", "missed, by default", "missed", "called, by default", "called"]
    )
    for values, labels, new, truth in folds_of(*load(name)):
        counts["samples"] += (truth == kept).sum()
        for ending, aim in {", by default": None, "": {kept: SENSITIVITY}}.items():
            found = predictions(trained(values, labels, seed=seed, sensitivity=aim), new, truth)
            called = found.status == CALLED
            counts[f"missed{ending}"] += (called & ~found.right)[truth == kept].sum()
            counts[f"called{ending}"] += 100 * called.sum() / (2 * len(load(name)[1]))
    return dict(counts)


def large_enough() -> Iterator[tuple[str, str]]:
    for name in BENCHMARK:
        values, labels = load(name)
        sizes = pd.DataFrame(
            [own.value_counts() for _, own, _, _ in folds_of(values, labels)]
        ).min()
        if len(sizes) == 2:
            yield from ((name, kept) for kept in sizes.index[sizes >= samples_needed(SENSITIVITY)])


def main() -> None:
    trials = {
        "panel": (panel_trial, lambda: BENCHMARK),
        "ct": (ct_trial, lambda: BENCHMARK),
        "bridge": (bridge_trial, lambda: LABORATORY_PAIRS),
        "codesets": (codesets_trial, lambda: ["CS1 → CS2", "CS2 → CS1"]),
        "sensitivity": (sensitivity_trial, lambda: list(large_enough())),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=trials, nargs="+", default=list(trials))
    for name in parser.parse_args().only:
        trial, cases = trials[name]
        runs = [(case, seed) for case in cases() for seed in SEEDS]
        rows = Parallel(-1)(delayed(trial)(*run) for run in runs)
        table = (
            pd.DataFrame(rows).groupby(np.array([str(case) for case, _ in runs]), sort=False).mean()
        )
        print(name)
        print_table(pd.concat([table, table.mean().to_frame("mean").T]).sort_index(axis=1))
        if name == "sensitivity":
            missed = table[["missed, by default", "missed"]].sum() / table["samples"].sum()
            print(f"Missed, pooled: {missed.iloc[1]:.1%}, and by default {missed.iloc[0]:.1%}.")


if __name__ == "__main__":
    main()
