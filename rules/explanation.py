"""Why a sample's leading class leads: each gene's share of the lead, and the trunk's path."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np
from pydantic import Field

from generules.rules.arrays import Floats
from generules.rules.evaluation.engine import Evaluation
from generules.rules.evaluation.trunks import signed_weight
from generules.rules.format.schema import Gene, Record, TrunkRule
from generules.rules.ruleset import RuleSet


class GenePoints(Record):
    gene: str
    value: float | None
    """In the model's unit. Null if it is missing; its points are then the least favourable."""
    points: float
    """Positive if the gene favours `class`, and negative if it favours `against`."""


class Explanation(Record):
    class_: str = Field(alias="class")
    against: str
    """The runner-up."""
    line: Literal[1, 2]
    """2 if the first line left it close to another class, and a second line was counted."""
    lead: float
    """The points of `class` less those of `against`. It is `start` plus the genes' points."""
    start: float
    """The lead of a sample whose genes all lie halfway between the two classes."""
    genes: list[GenePoints]


@dataclass(frozen=True)
class TrunkStep:
    """One level of a trunk that the sample reached: a gene, with the rules that test it."""

    gene: Gene
    value: float  # It is NaN if the gene is missing.
    rules: list[TrunkRule]
    fired: TrunkRule | None

    @property
    def thresholds(self) -> list[float]:
        return [rule.if_[0].value for rule in self.rules]


class Explainer:
    """Explains the results of one model."""

    def __init__(self, rules: RuleSet) -> None:
        self._rules, fuzzy = rules, rules.engine.fuzzy
        # These are the (totals, rules) points that each rule adds to each total if it fires fully.
        self._weights = np.zeros((len(fuzzy.totals), len(rules.file.fuzzy_rules)))
        places = np.arange(len(fuzzy.totals)), fuzzy.members
        np.add.at(self._weights, places, fuzzy.weights[..., 0])
        self._row = {gene: row for row, gene in enumerate(rules.genes)}
        self._typical = rules.typical_strengths.T

    def explain(self, evaluation: Evaluation, sample: int, against: str = "") -> Explanation:
        """Compare the leading class with the class `against`, or else with the runner-up."""
        rules, values = self._rules, evaluation.values[:, sample]
        leader, runner_up = evaluation.verdict.order(sample)[:2]
        rival = rules.classes.index(against) if against else runner_up
        lead = evaluation.verdict.points[leader, sample] - evaluation.verdict.points[rival, sample]
        if rules.file.decision.primary == "trunk":
            line, start, points = 1, 0.0, self._by_trunk(evaluation, sample, leader, rival)
        else:
            used = evaluation.verdict.fuzzy.second_line_used[:, sample]
            line = 2 if used.any() else 1
            start, points, lead = self._by_fuzzy_rules(values, leader, rival, lead, used[rival])
        genes = [
            GenePoints(gene=gene, value=None if math.isnan(value) else value, points=gain + 0.0)
            for gene, gain in points.items()
            for value in [values[self._row[gene]]]
        ]
        names = {"class": rules.classes[leader], "against": rules.classes[rival]}
        sums = {"line": line, "lead": lead, "start": start, "genes": genes}
        return Explanation.model_validate(names | sums)

    def _by_fuzzy_rules(
        self, values: Floats, leader: int, rival: int, lead: float, second_line: bool
    ) -> tuple[float, dict[str, float], float]:
        """Count each rule from halfway between its strengths in the two typical samples."""
        fuzzy = self._rules.engine.fuzzy
        # These are the positions of the totals that make up each class's score.
        leaders = [leader, fuzzy.lines[leader, rival]] if second_line else [leader]
        rivals = [rival, fuzzy.lines[rival, leader]] if second_line else [rival]
        weights = self._weights[leaders].sum(axis=0) - self._weights[rivals].sum(axis=0)
        memberships = fuzzy.memberships(values[:, None])[..., 0]
        # A missing gene is taken to fire the rival's rules fully, and the leader's not at all.
        strengths = np.where(np.isnan(memberships), weights < 0, memberships).min(axis=0)
        neutral = (self._typical[leader] + self._typical[rival]) / 2
        start = fuzzy.starts[leaders].sum() - fuzzy.starts[rivals].sum()
        start += math.fsum(weights * neutral)
        gains, points = (weights * (strengths - neutral)).tolist(), defaultdict[str, float](float)
        for r in np.flatnonzero(weights).tolist():
            tests = self._rules.file.fuzzy_rules[r].if_
            for test in tests:  # The conditions of a rule share its points.
                points[test.gene] += gains[r] / len(tests)
        # Missing genes can draw the rival level with the leader, but not put it ahead.
        missing = [gene for gene in points if math.isnan(values[self._row[gene]])]
        excess = lead - start - math.fsum(points.values())
        points |= {gene: points[gene] + excess / len(missing) for gene in missing}
        # If A beats B, B beats C and C beats A, the leader trails a class that is shown level.
        lead = lead if missing or abs(excess) < 1e-9 else lead - excess
        return start, dict(sorted(points.items(), key=lambda item: -item[1])), lead

    def _by_trunk(
        self, evaluation: Evaluation, sample: int, leader: int, rival: int
    ) -> dict[str, float]:
        """List the genes on the way down each trunk. The one where it stopped gets the points."""
        name, against = self._rules.classes[leader], self._rules.classes[rival]
        answered = evaluation.verdict.points[:, sample].any()
        points = defaultdict[str, float](float)
        for path in trunk_paths(self._rules, evaluation, sample):
            for step in path if path[0].rules[0].trunk in (None, name, against) else ():
                rule = step.fired if answered else None
                gain = signed_weight(rule, name) - signed_weight(rule, against) if rule else 0.0
                points[step.gene.id] += gain
        return points


def lead_needed(rules: RuleSet, evaluation: Evaluation, sample: int) -> float | None:
    """Find the lead at which the rules would call the leader, if the others' points stay fixed."""
    decision, (leader, *others) = rules.file.decision, evaluation.verdict.order(sample)
    points = evaluation.verdict.points[others, sample]
    floor = rules.engine.min_points[leader] if decision.primary == "fuzzy" else 0.0
    if decision.call_lead:
        return float(max(decision.call_lead[rules.classes[leader]], floor - points[0]))
    even = decision.smoothing / len(rules.classes)
    odds_against = (1 - decision.smoothing) / (rules.engine.thresholds[leader] - even) - 1
    if odds_against <= 0 or decision.scale == 0:
        return None
    rivals = np.exp(decision.scale * (points - points[0])).sum()
    return float(max(math.log(rivals / odds_against) / decision.scale, floor - points[0]))


def trunk_paths(rules: RuleSet, evaluation: Evaluation, sample: int) -> list[list[TrunkStep]]:
    """Return, for each trunk, the levels down to the one at which the sample stopped."""
    values = evaluation.values[:, sample]
    stops = evaluation.verdict.trunk.stop[:, sample]
    paths = []
    for trunk, stop in zip(rules.engine.trunks.trunks, stops.tolist(), strict=True):
        path, start = [], 0
        for gene, group in groupby(trunk, key=lambda rule: rule.if_[0].gene):
            level, row = list(group), rules.genes.index(gene)
            if start <= stop:
                fires = stop < start + len(level) and not np.isnan(values[row])
                fired = trunk[stop] if fires else None
                path.append(TrunkStep(rules.file.genes[row], values[row], level, fired))
            start += len(level)
        paths.append(path)
    return [path for path in paths if path]
