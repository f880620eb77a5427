"""The two or three classes that remain where no one class can be called."""

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.checks import CHECKS, NEEDS
from generules.rules.evaluation.codes import MISSING_GENES, WEAK_EVIDENCE

MOST = 3  # A longer list hardly narrows a diagnosis.
# With a gene missing, the probabilities are the leader's worst case and say little of the others.
_UNFIT = sum(check.mask for check in (*CHECKS, *NEEDS)) + MISSING_GENES.mask


def candidates(shares: Floats, codes: Ints, min_probability: Floats | float) -> Bools:
    """Mark the fewest of (classes, samples) that together reach the probability of a call.

    None is marked unless the checks are passed, or if that takes all of the classes.
    """
    ordered = -np.sort(-shares, axis=0)
    last = (np.cumsum(ordered, axis=0) < min_probability).sum(axis=0).clip(max=len(shares) - 1)
    marked = shares >= ordered[last, np.arange(len(last))]  # Classes that tie stay together.
    fit = (codes & WEAK_EVIDENCE.mask > 0) & (codes & _UNFIT == 0)
    return marked & fit & (marked.sum(axis=0) <= min(MOST, len(shares) - 1))
