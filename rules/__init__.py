"""Loading and evaluating rule files, with no need of the learning libraries."""

from generules.rules.ruleset import RuleSet

__all__ = ["RuleSet"]
