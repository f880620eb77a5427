"""A rule file as one SQL query over a long table (sample, gene, value).

Its steps follow `Engine.evaluate`. Where that has an array, the query has a column for each class,
named by a stem and the class's number. The column `v3` holds the value of the gene in row 3.
"""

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
    _tally(query, rules)
    _descend(query, rules)
    _decide(query, rules)
    codes = _check(query, rules)
    names = [text(name) for name in rules.classes]

    def unless_rejected(value: str) -> str:
        return f"CASE WHEN rejection IS NULL THEN {value} END"

    reasons = " || ".join(f"CASE WHEN {name} THEN ',{name}' ELSE '' END" for name in codes)
    statuses = [("rejection IS NOT NULL", "'rejected'"), ("has_call", "'called'")]
    results = {
        "sample": "sample",
        "status": case(statuses, "'indeterminate'"),
        '"call"': unless_rejected(case([("has_call", by_index("leader", names))])),
        "probability": unless_rejected(by_index("leader", per_class(rules, "share"))),
        "trunk": unless_rejected(case([("trunk_top > 0", by_index("trunk_leader", names))])),
        "reasons": f"COALESCE(rejection, SUBSTR({reasons}, 2))",
    }
    for c, name in enumerate(rules.classes):
        results[identifier(f"p_{name}")] = unless_rejected(f"share{c}")
    results["fingerprint"] = text(rules.fingerprint)
    results["warnings"] = text(" | ".join(f"{w.code}: {w.message}" for w in rules.warnings))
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
    columns = per_class(rules, "trunk")
    leader = best(columns, ">=", per_class(rules, ""))
    query.extend("gr_trunk", {"trunk_leader": leader, "trunk_top": best(columns, ">=")})


def _softmax(query: Query, rules: RuleSet, points: str, top: str, stem: str) -> None:
    """Turn the columns `points`, of which `top` is the highest, into the probabilities `stem`."""
    decision, odds = rules.file.decision, {}
    for c, column in enumerate(per_class(rules, points)):
        exponent = f"{num(decision.scale)} * ({column} - {top})"
        odds[f"{stem}_odds{c}"] = f"EXP({best([exponent, num(MIN_EXPONENT)], '>=')})"
    query.extend(f"gr_{stem}_odds", odds)
    kept, even = num(1 - decision.smoothing), num(decision.smoothing / len(odds))
    shares = (f"{kept} * ({own} / ({' + '.join(odds)})) + {even}" for own in odds)
    query.extend(f"gr_{stem}", {f"{stem}{c}": share for c, share in enumerate(shares)})


def _falls_short(rules: RuleSet, points: str, shares: str) -> str:
    """Test whether the columns of points, or of their probabilities, are too weak for a call."""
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
    """Add `leader`, `is_called` and the rules' own reasons, as `Engine.decide` does."""
    primary = rules.file.decision.primary
    _softmax(query, rules, primary, f"{primary}_top", "share")
    short = _falls_short(rules, primary, "share")
    if primary == "trunk":
        markers_on, missing = "trunk_top > 0", "blocked"
        weak, no_markers = f"NOT blocked AND {short}", "NOT blocked AND trunk_top <= 0"
    else:
        if rules.engine.call_leads is None:
            _softmax(query, rules, "best_case", "fuzzy_most", "best_share")
        needed = by_index("fuzzy_leader", [*map(num, rules.engine.min_points.clip(-VALUE_LIMIT))])
        markers_on, missing = f"fuzzy_top >= {needed}", "missing_deciding > 0"
        weak, no_markers = _falls_short(rules, "best_case", "best_share"), f"fuzzy_most < {needed}"
    columns = {"leader": f"{primary}_leader", "is_called": f"({markers_on} AND NOT {short})"}
    reasons = {"weak_evidence": weak, "no_markers": no_markers, "missing_genes": missing}
    query.extend("gr_decision", columns | {name: f"({test})" for name, test in reasons.items()})


def _check(query: Query, rules: RuleSet) -> list[str]:
    """Add `rejection`, `has_call`, and a column for each other code. Return those codes."""
    inspector = rules.engine.inspector
    checks.add_scores(query, rules.engine.layout)
    failed = {code: checks.fails(ways) for code, ways in inspector.ways.items()}
    rejections = [(f"{failed[code]}\n     ", text(code.name)) for code in inspector.rejecting]
    withheld = {code.name: failed[code] for code in inspector.withholding}
    query.extend("gr_checked", {"rejection": case(rejections)} | withheld)
    query.extend("gr_final", {"has_call": f"({' AND NOT '.join(['is_called', *withheld])})"})
    possible = {*withheld, *(code.name for code in VERDICT_CODES)}
    return [name for name in CODES if name in possible]


