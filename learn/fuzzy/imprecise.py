"""Interval and fuzzy values, and set-valued classes: the low-quality data that FRF accepts."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import pandas as pd

from generules.learn.fuzzy.partition import MAX_CUTS, Corners, Partitions
from generules.rules.arrays import Floats, Ints

OVERLAP_STEPS = 1000  # So many give an area that is good to about a thousandth. More cost time.

Cells = dict[tuple[int, int], Corners]  # An imprecise cell's row and column give its trapezoid.


def imprecise_memberships(
    cells: Cells, matrix: Floats, rows: Ints, partitions: Partitions
) -> Floats:
    """Return the (genes, terms, rows) memberships, by similarity where a cell is imprecise."""
    memberships = partitions.memberships(matrix[np.ix_(rows, partitions.genes)].T)
    position_of = {column: g for g, column in enumerate(partitions.genes.tolist())}
    for (row, column), corners in cells.items():
        if (g := position_of.get(column)) is not None:
            memberships[g][:, rows == row] = similarity(corners, partitions, g)[:, None]
    return memberships


def split_imprecise(X: Any) -> tuple[Any, Cells]:
    """Replace each interval or fuzzy value by its centre, and return those cells separately."""
    table = X
    if isinstance(X, list) and X and all(isinstance(row, list) for row in X):
        table = pd.DataFrame(X)
    tabular = isinstance(table, np.ndarray | pd.DataFrame) and table.ndim == 2
    if not tabular or np.asarray(table[:1]).dtype != object:
        return X, {}
    cells = np.array(table, dtype=object)
    corners = {
        (row, column): _corners(cell)
        for (row, column), cell in np.ndenumerate(cells)
        if isinstance(cell, tuple | pd.Interval)
    }
    for place, trapezoid in corners.items():
        finite = [corner for corner in trapezoid if np.isfinite(corner)]
        cells[place] = np.mean(finite) if finite else np.nan
    cells[pd.isna(cells)] = np.nan
    crisp = pd.DataFrame(cells, columns=X.columns) if isinstance(X, pd.DataFrame) else cells
    return crisp, corners


def _corners(cell: Any) -> Corners:
    points = (cell.left, cell.right) if isinstance(cell, pd.Interval) else cell
    spelling = {2: (0, 0, 1, 1), 3: (0, 1, 1, 2), 4: (0, 1, 2, 3)}.get(len(points))
    if spelling is not None:
        a, b, c, d = (float(points[k]) for k in spelling)
        if a <= b <= c <= d:
            return a, b, c, d
    raise ValueError(
        f"{cell!r} is not an interval or a fuzzy value: give 2 to 4 ascending numbers."
    )


def similarity(value: Corners, partitions: Partitions, position: int) -> Floats:
    """Return the area that a value shares with each term of one gene, scaled to sum to 1."""
    terms = list(partitions.terms(position).values())
    if value in terms:
        return np.eye(MAX_CUTS + 1)[terms.index(value)]
    # An open end is closed one span beyond the ramps and the value's other corners.
    known = [x for x in (*value, *partitions.ramps[position].ravel()) if np.isfinite(x)]
    a, b, c, d = np.clip(value, min(known) - np.ptp(known), max(known) + np.ptp(known))
    grid = a + (d - a) * (np.arange(OVERLAP_STEPS) + 0.5) / OVERLAP_STEPS
    height = np.interp(grid, [a, b, c, d], [0, 1, 1, 0]) if a < d else 1.0
    of_terms = partitions.take(np.array([position])).memberships(grid[None])[0]
    shares = np.minimum(of_terms, height).sum(axis=1)
    return shares / shares.sum()


def class_shares(y: Any) -> list[dict[Any, float]] | None:
    """Return each sample's classes with shares that sum to 1, or None if no class is a set."""
    listed = isinstance(y, list | tuple | np.ndarray | pd.Series)
    if not listed or not any(isinstance(label, Set | Mapping) for label in y):
        return None
    shares = []
    for label in y:
        if isinstance(label, Mapping):
            weights = dict(label)
        else:
            weights = dict.fromkeys(sorted(label) if isinstance(label, Set) else [label], 1.0)
        total = sum(weights.values())
        if not (0 < total < np.inf) or min(weights.values()) < 0:
            raise ValueError(f"The set-valued class {label!r} needs positive weights.")
        shares.append({name: weight / total for name, weight in weights.items() if weight > 0})
    return shares
