"""Fitting the evidence and the calibration of rules whose logic is fixed."""

import numpy as np

from generules.learn.data.training_set import TrainingSet
from generules.learn.given.file import GivenRules
from generules.learn.scorecard.calibration import calibrate, points_between
from generules.learn.scorecard.learners import Learned
from generules.learn.scorecard.markers import MATCHED
from generules.learn.scorecard.rule_list import RuleList
from generules.learn.trunks.rules import TrunkList
from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.engine import Engine
from generules.rules.evaluation.fuzzy import Totals, settle
from generules.rules.format.schema import Evidence, FuzzyRule, Primary, Rule, RuleFile, TrunkRule

USUAL_SPREAD = 3.0  # of the points that learned rules give, which the bounds on the scale suit


def fit_given(
    training: TrainingSet, given: GivenRules, primary: Primary
) -> tuple[Learned, TrunkList]:
    """Nothing is chosen here, so every sample counts as held out."""
    file, engine, examples = given.rules.file, given.rules.engine, training.examples
    classes, labels = list(training.names.classes), examples.labels
    place = {str(gene): k for k, gene in enumerate(training.names.genes)}
    named = [gene.id for gene in given.rules.named_genes]
    values = np.full((len(file.genes), len(examples)), np.nan)
    values[list(map(given.rules.genes.index, named))] = examples.values(
        np.array([place[gene] for gene in named])
    )
    order = list(map(file.classes.index, classes))
    fuzzy, trunk = with_evidence(file, engine, values, np.array(order)[labels])

    firing = engine.fuzzy.firing(values)
    first, second = engine.fuzzy.by_line(engine.fuzzy.sums(np.nan_to_num(firing, nan=0.5)))
    points, second = (first - engine.fuzzy.starts[: len(first)])[order], second[order][:, order]
    if given.baseline:
        baseline = np.array([given.baseline[name] for name in classes])
    else:  # Put each boundary about halfway between its classes.
        halfway = points_between(points, labels, 0.5)
        baseline = np.round(halfway.max() - halfway, 2)
    points += baseline[:, None]
    deciding = engine.trunks.descend(values).points[order]
    if primary == "fuzzy":
        lines = Totals(second, second) if engine.fuzzy.min_lead else None
        deciding = settle(Totals(points, points), lines, engine.fuzzy.min_lead).points
    worth = USUAL_SPREAD / max(float(deciding.std(axis=0).mean()), 1e-6)
    calibration = calibrate(deciding * worth, labels, worth, in_folds=False)

    terms = {gene: given.rules.gene_by_id[gene].terms for gene in named}
    columns = np.array([place[gene] for gene in named])
    starts = dict(zip(classes, baseline.tolist(), strict=True))
    rules = RuleList(
        columns, terms, fuzzy, starts, file.decision.min_lead, file.decision.head_starts
    )
    return Learned(rules, calibration), TrunkList([], columns, named, classes, trunk)


def with_evidence(
    file: RuleFile, engine: Engine, values: Floats, labels: Ints
) -> tuple[list[FuzzyRule], list[TrunkRule]]:
    """Count each rule's samples among (genes, samples) values in the file's unit."""

    def counted(rule: Rule, matched: Bools) -> dict[str, Evidence]:
        own = labels == file.classes.index(rule.then or getattr(rule, "trunk", ""))
        if isinstance(rule, FuzzyRule) and rule.against:
            matched = matched & (own | np.isin(labels, list(map(file.classes.index, rule.against))))
        correct = matched & (own if rule.then else ~own)
        return {"evidence": Evidence(matched=int(matched.sum()), correct=int(correct.sum()))}

    fuzzy = [
        rule.model_copy(update=counted(rule, strength >= MATCHED))
        for rule, strength in zip(file.fuzzy_rules, engine.fuzzy.firing(values), strict=True)
    ]
    row, matched = {gene.id: g for g, gene in enumerate(file.genes)}, {}
    for trunk, stops in zip(engine.trunks.trunks, engine.trunks.descend(values).stop, strict=True):
        for r, rule in enumerate(trunk):
            matched[rule.id] = (stops == r) & ~np.isnan(values[row[rule.if_[0].gene]])
    return fuzzy, [r.model_copy(update=counted(r, matched[r.id])) for r in file.trunk_rules]
