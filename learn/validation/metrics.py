"""Summarising held-out predictions as the metrics of `validation.json`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.special import betaincinv
from sklearn.metrics import roc_auc_score, roc_curve

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.codes import CALLED, INDETERMINATE, REJECTED
from generules.rules.evaluation.engine import Evaluation
from generules.rules.format.validation import (
    HIGH_PROBABILITY,
    CalibrationBin,
    ClassMetrics,
    Estimate,
    InPopulation,
    Proportion,
    Validation,
    beats_chance,
)

N_BINS = 10  # the usual number for the expected calibration error
ROC_GRID = np.linspace(0, 1, 51)  # fixed, so that no point of the curve stands for one patient
THRESHOLDS = np.r_[np.linspace(0.5, 0.95, 10), 0.97, 0.98, 0.99, 0.995]

N_DRAWS = 4000  # enough for an interval in whole percent


@dataclass(frozen=True)
class Predictions:
    truth: Ints
    leader: Ints  # the class that the rules favour, before the checks
    probabilities: Floats  # (samples, classes)
    status: Ints
    candidates: Bools  # (samples, classes)

    @classmethod
    def of(cls, evaluation: Evaluation, truth: Ints) -> Self:
        return cls(
            truth,
            evaluation.verdict.leader,
            evaluation.verdict.probabilities.T,
            evaluation.status,
            evaluation.candidates.T,
        )

    def take(self, samples: Bools) -> Self:
        return type(self)(*(getattr(self, f.name)[samples] for f in fields(self)))

    @classmethod
    def pooled(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def uncalled(self) -> Self:
        status = np.maximum(self.status, INDETERMINATE)
        return replace(self, status=status, candidates=np.zeros_like(self.candidates))

    def without(self, prevalence: Floats) -> Self:
        """As if the classes were equally common."""
        odds = self.probabilities / prevalence
        return replace(
            self, probabilities=odds / odds.sum(axis=1, keepdims=True), leader=odds.argmax(axis=1)
        )

    @property
    def right(self) -> Bools:
        return self.leader == self.truth

    @property
    def candidates_right(self) -> Bools:
        """For each sample that has candidates, whether its class is among them."""
        return self.candidates[np.arange(len(self.truth)), self.truth][self.candidates.any(axis=1)]

    @property
    def leading_probability(self) -> Floats:
        return self.probabilities[np.arange(len(self.leader)), self.leader]

    @property
    def balanced_accuracy(self) -> float:
        return float(np.mean([self.right[self.truth == c].mean() for c in np.unique(self.truth)]))

    def bins(self) -> list[Bools]:
        """Group the predictions into tenths by their leading probability."""
        tenth = np.minimum((self.leading_probability * N_BINS).astype(int), N_BINS - 1)
        return [tenth == t for t in np.unique(tenth)]

    @property
    def calibration_error(self) -> float:
        """The expected calibration error."""
        gaps = self.leading_probability - self.right
        return float(sum(abs(gaps[members].sum()) for members in self.bins()) / len(gaps))


def proportion(hits: Bools, repeats: int = 1) -> Proportion:
    """A share with its Clopper–Pearson interval.

    Repeats see the same samples again, so they add no information and must not narrow it.
    Both counts are rounded down, but a miss in any repeat stays in sight.
    """
    count, of = hits.sum() / repeats, len(hits) / repeats
    return Proportion(
        count=int(count),
        of=max(int(of), int(count) + (count < of), 1),
        value=hits.mean(),
        low=round(betaincinv(count, of - count + 1, 0.025), 4) if count > 0 else 0.0,
        high=round(betaincinv(count + 1, of - count, 0.975), 4) if count < of else 1.0,
    )


def summarise(
    predictions: Predictions,
    classes: list[str],
    scheme: str,
    prevalence: Mapping[str, float] | None = None,
    repeats: int = 1,
    method: str = "rules",
) -> Validation:
    """Compute every figure from the pooled predictions of all repeats.

    A rejected sample has no leading class, so it counts only as one that was not called.
    """
    everyone, predictions = predictions, predictions.take(predictions.status != REJECTED)
    sizes = np.maximum(np.unique(predictions.truth, return_counts=True)[1] // repeats, 1)
    every_class = len(sizes) == len(np.unique(everyone.truth))
    shares = np.array([prevalence[name] for name in classes]) if prevalence else None
    by_class = {
        name: _class_metrics(predictions, c, int(np.sum(everyone.truth == c)), repeats, shares)
        for c, name in enumerate(classes)
    }
    # The cohort is not that population, so its signal and calibration are judged without it.
    even = predictions if shares is None else predictions.without(shares)
    areas = [metrics.auc for metrics in by_class.values() if metrics.auc is not None]
    one_hot = np.eye(len(classes))
    confusion = one_hot[predictions.truth].T @ one_hot[predictions.leader] / repeats
    return Validation(
        method=method,
        design=scheme,
        samples=len(everyone.truth) // repeats,
        accuracy=predictions.right.mean() if len(sizes) else None,
        balanced_accuracy=predictions.balanced_accuracy if every_class else None,
        signal=every_class and beats_chance(even.balanced_accuracy, sizes),
        right=_if_any(predictions.right, repeats),
        auc=float(np.mean(areas)) if areas else None,
        called=proportion(everyone.status == CALLED, repeats),
        right_when_called=_if_any(predictions.right[predictions.status == CALLED], repeats),
        candidates_right=_if_any(predictions.candidates_right, repeats),
        rejected=int(np.ceil(np.sum(everyone.status == REJECTED) / repeats)),
        calibration_error=even.calibration_error if len(sizes) else None,
        calibration=[
            CalibrationBin(
                probability=round(even.leading_probability[members].mean(), 3),
                right=proportion(even.right[members], repeats),
            )
            for members in even.bins()
        ],
        classes=by_class,
        confusion={
            name: dict(zip(classes, row, strict=True))
            for name, row in zip(classes, confusion.round(2).tolist(), strict=True)
        },
    )


def _class_metrics(
    predictions: Predictions, c: int, size: int, repeats: int, prevalence: Floats | None
) -> ClassMetrics:
    is_c, led_c = predictions.truth == c, predictions.leader == c
    calls = led_c & (predictions.status == CALLED)
    high = predictions.leading_probability >= HIGH_PROBABILITY
    auc, roc = None, []
    if 0 < is_c.sum() < len(is_c):
        auc = roc_auc_score(is_c, predictions.probabilities[:, c])
        false_rate, true_rate, _ = roc_curve(is_c, predictions.probabilities[:, c])
        roc = np.c_[ROC_GRID, np.interp(ROC_GRID, false_rate, true_rate)].round(3).tolist()
    return ClassMetrics(
        samples=size // repeats,
        sensitivity=_if_any(led_c[is_c], repeats),
        specificity=_if_any(~led_c[~is_c], repeats),
        positive_predictive_value=_if_any(is_c[led_c], repeats),
        negative_predictive_value=_if_any(~is_c[~led_c], repeats),
        auc=auc,
        roc=roc,
        calls=_if_any(is_c[calls], repeats),
        moderate_calls=_if_any(is_c[calls & ~high], repeats),
        high_calls=_if_any(is_c[calls & high], repeats),
        missed=_if_any((~led_c & (predictions.status == CALLED))[is_c], repeats),
        trade=_trade(predictions, c) if roc else [],
        in_population=None
        if prevalence is None
        else in_population(predictions.truth, c, led_c, calls, repeats, prevalence),
    )


def _trade(predictions: Predictions, c: int) -> list[list[float]]:
    """By the probabilities alone, since the checks depend on the model's own threshold."""
    is_c, led_c = predictions.truth == c, predictions.leader == c
    passing = predictions.leading_probability >= THRESHOLDS[:, None]
    parts = (passing & ~led_c)[:, is_c], (passing & led_c)[:, ~is_c], ~passing
    return np.c_[THRESHOLDS, *(marks.mean(axis=1) for marks in parts)].round(3).tolist()


