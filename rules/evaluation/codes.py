"""Statuses and reason codes. They are stable: programs may test for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

import numpy as np

from generules.rules.arrays import Bools, Floats
from generules.rules.evaluation.measures import Layout

STATUSES: Final = ("called", "indeterminate", "rejected")
CALLED, INDETERMINATE, REJECTED = range(3)

# Every reason answers one of three questions, each under its short name.
MEASUREMENT, IDENTITY, EVIDENCE = "Measurement", "Identity", "Evidence"
QUESTIONS: Final = {
    MEASUREMENT: "Is the measurement sound?",
    IDENTITY: "Is the sample like one known class, and no other?",
    EVIDENCE: "Is the evidence strong enough?",
}
# In a reason's words, these stand for the sample's nearest class, and for a class mixed into it.
CLASS, OTHER_CLASS = "<class>", "<other>"


@dataclass(frozen=True, kw_only=True)
class Code:
    """One reason that a result can carry."""

    name: str
    bit: int
    """Its place in the ONNX export's `reasons`. A bit is never changed, and never used again."""
    headline: str
    """The words that complete "No call, because"."""
    finding: str
    """What is wrong. Here and in `step`, the braces are filled from the model."""
    step: str
    """The one thing to do next."""
    blames: Callable[[Layout, Floats, Floats], Bools] | None = None
    """Marks the (genes, samples) that the message lists, given the raw and transformed values."""
    question: str = MEASUREMENT

    @property
    def mask(self) -> int:
        """A sample's codes are kept as one number, which is the sum of their masks."""
        return 1 << self.bit


def only(rows: np.ndarray, marked: Bools) -> Bools:
    """Clear the marks of all genes but the given ones."""
    kept = np.zeros_like(marked)
    kept[rows] = marked[rows]
    return kept


# These are the rules' own reasons against a call. Those of the checks are in checks.py.
WEAK_EVIDENCE = Code(
    name="weak_evidence",
    bit=7,
    question=EVIDENCE,
    headline="no class is favoured strongly enough",
    finding="{weak}",
    step="Classify the sample by another method.",
)
NO_MARKERS = Code(
    name="no_markers",
    bit=8,
    question=IDENTITY,
    headline="no class has its markers clearly on",
    finding="No class has its markers clearly on. The tumour may be of a type that the model does "
    "not know, or the specimen may hold little of it.",
    step="Classify the sample by another method.",
)
MISSING_GENES = Code(
    name="missing_genes",
    bit=9,
    question=EVIDENCE,
    headline="missing genes could change the result",
    finding="Genes that the rules use have no value, so the least favourable result is given.",
    step="Supply them for a full result.",
    blames=lambda layout, raw, _: only(layout.deciding, np.isnan(raw)),
)
VERDICT_CODES = (WEAK_EVIDENCE, NO_MARKERS, MISSING_GENES)
