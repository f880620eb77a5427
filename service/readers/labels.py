"""Label files, and matching them to the samples of expression files."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Self

from generules.learn.cohort.labels import Label, Labelled, labels_in
from generules.rules.errors import InputError, listing, quoted
from generules.rules.genes.matching import spelling_key
from generules.rules.vocabulary import meaning
from generules.service.readers.expression import read_table, read_tables, tell_apart
from generules.service.readers.formats import geo_details, is_geo
from generules.service.readers.records import as_columns, text_rows
from generules.service.readers.rows import Row, open_rows
from generules.service.readers.source import Hints, Source, stem
from generules.service.readers.table import Table, profiles_of

# Groups 1 to 3 are a TCGA barcode as far as the vial, the sample and the patient.
_BARCODE = re.compile(r"(((TCGA[-._]\w\w[-._]\w{4})[-._](?P<type>\d\d))[A-Z]?)", re.IGNORECASE)
_GEO_IDS = "!Sample_geo_accession", "ID_REF"
# Pipelines put these after a sample's name. Other words matter: "P1_normal" is not "P1".
_PIPELINE_ENDINGS = re.compile(
    r"(?<=.)(Aligned|[._-](sort(ed)?(ByCoord)?|aligned|dedup\w*|(mark|rm)dups?|md|recal|trimmed|merged"
    r"|filtered|unique|star|hisat2?|salmon|rsem|quant|genes?|counts?|out|f(ast)?q|[cs]r?am|hg\d\d"
    r"|GRCh\d\d|S\d+(?=_L0|_R[12])|L00\d|R[12]_001))+$",
    re.IGNORECASE,
)


def _spellings(name: str) -> set[str]:
    """Return a sample's name, and the shorter ones by which a label file may know it."""
    short = stem(name)
    # In a file's name, whatever follows the first full stop is an ending.
    before_dot = short.partition(".")[0] if short != name else ""
    names = {short, _PIPELINE_ENDINGS.sub("", short), before_dot}
    if barcode := _BARCODE.match(name):
        # A patient's label is about the tumour, whose sample types are 01 to 09.
        names.update(barcode.group(1, 2, 3) if int(barcode["type"]) < 10 else barcode.group(1, 2))
    return {name, *filter(None, names)}


