"""A cohort's housekeepers, and the samples whose own quality would have them rejected."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from generules.learn.data.annotation import gene_notes
from generules.learn.data.labels import Labelled
from generules.learn.data.transforms import fewest_reads
from generules.rules.arrays import Bools, Floats
from generules.rules.describing.wording import counted
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.samples import Profiles, total_count
from generules.rules.evaluation.transforms import Housekeeping, Transform
from generules.rules.genes.matching import GeneMatcher, GeneNote
from generules.rules.model import gathered

MAX_MISSING = 0.34  # With over a third of the genes unknown, hardly any lead is safe.


def housekeepers_of(parts: Sequence[Labelled], given: Sequence[str]) -> list[str]:
    """The ids of those that the user names, or else of those that the first file does."""
    first = parts[0]
    wanted = list(dict.fromkeys(given or first.housekeepers))
    if not wanted:
        raise InputError("Name the housekeeping genes with --housekeeping A,B,C.")
    notes = gene_notes(first.profiles.genes, first.gene_details)
    aliases = {gene: notes.get(gene, GeneNote()).other_names for gene in first.profiles.genes}
    matcher = GeneMatcher(aliases, "mean")
    match = matcher.match(wanted)
    found = sorted({matcher.genes[position] for position in match.positions})
    absent = [name for k, name in enumerate(wanted) if k not in match.columns]
    absent += [gene for gene in found if any(gene not in part.profiles.genes for part in parts)]
    if absent:
        raise InputError(
            f"--housekeeping: {listing(absent)} is not among the genes of every file, such as "
            f"{listing(matcher.genes, 4)}."
        )
    return found


def without_failures(
    parts: Sequence[Labelled], kind: type[Transform], housekeepers: list[str], warnings: list[str]
) -> tuple[list[Labelled], dict[int, str]]:
    """Take the labels off the samples that a model would reject whatever it learned.

    Also returns the cause for each, by its place among all the tables' rows.
    """
    tables = [part.profiles for part in parts]
    names = np.array([name for table in tables for name in table.samples], object)
    labelled = np.array([label is not None for part in parts for label in part.labels])
    kept, causes = labelled.copy(), dict[int, str]()
    for cause, failed in _failures(tables, kind, housekeepers, labelled).items():
        if len(left_out := names[failed & kept]):
            causes |= dict.fromkeys(np.flatnonzero(failed & kept).tolist(), cause)
            how_many = counted(len(left_out), "sample")
            warnings.append(f"Left out for {cause}: {how_many}, {listing(left_out, 30)}.")
        kept &= ~failed
    if causes and not kept.any():
        each = ", or ".join(dict.fromkeys(causes.values()))
        raise InputError(
            f"Every sample has {each}. Check the file, --transform and --housekeeping."
        )
    keep = iter(kept)
    return [
        replace(part, labels=[label if next(keep) else None for label in part.labels])
        for part in parts
    ], causes


def library_sizes(table: Profiles) -> Floats:
    given = table.library_size if table.library_size is not None else [np.nan] * len(table.values)
    rows = zip(given, table.values, strict=True)
    return np.array([total_count(row) if np.isnan(size) else size for size, row in rows])


def _failures(
    tables: Sequence[Profiles], kind: type[Transform], housekeepers: list[str], labelled: Bools
) -> dict[str, Bools]:
    """By cause, with an entry for each sample of the tables."""
    if not labelled.any():
        return {}
    rows = [row for table in tables for row in table.values]
    measured = np.array([np.mean(~np.isnan(row)) for row in rows])
    failures = {
        "a failed run": np.array([bool(t.faults(s)) for t in tables for s in range(len(t.values))]),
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
