"""Turning a Python caller's DataFrames into labelled samples."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from generules.learn.cohort.labels import Columns, Labelled, labels_in
from generules.learn.listener import Warn
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.samples import frame_profiles
from generules.rules.text.wording import number
from generules.rules.vocabulary import LARGEST_VALUE, meaning


def labelled_frame(X: Any, y: Any, label_column: str | None, warn: Warn) -> Labelled:
    """Join samples × genes to their labels: by name if both have names, or else by position."""
    if not isinstance(X, pd.DataFrame):
        raise InputError(
            "X must be a DataFrame of samples × genes, with the genes' ids as columns."
        )
    if leaks := [c for c in X.columns if meaning(str(c)) == "label" or c == label_column]:
        raise InputError(f"X has the column {listing(leaks)}. Drop it, or the rules would read it.")
    profiles = frame_profiles(X, [str(name) for name in X.index])
    if any((np.abs(row) > LARGEST_VALUE).any() for row in profiles.values):
        raise InputError(
            "X has an infinite or huge value. Write NaN if it is missing, and add 1 before taking "
            "the logarithm of a zero."
        )
    named = isinstance(y, pd.DataFrame | pd.Series)
    if not named and np.ndim(y) != 1:
        raise InputError("y must give one class for each sample.")
    table = y if isinstance(y, pd.DataFrame) else pd.Series(y).to_frame(label_column or "label")
    columns: Columns = _text_columns(table)
    if ids := _sample_ids(columns, X.index, table):
        columns = _reordered(columns, ids, _texts(X.index), warn)
    elif named and _match_by_name(X.index, table.index):
        columns = _reordered(columns, _texts(table.index), _texts(X.index), warn)
    elif len(table) != len(X):
        raise InputError(f"y has {len(table)} labels, but X has {len(X)} samples in its rows.")
    return Labelled(profiles, labels_in(columns, label_column))


def annotation_table(genes: pd.DataFrame | Columns | None) -> Columns | None:
    if isinstance(genes, pd.DataFrame):
        return {"index": _texts(genes.index)} | _text_columns(genes)
    if genes is not None and not isinstance(genes, Mapping):
        raise InputError("genes must be a DataFrame with the genes' ids and their annotation.")
    return genes


def _sample_ids(columns: Columns, samples: pd.Index, table: pd.DataFrame) -> list[str]:
    """A label file as pandas reads it has the samples' names in a column, not in its index."""
    if isinstance(samples, pd.RangeIndex):
        return []
    names = set(_texts(samples))
    by_index = 0 if isinstance(table.index, pd.RangeIndex) else len(names & {*_texts(table.index)})
    headed = [cells for heading, cells in columns.items() if meaning(heading) == "sample"]
    unique = [cells for cells in columns.values() if len(set(cells)) == len(cells)]
    best = max(headed + unique, key=lambda cells: len(names.intersection(cells)), default=[])
    if len(names.intersection(best)) > by_index:
        return best
    return headed[0] if headed and not by_index else []


def _match_by_name(samples: pd.Index, labelled: pd.Index) -> bool:
    """pandas' own numbering counts as names only where it holds every one of the samples."""
    numbered = isinstance(samples, pd.RangeIndex) or isinstance(labelled, pd.RangeIndex)
    return not samples.equals(labelled) and (not numbered or samples.isin(labelled).all())


def _reordered(columns: Columns, labelled: list[str], wanted: list[str], warn: Warn) -> Columns:
    if len(set(wanted)) < len(wanted) or len(set(labelled)) < len(labelled):
        raise InputError("Several samples of X or y have one name. Rename them.")
    unmatched = sorted(set(labelled).difference(wanted))
    if len(unmatched) == len(labelled):
        raise InputError(
            f"No label matches a sample. y is for {listing(labelled, 4)}; the rows of X are "
            f"{listing(wanted, 4)}. X needs its samples in rows, under the same names."
        )
    if unmatched:
        warn(f"{len(unmatched)} labels match no sample: {listing(unmatched, 10)}.")
    row_of = {name: row for row, name in enumerate(labelled)}
    return {
        heading: [cells[row_of[name]] if name in row_of else "" for name in wanted]
        for heading, cells in columns.items()
    }


def _text_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    return {str(heading): _texts(cells) for heading, cells in table.items()}


def _texts(cells: pd.Series | pd.Index) -> list[str]:
    """pandas makes whole numbers floats where one is missing, so 1.0 is written as 1."""
    return [
        "" if pd.isna(cell) else number(cell) if isinstance(cell, float) else str(cell)
        for cell in cells
    ]
