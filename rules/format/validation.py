"""`validation.json`: how a model did on samples that it had not seen. It holds summaries only."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from generules.rules.arrays import Ints
from generules.rules.format.schema import Count, Name, Positive, Record, Share, Text

HIGH_PROBABILITY = 0.95  # Calls are counted separately below this probability, and from it up.
SIGNAL_Z = 2.5  # It is over 2, because folds vary more than independent trials do.
FROZEN = "a frozen model scored on the given cohort"  # In this design, nothing is learned.
BY_STUDY = "leaving one study out at a time"
# A portable model must call this share of the studies that it did not see, and this share rightly.
LEAST_CALLED, LEAST_RIGHT = 0.25, 0.8


def beats_chance(balanced_accuracy: float, class_sizes: Ints) -> bool:
    """Whether an accuracy is clearly above guessing."""
    chance = 1 / max(len(class_sizes), 2)
    error = np.sqrt(chance * (1 - chance) * (1 / class_sizes).sum()) / len(class_sizes)
    return bool(balanced_accuracy - chance > SIGNAL_Z * error)


class Estimate(Record):
    """A share with its 95% interval."""

    value: Share
    low: Share
    high: Share


class Proportion(Estimate):
    """A share of samples, whose interval is exact and counts patients."""

    count: Count
    of: Count
    patients: Positive | None = None
    """If some patients have several samples: the number of independent ones that they equal."""

    @property
    def size(self) -> float:
        return self.patients or self.of


def balanced_estimate(sensitivities: Sequence[Proportion]) -> Estimate:
    """Average them, with Agresti and Coull's interval. The classes share its 4 added samples."""
    added = 4 / len(sensitivities)
    shares, n = np.array([[p.value, p.size] for p in sensitivities]).T
    value, shares = shares.mean(), (shares * n + added / 2) / (n + added)
    reach = 1.96 * np.sqrt((shares * (1 - shares) / (n + added)).sum()) / len(sensitivities)
    low, high = np.clip(shares.mean() + np.array([-reach, reach]), 0, 1)
    return Estimate(value=value, low=min(low, value), high=max(high, value))


class InPopulation(Record):
    """A class's predictive values at the model's prevalence, in place of the cohort's."""

    positive_predictive_value: Estimate | None = None
    negative_predictive_value: Estimate | None = None
    calls: Estimate | None = None


class ClassMetrics(Record):
    """One class against the rest. A figure with nothing to count is absent."""

    samples: Count
    sensitivity: Proportion | None = None
    specificity: Proportion | None = None
    positive_predictive_value: Proportion | None = None
    negative_predictive_value: Proportion | None = None
    auc: Share | None = None
    roc: list[list[Share]] = []
    """Points (false positive rate, true positive rate) on a fixed grid."""
    calls: Proportion | None = None
    """How many calls of this class were right."""
    moderate_calls: Proportion | None = None
    high_calls: Proportion | None = None
    missed: Proportion | None = None
    """How many of this class were called as another."""
    trade: list[list[Share]] = []
    """Rows of a threshold, with the shares missed, falsely called and not called at it."""
    in_population: InPopulation | None = None

    @property
    def auc_estimate(self) -> Estimate | None:
        """Newcombe's (2006) score interval, which has a width even if the AUC is 1."""
        if self.auc is None or not (self.sensitivity and self.specificity):
            return None
        m, n = self.sensitivity.size, self.specificity.size
        areas = np.append(np.linspace(0, 1, 1001), self.auc)
        overlap = (1 - areas) / (2 - areas) + areas / (1 + areas)
        variance = areas * (1 - areas) * (1 + ((m + n) / 2 - 1) * overlap) / (m * n)
        plausible = areas[np.abs(areas - self.auc) <= 1.96 * np.sqrt(variance)]
        return Estimate(value=self.auc, low=plausible.min(), high=plausible.max())


class CalibrationBin(Record):
    probability: Share
    right: Proportion


