"""How many held-out calls the cross-check disputes, and how often those are wrong."""

import warnings

import pandas as pd
from joblib import Parallel, delayed

from benchmarks.cohorts import BENCHMARK, LARGE, given_folds, load, print_table
from generules.learn import train
from generules.rules.evaluation.samples import frame_profiles
from generules.rules.result import results


def calls(name: str) -> pd.DataFrame:
    """Over the first of the two splits."""
    (values, labels), rows = load(name), []
    for rows_in, held in (fold for split, fold in given_folds(labels) if split == "fold1"):
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            model = train(values.iloc[rows_in], labels["label"], no_validate=True, jobs=1)
        samples = frame_profiles(values.iloc[held], list(values.index[held]))
        for result in filter(lambda own: own.call, results(model, model.assess([samples]))):
            disputed = "disputed_call" in {warning.code for warning in result.warnings}
            rows.append((name, disputed, result.call != labels["label"][result.sample]))
    return pd.DataFrame(rows, columns=["cohort", "disputed", "wrong"])


def metrics(held: pd.DataFrame) -> dict[str, float]:
    return {
        "calls": len(held),
        "disputed": 100 * held["disputed"].mean(),
        "wrong if disputed": 100 * held["wrong"][held["disputed"]].mean(),
        "wrong if not": 100 * held["wrong"][~held["disputed"]].mean(),
    }


def main() -> None:
    held = pd.concat(Parallel(-1)(map(delayed(calls), BENCHMARK + LARGE)), ignore_index=True)
    groups = {name: [name] for name in BENCHMARK + LARGE} | {"the 12": BENCHMARK, "large": LARGE}
    print_table(
        pd.DataFrame({k: metrics(held[held["cohort"].isin(g)]) for k, g in groups.items()}).T
    )


if __name__ == "__main__":
    main()
