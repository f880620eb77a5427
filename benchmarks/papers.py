"""The papers' own tables beside ours."""

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline

from benchmarks.cohorts import load, on_log_scale, print_table
from generules.learn import DamcClassifier, DecisionTrunk, FuzzyGeneSelector, FuzzyRandomForest
from generules.learn.cohort.examples import Examples
from generules.learn.fuzzy.forest import frf_learning
from generules.learn.fuzzy.partition import MAX_CUTS, Partitions

# Cadenas et al. (2013): right and AUC with all genes and with the selected ones, and those genes
# as rows counted from 1.
PUBLISHED = {
    "colon": (
        (57, 0.9761), (58, 0.9710),
        [419, 765, 824, 1168, 513, 1772, 571, 1546, 1423, 1761, 1939, 1990, 377, 1668, 1346, 1586,
         548, 474, 802, 1867],
    ),
    "leukemia": ((71, 0.9991), (71, 0.9987), [3252, 4847, 2288, 2354, 6041, 6376, 4644]),
}  # fmt: skip
# Algorithm::TrunkClassifier 1.0.1 on the untransformed values. Its depth is chosen once.
TRUNK_RIGHT = {"colon": 40, "leukemia": 67, "breast_er_vdx": 128}
DAMC_PERCENT = {"srbct": 98, "mll": 92}


def with_fixed_partitions(examples: Examples, partitions: Partitions) -> np.ndarray:
    """Leave-one-out in which only the trees are refitted. The held-out sample shaped the rest."""
    memberships = partitions.memberships(examples.values(partitions.genes))
    shares = np.empty((len(examples), 2))
    for i, row in enumerate(examples.rows):
        rest = np.delete(np.arange(len(examples)), i)
        own = np.ascontiguousarray(memberships[:, :, rest])
        forest = frf_learning(
            own, partitions.n_terms, examples.take(rest), 300, np.random.default_rng(i)
        )
        shares[row] = forest.support(memberships[:, :, i : i + 1], "leaves", "both")[0]
    return shares


def forest_table(name: str) -> tuple[pd.DataFrame, str]:
    values, labels = load(name)
    matrix = np.ascontiguousarray(on_log_scale(values).to_numpy())
    truth = pd.factorize(labels["label"], sort=True)[0]
    on_all, on_selected, genes = PUBLISHED[name]
    examples = Examples.of(matrix, truth, 2)
    selector = FuzzyGeneSelector(max_genes=len(genes), random_state=0)
    fitted = clone(selector).fit(matrix, truth)
    ranking, subset = fitted.ranking_, fitted.genes_
    ramps = np.full((len(ranking), MAX_CUTS, 2), np.nan)
    for own, terms in zip(ramps, fitted.partitions_.values(), strict=True):
        own[: len(terms) - 1] = [corners[:2] for corners in terms.values()][1:]
    partitions = Partitions(np.array(ranking), ramps)
    selected = partitions.take(np.flatnonzero(np.isin(partitions.genes, subset)))

    def metrics(shares: np.ndarray) -> tuple[int, float]:
        return int(np.sum(shares.argmax(axis=1) == truth)), roc_auc_score(truth, shares[:, 1])

    def inside_folds(*steps: object) -> np.ndarray:
        return cross_val_predict(
            make_pipeline(*steps), matrix, truth, cv=LeaveOneOut(), method="predict_proba"
        )

    forest = FuzzyRandomForest(random_state=0)
    rows = {
        "paper": (*on_all, *on_selected),
        "ours, genes and partitions from all samples (optimistic)": (
            *metrics(with_fixed_partitions(examples, partitions)),
            *metrics(with_fixed_partitions(examples, selected)),
        ),
        "ours, everything inside the folds": (
            *metrics(inside_folds(forest)),
            *metrics(inside_folds(selector, forest)),
        ),
    }
    columns = [f"right of {len(truth)}", "AUC", "right, selected genes", "AUC, selected genes"]
    genes = np.subtract(genes, 1)
    overlap = (
        f"{name}: of the {len(genes)} published genes, "
        f"{np.isin(genes, ranking).sum()} are among our {len(ranking)} preselected, "
        f"{np.isin(genes, ranking[:20]).sum()} in our top 20, and "
        f"{np.isin(genes, subset).sum()} in our final {len(subset)}."
    )
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns), overlap


def leave_one_out_right(model: object, values: pd.DataFrame, labels: pd.DataFrame) -> int:
    found = cross_val_predict(
        model, values.to_numpy(), labels["label"], cv=LeaveOneOut(), n_jobs=-1
    )
    return int(np.sum(found == labels["label"]))


def main() -> None:
    for table, overlap in Parallel(-1)(delayed(forest_table)(name) for name in PUBLISHED):
        print(overlap)
        print_table(table, digits=3)
    for name, published in TRUNK_RIGHT.items():
        values, labels = load(name)
        trunk = DecisionTrunk(procedure="original").fit(values, labels["label"])
        fixed = DecisionTrunk(procedure="original", depth=len(trunk.genes_))
        print(
            f"{name}: original trunk on {', '.join(trunk.genes_)}; at that depth "
            f"{leave_one_out_right(fixed, values, labels)} of {len(values)} right (authors' "
            f"program: {published})"
        )
    for name, published in DAMC_PERCENT.items():
        values, labels = load(name)
        right = leave_one_out_right(DamcClassifier(), on_log_scale(values), labels)
        print(f"{name}: DAMC-MC {right / len(values):.0%} right (authors: about {published}%)")


if __name__ == "__main__":
    main()
