"""What changed between two models, in words."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from generules.rules.errors import listing
from generules.rules.format.documents import as_document
from generules.rules.format.edits import Place, settings
from generules.rules.format.schema import FuzzyRule, Rule, RuleFile, TrunkRule, group_trunks
from generules.rules.result import Result
from generules.rules.ruleset import RuleSet
from generules.rules.text import wording

NOTICEABLE = 0.0005  # A probability that moves by less looks the same at one decimal of a percent.
LONGEST_SHOWN = 200  # Nobody compares lists of genes by eye if they take more characters.

_OF_A_GENE = {
    "The ranges or summaries that check a sample": ("expected", "possible", "spread", "by_class"),
    "The test for a 0 that was filled in": ("positive",),
    "The terms": ("terms",),
    "The role as a reference or profile gene": ("reference", "profile_only"),
    "The name, description or aliases": ("name", "description", "aliases"),
}
# These keys of `about` record what training found, so their changes are mentioned only together.
_RECORDS = "trained_logic", "trained_rules", "trained_settings", "usual_scores"
# The blanks are for the other keys of a setting's place, such as its class.
_SETTINGS = {
    "profile_genes": "size of a whole profile",
    "library_genes": "list of the genes that show whether a profile is whole",
    "min_library_size": "least library size",
    "lowest": "value of an undetected gene",
    "housekeeping": "{} end of the range of the housekeepers' mean",
    "duplicates": "policy for repeated genes",
    "primary": "choice of the rules that make the call",
    "baseline": "number of points that {} needs in the first line",
    "min_lead": "distance from the best score within which a class remains",
    "head_starts": "number of points that {} needs against {}",
    "call_lead": "lead that a call of {} needs",
    "min_points": "number of points that {} must earn in the first line to be called",
    "scale": "worth of one point in log-odds",
    "doubt": "share of probability that is spread evenly",
    "min_probability": "probability needed for a short list or, with no call lead, a call",
    "class_min_probability": "probability that a call of {} needs",
    "max_missing": "share of the markers that may be missing",
    "max_one_sided": "share of the genes that may lie on one side of their ranges",
    "max_unusual": "share of the genes that may lie outside their ranges",
    "min_negative": "share of the values that must be negative",
    "max_negative": "share of the values that may be negative",
    "max_distance": "distance that a sample may lie from its nearest class",
    "genes": "list of the {} check's genes",
    "tumour_genes": "list of the {} check's tumour genes",
    "tumour_weight": "weight of the {} check's tumour genes",
    "min_correlation": "correlation that the {} check needs for {}",
    "mixtures": "list of the markers and limits that show a mixture",
    "declined": "list of the classes that are never called",
    "min_tumour_content": "least tumour content",
}


def differences(old: RuleSet, new: RuleSet) -> list[str]:
    if old.fingerprint == new.fingerprint:
        return [f"The rule files are identical. Fingerprint: {old.fingerprint}"]
    parts = _settings, _fuzzy_rules, _trunks, _genes, _order
    lines = [line for part in parts for line in part(old, new)]
    lines = lines or ["The same model is written in another way. No result changes."]
    return [f"From {old.fingerprint}", f"to   {new.fingerprint}", "", *lines]


def _settings(old: RuleSet, new: RuleSet) -> Iterator[str]:
    before, after = (
        {("", "format_version"): rules.file.format_version, ("", "classes"): rules.classes}
        | {("about", key): value for key, value in as_document(rules.file.about).items()}
        | settings(rules.file)
        for rules in (old, new)
    )
    for place in before | after:
        if before.get(place) != after.get(place) and place[1] not in _RECORDS:
            values = f" from {_shown(before.get(place))} to {_shown(after.get(place))}"
            too_long = len(values) > LONGEST_SHOWN and place[0] in ("input", "checks")
            yield f"The {setting_name(place)} changed{'' if too_long else values}."
    if any(getattr(old.file.about, key) != getattr(new.file.about, key) for key in _RECORDS):
        yield "The record of what training wrote and measured changed."
    if old.file.selection != new.file.selection:
        yield "The record of the gene selection changed. No result depends on it."


def setting_name(place: Place) -> str:
    """Name a setting, in words that can follow "the"."""
    _, key, *others = place
    if key in ("tissue", "confirmation"):
        key, others[0] = others[0], key
    if key in _SETTINGS:
        return _SETTINGS[key].format(*others)
    return " for ".join([key.replace("_", " "), *others])


def _shown(value: Any) -> str:
    if isinstance(value, float):
        return wording.number(value)
    return "nothing" if value is None else json.dumps(value, ensure_ascii=False)


def _fuzzy_rules(old: RuleSet, new: RuleSet) -> Iterator[str]:
    """Rules are paired by what they say, because training numbers them afresh."""

    def by_meaning(rules: RuleSet) -> dict[object, FuzzyRule]:
        by_key: dict[object, FuzzyRule] = {}
        for rule in rules.file.fuzzy_rules:
            key: object = frozenset(rule.if_), rule.then, bool(rule.against)
            while key in by_key:  # A repeated rule gets a key of its own.
                key = (key,)
            by_key[key] = rule
        return by_key

    before, after = by_meaning(old), by_meaning(new)
    for key, rule in before.items():
        if key not in after:
            yield f"Removed {rule.id}: {_with_counts(rule, old)}"
        elif (_words(rule, old), rule.evidence) != (_words(after[key], new), after[key].evidence):
            was, now = _with_counts(rule, old), _with_counts(after[key], new)
            renamed = "" if after[key].id == rule.id else f" (now {after[key].id})"
            yield f"Changed {rule.id}{renamed}.\n  was: {was}\n  now: {now}"
        elif after[key].id != rule.id:
            yield f"{rule.id} is now called {after[key].id}."
    for key, rule in after.items():
        if key not in before:
            yield f"Added {rule.id}: {_with_counts(rule, new)}"


def _words(rule: Rule, rules: RuleSet) -> str:
    """Say a rule in the words of the score sheet."""
    gain = wording.counted(rule.weight, "point")
    if isinstance(rule, TrunkRule):
        test = f"{rules.gene_by_id[rule.if_[0].gene].title} is {wording.comparison(rule.if_[0])}"
        return f"If {test}, then {wording.outcome(rule)}, by {gain} [{rule.id}]."
    terms = ((rules.gene_by_id[test.gene], test.is_) for test in rule.if_)
    tests = " and ".join(
        f"{gene.title} is {term} ({wording.midpoint(gene, term)}, "
        f"grey zone {wording.grey_zone(gene, term)})"
        for gene, term in terms
    )
    against = f" against {wording.listed(rule.against, 'or')}" if rule.against else ""
    return f"If {tests}, then {rule.then} gains {gain}{against}."


def _with_counts(rule: Rule, rules: RuleSet) -> str:
    current = rule.evidence and rules.standings[rule.id] == "trained"
    return _words(rule, rules) + (f" Right in {wording.evidence(rule)}." if current else "")


def _trunks(old: RuleSet, new: RuleSet) -> Iterator[str]:
    before, after = (
        {trunk[0].trunk: trunk for trunk in group_trunks(rules.file.trunk_rules)}
        for rules in (old, new)
    )
    for name in {**before, **after}:
        was, now = before.get(name, []), after.get(name, [])
        lines = [f"  was: {_with_counts(rule, old)}" for rule in was if rule not in now]
        lines += [f"  now: {_with_counts(rule, new)}" for rule in now if rule not in was]
        # The first rule that holds decides, so a rule's place is part of what it says.
        ids = [", ".join(rule.id for rule in trunk) for trunk in (was, now)]
        tests = ([rule.if_[0] for rule in trunk] for trunk in (was, now))
        if was and now and (ids[0] != ids[1] or _reordered(*tests)):
            lines.append("  Its rules were tried in the order {}, and now {}.".format(*ids))
        if lines:
            yield "\n".join([f"The trunk{f' for {name}' if name else ''} changed.", *lines])


def _reordered(was: Sequence[object], now: Sequence[object]) -> bool:
    """Say whether the items that two lists share stand in another order."""
    shared = set(was) & set(now)
    return [x for x in was if x in shared] != [x for x in now if x in shared]


def _order(old: RuleSet, new: RuleSet) -> Iterator[str]:
    def orders(file: RuleFile) -> dict[str, Sequence[object]]:
        return {
            "fuzzy rules": [rule.id for rule in file.fuzzy_rules],
            "trunks": [trunk[0].trunk for trunk in group_trunks(file.trunk_rules)],
            "genes": [gene.id for gene in file.genes],
        }

    for (what, was), now in zip(orders(old.file).items(), orders(new.file).values(), strict=True):
        if _reordered(was, now):
            yield f"The {what} are listed in another order. No call depends on it."


def _genes(old: RuleSet, new: RuleSet) -> Iterator[str]:
    before, after = old.gene_by_id, new.gene_by_id
    if dropped := [gene for gene in before if gene not in after]:
        yield f"Genes no longer read: {listing(dropped, 30)}."
    if added := [gene for gene in after if gene not in before]:
        yield f"Genes newly read: {listing(added, 30)}."
    shared = [(before[gene], after[gene]) for gene in before if gene in after]
    for what, fields in _OF_A_GENE.items():
        changed = [
            was.id for was, now in shared if any(getattr(was, f) != getattr(now, f) for f in fields)
        ]
        if changed:
            yield f"{what} changed for {listing(changed, 10)}."


def changed_results(old: Sequence[Result], new: Sequence[Result]) -> list[str]:
    """Changed calls come first, and then changes of probabilities, reasons or the trunk."""
    pairs = sorted(zip(old, new, strict=True), key=lambda pair: pair[0].call == pair[1].call)
    changes = [
        f"  {a.sample}: {'; '.join(changed)}" for a, b in pairs if (changed := [*_changes(a, b)])
    ]
    calls = sum((a.status, a.call) != (b.status, b.call) for a, b in pairs)
    slight = sum(a.probabilities != b.probabilities and not any(_changes(a, b)) for a, b in pairs)
    lines = [
        f"The result changes for {len(changes)} of {len(old)} samples, and the call for {calls}.",
        *changes,
    ]
    if slight:
        lines.append(f"In {slight} more, a probability moves by under {NOTICEABLE:.2%}.")
    return lines


def _changes(before: Result, after: Result) -> Iterator[str]:
    def parts(result: Result) -> dict[str, str]:
        return {
            "": f"called {result.call}" if result.call else result.status,
            "reasons ": ", ".join(reason.code for reason in result.reasons) or "none",
            "trunk ": result.trunk or "no answer",
        }

    for (what, was), now in zip(parts(before).items(), parts(after).values(), strict=True):
        if was != now:
            yield f"{what}{was} -> {now}"
    p, q = before.probabilities or {}, after.probabilities or {}
    moved = [name for name in p if name in q and abs(p[name] - q[name]) >= NOTICEABLE]
    for name in sorted(moved, key=lambda name: -max(p[name], q[name]))[:2]:
        shown = (f"{min(share, 0.999):.1%}" for share in (p[name], q[name]))
        yield f"probability of {name} {' -> '.join(shown)}"
