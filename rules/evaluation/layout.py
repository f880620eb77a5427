"""What the checks need of a rule file: its genes as arrays, and the roles that they play."""

from functools import cached_property

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.evaluation.likeness import LikenessTest
from generules.rules.evaluation.mixture import MixtureTest
from generules.rules.evaluation.transforms import transform_of
from generules.rules.format.schema import Range, RuleFile


class Layout:
    """Positions are those of the file's `genes`. Arrays end in an axis of 1, for the samples."""

    def __init__(self, file: RuleFile) -> None:
        genes = file.genes
        self.file, self.limits, self.transform = file, file.checks, transform_of(file.input)
        if file.decision.primary == "trunk":
            named = {rule.if_[0].gene for rule in file.trunk_rules}
        else:
            named = {condition.gene for rule in file.fuzzy_rules for condition in rule.if_}
        self.deciding = np.flatnonzero([gene.id in named for gene in genes])
        self.reference = np.flatnonzero([bool(gene.reference) for gene in genes])
        self.lowest, self.highest = _bounds([gene.possible for gene in genes])
        medians = np.array([[g.by_class[c].median for c in file.classes] for g in genes])
        self.likenesses = {
            key: LikenessTest.of(key, likeness, file, medians)
            for key, likeness in file.checks.likenesses.items()
        }
        self.mixture = MixtureTest.of(file)
        self.declined = np.array([name in (file.checks.declined or ()) for name in file.classes])
        # The checks on ranges and scale read only these genes, so their arrays have no others.
        self.ranged = np.flatnonzero([not gene.profile_only for gene in genes])
        self.low, self.high = _bounds([genes[g].expected for g in self.ranged])
        self.medians = medians[self.ranged, :, None]
        self.spread = np.array([genes[g].spread for g in self.ranged])[:, None, None]
        # A rule's gene may lie anywhere between its classes, so a check relies on its other genes.
        listed = {"ranges": self.ranged} | {key: test.rows for key, test in self.likenesses.items()}
        if self.mixture:
            further = listed.get("confirmation", self.mixture.genes)
            listed["confirmation"] = np.union1d(further, self.mixture.genes)
        self.controls = {key: np.setdiff1d(rows, self.deciding) for key, rows in listed.items()}

    @cached_property
    def accepted(self) -> Floats:
        """The lowest and highest value that each gene can have without rejecting the sample."""
        bounds = np.hstack([self.lowest, self.highest])
        return np.clip(bounds, self.transform.lowest, self.transform.highest)


def _bounds(ranges: list[Range]) -> Floats:
    return np.array([[own.low, own.high] for own in ranges]).T[..., None]
