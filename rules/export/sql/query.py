"""A rule file as one SQL query over a long table (sample, gene, value)."""

from generules.rules.evaluation.arithmetic import MIN_EXPONENT, VALUE_LIMIT
from generules.rules.evaluation.checks import CODES
from generules.rules.evaluation.codes import DOUBTS, REJECTED
from generules.rules.evaluation.inspection import needs, runnable
from generules.rules.evaluation.trunks import signed_weight
from generules.rules.export.sql import checks
from generules.rules.export.sql.fuzzy import tally
from generules.rules.export.sql.samples import per_class, samples_query
from generules.rules.export.sql.text import (
    Query,
    best,
    by_index,
    case,
    double,
    identifier,
    num,
    text,
)
from generules.rules.ruleset import RuleSet


def as_sql(rules: RuleSet, table: str = "expression") -> str:
    query = samples_query(rules, table)
    tally(query, rules)
    _descend(query, rules)
    _decide(query, rules)
    codes = _check(query, rules)
    names = [text(name) for name in rules.classes]

    def unless_rejected(value: str) -> str:
        return f"CASE WHEN rejection IS NULL THEN {value} END"

    doubts = " || ".join(f"CASE WHEN {name} THEN ',{name}' ELSE '' END" for name in codes)
    results = {
        "sample": "sample",
        "status": case(
            [("rejection IS NOT NULL", "'rejected'"), ("stands", "'called'")], "'indeterminate'"
        ),
        '"call"': f"CASE WHEN rejection IS NULL AND stands THEN {by_index('leader', names)} END",
        "probability": unless_rejected(by_index("leader", per_class(rules, "share"))),
        "trunk": unless_rejected(
            f"CASE WHEN trunk_top > 0 THEN {by_index('trunk_leader', names)} END"
        ),
        "reasons": f"COALESCE(rejection, SUBSTR({doubts}, 2))",
        **{
            identifier(f"p_{name}"): unless_rejected(f"share{c}")
            for c, name in enumerate(rules.classes)
        },
        "fingerprint": text(rules.fingerprint),
        "warnings": text(" | ".join(f"{w.code}: {w.message}" for w in rules.warnings)),
    }
    title = f"-- The generules model {rules.fingerprint}. For research use only.\n"
    return title + query.finish(results)


def _descend(query: Query, rules: RuleSet) -> None:
    """Each trunk stops at a rule's position, at -1 for a missing gene, or at -2 past its end."""
    trunks, stops = rules.engine.trunks.trunks, {}
    for t, trunk in enumerate(trunks):
        branches = []
        for r, rule in enumerate(trunk):
            test = rule.if_[0]
            x, holds = f"v{rules.genes.index(test.gene)}", "<=" if test.is_ == "at_most" else ">="
            branches += [(f"{x} IS NULL", "-1"), (f"{x} {holds} {num(test.value)}", str(r))]
        stops[f"stop{t}"] = case(dict.fromkeys(branches), "-2")
    query.extend("gr_stops", stops)
    complete = " AND ".join(f"{stop} >= 0" for stop in stops)
    points = {"blocked": "(" + " OR ".join(f"{stop} = -1" for stop in stops) + ")"}
    for c, name in enumerate(rules.classes):
        gains = [
            (f"stop{t} = {r}", num(signed_weight(rule, name)))
            for t, trunk in enumerate(trunks)
            for r, rule in enumerate(trunk)
            if signed_weight(rule, name)
        ]
        points[f"trunk{c}"] = double(case([(complete, case(gains, "0"))], "0"))
    query.extend("gr_trunk_points", points)
    own = per_class(rules, "trunk")
    query.extend(
        "gr_trunk",
        {
            "trunk_leader": best(own, ">=", per_class(rules, "")),
            "trunk_top": best(own, ">="),
        },
    )


def _softmax(query: Query, rules: RuleSet, points: str, top: str, stem: str) -> None:
    decision, odds = rules.file.decision, per_class(rules, f"{stem}_odds")
    exponents = (
        f"{num(decision.scale)} * ({column} - {top})" for column in per_class(rules, points)
    )
    bounded = (best([exponent, num(MIN_EXPONENT)], ">=") for exponent in exponents)
    query.extend(
        f"gr_{stem}_odds", {name: f"EXP({x})" for name, x in zip(odds, bounded, strict=True)}
    )
    kept, even = num(1 - decision.doubt), num(decision.doubt / len(odds))
    query.extend(
        f"gr_{stem}",
        {
            f"{stem}{c}": f"{kept} * ({own} / ({' + '.join(odds)})) + {even}"
            for c, own in enumerate(odds)
        },
    )


def _decide(query: Query, rules: RuleSet) -> None:
    primary = rules.file.decision.primary
    threshold = by_index(f"{primary}_leader", list(map(num, rules.engine.thresholds)))
    _softmax(query, rules, primary, f"{primary}_top", "share")
    weak = f"{by_index(f'{primary}_leader', per_class(rules, 'share'))} < {threshold}"
    if primary == "trunk":
        on = "trunk_top > 0"
        doubts = {
            "weak_evidence": f"NOT blocked AND {weak}",
            "no_markers": "NOT blocked AND trunk_top <= 0",
            "missing_genes": "blocked",
        }
    else:
        _softmax(query, rules, "hopeful", "fuzzy_hope", "hope")
        needed = by_index(
            "fuzzy_leader", [num(max(n, -VALUE_LIMIT)) for n in rules.engine.min_points]
        )
        on = f"fuzzy_top >= {needed}"
        doubts = {
            "weak_evidence": f"{by_index('fuzzy_leader', per_class(rules, 'hope'))} < {threshold}",
            "no_markers": f"fuzzy_hope < {needed}",
            "missing_genes": f"n_deciding < {len(rules.engine.checks.deciding)}",
        }
    columns = {name: f"({test})" for name, test in doubts.items()}
    query.extend(
        "gr_decision",
        {"leader": f"{primary}_leader", "is_called": f"({on} AND NOT {weak})"} | columns,
    )


def _check(query: Query, rules: RuleSet) -> list[str]:
    """Add `rejection`, `stands`, and a column for each other code. Returns all such codes."""
    model = rules.engine.checks
    query.extend("gr_nearest", {"nearest": case([("is_called", "leader")], "fuzzy_leader")})
    for key in model.likenesses:
        checks.add_correlation(query, model, key)
    if model.mixture:
        checks.add_mixture(query, model.mixture)
    rejections, withheld = [], {}
    for check in runnable(model):
        failed = f"({checks.CHECKS[check.name](model)})"
        if check.status == REJECTED:
            rejections.append((f"{failed}\n     ", text(check.name)))
        else:
            withheld[check.name] = failed
    withheld |= {need.name: f"({checks.unmet(need, model)})" for need in needs(model)}
    query.extend("gr_checked", {"rejection": case(rejections)} | withheld)
    query.extend("gr_final", {"stands": f"({' AND NOT '.join(['is_called', *withheld])})"})
    possible = {*withheld, *(code.name for code in DOUBTS)}
    return [name for name in CODES if name in possible]
