"""Samples as a user gave them, before their genes are matched with a model's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from generules.rules.arrays import Floats
from generules.rules.errors import InputError
from generules.rules.evaluation.checks import RUN_CHECKS
from generules.rules.format.schema import ResultWarning
from generules.rules.vocabulary import is_library_size, names_entrez

if TYPE_CHECKING:
    import pandas as pd

MOST_READS = 1e20  # A count is capped at this before it is added up, so that no sum overflows.
# A sample's counts may be added up if its genes had this many per mille of the training reads.
# The sum of fewer genes would understate the library.
WHOLE_LIBRARY = 900
RUN_FAILURES = {check.name for check in RUN_CHECKS}


@dataclass(frozen=True)
class Origin:
    """The file that samples came from, and how it was read."""

    file: str
    summary: str
    nameless: bool = False  # If true, the file's one sample had no name, and got the file's.
    samples: Sequence[str] = field(default=(), compare=False)  # These are the file's own names.
    subjects: str = ""  # This is the name of the table that says whose samples they are.
    # These columns and no-template wells held no profile, as is right for a control of water.
    blanks: Sequence[str] = field(default=(), compare=False)

    @property
    def short(self) -> str:
        """The file's name. It keeps its folder where only that tells whose the sample is."""
        return "/".join(PurePath(self.file).parts[-2 if self.nameless else -1 :])


@dataclass(frozen=True)
class Profiles:
    """One table of raw values, under the genes' names in the user's file."""

    samples: list[str]
    genes: list[str]
    values: Floats  # They are (samples, genes), with NaN for a missing value.
    library_size: Floats | None = None  # It is NaN for a sample that came with none.
    entrez: bool = False  # If true, bare numbers among the genes are Entrez ids.
    origin: Origin | None = None
    # These are listed by the sample's row. A warning whose code is in RUN_FAILURES rejects it.
    warnings: Mapping[int, Sequence[ResultWarning]] = field(default_factory=dict)
    # For each row that is a control sample, this has the class that it must get, or "none".
    controls: Mapping[int, str] = field(default_factory=dict)

    def failures(self, row: int) -> set[str]:
        return RUN_FAILURES.intersection(warning.code for warning in self.warnings.get(row, ()))


def frame_profiles(
    frame: "pd.DataFrame", samples: list[str], library_size: ArrayLike | None = None
) -> Profiles:
    """Read a samples × genes frame. A `library_size` given here wins over one in a column."""
    sizes = per_sample(frame, library_size)
    # Replacing None and pandas.NA costs a copy, so do it only where there may be some.
    plain = all(isinstance(kind, np.dtype) and kind.kind != "O" for kind in set(frame.dtypes))
    try:
        values = frame.to_numpy(float) if plain else frame.to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"Values must be numbers: {error}.") from None
    genes = [str(gene) for gene in frame.columns]
    if sized := [k for k, gene in enumerate(genes) if is_library_size(gene)]:
        sizes = np.where(np.isnan(sizes), values[:, sized[0]], sizes)
        genes = [g for k, g in enumerate(genes) if k not in sized]
        values = np.delete(values, sized, 1)
    return Profiles(samples, genes, values, sizes, names_entrez(str(frame.columns.name)))


def per_sample(frame: "pd.DataFrame", numbers: ArrayLike | None) -> Floats:
    """Give each row of a frame its number, or NaN for None. A Series is matched by name."""
    import pandas as pd  # At the top of the file, this would double the time of `predict`.

    if isinstance(numbers, pd.Series) and not numbers.index.equals(frame.index):
        numbers = numbers.reindex(frame.index)
    try:
        return np.broadcast_to(np.asarray(numbers, float), len(frame))
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected one number, or one for each sample: {error}.") from None


def total_count(counts: Floats) -> float:
    """Sum a profile exactly, so that the order of its genes cannot matter."""
    return max(math.fsum(np.minimum(counts[counts > 0], MOST_READS).tolist()), 1.0)
