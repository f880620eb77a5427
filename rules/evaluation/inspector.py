"""Running one model's checks on samples, and saying how each check went."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from generules.rules.arrays import Ints
from generules.rules.evaluation.checks import CHECKS, RUN_CHECKS, Check, Need
from generules.rules.evaluation.codes import REJECTED, Code
from generules.rules.evaluation.limits import Scores, Ways, fails
from generules.rules.evaluation.measures import Layout

State = Literal["passed", "failed", "not checked"]


@dataclass(frozen=True)
class Outcome:
    check: Check
    state: State
    why: str = ""
    """If the check could not run, this says why."""


class Inspector:
    def __init__(self, layout: Layout) -> None:
        checks = [check for check in CHECKS if check.ways(layout)]
        tested: list[Check | Need] = [*checks, *(check.need for check in checks if check.need)]
        # These are the ways to fail each check that the model can run, and to lack what it needs.
        self.ways: dict[Code, Ways] = {code: code.ways(layout) for code in tested}
        self.rejecting: list[Code] = [check for check in checks if check.status == REJECTED]
        self.withholding = [code for code in self.ways if code not in self.rejecting]
        self.listed = [check for check in CHECKS if (check.listed or check.ways)(layout)]
        self.skipped = {check: ways for check in checks if (ways := check.skipped(layout))}
        self.outcomes = cache(self._outcomes)  # Most samples of a batch have the same codes.

    def inspect(self, scores: Scores, run_failures: Ints) -> tuple[Ints, Ints]:
        """Return the code that rejects each sample, or 0, and the codes that withhold its call."""
        rejection = withheld = np.full_like(scores["n"], 0)
        for code in reversed(self.rejecting):  # Going backwards lets the earliest one win.
            rejection = np.where(fails(self.ways[code], scores), code.mask, rejection)
        for code in reversed(RUN_CHECKS):
            rejection = np.where(run_failures & code.mask > 0, code.mask, rejection)
        for code in self.withholding:
            withheld = withheld + fails(self.ways[code], scores) * code.mask
        return rejection, withheld

    def _outcomes(self, bits: int, called: bool, nearest: int) -> list[Outcome]:
        """Say how each check went, from a sample's codes and two of its scores."""
        outcomes, stopped = [], False
        scores = {"called": np.array(called), "nearest": np.array(nearest)}
        for check in [*(c for c in RUN_CHECKS if bits & c.mask), *self.listed]:
            why = "the sample was rejected first" if stopped else self._unrun(check, bits, scores)
            failed = bits & check.mask and not stopped
            state: State = "failed" if failed else "not checked" if why else "passed"
            outcomes.append(Outcome(check, state, why))
            stopped |= state == "failed" and check.status == REJECTED
        return outcomes

    def _unrun(self, check: Check, bits: int, scores: Scores) -> str:
        """Say why a check could not run on a sample, or nothing if it could."""
        if check not in self.ways and check not in RUN_CHECKS:
            return "the model has no genes for it"
        if check.need and bits & check.need.mask:
            return check.need.lack
        is_skipped = check in self.skipped and fails(self.skipped[check], scores)
        return check.why_skipped if is_skipped else ""
