"""What a reviewer should look at twice in a rule file."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.format.edits import edited_settings
from generules.rules.format.schema import FuzzyRule, Rule, RuleFile, TrunkRule
from generules.rules.model import Model
from generules.rules.review.differences import setting_name
from generules.rules.ruleset import RuleSet
from generules.rules.text import wording

MOST_NAMED = 20  # A warning names this many rules. The others are still marked on the sheet.
FEW_SAMPLES = 5  # With fewer, even a perfect record may be right under half the time.
MIN_LIKELIHOOD_RATIO = 1.25  # A rule that raises the odds by less hardly singles out its class.
_AFTER_AN_EDIT = " Compare them with the original by diff, and validate them on a labelled cohort."
_OF_PROBES = "It may reflect how arrays were run, not biology."


def review_warnings(model: Model) -> list[str]:
    """List them, the gravest first. Weak rules are mentioned only if they make the call."""
    rules, file = model.rules, model.rules.file
    by_trunk = file.decision.primary == "trunk"
    deciding: Sequence[Rule] = file.trunk_rules if by_trunk else file.fuzzy_rules
    heaviest_first = sorted(deciding, key=lambda rule: -rule.weight)
    weak = wording.grouped((weakness(model, rule), rule.id) for rule in heaviest_first)
    probes = (gene.id for gene in rules.named_genes if wording.is_control_probe(gene.id))
    return [
        *(w.message + _AFTER_AN_EDIT * (w.code == "edited_rules") for w in model.warnings),
        *_edits(rules),
        *(f"{file.title(name)} can never be called." for name in never_called(rules)),
        *(f"Deciding rules that {why}: {_heaviest(ids)}." for why, ids in weak.items() if why),
        *_backwards(rules),
        *(f"{gene} is a control probe. {_OF_PROBES}" for gene in probes),
        *(f"{rule} can never fire, whatever the sample." for rule in never_firing(rules)),
        *_overlapping(model),
    ]


def _heaviest(ids: list[str]) -> str:
    more = f", and {len(ids) - MOST_NAMED} of no more weight" if len(ids) > MOST_NAMED else ""
    return ", ".join(ids[:MOST_NAMED]) + more


def base_rate(file: RuleFile, rule: Rule) -> float | None:
    """Say how often the rule's conclusion is true of the training samples that it is counted on."""
    sizes = file.about.training_samples
    name = rule.then or (rule.trunk if isinstance(rule, TrunkRule) else None)
    if isinstance(rule, FuzzyRule) and rule.against:
        sizes = {c: sizes.get(c, 0) for c in (rule.then, *rule.against)}
    if name not in sizes or not sum(sizes.values()):
        return None
    share = sizes[name] / sum(sizes.values())
    return share if rule.then else 1 - share


def weakness(model: Model, rule: Rule) -> str:
    """Complete "rules that", if a rule's counts give little reason to believe it."""
    counts, rate = model.evidence(rule), base_rate(model.rules.file, rule)
    if counts is None:
        return ""
    if counts.matched < FEW_SAMPLES:
        return f"rest on fewer than {FEW_SAMPLES} samples"
    wrong = counts.matched - counts.correct
    if rate and counts.correct * (1 - rate) < MIN_LIKELIHOOD_RATIO * wrong * rate:
        return "are right hardly more often than the base rate"
    return ""


def _edits(rules: RuleSet) -> Iterator[str]:
    trained = rules.file.about.trained_rules or {}
    if ids := [rule for rule, now in rules.standings.items() if now == "edited"]:
        yield f"Edited or added since training: {', '.join(ids)}."
    if ids := [rule for rule in trained if rule not in rules.standings]:
        yield f"Removed since training: {', '.join(ids)}."
    for place in edited_settings(rules.file):
        yield f"Edited since training: the {setting_name(place)}."


def _backwards(rules: RuleSet) -> Iterator[str]:
    """Find the rules that fire least for their own class. This works for edited rules too."""
    for rule, row in zip(rules.file.fuzzy_rules, rules.typical_strengths, strict=True):
        compared = row[list(map(rules.classes.index, rule.against or rules.classes))]
        strength = row[rules.classes.index(rule.then)]
        if strength <= compared.min() and strength < compared.max() - 0.5:
            yield (
                f"{rule.id} goes against the training data: it fires least for a typical "
                f"{rule.then} sample."
            )


def _overlapping(model: Model) -> Iterator[str]:
    rules = model.rules
    typical = rules.typical_strengths
    # With three or more classes, two may rightly share a marker that the others lack.
    fitting = {
        rule.id: len(rules.classes) > 2
        and (row[rules.classes.index(rule.then)] > row.mean() or bool(model.evidence(rule)))
        for rule, row in zip(rules.file.fuzzy_rules, typical, strict=True)
    }
    by_genes = wording.grouped(
        ((frozenset(test.gene for test in rule.if_), *(rule.against or ())), rule)
        for rule in rules.file.fuzzy_rules
    )
    for group in by_genes.values():
        for first, second in combinations(group[:50], 2):
            pair, same_conditions = f"{first.id} and {second.id}", set(first.if_) == set(second.if_)
            terms = {test.is_ for test in set(first.if_) ^ set(second.if_)}
            if first.then == second.then and same_conditions:
                yield f"{pair} repeat each other."
            elif first.then == second.then and terms == {"low", "high"} and len(first.if_) == 1:
                yield f"{pair} contradict each other: low and high both count for {first.then}."
            elif same_conditions and not (fitting[first.id] and fitting[second.id]):
                yield (
                    f"{pair} contradict each other: one condition counts for {first.then} and "
                    f"{second.then}."
                )