def _tally(query: Query, rules: RuleSet) -> None:
    """Add the leader, its worst and best score, and each class's `fuzzy` points and `best_case`."""
    _totals(query, rules)
    least, most, numbers = (per_class(rules, stem) for stem in ("least", "most", ""))
    leader = best([f"{a} + {b}" for a, b in zip(least, most, strict=True)], ">=", numbers)
    if rules.engine.fuzzy.min_lead:
        worst, best_cases = _second_lines(query, rules, leader)
    else:
        worst, best_cases = most, least
        query.extend("gr_leader", {"fuzzy_leader": leader})
    top, top_most = by_index("fuzzy_leader", least), by_index("fuzzy_leader", most)
    query.extend("gr_top", {"fuzzy_top": top, "fuzzy_most": top_most})
    points = {f"fuzzy{c}": best([total, "fuzzy_top"], "<=") for c, total in enumerate(worst)}
    best_case = {
        f"best_case{c}": case([(f"fuzzy_leader = {c}", most[c])], best([total, "fuzzy_most"], "<="))
        for c, total in enumerate(best_cases)
    }
    query.extend("gr_points", points | best_case)


def _totals(query: Query, rules: RuleSet) -> None:
    """Add the bounds `least` and `most` of each total, numbered as in `FuzzyRules.totals`."""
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


def _second_lines(query: Query, rules: RuleSet, by_first_line: str) -> list[list[str]]:
    """Add `fuzzy_leader`, and return each class's worst and best case, as `combine_lines` does."""
    fuzzy, classes = rules.engine.fuzzy, range(len(rules.classes))
    lead = num(fuzzy.min_lead)

    def line(stem: str, a: int, b: int) -> str:
        return f"{stem}{fuzzy.lines[a, b]}" if fuzzy.lines[a, b] >= 0 else "0"

    def both(a: int, b: int) -> str:
        return f"least{a} + most{a} + ({line('least', a, b)} + {line('most', a, b)})"

    def must_remain(a: int) -> str:
        return f"({' AND '.join(f'least{a} > most{b} - {lead}' for b in classes if b != a)})"

    def unbeaten(a: int) -> str:
        holds = (f"(NOT may_remain{b} OR {both(a, b)} >= {both(b, a)})" for b in classes if b != a)
        return " AND ".join([f"may_remain{a}", *holds])

    def gain(c: int, own: str, leaders: str) -> str:
        lines = [
            (f"may_remain{c} AND fuzzy_leader = {a}", f"{line(own, c, a)} - {line(leaders, a, c)}")
            for a in classes
            if fuzzy.lines[a, c] >= 0
        ]
        return double(case(lines, "0"))

    query.extend("gr_first", {"top_least": best(per_class(rules, "least"), ">=")})
    remaining = {f"may_remain{c}": f"(most{c} > top_least - {lead})" for c in classes}
    query.extend("gr_remaining", remaining | {f"must_remain{c}": must_remain(c) for c in classes})
    leader = case([(unbeaten(a), str(a)) for a in classes], by_first_line)
    query.extend("gr_leader", {"fuzzy_leader": leader})
    gains = {"leader_remains": by_index("fuzzy_leader", per_class(rules, "must_remain"))}
    gains |= {f"most_gain{c}": gain(c, "most", "least") for c in classes}
    gains |= {f"least_gain{c}": gain(c, "least", "most") for c in classes}
    second = range(len(classes), len(fuzzy.totals))
    query.extend("gr_gains", gains, [f"{stem}{k}" for stem in ("least", "most") for k in second])
    moved, rivals = {}, {}
    for c in classes:
        for name, stem, sign in (("worst", "most", ">"), ("best", "least", "<")):
            counts = f"must_remain{c} AND leader_remains OR {stem}_gain{c} {sign} 0"
            moved[f"{name}{c}"] = f"{stem}{c} + {case([(counts, f'{stem}_gain{c}')], '0')}"
        is_rival = f"may_remain{c} AND fuzzy_leader <> {c}"
        for name, stem in (("was", "most"), ("now", "worst")):
            rivals[f"{name}{c}"] = case([(is_rival, f"{stem}{c}")], num(-VALUE_LIMIT))
    query.extend("gr_moved", moved)
    query.extend("gr_rivals", rivals)
    query.extend("gr_rival", {f"top_{s}": best(per_class(rules, s), ">=") for s in ("was", "now")})
    set_back = (f"complete AND NOT may_remain{c} AND top_was > top_now" for c in classes)
    setbacks = [case([(test, "top_was - top_now")], "0") for test in set_back]
    return [[f"({stem}{c} - {setbacks[c]})" for c in classes] for stem in ("worst", "best")]


def _membership(rules: RuleSet, condition: Condition) -> str:
    """Give a condition's membership, which is NULL where the gene is missing."""
    x = f"v{rules.genes.index(condition.gene)}"
    a, b, c, d = rules.gene_by_id[condition.gene].terms[condition.is_]
    branches = []
    if a is not None and b is not None:
        rise = f"({x} - {num(a)}) / {num(b - a)}"
        branches += [(f"{x} <= {num(a)}", "0"), (f"{x} < {num(b)}", rise)]
    if c is not None and d is not None:
        fall = f"({num(d)} - {x}) / {num(d - c)}"
        branches += [(f"{x} >= {num(d)}", "0"), (f"{x} > {num(c)}", fall)]
    return double(case([*branches, (f"{x} IS NOT NULL", "1")]))
