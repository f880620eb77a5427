"""Summarising held-out predictions as the metrics of `validation.json`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import betaincinv
from sklearn.metrics import roc_auc_score, roc_curve

from generules.learn.cohort.patients import Sampling
from generules.learn.rounding import TINY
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
)

N_BINS = 10  # This is the usual number for the expected calibration error.
ROC_GRID = np.linspace(0, 1, 51)  # It is fixed, so that no point of the curve is one patient's.
THRESHOLDS = np.r_[np.linspace(0.5, 0.95, 10), 0.97, 0.98, 0.99, 0.995]
N_DRAWS = 4000  # So many give an interval in whole percent. More would only cost time.


@dataclass(frozen=True)
class Predictions:
    truth: Ints
    leader: Ints  # The rules favour this class, before the checks.
    probabilities: Floats  # (samples, classes)
    status: Ints
    candidates: Bools  # (samples, classes)
    codes: Ints  # Each reason against a call has one bit.

    @classmethod
    def of(cls, evaluation: Evaluation, truth: Ints) -> Self:
        by_rules = evaluation.verdict.leader, evaluation.verdict.probabilities.T
        return cls(truth, *by_rules, evaluation.status, evaluation.candidates.T, evaluation.codes)

    def take(self, samples: Bools | Ints) -> Self:
        return type(self)(*(getattr(self, f.name)[samples] for f in fields(self)))

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def one_each(self, rows: Ints) -> Ints:
        """Choose one prediction for each row, where repeats have given it several.

        Each row takes the outcome that has so far been counted least, for how often it occurred.
        So the totals are the means over the repeats, in whole samples.
        """
        outcomes = list(zip(self.truth, self.leader, self.status, strict=True))
        owed, chosen = defaultdict[object, float](float), []
        for row in np.unique(rows):
            places = np.flatnonzero(rows == row)
            for place in places:
                owed[outcomes[place]] += 1 / len(places)
            chosen.append(max(places, key=lambda place: owed[outcomes[place]]))
            owed[outcomes[chosen[-1]]] -= 1
        return np.array(chosen)

    def uncalled(self) -> Self:
        status = np.maximum(self.status, INDETERMINATE)
        return replace(self, status=status, candidates=np.zeros_like(self.candidates))

    def without(self, prevalence: Floats) -> Self:
        """Return the predictions as they would be if the classes were equally common."""
        odds = self.probabilities / prevalence
        shares = odds / odds.sum(axis=1, keepdims=True)
        return replace(self, probabilities=shares, leader=odds.argmax(axis=1))

    @property
    def right(self) -> Bools:
        return self.leader == self.truth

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
        """This is the expected calibration error, over the bins."""
        gaps = self.leading_probability - self.right
        return float(sum(abs(gaps[members].sum()) for members in self.bins()) / len(gaps))


def effective_size(patients: Ints) -> float:
    """Return Kish's count of independent samples, as if a patient's samples were all alike.

    It is the number of patients if each has as many samples, and otherwise less.
    """
    sizes = np.bincount(patients)
    return float(sizes.sum() ** 2 / (sizes @ sizes))


def proportion(hits: Bools, patients: Ints) -> Proportion:
    """Return a share of samples, with the Clopper–Pearson interval of the patients behind them."""
    n = effective_size(patients)
    right = hits.mean() * n
    return Proportion(
        count=int(hits.sum()),
        of=len(hits),
        patients=round(n, 2) if n < len(hits) else None,
        value=hits.mean(),
        low=round(betaincinv(right, n - right + 1, 0.025), 4) if hits.any() else 0.0,
        high=1.0 if hits.all() else round(betaincinv(right + 1, n - right, 0.975), 4),
    )


def share_among(patients: Ints, hits: Bools, members: Bools) -> Proportion | None:
    return proportion(hits[members], patients[members]) if members.any() else None


def summarise(
    predictions: Predictions,
    sampling: Sampling,
    classes: list[str],
    design: str,
    prevalence: Mapping[str, float] | None = None,
    method: str = "rules",
) -> Validation:
    """Compute every figure from one prediction for each sample.

    A rejected sample has no leading class, so it counts only as one that was not called.
    """
    everyone, kept = predictions, predictions.status != REJECTED
    predictions, related = predictions.take(kept), sampling.take(kept)
    share = partial(share_among, related.patients)
    every_class = set(predictions.truth) == set(everyone.truth)
    shares = np.array([prevalence[name] for name in classes]) if prevalence else None
    by_class = {
        name: _class_metrics(predictions, related.patients, c, sum(everyone.truth == c), shares)
        for c, name in enumerate(classes)
    }
    # The cohort is not that population, so its signal and calibration are judged without it.
    even = predictions if shares is None else predictions.without(shares)
    above_chance = every_class and related.beats_chance(even.truth, even.leader)
    signal = above_chance and related.shows_signal(even.truth, even.leader)
    areas = [metrics.auc for metrics in by_class.values() if metrics.auc is not None]
    one_hot, named = np.eye(len(classes)), predictions.candidates
    confusion = one_hot[predictions.truth].T @ one_hot[predictions.leader]
    return Validation(
        method=method,
        design=design,
        samples=len(kept),
        patients=len(np.unique(sampling.patients)),
        accuracy=predictions.right.mean() if kept.any() else None,
        balanced_accuracy=predictions.balanced_accuracy if every_class else None,
        signal=signal,
        batch_effect=(above_chance and not signal) or None,
        right=proportion(predictions.right, related.patients) if kept.any() else None,
        auc=float(np.mean(areas)) if areas else None,
        called=proportion(everyone.status == CALLED, sampling.patients),
        right_when_called=share(predictions.right, predictions.status == CALLED),
        candidates_right=share(named[np.arange(len(named)), predictions.truth], named.sum(1) > 0),
        rejected=int(np.sum(~kept)),
        calibration_error=even.calibration_error if kept.any() else None,
        calibration=[
            CalibrationBin(
                probability=round(even.leading_probability[members].mean(), 3),
                right=proportion(even.right[members], related.patients[members]),
            )
            for members in even.bins()
        ],
        classes=by_class,
        confusion={
            name: dict(zip(classes, row, strict=True))
            for name, row in zip(classes, confusion.tolist(), strict=True)
        },
    )


def _class_metrics(
    predictions: Predictions, patients: Ints, c: int, size: int, prevalence: Floats | None
) -> ClassMetrics:
    is_c, led_c = predictions.truth == c, predictions.leader == c
    calls, share = led_c & (predictions.status == CALLED), partial(share_among, patients)
    high = predictions.leading_probability >= HIGH_PROBABILITY
    auc, roc = None, []
    if 0 < is_c.sum() < len(is_c):
        auc = roc_auc_score(is_c, predictions.probabilities[:, c])
        false_rate, true_rate, _ = roc_curve(is_c, predictions.probabilities[:, c])
        roc = np.c_[ROC_GRID, np.interp(ROC_GRID, false_rate, true_rate)].round(3).tolist()
    return ClassMetrics(
        samples=int(size),
        sensitivity=share(led_c, is_c),
        specificity=share(~led_c, ~is_c),
        positive_predictive_value=share(is_c, led_c),
        negative_predictive_value=share(~is_c, ~led_c),
        auc=auc,
        roc=roc,
        calls=share(is_c, calls),
        moderate_calls=share(is_c, calls & ~high),
        high_calls=share(is_c, calls & high),
        missed=share(~led_c & (predictions.status == CALLED), is_c),
        trade=_trade(predictions, c) if roc else [],
        in_population=_in_population(predictions.truth, c, led_c, calls, patients, prevalence),
    )


def _trade(predictions: Predictions, c: int) -> list[list[float]]:
    """For each threshold, give a class's shares of missed cases, of false calls and of no-calls.

    Only the probabilities count, since the checks depend on the model's own threshold.
    """
    is_c, led_c = predictions.truth == c, predictions.leader == c
    passing = predictions.leading_probability >= THRESHOLDS[:, None]
    parts = (passing & ~led_c)[:, is_c], (passing & led_c)[:, ~is_c], ~passing
    return np.c_[THRESHOLDS, *(marks.mean(axis=1) for marks in parts)].round(3).tolist()


def _in_population(
    truth: Ints, c: int, led: Bools, called: Bools, patients: Ints, prevalence: Floats | None
) -> InPopulation | None:
    """`led` and `called` mark the samples that class c led in, and was called for."""
    if prevalence is None or len(set(truth)) < len(prevalence):
        return None
    sizes, is_c = np.bincount(truth), np.arange(len(prevalence)) == c
    worth = np.array([effective_size(patients[truth == k]) for k in range(len(sizes))])

    def share(marked: Bools, right: Bools) -> Estimate | None:
        """Apply Bayes' rule to each class's rate, and to draws from its Jeffreys posterior."""
        if not marked.any():
            return None
        hits = np.bincount(truth, marked, len(sizes))
        half = np.where(is_c, 0.5, 0.5 / (len(sizes) - 1))  # The other classes count as one.
        shape = worth * hits / sizes + half, worth * (1 - hits / sizes) + half
        rates = np.r_[[hits / sizes], np.random.default_rng(0).beta(*shape, (N_DRAWS, len(sizes)))]
        value, *draws = rates @ (prevalence * right) / np.maximum(rates @ prevalence, TINY)
        low, high = np.percentile(draws, [2.5, 97.5])
        value, low, high = np.round([value, min(low, value), max(high, value)], 4).clip(0, 1)
        return Estimate(value=value, low=low, high=high)

    return InPopulation(
        positive_predictive_value=share(led, is_c),
        negative_predictive_value=share(~led, ~is_c),
        calls=share(called, is_c),
    )
