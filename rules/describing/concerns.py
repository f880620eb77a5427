"""What a reviewer should look at twice in a rule file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from generules.rules.describing import wording
from generules.rules.describing.made_up import class_medians
from generules.rules.describing.reach import never_called, never_firing
from generules.rules.format.schema import FuzzyRule, Rule, RuleFile, TrunkRule
from generules.rules.model import Model
from generules.rules.ruleset import RuleSet

MOST_NAMED = 20  # The others are still marked where they stand.
FEW_SAMPLES = 5  # With fewer, even a perfect record may be right under half the time.
MIN_LIKELIHOOD_RATIO = 1.25  # A rule that raises the odds by less hardly singles out its class.


def concerns(model: Model) -> list[str]:
    """The gravest first. Only the rules that decide are warned of for being weak."""
    rules, file = model.rules, model.rules.file
    by_trunk = file.decision.primary == "trunk"
    deciding: Sequence[Rule] = file.trunk_rules if by_trunk else file.fuzzy_rules
    weak = defaultdict(list)
    for rule in sorted(deciding, key=lambda rule: -rule.weight):
        if why := weakness(model, rule):
            weak[why].append(rule.id)
    return [
        *_warnings_and_edits(model),
        *(f"{file.title(name)} can never be called." for name in never_called(rules)),
        *(f"Deciding rules that {why}: {_heaviest(ids)}." for why, ids in weak.items()),
        *_backwards(rules),
        *_control_probes(rules),
        *(f"{rule} can never fire, whatever the sample." for rule in never_firing(rules)),
        *_overlapping(model),
    ]


def _heaviest(ids: list[str]) -> str:
    more = f", and {len(ids) - MOST_NAMED} of no more weight" * (len(ids) > MOST_NAMED)
    return ", ".join(ids[:MOST_NAMED]) + more


def base_rate(file: RuleFile, rule: Rule) -> float | None:
    """How often the rule's conclusion is true of any training sample that it is counted on."""
    sizes = file.about.training_samples
    name = rule.then or (rule.trunk if isinstance(rule, TrunkRule) else None)
    if isinstance(rule, FuzzyRule) and rule.against:
        sizes = {c: sizes.get(c, 0) for c in (rule.then, *rule.against)}
    if name not in sizes or not sum(sizes.values()):
        return None
    share = sizes[name] / sum(sizes.values())
    return share if rule.then else 1 - share


def weakness(model: Model, rule: Rule) -> str:
    """Completes "rules that", if a rule's counts give little reason to believe it."""
    counts, rate = model.evidence(rule), base_rate(model.rules.file, rule)
    if counts is None:
        return ""
    if counts.matched < FEW_SAMPLES:
        return f"rest on fewer than {FEW_SAMPLES} samples"
    wrong = counts.matched - counts.correct
    if rate and counts.correct * (1 - rate) < MIN_LIKELIHOOD_RATIO * wrong * rate:
        return "are right hardly more often than the base rate"
    return ""


def _warnings_and_edits(model: Model) -> Iterator[str]:
    for warning in model.warnings:
        advice = " Score them with `generules validate --model`." * (warning.code == "edited_rules")
        yield warning.message + advice
    trained = model.rules.file.about.trained_rules or {}
    for what, ids in {
        "Edited or added": [r for r, now in model.standings.items() if now == "edited"],
        "Removed": [r for r in trained if r not in model.standings],
    }.items():
        if ids:
            yield f"{what} since training: {', '.join(ids)}."


def _control_probes(rules: RuleSet) -> Iterator[str]:
    for gene in rules.named_genes:
        if wording.is_control_probe(gene.id):
            yield f"{gene.id} is a control probe. It may reflect how arrays were run, not biology."


def _backwards(rules: RuleSet) -> Iterator[str]:
    """This needs no counts, so it holds for an edited rule too."""
    typical = rules.engine.fuzzy.firing(class_medians(rules.file))
    for rule, row in zip(rules.file.fuzzy_rules, typical, strict=True):
        compared = row[list(map(rules.classes.index, rule.against or rules.classes))]
        if (
            own := row[rules.classes.index(rule.then)]
        ) <= compared.min() and own < compared.max() - 0.5:
            yield (
                f"{rule.id} goes against the training data: it fires least for a typical "
                f"{rule.then} sample."
            )


def _overlapping(model: Model) -> Iterator[str]:
    rules = model.rules
    typical = rules.engine.fuzzy.firing(class_medians(rules.file))
    # With three or more classes, two may rightly share a marker that the others lack.
    fitting = {
        rule.id: len(rules.classes) > 2
        and (row[rules.classes.index(rule.then)] > row.mean() or bool(model.evidence(rule)))
        for rule, row in zip(rules.file.fuzzy_rules, typical, strict=True)
    }
    by_genes = defaultdict(list)
    for rule in rules.file.fuzzy_rules:
        by_genes[frozenset(test.gene for test in rule.if_), *rule.against or ()].append(rule)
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
