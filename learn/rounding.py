"""Rounding to numbers that a person can read. It happens before a model is validated."""

import numpy as np

from generules.rules.arrays import Floats

TINY = 1e-300  # Adding it keeps a ratio defined, and changes no other number.
# A threshold may move by this many standard deviations. Looking further finds wider gaps between
# the values, but moves more samples to the other side.
NEARBY = 0.01


def round_like(values: Floats, spread: Floats | float, digits: int = 2) -> Floats:
    """Round values to the decimal place of the last of `digits` significant digits of `spread`."""
    places = digits - 1 - np.floor(np.log10(np.where(spread > 0, spread, 1.0)))
    # Powers of ten are exact only from 1 up, so divide or multiply, whichever keeps to those.
    up, down = 10.0 ** np.maximum(places, 0), 10.0 ** np.maximum(-places, 0)
    return np.round(values * up / down) * down / up + 0.0  # Adding 0.0 turns -0.0 into 0.0.


def in_halves(points: Floats) -> Floats:
    """Halves are easy to add by hand, and a computer adds them exactly too."""
    return np.round(2 * points) / 2 + 0.0


def between_values(threshold: float, values: Floats) -> float:
    """Move a threshold to a short number that lies well clear of every one of a gene's values.

    On a value, float32 or a rounded export would decide which side that sample falls on.
    """
    seen = np.unique(values[~np.isnan(values)])
    if len(seen) < 2:
        return float(np.round(2 * np.abs(seen).sum()) + 1)
    spread, starts, ends = float(np.nanstd(values)), seen[:-1], seen[1:]
    threshold = min(max(threshold, seen[0]), seen[-1])
    near = (starts <= threshold + NEARBY * spread) & (ends >= threshold - NEARBY * spread)
    widest = np.argmax((ends - starts) * near)
    middle, width = (starts[widest] + ends[widest]) / 2, ends[widest] - starts[widest]
    for digits in range(2, 17):
        rounded = float(round_like(np.array(middle), spread, digits))
        if abs(rounded - middle) <= width / 4:
            return rounded
    return float(middle)
