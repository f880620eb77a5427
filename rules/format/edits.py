"""Which rules and settings are still as training wrote them, and so whose counts still hold."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, Literal

from generules.rules.format.documents import as_document
from generules.rules.format.schema import RuleFile, group_trunks

# "affected": the rule is the same, but other samples now reach it. "unsure": the file was edited,
# and does not record its rules one by one, as none of version 1 does.
Standing = Literal["trained", "edited", "affected", "unsure"]
Place = tuple[str, ...]  # These keys lead to a value in the rule file.


def rule_digests(file: RuleFile) -> dict[str, str]:
    """Join a digest of each rule to one of what its counts depend on, such as the unit."""
    terms = {gene.id: gene.terms for gene in file.genes}
    unit = [file.input.transform, file.input.floor]
    if file.input.housekeeping:
        unit += [file.input.lowest, *file.reference_genes]
    digests = {}
    for rule in file.fuzzy_rules:
        tests = [[test.gene, test.is_, terms[test.gene][test.is_]] for test in rule.if_]
        counts = rule.evidence and [rule.evidence.matched, rule.evidence.correct]
        digests[rule.id] = (
            f"{_digest(tests, rule.then, rule.weight, counts, *rule.against or ())}.{_digest(unit)}"
        )
    for trunk in group_trunks(file.trunk_rules):
        above: list[object] = []
        for branch in trunk:
            test = [branch.if_[0].gene, branch.if_[0].is_, branch.if_[0].value]
            counts = branch.evidence and [branch.evidence.matched, branch.evidence.correct]
            itself = _digest(test, branch.trunk, branch.then, branch.weight, counts)
            digests[branch.id] = f"{itself}.{_digest(unit, above)}"
            above.append(test)
    return digests


def standings(file: RuleFile, edited: bool) -> dict[str, Standing]:
    now, trained = rule_digests(file), file.about.trained_rules
    if not edited or file.about.trained_logic is None:  # Hand-written counts are their author's.
        return dict.fromkeys(now, "trained")
    if trained is None:
        return dict.fromkeys(now, "unsure")

    def standing(digests: str, was: str) -> Standing:
        same_rule = digests.partition(".")[0] == was.partition(".")[0]
        return "trained" if digests == was else "affected" if same_rule else "edited"

    return {rule: standing(digests, trained.get(rule, "")) for rule, digests in now.items()}


def settings(file: RuleFile) -> dict[Place, Any]:
    """List what results depend on besides rules and genes, with points as the sheet shows them."""
    decision = file.decision
    sections = {key: as_document(getattr(file, key)) for key in ("input", "decision", "checks")}
    found = dict(_flattened(sections))
    for name, start in decision.baseline.items():
        found["decision", "baseline", name] = decision.need(name)
        if name in decision.min_points:
            found["decision", "min_points", name] = round(decision.min_points[name] - start, 9)
        for rival in (decision.head_starts or {}).get(name, ()):
            found["decision", "head_starts", name, rival] = decision.need(name, rival)
            found["decision", "head_starts", rival, name] = decision.need(rival, name)
    return found


def _flattened(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _flattened(part, (*place, key))
    else:  # A digest must not tell 2 from 2.0.
        yield place, float(value) if isinstance(value, int) else value


def setting_digests(file: RuleFile) -> list[list[str]]:
    """List each setting's place, followed by a digest of its value."""
    return [[*place, _digest(value)] for place, value in settings(file).items()]


def edited_settings(file: RuleFile) -> list[Place]:
    """List the settings that differ from training's. A file before version 4 cannot tell."""
    records = file.about.trained_settings, setting_digests(file)
    was, now = ({tuple(entry[:-1]): entry[-1] for entry in record or ()} for record in records)
    return [place for place in was | now if was.get(place) != now.get(place)] if was else []


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:6]
