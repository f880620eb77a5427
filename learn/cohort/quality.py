"""Looking over a cohort for failed samples, and for what would flatter its validation."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from generules.learn.cohort.cohort import Cohort, fewest_reads
from generules.learn.cohort.examples import MANY_GENES
from generules.learn.cohort.labels import Label, Labelled
from generules.learn.listener import Warn
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.samples import Profiles, total_count
from generules.rules.evaluation.transforms import HIGHEST_LOG, Housekeeping, Transform
from generules.rules.format.schema import ResultWarning
from generules.rules.genes.matching import GeneMatcher
from generules.rules.model import gathered
from generules.rules.text.wording import counted

MAX_MISSING = 0.34  # With over a third of the genes unknown, hardly any lead is safe.
ONE_VALUE = 0.9  # A copy of the label may have slips, so this share of each class suffices.
# Batches give a class away if they alone tell it with this balanced accuracy. A lower one would
# also refuse batches that merely lean towards a class, within which a signal can still be judged.
GIVEN_AWAY = 0.85


def failed_samples(
    parts: Sequence[Labelled], kind: type[Transform], housekeepers: list[str], warn: Warn
) -> dict[int, str]:
    """Find the labelled samples that a model would reject whatever it learned.

    Returns the cause for each, by its position among the rows of these tables.
    """
    tables = [part.profiles for part in parts]
    names = np.array([name for table in tables for name in table.samples], object)
    kept = np.array([label is not None for part in parts for label in part.labels])
    if not kept.any():
        return {}
    causes = dict[int, str]()
    for cause, failed in _failures(tables, kind, housekeepers, kept).items():
        if rows := np.flatnonzero(failed & kept).tolist():
            causes |= dict.fromkeys(rows, cause)
            how_many = counted(len(rows), "sample")
            warn(f"Left out for {cause}: {how_many}, {listing(names[rows], 30)}.")
        kept &= ~failed
    if not kept.any():
        each = ", or ".join(dict.fromkeys(causes.values()))
        raise InputError(
            f"Every sample has {each}. Check the file, `transform` and `housekeeping`."
        )
    return causes


def library_sizes(table: Profiles) -> Floats:
    stated = table.library_size if table.library_size is not None else [np.nan] * len(table.values)
    rows = zip(stated, table.values, strict=True)
    return np.array([total_count(row) if np.isnan(size) else size for size, row in rows])


def _failures(
    tables: Sequence[Profiles], kind: type[Transform], housekeepers: list[str], labelled: Bools
) -> dict[str, Bools]:
    """For each cause of failure, mark the samples of the tables that show it."""
    rows = [row for table in tables for row in table.values]
    measured = np.array([np.mean(~np.isnan(row)) for row in rows])
    failed_run = [bool(table.failures(s)) for table in tables for s in range(len(table.values))]
    failures = {
        "a failed run": np.array(failed_run),
        "too many missing values": measured <= (1 - MAX_MISSING) * np.median(measured[labelled]),
    }
    if kind.needs_library_size:
        sizes = np.concatenate(list(map(library_sizes, tables)))
        fewest = fewest_reads(sizes[labelled])
        failures[f"a library of under {fewest:,.0f} reads"] = sizes < fewest
    if issubclass(kind, Housekeeping):
        matcher = GeneMatcher(dict.fromkeys(housekeepers, ()), kind.duplicates)
        detected = kind.detected(gathered(matcher, tables)).all(axis=0)
        failures["a housekeeper that is missing or undetected"] = ~detected
    constant = [len(row) > 2 and np.fmin.reduce(row) == np.fmax.reduce(row) for row in rows]
    return failures | {"the same value in every gene": np.array(constant)}


def refuse_mixed_scales(values: Floats, samples: Sequence[str]) -> None:
    """Stop if some rows look logged while others are far too high to be."""
    logged, unlogged = [], []
    for name, profile in zip(samples, values[:, :: 1 + values.shape[1] // MANY_GENES], strict=True):
        measured = profile[~np.isnan(profile)]
        top = np.percentile(measured, 99) if len(measured) else 0
        if top > 10 * HIGHEST_LOG:
            unlogged.append(name)
        elif top < HIGHEST_LOG and (measured % 1).any():  # Whole numbers are a shallow library.
            logged.append(name)
    if logged and unlogged:
        raise InputError(
            f"{len(logged)} samples look logged ({listing(sorted(logged), 3)}) and {len(unlogged)} "
            f"do not ({listing(sorted(unlogged), 3)}). Put them on one scale, or use `portable`."
        )


def label_columns(values: Floats, labels: Ints) -> Ints:
    """Return the columns that have one value in each class, and so only repeat the label."""
    columns, typical = np.arange(values.shape[1]), np.empty((0, values.shape[1]))
    for c in np.unique(labels):
        rows = np.flatnonzero(labels == c)
        # A few rows rule out nearly every gene, which spares a pass over the whole matrix.
        for inspected, needed in ((rows[:9], 0.5), (rows, ONE_VALUE)):
            ordered = np.sort(values[inspected[:, None], columns], axis=0)
            measured = np.count_nonzero(~np.isnan(ordered), axis=0)
            middle = ordered[np.maximum(measured - 1, 0) // 2, np.arange(len(columns))]
            kept = (ordered == middle).sum(axis=0) >= needed * measured
            columns, typical, middle = columns[kept], typical[:, kept], middle[kept]
        typical = np.vstack([typical, middle])
    return columns[np.fmax.reduce(typical) > np.fmin.reduce(typical)]


def batch_columns(labels: Sequence[Label]) -> dict[str, list[str | None]]:
    """Return each sample's batch under each heading, or None where it is unknown."""
    known = [dict(label.batches) for label in labels]
    headings = dict.fromkeys(heading for batches in known for heading in batches)
    return {heading: [batches.get(heading) for batches in known] for heading in headings}


