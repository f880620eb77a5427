"""Which rules are still as training wrote them, and so whose counts still hold."""

import hashlib
import json
from typing import Literal

from generules.rules.format.schema import RuleFile, group_trunks

# "affected": the rule is the same, but other samples now reach it. "unsure": the file was edited,
# and does not record its rules one by one, as none of version 1 does.
Standing = Literal["trained", "edited", "affected", "unsure"]


def rule_digests(file: RuleFile) -> dict[str, str]:
    """For each rule, a digest of itself and one of what comes before it, joined by a dot."""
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


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:6]
