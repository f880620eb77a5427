"""How often a model calls a sample that it should not, and what that costs in known ones.

The limits of the checks were chosen on the trials of CHOSEN_ON. The others played no part.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, permutations

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.cohorts import load, on_log_scale, print_table, trained
from generules.learn.cohort.frames import labelled_frame
from generules.learn.listener import Listener
from generules.learn.parameters import Parameters
from generules.learn.run import TrainingRun
from generules.learn.training import fit_model
from generules.rules import RuleSet

CHOSEN_ON = {"tcga_sites", "srbct", "breast_subtypes", "breast_pam50", "breast_er_vdx"}
ORGANS = ["tcga_sites", "carcinoma_sites"]
MANY_CLASSES = [*ORGANS, "srbct", "breast_subtypes", "breast_pam50", "lung_types", "all_subtypes"]
ER_STUDIES = ["breast_er_vdx", "breast_er_tcga", "breast_er_expo", "breast_er_nki"]
SHIFTS = (-4, -2, -1, -0.5, 0, 0.5, 1, 2, 4)  # in log2
SCALINGS = (np.log10(2), np.log(2), 0.85, 1.15, 1 / np.log(2), 2)
HOSTS = {"liver": ["LIHC"], "kidney": ["KIRC", "KIRP"], "lung": ["LUAD", "LUSC"]}
MOST_LEFT_OUT, N_SILENT, N_RANDOM, PANEL = 60, 1500, 1000, 12

Shares = dict[str, float]  # in percent, by what was given; "known" is the model's own classes


def called(rules: RuleSet, samples: pd.DataFrame, among: list[str] | None = None) -> float:
    return 100 * rules.classify(samples)["call"].isin(among or rules.classes).mean()


def with_silent_genes(values: pd.DataFrame) -> pd.DataFrame:
    """As in an unfiltered matrix: at the floor, but for a stray read in one value of twenty."""
    rng, logged = np.random.default_rng(0), on_log_scale(values)
    shape = len(values), N_SILENT
    silent = logged.min(axis=None) + rng.exponential(0.5, shape) * (rng.random(shape) < 0.05)
    return logged.join(pd.DataFrame(silent, values.index).add_prefix("silent"))


VARIANTS: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "other organs": lambda values: values,
    "with silent genes": with_silent_genes,
    "with random genes only": lambda values: values.sample(N_RANDOM, axis=1, random_state=0),
    "into portable models": lambda values: values,
}


def other_classes(cohort: str, kind: str, classes: list[str], seed: int = 0) -> Shares:
    """Train on some classes' rows whose fold1 is not 1, and classify all the other rows."""
    values, labels = load(cohort)
    values = VARIANTS[kind](values) if kind in VARIANTS else values
    known, held_out = labels["label"].isin(classes), labels["fold1"] == 1
    options = {"portable": "portable" in kind, "seed": seed}
    rules = trained(values[known & ~held_out], labels["label"], **options)
    unknown = values[~known][: None if kind in VARIANTS else MOST_LEFT_OUT]
    return {"known": called(rules, values[known & held_out]), kind: called(rules, unknown)}


def mixed(fifth: pd.DataFrame, rest: pd.DataFrame, n: int, logged: bool = True) -> pd.DataFrame:
    """One fifth of one sample in another, on the unlogged scale."""
    a, b = (own.sample(n, replace=True, random_state=0).to_numpy() for own in (fifth, rest))
    return pd.DataFrame(
        np.log2(0.2 * 2**a + 0.8 * 2**b) if logged else 0.2 * a + 0.8 * b, columns=fifth.columns
    )


def mixtures(cohort: str, seed: int = 0) -> Shares:
    values, labels = load(cohort)
    held_out, logged = labels["fold1"] == 1, on_log_scale(values) is values
    rules, tumours = trained(values[~held_out], labels["label"], seed=seed), values[held_out]
    types = dict(iter(tumours.groupby(labels["label"])))
    blends = pd.concat(mixed(types[a], types[b], 4, logged) for a, b in permutations(types, 2))
    shares = {"known": called(rules, tumours), "one type in another": called(rules, blends)}
    if cohort == "tcga_sites":
        normals, organs = load("tcga_sites_normal")
        spreading = pd.concat(types[name] for name in ("BRCA", "COAD", "PRAD"))
        shares["normal tissue"] = called(rules, normals)
        for organ, own in HOSTS.items():
            biopsies = mixed(spreading, normals[organs["organ_of"].isin(own)][values.columns], 100)
            shares[f"a metastasis, as cancer of the {organ}"] = called(rules, biopsies, own)
    return shares


def default_model(cohort: str) -> Shares:
    """The model that `train` gives on the whole cohort, which holds no sample out."""
    values, labels = load(cohort)
    share = called(trained(values, labels["label"]), load(f"{cohort}_normal")[0])
    return {"normal tissue, into the default model": share}