def never_called(rules: RuleSet) -> list[str]:
    """Find the classes that get no call even with their greatest lead over every rival at once."""
    decision = rules.file.decision
    if not rules.file.about.signal:  # Its own warning says that it calls nothing.
        return []
    leads, possible = _by_trunk(rules) if decision.primary == "trunk" else _by_fuzzy_rules(rules)
    reached = possible & rules.engine.suffices(-leads.T, np.arange(len(leads)))
    return [name for name, can in zip(rules.classes, reached, strict=True) if not can]


def _by_fuzzy_rules(rules: RuleSet) -> tuple[Floats, np.ndarray]:
    """Return each class's greatest lead over each other, and whether it can reach `min_points`."""
    file, fuzzy, n = rules.file, rules.engine.fuzzy, len(rules.classes)
    # A gene's points are greatest at a corner of one of its terms, or at an end of its range.
    corners = np.zeros((len(file.genes), 14))
    for row, gene in zip(corners, file.genes, strict=True):
        edges = [x for term in gene.terms.values() for x in term if x is not None]
        row[: len(edges) + 2] = [-np.inf, np.inf, *edges]
    firing = fuzzy.firing(corners.clip(*_accepted(rules)))
    points, joint = np.zeros((len(corners), n + 1, corners.shape[1])), np.zeros(n)
    for rule, row, strength in zip(file.fuzzy_rules, fuzzy.rows[0], firing, strict=True):
        if rule.against:
            continue
        if len(rule.if_) == 1:
            points[row, rules.classes.index(rule.then)] += rule.weight * strength
        else:  # A rule of several genes is assumed to fire only when that helps its class.
            joint[rules.classes.index(rule.then)] += rule.weight
    start = np.append(fuzzy.starts[:n], 0)  # The last "class" has no points, so a lead is a total.
    leads = np.array([(points[:, [a]] - points).max(axis=2).sum(axis=0) for a in range(n)])
    leads += (start[:n] + joint)[:, None] - start
    np.fill_diagonal(leads, 0)
    # At best, a class earns all the points of a second line, and its rival earns none.
    rules_on = np.ones((len(file.fuzzy_rules), 1)) * [1, 0]
    full, empty = np.moveaxis(fuzzy.by_line(fuzzy.sums(rules_on))[1], 2, 0)
    leads[:, :n] += (full - empty.T).max(axis=1, keepdims=True) * (1 - np.eye(n))
    return leads[:, :n], leads[:, n] >= rules.engine.min_points


def _by_trunk(rules: RuleSet) -> tuple[Floats, np.ndarray]:
    points, idle = rules.engine.trunks.points.copy(), {*never_firing(rules)}
    for t, trunk in enumerate(rules.engine.trunks.trunks):
        points[[r for r, rule in enumerate(trunk) if rule.id in idle], t] = 0
    leads = (points[..., None] - points[:, :, None]).max(axis=0).sum(axis=0)
    return leads, points.max(axis=(0, 1)) > 0


def never_firing(rules: RuleSet) -> Iterator[str]:
    """Narrow each gene's possible range by the conditions, and see whether anything is left."""
    lowest, highest = _accepted(rules)[..., 0]
    # The ranges are open at both ends, so they are first widened by the smallest possible step.
    ends = zip(np.nextafter(lowest, -np.inf), np.nextafter(highest, np.inf), strict=True)
    possible = dict(zip(rules.genes, ends, strict=True))
    for rule in rules.file.fuzzy_rules:
        left = {test.gene: possible[test.gene] for test in rule.if_}
        for test in rule.if_:
            a, _, _, d = rules.gene_by_id[test.gene].terms[test.is_]
            low, high = left[test.gene]
            left[test.gene] = (
                max(low, -math.inf if a is None else a),
                min(high, math.inf if d is None else d),
            )
        if any(low >= high for low, high in left.values()):
            yield rule.id
    for trunk in rules.engine.trunks.trunks:
        left = {branch.if_[0].gene: possible[branch.if_[0].gene] for branch in trunk}
        for branch in trunk:
            gene, value = branch.if_[0].gene, branch.if_[0].value
            at_most, (low, high) = branch.if_[0].is_ == "at_most", left[gene]
            unreached = any(low >= high for low, high in left.values())
            if unreached or (value <= low if at_most else value >= high):
                yield branch.id
            left[gene] = (max(low, value), high) if at_most else (low, min(high, value))


def _accepted(rules: RuleSet) -> Floats:
    """Return columns of the lowest and highest value of each gene that reject no sample."""
    layout, transform = rules.engine.layout, rules.engine.transform
    return np.clip([layout.lowest, layout.highest], transform.lowest, transform.highest)
