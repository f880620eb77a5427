"""The training rows of a cohort, in the unit that was fitted to them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from generules.learn.data.cohort import Cohort, Names
from generules.learn.data.examples import Examples, Matrix, gather
from generules.learn.data.reference_genes import pick_reference
from generules.learn.data.transforms import fit_input
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.transforms import Transform, transform_of


@dataclass(frozen=True)
class TrainingSet:
    cohort: Cohort
    rows: Ints
    transform: Transform
    columns: Ints  # those of the cohort that are learned from
    reference: Ints  # those of the reference genes, if the transform has any

    @classmethod
    def of(cls, cohort: Cohort, rows: Ints) -> Self:
        transform = transform_of(fit_input(cohort, rows))
        columns, reference = cohort.eligible, np.array(cohort.reference, np.int64)
        if transform.portable and not cohort.reference:
            positions, expressed = pick_reference(cohort.values, rows, columns)
            reference = columns[positions]
            # Without a panel, nothing says that another laboratory can measure a faint gene.
            expressed |= np.isin(columns, cohort.included)
            columns = columns if cohort.has_panel else columns[expressed]
        return cls(cohort, rows, transform, columns, reference)

    def to_unit(self, rows: Ints, columns: Ints) -> Floats:
        """Return any (rows, columns) part of the cohort in this set's unit."""
        values, sizes = self.cohort.values, self.cohort.library_size
        raw, reference = (gather(values, rows, own).T for own in (columns, self.reference))
        return self.transform.apply(raw, reference, None if sizes is None else sizes[rows]).T

    def examples_of(self, columns: Ints) -> Examples:
        def read(rows: Ints, genes: Ints) -> Floats:
            return self.to_unit(self.rows[rows], columns[genes])

        matrix, labels = Matrix(len(self.rows), len(columns), read), self.cohort.labels[self.rows]
        return Examples.of(matrix, labels, len(self.cohort.classes))

    @cached_property
    def examples(self) -> Examples:
        return self.examples_of(self.columns)

    @cached_property
    def names(self) -> Names:
        return Names([self.cohort.genes[c] for c in self.columns.tolist()], self.cohort.classes)

    @property
    def patients(self) -> Ints | None:
        return None if self.cohort.patients is None else self.cohort.patients[self.rows]
