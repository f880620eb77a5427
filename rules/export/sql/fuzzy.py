"""The fuzzy rules' two lines in SQL. Columns end in the number of their class."""

from generules.rules.evaluation.arithmetic import VALUE_LIMIT
from generules.rules.export.sql.samples import per_class
from generules.rules.export.sql.text import Query, best, by_index, case, double, num
from generules.rules.format.schema import Condition
from generules.rules.ruleset import RuleSet


def tally(query: Query, rules: RuleSet) -> None:
    """Add `fuzzy_leader`, its `fuzzy_top` and `fuzzy_hope`, and each `fuzzy` and `hopeful`."""
    _totals(query, rules)
    least, most, numbers = (per_class(rules, stem) for stem in ("least", "most", ""))
    leader = best([f"{a} + {b}" for a, b in zip(least, most, strict=True)], ">=", numbers)
    if rules.engine.fuzzy.min_lead:
        worst, hoped = _second_lines(query, rules, leader)
    else:
        worst, hoped = most, least
        query.extend("gr_leader", {"fuzzy_leader": leader})
    tops = {"fuzzy_top": least, "fuzzy_hope": most}
    query.extend("gr_top", {name: by_index("fuzzy_leader", own) for name, own in tops.items()})
    points = {f"fuzzy{c}": best([own, "fuzzy_top"], "<=") for c, own in enumerate(worst)}
    hopeful = {
        f"hopeful{c}": case([(f"fuzzy_leader = {c}", most[c])], best([own, "fuzzy_hope"], "<="))
        for c, own in enumerate(hoped)
    }
    query.extend("gr_points", points | hopeful)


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
