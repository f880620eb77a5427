"""Labels that held-out predictions firmly contradict. They are named, and never changed."""

import numpy as np

from generules.learn.validation.cross_validation import HeldOut
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.codes import REJECTED

# A label is suspect if another class is this many times as probable. More names fewer right
# labels, and misses more wrong ones.
ODDS = 6.0


def by_sample(held_out: HeldOut) -> tuple[Ints, Floats, Ints]:
    """Each distinct row, with its (rows, classes) mean probabilities and its least status."""
    rows, place = np.unique(held_out.rows, return_inverse=True)
    found = held_out.predictions
    shares, status = np.zeros((len(rows), found.probabilities.shape[1])), np.zeros(len(rows), int)
    np.add.at(shares, place, found.probabilities)
    np.maximum.at(status, place, found.status)
    return rows, shares / np.bincount(place)[:, None], status


def suspect_labels(held_out: HeldOut) -> Bools:
    """For each distinct row. A model with no signal contradicts nothing."""
    rows, shares, status = by_sample(held_out)
    truth = held_out.predictions.truth[np.unique(held_out.rows, return_index=True)[1]]
    contradicted = shares.max(axis=1) >= ODDS * shares[np.arange(len(rows)), truth]
    return contradicted & (status != REJECTED) & bool(held_out.figures.signal)
