"""Joining expression files to their labels."""

from collections import Counter
from collections.abc import Sequence

from generules.learn.data.labels import Label, Labelled
from generules.rules.errors import InputError, listing, quoted
from generules.rules.ruleset import RuleSet
from generules.service.readers.expression import profiles_of, read_tables, tell_apart
from generules.service.readers.labels import LabelFile, SampleNames, labels_of
from generules.service.readers.plan import Known
from generules.service.readers.records import Records
from generules.service.readers.source import Source
from generules.service.readers.table import Table


def read_labelled(
    expression: Sequence[Source],
    label_sources: Sequence[Source],
    column: str | None,
    prefer_counts: bool,
    model: RuleSet | None = None,
) -> tuple[list[Labelled], list[str]]:
    """Read and join the files. Also returns the warnings about the labels."""
    files = [LabelFile.read(source) for source in label_sources]
    sizes = {len(file.by_position()) for file in files if file.is_cls}

    def labelled(names: Sequence[str]) -> set[str]:
        if not (by_name := [file for file in files if not file.is_cls]):
            return set()
        samples = SampleNames(names)
        return set().union(*(file.named(samples) for file in by_name))

    tables = read_tables(expression, Known(prefer_counts, model, labelled, sizes, column))
    warnings: list[str] = []
    if not files:
        labels = [_own_labels(table, column) for table in tables]
    elif sizes:
        labels = _by_position(tables, files)
    else:
        labels = _by_name(tables, files, column, warnings)
    joined = [as_labelled(table, own) for table, own in zip(tables, labels, strict=True)]
    return joined, warnings


def as_labelled(table: Table, labels: list[Label | None]) -> Labelled:
    run = table.run
    return Labelled(
        profiles_of(table),
        labels,
        table.gene_details,
        table.counts,
        disposable=True,
        assay=run.transform if run else None,
        housekeepers=run.housekeepers if run else (),
    )


def _own_labels(table: Table, column: str | None) -> list[Label | None]:
    if not table.sample_details:
        raise table.grid.source.fault("the file holds no labels. Give a label file with --labels.")
    _require_unique([table])
    return labels_of(Records(table.grid.source, table.sample_details), column)


def _by_position(tables: list[Table], files: list[LabelFile]) -> list[list[Label | None]]:
    if not all(file.is_cls for file in files):
        raise InputError("A CLS file matches samples by position, so use no other kind beside it.")
    listed = [file.by_position() for file in files]
    found, wanted = [len(own) for own in listed], [len(table.samples) for table in tables]
    if found != wanted and found != [sum(wanted)]:
        raise files[0].source.fault(
            f"{' + '.join(map(str, found))} labels are given for {' + '.join(map(str, wanted))} "
            "samples. A CLS file must list its matrix's samples in order."
        )
    labels = (label for own in listed for label in own)
    return [[next(labels) for _ in range(n)] for n in wanted]


def _by_name(
    tables: list[Table], files: list[LabelFile], column: str | None, warnings: list[str]
) -> list[list[Label | None]]:
    # Two studies may both have a sample "s1". Then each matrix needs a label file of its own.
    names = [name for table in tables for name in table.samples]
    paired = len(files) == len(tables) > 1 and len(set(names)) < len(names)
    if not paired and all(len(table.samples) == 1 for table in tables):
        tell_apart(
            tables
        )  # Files of one sample may share a heading, and be labelled by their names.
    groups = (
        [([t], [f]) for t, f in zip(tables, files, strict=True)] if paired else [(tables, files)]
    )
    labels: list[list[Label | None]] = []
    for own_tables, own_files in groups:
        _require_unique(own_tables)
        names = [name for table in own_tables for name in table.samples]
        found: dict[str, Label] = {}
        for file in own_files:
            matched, unmatched = file.by_name(SampleNames(names), column)
            if not matched:
                raise file.source.fault(
                    "no label matches a sample. The labels are for "
                    f"{listing(unmatched, 4) or 'no one'}"
                    f"; the samples are {listing(names, 4)}. Use the same names in both files."
                )
            for sample, label in matched.items():
                if found.setdefault(sample, label).name != label.name:
                    raise file.source.fault(
                        f"another file labels {quoted(sample)} differently. Keep one."
                    )
            if unmatched:
                warnings.append(
                    f"{file.source.name}: {len(unmatched)} labels match no sample: "
                    f"{listing(unmatched, 10)}."
                )
        labels += [[found.get(name) for name in table.samples] for table in own_tables]
    return labels


def _require_unique(tables: list[Table]) -> None:
    counts = Counter(name for table in tables for name in table.samples)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise tables[-1].grid.source.fault(
            f"several samples are named {listing(repeated)}. Rename them."
        )
