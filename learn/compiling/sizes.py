"""How many genes the rules get: the fewest that held-out samples show to be about as good."""

import numpy as np

from generules.learn.compiling.calibration import DOUBT, fit_scale
from generules.rules.arrays import Floats, Ints
from generules.rules.evaluation.arithmetic import probabilities
from generules.rules.evaluation.checks import MIN_GENES
from generules.rules.format.schema import MAX_RULE_GENES

GENES_PER_CLASS = 12  # and in all for two classes. More add little, and a laboratory pays for each.
PORTABLE_GENES = 24  # Each rank is noisier than a value, and more so in another laboratory.
FEWEST_PER_CLASS = 2  # With fewer, one faulty measurement would decide a call.
SHARES = 1, 2 / 3, 1 / 2, 1 / 3, 1 / 6  # of the limit; the sizes that are tried
MARGIN = 0.005  # of the Brier score, about as much in error. More gives smaller and worse models.
CERTAINTY = 2.5  # standard errors. With fewer, small cohorts lose genes by chance, and accuracy.


def sizes_to_try(max_genes: int | None, n_classes: int, portable: bool) -> list[int]:
    """The largest first. A portable model has one: no fold shows what another laboratory needs."""
    if max_genes is not None and max_genes < 1:
        raise ValueError(f"max_genes must be at least 1, not {max_genes}.")
    usual = min(GENES_PER_CLASS * (n_classes if n_classes > 2 else 1), MAX_RULE_GENES)
    limit = max_genes or max(usual, PORTABLE_GENES * portable)
    fewest = max(FEWEST_PER_CLASS * n_classes, MIN_GENES)  # The checks on ranges need so many.
    smaller = {round(share * limit) for share in SHARES if not portable}
    return sorted({limit, *(n for n in smaller if n >= fewest)})[::-1]


def smallest_as_good(points: list[Floats], labels: Ints) -> int:
    """From each size's held-out (classes, samples) points, largest first, choose a size.

    It shrinks step by step while it stays within the margin of every larger size, with room for
    chance. So a cohort that is too small to tell keeps its genes.
    """
    truth, weights = np.eye(len(points[0]))[labels].T, 1 / np.bincount(labels)[labels]
    weights /= weights.sum()
    shares = (probabilities(own, fit_scale(own, labels), DOUBT) for own in points)
    errors = np.array([((own - truth) ** 2).sum(axis=0) / 2 for own in shares])
    for k in range(1, len(points)):
        worse = errors[k] - errors[:k]
        mean = worse @ weights
        if (mean + CERTAINTY * np.sqrt((worse - mean[:, None]) ** 2 @ weights**2)).max() > MARGIN:
            return k - 1
    return len(points) - 1
