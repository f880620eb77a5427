"""Running a model's checks, and saying which of them ran."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from generules.rules.arrays import Ints
from generules.rules.evaluation.checks import CHECKS, RUN_CHECKS, Check, Need
from generules.rules.evaluation.codes import REJECTED
from generules.rules.evaluation.layout import Layout
from generules.rules.evaluation.measures import Measures

State = Literal["passed", "failed", "not checked"]


def runnable(model: Layout) -> list[Check]:
    """The checks that a model has the means for."""
    return [c for c in CHECKS if c.has_means(model)]


def needs(model: Layout) -> list[Need]:
    return list(dict.fromkeys(check.need for check in runnable(model) if check.need))


@dataclass(frozen=True)
class Findings:
    """Sums of masks, one for each sample."""

    rejection: Ints  # of the first check that rejects it, or 0
    withheld: Ints  # of the other checks that it fails, and of the needs that it does not meet


@dataclass(frozen=True)
class Outcome:
    check: Check
    state: State
    why: str = ""  # it was not checked


class Inspector:
    def __init__(self, model: Layout) -> None:
        self._checks = [*RUN_CHECKS, *runnable(model)]
        self._shown = [check for check in CHECKS if check.applies(model)]
        self._needs = needs(model)
        self._masks = np.array([check.mask for check in self._checks])
        self._rejects = np.array([[check.status == REJECTED] for check in self._checks])
        self.outcomes = cache(self._outcomes)  # There are few different ones.

    def inspect(self, measures: Measures) -> Findings:
        unmet = np.zeros(len(measures.n), np.int64)
        for need in self._needs:
            unmet += need.unmet(measures) * need.mask
        failed = np.empty((len(self._checks), len(unmet)), bool)
        for row, check in zip(failed, self._checks, strict=True):
            row[:] = check.fails(measures)
        rejecting = failed & self._rejects
        rejection = self._masks[rejecting.argmax(axis=0)] * rejecting.any(axis=0)
        return Findings(rejection, self._masks @ (failed ^ rejecting) + unmet)

    def _outcomes(self, bits: int, called: bool) -> list[Outcome]:
        """From a sample's rejection and what withholds it, and whether the rules would call it."""
        outcomes, stopped = [], False
        for check in [*(c for c in RUN_CHECKS if bits & c.mask), *self._shown]:
            why = "the sample was rejected first" if stopped else self._idle(check, bits, called)
            failed = bits & check.mask and not stopped
            state: State = "failed" if failed else "not checked" if why else "passed"
            outcomes.append(Outcome(check, state, why))
            stopped |= state == "failed" and check.status == REJECTED
        return outcomes

    def _idle(self, check: Check, bits: int, called: bool) -> str:
        if check not in self._checks:
            return "the model has no genes for it"
        if check.need and bits & check.need.mask:
            return check.need.lack
        return "there was no call to confirm" if check.calls_only and not called else ""
