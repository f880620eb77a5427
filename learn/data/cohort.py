"""A labelled cohort, and the options for training on it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from generules.learn.kernels import blocks
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.samples import Profiles
from generules.rules.format.schema import Primary, ResultWarning, TransformName
from generules.rules.genes.matching import GeneNote

if TYPE_CHECKING:
    from generules.learn.given.file import GivenRules

RandomState = int | np.random.RandomState | None


@dataclass(frozen=True)
class Cohort:
    values: Floats  # (samples, genes) raw values; NaN is missing
    genes: list[str]
    labels: Ints
    classes: list[str]
    eligible: Ints  # the columns that a model may use
    patients: Ints | None = None
    transform: TransformName = "none"
    library_size: Floats | None = None  # for counts
    studies: Ints | None = None  # each sample's, if there are several
    marked_train: Bools | None = None  # by the labels' `split` column
    has_panel: bool = False
    notes: Mapping[str, GeneNote] = field(default_factory=dict)
    warnings: Sequence[ResultWarning] = ()  # those that stay with its model
    reference: Sequence[int] = ()  # the columns of the reference genes, where they are given
    settings: Mapping[str, object] = field(default_factory=dict)  # of the transform, likewise
    included: Sequence[int] = ()  # the columns that the rules must have
    places: Ints | None = None  # each sample's among all the rows of the tables
    failed: Mapping[int, str] = field(default_factory=dict)  # why, by the places of those left out
    replicates: Sequence[Sequence[int]] = ()  # the rows that are copies of one profile

    @cached_property
    def digest(self) -> str:
        """A hash of all that a model's results depend on."""
        digest = hashlib.sha256()
        for rows in blocks(len(self.values), 64):
            digest.update(np.ascontiguousarray(self.values[rows]).data)
        arrays = self.labels, self.eligible, self.patients, self.library_size
        lists = [np.asarray(array).tolist() for array in arrays]
        rest = self.genes, self.classes, self.transform, self.has_panel, lists
        digest.update(
            repr((*rest, *self.reference, *self.settings.items(), *self.included)).encode()
        )
        return digest.hexdigest()

    def profiles(self, rows: Ints, genes: list[str]) -> Profiles:
        """Some genes of some samples, as a user would send them."""
        column_of = {gene: column for column, gene in enumerate(self.genes)}
        values = self.values[rows[:, None], [column_of[gene] for gene in genes]]
        sizes = None if self.library_size is None else self.library_size[rows]
        return Profiles([""] * len(rows), genes, values, sizes)


@dataclass(frozen=True)
class Aim:
    """The operating point: whom the test is for, and which classes it must not miss."""

    prevalence: dict[str, float] | None = None  # of every class
    sensitivity: dict[str, float] | None = None


@dataclass(frozen=True)
class Recipe:
    """Everything but the cohort that a model's results depend on."""

    max_genes: int | None = None
    primary: Primary = "fuzzy"
    seed: RandomState = 0  # a whole number, but for the estimator's
    aim: Aim = Aim()
    panel_size: int | None = None  # the most genes that the model may read, for any purpose
    given: "GivenRules | None" = None  # whose logic is kept, instead of learning any
    declined: list[str] | None = None  # the classes that are never called
    min_tumour_content: float | None = None

    def run_on(self, cohort: Cohort) -> str:
        """Name a training run. Only values are hashed, so that renaming a field changes nothing."""
        extras = (
            self.aim.prevalence,
            self.aim.sensitivity,
            self.panel_size,
            self.given,
            self.declined,
            self.min_tumour_content,
        )
        parts = cohort.digest, self.max_genes, self.primary, self.seed, *filter(None, extras)
        return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Names:
    """What the matrix's columns and the class numbers are called."""

    genes: Sequence[object]
    classes: Sequence[str]
