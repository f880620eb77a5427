"""Learning from a cohort: `train`, and the scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from generules.learn.estimators import (
        DamcClassifier,
        DecisionTrunk,
        FuzzyGeneSelector,
        FuzzyRandomForest,
        FuzzyRuleClassifier,
    )
    from generules.learn.training import train

__all__ = [
    "DamcClassifier",
    "DecisionTrunk",
    "FuzzyGeneSelector",
    "FuzzyRandomForest",
    "FuzzyRuleClassifier",
    "train",
]


def __getattr__(name: str) -> object:
    """Import on first use, so that every command can read `parameters` without scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{'training' if name == 'train' else 'estimators'}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return __all__