def numbered(groupings: Iterable[Sequence[Hashable]]) -> list[Ints]:
    """Number the batches of each grouping that has several, and fewer than it has samples.

    An unknown batch is -1.
    """
    numbers = (pd.factorize(pd.Series(batches, dtype=object))[0] for batches in groupings)
    return [batches for batches in numbers if 1 < len(set(batches)) < len(batches)]


def check_batches(
    files: list[int], known: list[Label], cohort: Cohort, accepted: bool, warn: Warn
) -> Cohort:
    """Refuse batches that give a class away, unless the user accepts a warning on every result.

    That warning is saved with the model, so it names no file, batch or sample. The other batches
    are kept, since they mix the classes, and a signal can be judged within them.
    """
    groupings: dict[str, Sequence[Hashable]] = {"file": files}
    groupings |= {f"batch (the column {quoted(h)})": b for h, b in batch_columns(known).items()}
    advice = "Do not rely on the calls until they are tested on a batch that mixes the classes."
    warnings, mixed = [], []
    for what, batches in groupings.items():
        several = len(cohort.classes) > 1  # A bridge's samples may all be of one class.
        if not (revealed := several and confounded(batches, cohort.labels, cohort.patients)):
            mixed.append(batches)
            continue
        problem = (
            f"{what} and class are confounded: they cannot be told apart for "
            f"{listing(cohort.classes[c] for c in revealed)}. Rules may learn how the samples were "
            "measured, not the tumours, and validation cannot show that."
        )
        if not accepted:
            raise InputError(
                f"In this cohort, {problem} Add batches that mix the classes, or give "
                "`accept_confounding` to train a model whose every result says so."
            )
        warn(message := f"In the training cohort, {problem} {advice}")
        warnings.append(ResultWarning(code="confounded", message=message))
    return replace(cohort, warnings=warnings, batches=numbered(mixed))


def confounded(batches: Sequence[Hashable], labels: Ints, patients: Ints) -> list[int]:
    """Return the classes that a sample's batch gives away. A batch of None is unknown.

    Each sample is guessed to be of a class if most other patients' samples in its batch are. So
    batches of one sample, or of one patient, give nothing away.
    """
    batch, _ = pd.factorize(pd.Series(batches, dtype=object))
    in_class = pd.DataFrame(np.eye(labels.max() + 1)[labels])
    others = in_class.groupby(batch).transform("sum")
    others -= in_class.groupby([batch, patients]).transform("sum")
    guessed = (2 * others).gt(others.sum(axis=1), axis=0).to_numpy() & (batch >= 0)[:, None]
    return [
        c
        for c, said in enumerate(guessed.T)
        if (said[labels == c].mean() + 1 - said[labels != c].mean()) / 2 >= GIVEN_AWAY
    ]