def declined_normals(cohort: str, half: int) -> Shares:
    """Half of the normal tissues, of all organs, are one class."""
    (values, labels), (normals, _) = load(cohort), load(f"{cohort}_normal")
    held_out, seen = labels["fold1"] == 1, normals[half::2]
    classes = pd.concat([labels["label"], pd.Series("normal", seen.index)])
    rules = trained(pd.concat([values[~held_out], seen]), classes, decline="normal")
    unseen = called(rules, normals.drop(seen.index))
    return {"known": called(rules, values[held_out]), "normal tissue, declined": unseen}


def panel_of(values: pd.DataFrame, labels: pd.Series, genes: pd.Index) -> RuleSet:
    parameters = Parameters(panel=genes, panel_size=PANEL, no_validate=True, jobs=1)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        table = labelled_frame(values, labels[values.index], None, [])
        return fit_model(TrainingRun.of([table], parameters, Listener())).rules


def wrong(rules: RuleSet, samples: pd.DataFrame, classes: pd.Series) -> float:
    """Wrong calls, of all samples."""
    calls = rules.classify(samples[rules.genes])["call"]
    return 100 * (calls.notna() & (calls != classes[samples.index])).mean()


def panel_elsewhere(cohort: str, other: str) -> Shares:
    """Both studies are logged, and then both are unlogged, with counts as counts per million."""
    (values, labels), (others, truth) = load(cohort), load(other)
    values, others, shares = on_log_scale(values), on_log_scale(others), {}
    for scale, (here, there) in {
        "logged": (values, others),
        "unlogged": (2**values, 2**others),
    }.items():
        rules = panel_of(here, labels["label"], values.columns.intersection(others.columns))
        shares[f"a panel, another study, {scale}: wrong"] = wrong(rules, there, truth["label"])
    return shares


def panel_shifted(cohort: str) -> Shares:
    """Each sample is held out once. Unchanged, it shows the panel's own errors."""
    values, labels = load(cohort)
    values, rows = on_log_scale(values), []
    for _, held in values.groupby(
        labels["fold1"] if "fold1" in labels else np.arange(len(values)) % 5
    ):
        rules = panel_of(values.drop(held.index), labels["label"], values.columns)
        changed = {f"shifted by {by:+g}": held + by for by in SHIFTS}
        changed |= {f"scaled by {by:.2f}": held * by for by in SCALINGS}
        rows.append(
            {
                f"a panel, {how}: wrong": wrong(rules, x, labels["label"])
                for how, x in changed.items()
            }
        )
        rows[-1]["known"] = called(rules, held)
    return pd.DataFrame(rows).mean().to_dict()


def foreign_tissue(cohort: str) -> Shares:
    values, labels = load(cohort)
    train = labels["split"] == "train"
    rules, foreign = trained(values[train], labels["label"]), load(f"{cohort}_foreign")[0]
    return {"known": called(rules, values[~train]), "five other tissues": called(rules, foreign)}


def left_out_trials() -> Iterator[partial[Shares]]:
    for cohort in MANY_CLASSES:
        classes = list(load(cohort)[1]["label"].value_counts().index)
        for left_out in classes[:4]:
            others = [name for name in classes if name != left_out]
            yield partial(other_classes, cohort, "a class left out", others)


def trials() -> Iterator[partial[Shares]]:
    for cohort in ORGANS:
        for pair in combinations(sorted(set(load(cohort)[1]["label"])), 2):
            yield from (partial(other_classes, cohort, kind, list(pair)) for kind in VARIANTS)
        yield partial(mixtures, cohort)
    yield from left_out_trials()
    yield partial(default_model, "tcga_sites")
    yield from (partial(declined_normals, "tcga_sites", half) for half in (0, 1))
    yield from (partial(panel_elsewhere, *pair) for pair in permutations(ER_STUDIES, 2))
    yield from (partial(panel_shifted, cohort) for cohort in ER_STUDIES)
    yield partial(foreign_tissue, "srbct")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the trials with one of these words")
    words = parser.parse_args().words or [""]
    chosen = [t for t in trials() if any(word in f"{t.func.__name__}{t.args}" for word in words)]
    rows = []
    for trial, shares in zip(chosen, Parallel(-1)(delayed(t)() for t in chosen), strict=True):
        cohort, known = trial.args[0], shares.pop("known", np.nan)
        rows += [(given, cohort, cohort in CHOSEN_ON, known, n) for given, n in shares.items()]
    table = pd.DataFrame(rows, columns=["given", "cohort", "chosen on", "known", "called"])
    metrics = {"known": ("known", "mean"), "mean": ("called", "mean"), "worst": ("called", "max")}
    print_table(table.groupby(["given", "chosen on", "cohort"]).agg(**metrics))
    print_table(table.groupby("given").agg(**metrics))


if __name__ == "__main__":
    main()