class SampleNames:
    """Finds a sample by its name or, if only one fits, by a spelling, a stem or a short barcode."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact, self._by_key = set(names), defaultdict(set)
        for name in names:
            for spelling in _spellings(name):
                self._by_key[spelling_key(spelling)].add(name)

    def find(self, name: str) -> str | None:
        if name in self._exact:
            return name
        keys = (spelling_key(spelling) for spelling in (name, stem(name)) if spelling)
        fitting = next((self._by_key[key] for key in keys if key in self._by_key), ())
        return next(iter(fitting)) if len(fitting) == 1 else None

    def __contains__(self, name: object) -> bool:
        return self.find(str(name)) is not None


@dataclass(frozen=True)
class LabelFile:
    source: Source
    rows: list[Row]

    @classmethod
    def read(cls, source: Source) -> Self:
        """From a file of expression, take the details that it gives of its samples."""
        if not (source := source.seekable()).is_h5ad:
            with open_rows(source) as opened:
                head = opened.head
            if is_geo(head):
                ids = next((r.cells[1:] for r in head if r.cells[0] in _GEO_IDS), [])
                return cls._of(source, ids, geo_details(head, len(ids), source))
            if not any(row.cells[0].startswith(("#1.3", "#CLASSMEM")) for row in head):
                return cls(source, text_rows(source))
        table = read_table(source, Hints())
        return cls._of(source, table.samples, table.sample_details)

    @classmethod
    def _of(cls, source: Source, samples: list[str], details: dict[str, list[str]]) -> Self:
        rows = [("sample", *details), *zip(samples, *details.values(), strict=True)]
        return cls(source, [Row(line, list(cells)) for line, cells in enumerate(rows, start=1)])

    @property
    def is_cls(self) -> bool:
        sizes = " ".join(self.rows[0].cells).split()
        counted = len(sizes) == 3 and all(map(str.isdigit, sizes))
        return counted and len(self.rows) > 2 and self.rows[1].is_comment

    def by_position(self) -> list[Label]:
        """Read a CLS file: its sizes, its class names, then one entry per sample."""
        sizes, names, *rest = (" ".join(row.cells).removeprefix("#").split() for row in self.rows)
        entries = [entry for line in rest for entry in line]
        if len(entries) != int(sizes[0]) or len(names) != int(sizes[1]):
            raise self.source.error(
                f"line 1 announces {sizes[0]} samples and {sizes[1]} classes, but there are "
                f"{len(entries)} and {len(names)}. Correct the file."
            )
        distinct = list(dict.fromkeys(entries))
        if set(distinct) <= set(names):
            return [Label(entry) for entry in entries]
        if set(distinct) <= set(map(str, range(len(names)))):
            if distinct != sorted(distinct, key=int) and len(distinct) == len(names):
                first = distinct[0]
                raise self.source.error(
                    f"is the first sample, marked {first}, {quoted(names[0])} or "
                    f"{quoted(names[int(first)])}? GSEA takes the names on line 2 in the order in "
                    "which their marks first appear, and other programs count them from 0. Write "
                    "the classes' names on line 3 in place of the numbers."
                )
            return [Label(names[int(entry)]) for entry in entries]
        if len(distinct) != len(names):
            marks = listing(distinct)
            raise self.source.error(f"the entries {marks} do not fit the classes on line 2.")
        return [Label(names[distinct.index(entry)]) for entry in entries]

    def mentioned(self, samples: SampleNames) -> set[str]:
        """Return the samples that are named in whichever column names the most."""
        columns = zip_longest(*(row.cells[:50] for row in self.rows), fillvalue="")
        by_column = ({name for name in map(samples.find, set(cells)) if name} for cells in columns)
        return max(by_column, key=len)

    def by_name(
        self, samples: SampleNames, column: str | None
    ) -> tuple[dict[str, Label], list[str]]:
        """Return the labels of the given samples, and the names that fit none of them."""
        columns = as_columns(self.rows, self.source, samples)

        def fit(heading: str) -> tuple[int, bool]:
            matched = set(map(samples.find, columns[heading])) - {None}
            return len(matched), meaning(heading) == "sample"

        heading = max(columns, key=fit)
        # Samples may be named by their patients' ids, which a model has to remember.
        names = columns[heading] if meaning(heading) == "patient" else columns.pop(heading)
        with self.source.named_in_errors():
            listed = labels_in(columns, column)
        labels, unmatched = dict[str, Label](), []
        for name, label in zip(names, listed, strict=True):
            if label is None:
                continue
            if (sample := samples.find(name)) is None:
                unmatched.append(name)
            elif labels.setdefault(sample, label).name.casefold() != label.name.casefold():
                raise self.source.error(
                    f"the sample {quoted(sample)} is labelled both {quoted(labels[sample].name)} "
                    f"and {quoted(label.name)}. Keep one."
                )
        return labels, unmatched


def read_labelled(
    expression: Sequence[Source], label_sources: Sequence[Source], hints: Hints
) -> tuple[list[Labelled], list[str]]:
    """Read the matrices, and label their samples. Also return the warnings about the labels."""
    files = [LabelFile.read(source) for source in label_sources]
    by_name = [file for file in files if not file.is_cls]
    sizes = {len(file.by_position()) for file in files if file.is_cls}

    def labelled(names: Sequence[str]) -> set[str]:
        samples = SampleNames(names if by_name else ())
        return {name for file in by_name for name in file.mentioned(samples)}

    tables = read_tables(expression, replace(hints, labelled=labelled, cls_sizes=sizes))
    column, warnings = hints.label_column, list[str]()
    if not files:
        labels = [_labels_in_table(table, column) for table in tables]
    elif not sizes:
        labels = _by_name(tables, files, column, warnings)
    elif not by_name:
        labels = _by_position(tables, files)
    else:
        raise InputError("A CLS file matches samples by position, so use no other kind beside it.")
    return list(map(as_labelled, tables, labels)), warnings


def as_labelled(table: Table, labels: list[Label | None]) -> Labelled:
    return Labelled(
        profiles_of(table),
        labels,
        table.gene_details,
        table.holds,
        disposable=True,
        assay=table.grid.assay,
        housekeepers=table.grid.housekeepers,
    )


def _labels_in_table(table: Table, column: str | None) -> list[Label | None]:
    if not table.sample_details:
        raise table.grid.source.error("the file holds no labels. Give a label file with --labels.")
    _unique_names([table])
    with table.grid.source.named_in_errors():
        return labels_in(table.sample_details, column)


def _by_position(tables: list[Table], files: list[LabelFile]) -> list[list[Label | None]]:
    listed = [file.by_position() for file in files]
    counts, wanted = [len(in_file) for in_file in listed], [len(table.samples) for table in tables]
    if counts != wanted and counts != [sum(wanted)]:
        raise files[0].source.error(
            f"{' + '.join(map(str, counts))} labels are given for {' + '.join(map(str, wanted))} "
            "samples. A CLS file must list its matrix's samples in order."
        )
    labels = (label for in_file in listed for label in in_file)
    return [[next(labels) for _ in range(n)] for n in wanted]


def _by_name(
    tables: list[Table], files: list[LabelFile], column: str | None, warnings: list[str]
) -> list[list[Label | None]]:
    # Two studies may both have a sample "s1". Then each matrix needs a label file of its own.
    names = [name for table in tables for name in table.samples]
    if len(files) == len(tables) > 1 and len(set(names)) < len(names):
        pairs = zip(tables, files, strict=True)
        return [_by_name([table], [file], column, warnings)[0] for table, file in pairs]
    if all(len(table.samples) == 1 for table in tables):
        tell_apart(tables)  # Files of one sample may share a heading, and go by their own names.
    names, labels = _unique_names(tables), dict[str, Label]()
    for file in files:
        matched, unmatched = file.by_name(SampleNames(names), column)
        if not matched:
            raise file.source.error(
                f"no label matches a sample. The labels are for {listing(unmatched, 4) or 'no one'}"
                f"; the samples are {listing(names, 4)}. Use the same names in both files."
            )
        for sample, label in matched.items():
            if labels.setdefault(sample, label).name != label.name:
                message = f"another file labels {quoted(sample)} differently. Keep one."
                raise file.source.error(message)
        if unmatched:
            message = f"{len(unmatched)} labels match no sample: {listing(unmatched, 10)}."
            warnings.append(f"{file.source.name}: {message}")
    return [[labels.get(name) for name in table.samples] for table in tables]


def _unique_names(tables: list[Table]) -> list[str]:
    counts = Counter(name for table in tables for name in table.samples)
    if repeated := [name for name, count in counts.items() if count > 1]:
        message = f"several samples are named {listing(repeated)}. Rename them."
        raise tables[-1].grid.source.error(message)
    return list(counts)