def _if_any(hits: Bools, repeats: int) -> Proportion | None:
    return proportion(hits, repeats) if len(hits) else None


def in_population(
    truth: Ints, c: int, led: Bools, called: Bools, repeats: int, prevalence: Floats
) -> InPopulation | None:
    """`led` and `called` mark the samples that class c led in, and was called for."""
    sizes, is_c = np.bincount(truth, minlength=len(prevalence)), np.arange(len(prevalence)) == c
    if not sizes.all():
        return None

    def share(marked: Bools, right: Bools) -> Estimate | None:
        """Bayes' rule on each class's rate. The interval is from Jeffreys' draws of those."""
        if not marked.any():
            return None
        hits = np.bincount(truth, marked, len(sizes))
        half = np.where(is_c, 0.5, 0.5 / (len(sizes) - 1))  # The other classes count as one.
        shape = hits / repeats + half, (sizes - hits) / repeats + half
        rates = np.r_[[hits / sizes], np.random.default_rng(0).beta(*shape, (N_DRAWS, len(sizes)))]
        value, *draws = rates @ (prevalence * right) / np.maximum(rates @ prevalence, 1e-300)
        low, high = np.percentile(draws, [2.5, 97.5])
        value, low, high = np.round([value, min(low, value), max(high, value)], 4).clip(0, 1)
        return Estimate(value=value, low=low, high=high)

    return InPopulation(
        positive_predictive_value=share(led, is_c),
        negative_predictive_value=share(~led, ~is_c),
        calls=share(called, is_c),
    )
