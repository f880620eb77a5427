"""A rule file as one SQL query over a long table (sample, gene, value)."""

from generules.rules.evaluation.arithmetic import MIN_EXPONENT, VALUE_LIMIT
from generules.rules.evaluation.checks import CODES
from generules.rules.evaluation.codes import VERDICT_CODES
from generules.rules.evaluation.trunks import signed_weight
from generules.rules.export.sql import checks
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
from generules.rules.format.schema import Condition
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

    reasons = " || ".join(f"CASE WHEN {name} THEN ',{name}' ELSE '' END" for name in codes)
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
        "reasons": f"COALESCE(rejection, SUBSTR({reasons}, 2))",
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
    trunk_points = per_class(rules, "trunk")
    query.extend(
        "gr_trunk",
        {
            "trunk_leader": best(trunk_points, ">=", per_class(rules, "")),
            "trunk_top": best(trunk_points, ">="),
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
    kept, even = num(1 - decision.smoothing), num(decision.smoothing / len(odds))
    query.extend(
        f"gr_{stem}",
        {
            f"{stem}{c}": f"{kept} * ({of_class} / ({' + '.join(odds)})) + {even}"
            for c, of_class in enumerate(odds)
        },
    )


def _falls_short(rules: RuleSet, points: str, shares: str) -> str:
    """Whether the columns of points, or of their probabilities, are too weak for a call."""
    engine, columns = rules.engine, per_class(rules, points)
    if engine.call_leads is None:
        tests = [f"{shares}{c} < {num(least)}" for c, least in enumerate(engine.thresholds)]
    else:
        tests = [
            " OR ".join(f"{own} - {other} < {num(lead)}" for other in columns if other != own)
            for own, lead in zip(columns, engine.call_leads, strict=True)
        ]
    return by_index(f"{rules.file.decision.primary}_leader", tests)


def _decide(query: Query, rules: RuleSet) -> None:
    primary = rules.file.decision.primary
    _softmax(query, rules, primary, f"{primary}_top", "share")
    weak = _falls_short(rules, primary, "share")
    if primary == "trunk":
        on = "trunk_top > 0"
        reasons = {
            "weak_evidence": f"NOT blocked AND {weak}",
            "no_markers": "NOT blocked AND trunk_top <= 0",
            "missing_genes": "blocked",
        }
    else:
        if rules.engine.call_leads is None:
            _softmax(query, rules, "best_case", "fuzzy_most", "best_share")
        needed = by_index(
            "fuzzy_leader", [num(max(n, -VALUE_LIMIT)) for n in rules.engine.min_points]
        )
        on = f"fuzzy_top >= {needed}"
        reasons = {
            "weak_evidence": _falls_short(rules, "best_case", "best_share"),
            "no_markers": f"fuzzy_most < {needed}",
            "missing_genes": "missing_deciding > 0",
        }
    columns = {name: f"({test})" for name, test in reasons.items()}
    query.extend(
        "gr_decision",
        {"leader": f"{primary}_leader", "is_called": f"({on} AND NOT {weak})"} | columns,
    )


def _check(query: Query, rules: RuleSet) -> list[str]:
    """Add `rejection`, `stands`, and a column for each other code. Returns all such codes."""
    inspector = rules.engine.inspector
    checks.add_scores(query, rules.engine.layout)
    failed = {code: checks.fails(ways) for code, ways in inspector.ways.items()}
    rejections = [(f"{failed[code]}\n     ", text(code.name)) for code in inspector.rejecting]
    withheld = {code.name: failed[code] for code in inspector.withholding}
    query.extend("gr_checked", {"rejection": case(rejections)} | withheld)
    query.extend("gr_final", {"stands": f"({' AND NOT '.join(['is_called', *withheld])})"})
    possible = {*withheld, *(code.name for code in VERDICT_CODES)}
    return [name for name in CODES if name in possible]


def tally(query: Query, rules: RuleSet) -> None:
    """Add `fuzzy_leader`, its `fuzzy_top` and `fuzzy_most`, and each `fuzzy` and `best_case`."""
    _totals(query, rules)
    least, most, numbers = (per_class(rules, stem) for stem in ("least", "most", ""))
    leader = best([f"{a} + {b}" for a, b in zip(least, most, strict=True)], ">=", numbers)
    if rules.engine.fuzzy.min_lead:
        worst, best_cases = _second_lines(query, rules, leader)
    else:
        worst, best_cases = most, least
        query.extend("gr_leader", {"fuzzy_leader": leader})
    tops = {"fuzzy_top": least, "fuzzy_most": most}
    query.extend(
        "gr_top", {name: by_index("fuzzy_leader", columns) for name, columns in tops.items()}
    )
    points = {f"fuzzy{c}": best([total, "fuzzy_top"], "<=") for c, total in enumerate(worst)}
    best_case = {
        f"best_case{c}": case([(f"fuzzy_leader = {c}", most[c])], best([total, "fuzzy_most"], "<="))
        for c, total in enumerate(best_cases)
    }
    query.extend("gr_points", points | best_case)


def _totals(query: Query, rules: RuleSet) -> None:
    """`least` and `most` of each total, by its place among the engine's."""
    fuzzy, listed = rules.engine.fuzzy, rules.file.fuzzy_rules
    tests = dict.fromkeys(test for rule in listed for test in rule.if_)
    column = {test: f"v{rules.genes.index(test.gene)}_{test.is_}" for test in tests}
    query.extend("gr_memberships", {name: _membership(rules, c) for c, name in column.items()})
    totals = {}
    for stem, if_missing in (("least", 0), ("most", 1)):
        for k, (name, rival) in enumerate(fuzzy.totals):
            terms = [
                best([f"COALESCE({column[test]}, {if_missing})" for test in rule.if_], "<=")
                + f" * {num(rule.weight)}"
                for rule in listed
                if rule.then == name and rival in (rule.against or (None,))
            ]
            totals[f"{stem}{k}"] = double(f"{num(fuzzy.starts[k, 0])} + ({' + '.join(terms) or 0})")
    totals["complete"] = f"({' AND '.join(f'{name} IS NOT NULL' for name in column.values())})"
    query.extend("gr_bounds", totals, dropped=column.values())


def _second_lines(query: Query, rules: RuleSet, first: str) -> tuple[list[str], list[str]]:
    """Add `fuzzy_leader`, and return each class's bounds beside it."""
    fuzzy, classes = rules.engine.fuzzy, range(len(rules.classes))
    least, lead = per_class(rules, "least"), num(fuzzy.min_lead)

    def line(stem: str, a: int, b: int) -> str:
        return f"{stem}{fuzzy.lines[a, b]}" if fuzzy.lines[a, b] >= 0 else "0"

    def both(a: int, b: int) -> str:
        return f"least{a} + most{a} + ({line('least', a, b)} + {line('most', a, b)})"

    def remains(a: int) -> str:
        return f"({' AND '.join(f'least{a} > most{b} - {lead}' for b in classes if b != a)})"

    query.extend(
        "gr_first", {f"sure{c}": remains(c) for c in classes} | {"top_least": best(least, ">=")}
    )
    query.extend("gr_remaining", {f"may{c}": f"(most{c} > top_least - {lead})" for c in classes})
    unbeaten = [
        " AND ".join(
            f"(NOT may{b} OR {both(a, b)} >= {both(b, a)})" if b != a else f"may{a}"
            for b in classes
        )
        for a in classes
    ]
    query.extend(
        "gr_leader", {"fuzzy_leader": case(zip(unbeaten, map(str, classes), strict=True), first)}
    )
    gains = {"leader_sure": by_index("fuzzy_leader", per_class(rules, "sure"))}
    for name, ours, theirs in (("gain", "most", "least"), ("loss", "least", "most")):
        for c in classes:
            lines = [
                (f"may{c} AND fuzzy_leader = {a}", f"{line(ours, c, a)} - {line(theirs, a, c)}")
                for a in classes
                if fuzzy.lines[a, c] >= 0
            ]
            gains[f"{name}{c}"] = double(case(lines, "0"))
    seconds = [
        f"{stem}{k}" for stem in ("least", "most") for k in range(len(classes), len(fuzzy.totals))
    ]
    query.extend("gr_gains", gains, dropped=seconds)
    moved = {}
    for c in classes:
        surely = f"sure{c} AND leader_sure"
        moved[f"worst{c}"] = f"most{c} + {case([(f'{surely} OR gain{c} > 0', f'gain{c}')], '0')}"
        moved[f"best{c}"] = f"least{c} + {case([(f'{surely} OR loss{c} < 0', f'loss{c}')], '0')}"
    query.extend("gr_moved", moved)
    rivals = {
        f"{name}{c}": case([(f"may{c} AND fuzzy_leader <> {c}", f"{stem}{c}")], num(-VALUE_LIMIT))
        for name, stem in (("was", "most"), ("now", "worst"))
        for c in classes
    }
    query.extend("gr_rivals", rivals)
    query.extend(
        "gr_nearest_rival", {f"top_{s}": best(per_class(rules, s), ">=") for s in ("was", "now")}
    )
    drops = [
        case([(f"complete AND NOT may{c} AND top_was > top_now", "top_was - top_now")], "0")
        for c in classes
    ]
    return [f"(worst{c} - {drops[c]})" for c in classes], [
        f"(best{c} - {drops[c]})" for c in classes
    ]


def _membership(rules: RuleSet, condition: Condition) -> str:
    """NULL where the gene is missing."""
    x = f"v{rules.genes.index(condition.gene)}"
    a, b, c, d = rules.gene_by_id[condition.gene].terms[condition.is_]
    branches = []
    if a is not None and b is not None:
        branches += [
            (f"{x} <= {num(a)}", "0"),
            (f"{x} < {num(b)}", f"({x} - {num(a)}) / {num(b - a)}"),
        ]
    if c is not None and d is not None:
        branches += [
            (f"{x} >= {num(d)}", "0"),
            (f"{x} > {num(c)}", f"({num(d)} - {x}) / {num(d - c)}"),
        ]
    return double(case([*branches, (f"{x} IS NOT NULL", "1")]))
