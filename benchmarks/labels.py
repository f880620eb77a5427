"""How many flipped labels validation finds, and how many right ones it names with them."""

import warnings

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.cohorts import load, print_table
from generules.learn.cohort.frames import labelled_frame
from generules.learn.listener import Listener
from generules.learn.parameters import Parameters
from generules.learn.run import TrainingRun
from generules.learn.training import validated
from generules.learn.validation.cross_validation import HeldOut, repeated_folds

# Those whose balanced accuracy is over 90.
COHORTS = [
    "tcga_sites", "carcinoma_sites", "lung_types", "leukemia", "prostate", "dlbcl",
    "breast_er_tcga", "srbct", "mll",
]  # fmt: skip
FLIPPED = 0.05


def with_flips(name: str) -> tuple[HeldOut, np.ndarray]:
    """Also marks the flipped ones among the validated rows."""
    (values, table), rng = load(name), np.random.default_rng(0)
    labels, classes = table["label"].copy(), set(table["label"])
    flipped = rng.choice(len(labels), round(FLIPPED * len(labels)), replace=False)
    labels.iloc[flipped] = [rng.choice(sorted(classes - {own})) for own in labels.iloc[flipped]]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        run = TrainingRun.of(
            [labelled_frame(values, labels, None, [])], Parameters(jobs=1), Listener()
        )
    held_out = validated(run, repeated_folds(run.cohort))
    return held_out, np.isin(run.cohort.places, flipped)


def main() -> None:
    rows = []
    for held_out, flipped in Parallel(-1)(map(delayed(with_flips), COHORTS)):
        named = held_out.suspects
        rows.append([flipped.sum(), named[flipped].sum(), (~flipped).sum(), named[~flipped].sum()])
    table = pd.DataFrame(rows, COHORTS, ["flipped", "found", "others", "named"])
    table.loc["all"] = table.sum()
    print_table(
        table.eval("percent_found = 100 * found / flipped\npercent_named = 100 * named / others")
    )


if __name__ == "__main__":
    main()