class Validation(Record):
    format: Literal["generules-validation"] = "generules-validation"
    format_version: Literal[1, 2, 3, 4] = 4
    fingerprint: Text | None = None
    """The rule file that these metrics are for. They are shown with no other."""
    method: Text
    design: Text
    samples: Count
    """From version 4, each has one result. Before that, counts were means over the repeats."""
    patients: Count | None = None
    seen: Count | None = None
    """For a frozen model: the samples left out because it had seen their patients."""
    unverified: Count | None = None
    """For a frozen model: the samples scored although it may have seen their patients."""
    accuracy: Share | None = None
    """By the leading class, called or not. From version 3, rejected samples are left out."""
    balanced_accuracy: Share | None = None
    """Absent if every sample of a class was rejected."""
    signal: bool | None = None
    """False if that is no better than chance. Version 1 lacks it, and gets it as it is read."""
    batch_effect: bool | None = None
    """True if it is better than chance over the cohort, but not within its batches."""
    right: Proportion | None = None
    auc: Share | None = None
    called: Proportion
    right_when_called: Proportion | None = None
    candidates_right: Proportion | None = None
    """Of the results that name two or three remaining classes, those that name the true one."""
    rejected: Count
    calibration_error: Share | None = None
    calibration: list[CalibrationBin]
    classes: dict[Name, ClassMetrics]
    confusion: dict[Name, dict[Name, float]]
    """True class to leading class to samples."""
    gene_selection: dict[Name, Share] = {}
    """The share of the folds that selected each gene."""
    leave_one_study_out: "Validation | None" = None
    """The same metrics with each study held out in turn, if the cohort has several."""
    studies: "list[Validation] | None" = None
    """The metrics of each study alone, when it was held out."""
    first_study: "Validation | None" = None
    """Cross-validation on the model's own platform alone, if other studies were aligned with it."""
    study: Name | None = None
    """The study that these metrics are of."""
    bridging_samples: Count | None = None
    """How many of that study's samples the model was bridged on. They are not tested."""
    rules_from: Literal["author", "parent"] | None = None
    """Present if the rules were not learned in the folds."""
    truth: Literal["parent"] | None = None
    """Present if "right" means only that the parent had the same leader, on its own platform."""
    parent: "Validation | None" = None
    """For a bridged model, its parent's own metrics."""
    cohort: Name | None = None
    """The name under which a frozen model's metrics were saved."""

    @property
    def frozen(self) -> bool:
        return self.design == FROZEN

    @property
    def fails_across_studies(self) -> bool:
        if not (across := self.leave_one_study_out):
            return False
        right = across.right_when_called.value if across.right_when_called else 0.0
        return not across.signal or across.called.value < LEAST_CALLED or right < LEAST_RIGHT

    @property
    def balanced(self) -> Estimate | None:
        sensitivities = [c.sensitivity for c in self.classes.values() if c.sensitivity]
        return None if self.balanced_accuracy is None else balanced_estimate(sensitivities)

    @property
    def auc_estimate(self) -> Estimate | None:
        """The mean of the classes' areas, between the means of their bounds."""
        areas = list(filter(None, (c.auc_estimate for c in self.classes.values())))
        if self.auc is None or not areas:
            return None
        low, high = np.mean([[area.low, area.high] for area in areas], axis=0)
        return Estimate(value=self.auc, low=low, high=high)

    @property
    def calibration_estimate(self) -> Estimate | None:
        """The error with an interval. Chance adds error, so its low end takes each bin's least."""
        if (value := self.calibration_error) is None:
            return None
        bins = [[b.right.of, b.probability, b.right.low, b.right.high] for b in self.calibration]
        sizes, stated, low, high = np.array(bins).T
        weights, gaps = sizes / sizes.sum(), np.array([low - stated, stated - high])
        least = weights @ gaps.max(axis=0).clip(0)
        seen = np.abs(stated - [b.right.value for b in self.calibration])
        reach = np.linalg.norm(weights * (np.abs(gaps).max(axis=0) - seen))
        return Estimate(value=value, low=min(least, value), high=min(value + float(reach), 1))
