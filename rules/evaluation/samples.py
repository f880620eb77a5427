"""Samples as a user gave them, and made-up ones that hold no patient's values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from generules.rules.arrays import Floats
from generules.rules.errors import InputError
from generules.rules.evaluation.transforms import transform_of
from generules.rules.format.schema import ResultWarning, RuleFile
from generules.rules.vocabulary import is_library_size, names_entrez

if TYPE_CHECKING:
    import pandas as pd

MOST_READS = 1e20  # of one gene in a sum of counts, so that it cannot overflow
# Per mille of the training reads. A sum of genes that had fewer would understate the library.
WHOLE_LIBRARY = 900
RUN_FAILURES = {"failed_run_controls", "no_template_signal", "wrong_units", "failed_control"}


@dataclass(frozen=True)
class Origin:
    """The file that samples came from, and how it was read."""

    file: str
    summary: str
    nameless: bool = False  # True if its one sample had no name, and was given the file's
    samples: Sequence[str] = field(default=(), compare=False)  # as the file names them
    subjects: str = ""  # the name of the table that says whose they are
    # The columns and no-template wells that held no profile, as a control of water does not.
    blanks: Sequence[str] = field(default=(), compare=False)

    @property
    def short(self) -> str:
        """Without its folders, unless only they tell whose the sample is."""
        return "/".join(PurePath(self.file).parts[-2 if self.nameless else -1 :])


@dataclass(frozen=True)
class Profiles:
    samples: list[str]
    genes: list[str]
    values: Floats  # (samples, genes); NaN is missing
    library_size: Floats | None = None  # NaN where not given
    entrez: bool = False  # True if bare numbers among the genes are Entrez ids
    origin: Origin | None = None
    # By the sample's row. One with the code of a check on the run rejects the sample.
    warnings: Mapping[int, Sequence[ResultWarning]] = field(default_factory=dict)
    # For each row that is a control: the class that it must be called as, or "none".
    controls: Mapping[int, str] = field(default_factory=dict)

    def failures(self, row: int) -> set[str]:
        return RUN_FAILURES.intersection(warning.code for warning in self.warnings.get(row, ()))

    def part(self, rows: slice) -> Self:
        assert not self.warnings
        sizes = None if self.library_size is None else self.library_size[rows]
        return replace(
            self, samples=self.samples[rows], values=self.values[rows], library_size=sizes
        )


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
    """From one number or one for each row, where a Series is matched by name. None gives NaN."""
    import pandas as pd  # not at the top, because it would double the time of `predict`

    if isinstance(numbers, pd.Series) and not numbers.index.equals(frame.index):
        numbers = numbers.reindex(frame.index)
    try:
        return np.broadcast_to(np.asarray(numbers, float), len(frame))
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected one number, or one for each sample: {error}.") from None


def total_count(counts: Floats) -> float:
    """Sum a profile exactly, so that the order of its genes cannot matter."""
    return max(math.fsum(np.minimum(counts[counts > 0], MOST_READS).tolist()), 1.0)


def class_medians(file: RuleFile) -> Floats:
    """One sample for each class, as (genes, classes) in the declared unit."""
    return np.array([[gene.by_class[name].median for name in file.classes] for gene in file.genes])


def as_given(values: Floats, file: RuleFile) -> Floats:
    """Undo the transform of (genes, samples) values, as nearly as can be."""
    reference = np.flatnonzero([bool(gene.reference) for gene in file.genes])
    return transform_of(file.input).undo(values, reference)
