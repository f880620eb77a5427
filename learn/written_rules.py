"""Reading rules that an expert wrote or edited. Their file may hold no more than its logic."""

from os import PathLike
from pathlib import Path
from typing import Any, Self

from generules.rules.errors import InputError
from generules.rules.format import documents
from generules.rules.format.schema import FORMAT, FORMAT_VERSION, UNITS
from generules.rules.ruleset import MAX_BYTES, RuleSet, rule_file

# These stand in for the ranges, the settings and the limits that training will fit.
_ANY = {"low": 0, "high": 0}
_SETTINGS = {"floor": 1, "profile_genes": 1, "lowest": 0, "housekeeping": _ANY}
_CHECKS = dict.fromkeys(("max_missing", "max_one_sided", "max_unusual", "max_distance"), 1)
_KEPT = "declined", "min_tumour_content"  # These checks are chosen, and not fitted.
# A threshold's meaning depends on these settings.
_UNIT = "measurement", "floor", "lowest", "duplicates"


class WrittenRules:
    """`rules` has stand-ins for all that training fits. The rest is what the file itself says."""

    def __init__(self, document: documents.Document, source: str) -> None:
        try:
            completed = _completed(document)
        except (AttributeError, KeyError, TypeError):
            raise InputError(
                f"{source}: expected 'genes', a list of objects with an 'id' and 'terms', and "
                "'fuzzy_rules', a list of objects with 'if' and 'then'."
            ) from None
        self._read, self.rules = (document, source), RuleSet(completed, source)
        settings = document.get("input", {})
        self.transform: str | None = settings.get("transform")
        self.unit = {key: settings[key] for key in _UNIT if settings.get(key) is not None}
        self.has_baseline = "baseline" in document.get("decision", {})

    @classmethod
    def load(cls, rules: RuleSet | str | PathLike[str]) -> Self:
        if isinstance(rules, RuleSet):
            return cls(rules.document, "rules")
        path = rule_file(Path(rules))
        return cls(documents.read_document(path, MAX_BYTES), str(path))

    def __str__(self) -> str:
        return self.rules.fingerprint

    def __reduce__(self) -> tuple[Any, ...]:  # A RuleSet's caches cannot go to a cluster.
        return type(self), self._read


def _completed(document: documents.Document) -> documents.Document:
    """Fill in whatever training will fit, so that the usual loader can check all the rest."""
    rules = {
        key: [{"id": f"{letter}{k}", "weight": 1} | rule for k, rule in enumerate(listed, start=1)]
        for key, letter, listed in (
            ("fuzzy_rules", "F", document["fuzzy_rules"]),
            ("trunk_rules", "T", document.get("trunk_rules", [])),
        )
    }
    classes = document.get("classes") or sorted({rule["then"] for rule in rules["fuzzy_rules"]})
    summary = {"expected": _ANY, "possible": _ANY, "spread": 1, "profile_only": None}
    by_class = {"by_class": dict.fromkeys(classes, _ANY | {"median": 0})}
    settings, decision = document.get("input", {}), document.get("decision", {})
    needed = UNITS.get(settings.get("transform"), UNITS["none"]).settings
    fitted = {"scale": 1, "doubt": 0.5, "min_probability": 1}
    return (
        {"format": FORMAT, "format_version": FORMAT_VERSION}
        | document
        | rules
        | {
            "about": {"name": "model"} | document.get("about", {}),
            "classes": classes,
            "input": {key: _SETTINGS[key] for key in needed} | settings,
            "decision": {"baseline": dict.fromkeys(classes, 0)} | fitted | decision,
            "checks": _CHECKS | {key: document.get("checks", {}).get(key) for key in _KEPT},
            "genes": [gene | summary | by_class for gene in document["genes"]],
        }
    )
