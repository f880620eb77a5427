"""Reading rules that an expert wrote or edited. Their file may hold no more than its logic."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

from generules.rules.errors import InputError
from generules.rules.format import documents
from generules.rules.format.schema import FORMAT, FORMAT_VERSION, UNITS
from generules.rules.ruleset import MAX_BYTES, RuleSet, rule_file

_ANY = {"low": 0, "high": 0}
_SETTINGS = {"floor": 1, "profile_genes": 1, "lowest": 0, "housekeeping": _ANY}
_CHECKS = dict.fromkeys(("max_missing", "max_one_sided", "max_unusual", "max_distance"), 1)
_KEPT = "declined", "min_tumour_content"  # the checks that are chosen, and not fitted


@dataclass(frozen=True)
class WrittenRules:
    rules: RuleSet  # with stand-ins for whatever training fits
    settings: dict[str, Any]  # those that the file itself has
    has_baseline: bool

    @classmethod
    def load(cls, rules: RuleSet | str | PathLike[str]) -> Self:
        if isinstance(rules, RuleSet):
            document, source = rules.document, "rules"
        else:
            path = rule_file(Path(rules))
            document, source = documents.read_document(path, MAX_BYTES), str(path)
        try:
            completed = _completed(document)
        except (AttributeError, KeyError, TypeError):
            raise InputError(
                f"{source}: expected 'genes', a list of objects with an 'id' and 'terms', and "
                "'fuzzy_rules', a list of objects with 'if' and 'then'."
            ) from None
        has_baseline = "baseline" in document.get("decision", {})
        return cls(RuleSet(completed, source), document.get("input", {}), has_baseline)

    def __str__(self) -> str:
        return self.rules.fingerprint

    def __reduce__(self) -> tuple[Any, ...]:  # A RuleSet's caches cannot go to a cluster.
        return _rebuilt, (self.rules.document, self.settings, self.has_baseline)


def _rebuilt(document: documents.Document, *rest: Any) -> WrittenRules:
    return WrittenRules(RuleSet(document), *rest)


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
