"""A cohort's housekeepers, and the samples that an instrument's checks or the housekeepers fail."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from generules.learn.data.annotation import gene_notes
from generules.learn.data.labels import Labelled
from generules.rules.describing.wording import counted
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.transforms import Housekeeping, Transform
from generules.rules.genes.matching import GeneMatcher, GeneNote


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
) -> list[Labelled]:
    """Take the labels off the samples that a model would reject whatever it learned."""
    kept, failed = [], list[str]()
    for part in parts:
        own = part.profiles
        fit = np.array([not own.faults(row) for row in range(len(own.samples))])
        if issubclass(kind, Housekeeping):
            matcher = GeneMatcher(dict.fromkeys(housekeepers, ()), kind.duplicates)
            fit &= kind.detected(matcher.gather(own.values, matcher.match(own.genes))).all(axis=0)
        failed += [own.samples[s] for s in np.flatnonzero(~fit) if part.labels[s]]
        labels = [label if ok else None for label, ok in zip(part.labels, fit, strict=True)]
        kept.append(replace(part, labels=labels))
    cause = "a failed run, or a housekeeper that is missing or undetected"
    if failed and not any(any(part.labels) for part in kept):
        raise InputError(f"Every sample has {cause}. Check --transform and --housekeeping.")
    if failed:
        warnings.append(
            f"Left out for {cause}: {counted(len(failed), 'sample')}, {listing(failed)}."
        )
    return kept
