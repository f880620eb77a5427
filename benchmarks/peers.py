"""Peers that are as small as the rules."""

from importlib.util import find_spec
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler


class SparseLogistic(BaseEstimator):
    """L1 logistic regression, each class against the rest, with at most so many coefficients."""

    def __init__(self, n_coefficients: int) -> None:
        self.n_coefficients = n_coefficients

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self._scaler, classes = StandardScaler().fit(X), np.unique(y)
        values, targets = self._scaler.transform(X), classes[1:] if len(classes) == 2 else classes
        self._models = [
            self._sparse(values, y == c, self.n_coefficients // len(targets)) for c in targets
        ]
        self.genes_ = np.flatnonzero(np.vstack([own.coef_ for own in self._models]).any(axis=0))
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        scores = [own.decision_function(self._scaler.transform(X)) for own in self._models]
        return np.argmax(scores, axis=0) if len(scores) > 1 else (scores[0] > 0).astype(int)

    @staticmethod
    def _sparse(values: np.ndarray, member: np.ndarray, most: int) -> LogisticRegression:
        """Bisect for the weakest penalty that keeps to the size."""
        low, high, best = -3.0, 1.0, None
        for _ in range(7):
            model = LogisticRegression(
                l1_ratio=1, C=10 ** ((low + high) / 2), solver="liblinear", class_weight="balanced",
                intercept_scaling=10, tol=1e-3, random_state=0,
            ).fit(values, member)  # fmt: skip
            if np.count_nonzero(model.coef_) <= most:
                low, best = (low + high) / 2, model
            else:
                high = (low + high) / 2
        return best or model


class RiskScore(BaseEstimator):
    """FasterRisk (Liu et al. 2022), on the tertiles and medians of the 100 best genes."""

    def __init__(self, n_conditions: int) -> None:
        self.n_conditions = n_conditions

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        from fasterrisk.fasterrisk import RiskScoreOptimizer

        self._genes = np.argsort(-np.nan_to_num(f_classif(X, y)[0]))[:100]
        self._cuts = np.quantile(X[:, self._genes], [1 / 3, 1 / 2, 2 / 3], axis=0)
        # It has no class weights, so the smaller class is repeated.
        rows = np.concatenate(
            [np.resize(np.flatnonzero(y == c), np.bincount(y).max()) for c in (0, 1)]
        )
        optimizer = RiskScoreOptimizer(
            self._conditions(X[rows]), 2.0 * y[rows] - 1, self.n_conditions, select_top_m=5
        )
        rounding = optimizer.starRaySearchModel_object

        def round_each(intercepts: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
            """Its own version also drops repeats, by a method that numpy 2.3 no longer has."""
            pool = map(rounding.line_search_scale_and_round, np.column_stack([intercepts, points]))
            multipliers, whole = map(np.array, zip(*pool, strict=True))
            return multipliers, whole[:, 0], whole[:, 1:]

        rounding.star_ray_search_scale_and_round = round_each
        optimizer.optimize()
        _, self._intercept, self._points = optimizer.get_models(0)
        self.genes_ = np.unique(np.flatnonzero(self._points) % len(self._genes))
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return (self._intercept + self._conditions(X) @ self._points > 0).astype(int)

    def _conditions(self, X: np.ndarray) -> np.ndarray:
        return np.hstack([X[:, self._genes] > cuts for cuts in self._cuts]).astype(float)


def of_equal_size(n_rules: int, n_classes: int) -> dict[str, BaseEstimator]:
    peers: dict[str, BaseEstimator] = {"L1 logistic": SparseLogistic(n_rules)}
    if n_classes == 2 and find_spec("fasterrisk"):  # docs/benchmarks.md says how to install it.
        peers["FasterRisk"] = RiskScore(n_rules)
    return peers
