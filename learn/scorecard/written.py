"""Written rules: finding their genes in a cohort, and fitting their evidence and calibration."""

from dataclasses import replace

import numpy as np

from generules.learn.cohort.cohort import Cohort, TrainingSet
from generules.learn.cohort.labels import class_key
from generules.learn.parameters import Parameters
from generules.learn.rounding import in_halves
from generules.learn.scorecard.calibration import calibrate, without_prevalence
from generules.learn.scorecard.learning import Learned, with_counts
from generules.learn.scorecard.lines import TYPICAL_POINTS
from generules.learn.trunks.rules import TrunkList, evidence_of
from generules.learn.written_rules import WrittenRules
from generules.rules.arrays import Floats, Ints
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.engine import Engine
from generules.rules.evaluation.fuzzy import Bounds, combine_lines
from generules.rules.format.schema import Primary, ResultWarning, RuleFile
from generules.rules.genes.matching import GeneNote


def parameters_for(written: WrittenRules, parameters: Parameters) -> Parameters:
    """The thresholds are written in the file's unit, so the cohort is put into that."""
    rules, portable = written.rules, written.rules.engine.transform.portable
    if parameters.max_genes or parameters.include:
        raise InputError("`rules` has its genes already, so leave out `max_genes` and `include`.")
    primary = "trunk" if parameters.primary == "trunk" else rules.file.decision.primary
    if primary == "trunk" and not rules.file.trunk_rules:
        raise InputError("`primary=trunk`: the file of `rules` has no trunk rules.")
    parameters = parameters.updated(primary=primary, classes=parameters.classes or rules.classes)
    if not (name := written.transform):
        return parameters
    if parameters.transform not in ("auto", name) or parameters.portable > portable:
        raise InputError(
            f"`rules`: its thresholds are for the transform {name}, so leave out `transform` "
            "and `portable`. To move rules to another unit, use `generules bridge`."
        )
    if portable:
        return parameters.updated(portable=True)
    housekeepers = rules.file.reference_genes
    if housekeepers and set(parameters.housekeeping or housekeepers) != set(housekeepers):
        raise InputError(f"`rules`: its housekeepers are {listing(housekeepers)}. Name no others.")
    return parameters.updated(transform=name, housekeeping=housekeepers or parameters.housekeeping)


def cohort_for(written: WrittenRules, cohort: Cohort) -> Cohort:
    """Give a cohort the file's names for its classes and genes, and the file's unit."""
    rules = written.rules
    columns = rules.matcher.match(cohort.genes).column_of
    spelled = {class_key(name): name for name in rules.classes}
    if set(spelled) != set(map(class_key, cohort.classes)):
        raise InputError(f"`rules`: it is for the classes {listing(rules.classes, 30)}.")
    written_for, measured = rules.file.input.measurement, cohort.platform.measurement
    if written_for and measured not in (None, written_for):
        raise InputError(f"`rules`: it is for {written_for}, not for {measured}.")
    named, usable = [gene.id for gene in rules.named_genes], set(cohort.eligible.tolist())
    reference = rules.file.reference_genes
    absent = [gene for gene in named if columns.get(gene) not in usable]
    if absent := absent + [gene for gene in reference if gene not in columns]:
        raise InputError(
            f"`rules`: the cohort has no usable values of {listing(absent, 10)}. Remove their "
            "rules, or use the cohort's identifiers."
        )
    genes, notes = list(cohort.genes), dict(cohort.notes)
    for name in (*named, *reference):
        gene, known_as = rules.gene_by_id[name], genes[columns[name]]
        note = notes.get(known_as, GeneNote())
        renamed = [known_as] if known_as != name else []
        aliases = dict.fromkeys([*gene.aliases, *note.aliases, *renamed])
        notes[name] = GeneNote(
            gene.name or note.name, gene.description or note.description, tuple(aliases)
        )
        genes[columns[name]] = name
    caution = ResultWarning(
        code="written_rules",
        message="The rules were written or edited by hand, and not chosen inside the folds. If "
        "their author had seen the training samples, validation and the probabilities are too "
        "hopeful.",
    )
    return replace(
        cohort,
        genes=genes,
        notes=notes,
        classes=[spelled[class_key(name)] for name in cohort.classes],
        reference=sorted(columns[gene] for gene in reference) or cohort.reference,
        settings=written.unit,
        has_panel=True,
        warnings=[*cohort.warnings, caution],
    )


def fit_written(
    training: TrainingSet, written: WrittenRules, primary: Primary
) -> tuple[Learned, TrunkList]:
    """Nothing is chosen here, so every sample counts as held out."""
    file, engine, examples = written.rules.file, written.rules.engine, training.examples
    classes, labels = training.names.classes, examples.labels
    terms = {gene.id: gene.terms for gene in written.rules.named_genes}
    columns = np.array(list(map(training.names.genes.index, terms)))
    values = np.full((len(file.genes), len(examples)), np.nan)
    values[list(map(written.rules.genes.index, terms))] = examples.values(columns)
    order = list(map(file.classes.index, classes))
    file = with_evidence(file, values, np.array(order)[labels])

    firing = engine.fuzzy.firing(values)
    first, second = engine.fuzzy.by_line(engine.fuzzy.sums(np.nan_to_num(firing, nan=0.5)))
    points, second = (first - engine.fuzzy.starts[: len(first)])[order], second[order][:, order]
    baseline = -in_halves(_halfway(points, labels))
    if written.has_baseline:
        baseline = np.array([without_prevalence(file).baseline[name] for name in classes])
    points += baseline[:, None]
    each = [engine.trunks.descend(values).points[order]]
    if primary == "fuzzy":
        lines = Bounds(second, second) if engine.fuzzy.min_lead else None
        leads = engine.fuzzy.min_lead, np.inf
        each = [combine_lines(Bounds(points, points), lines, lead).points for lead in leads]
    # The bounds on the scale suit learned rules, so the points are first made about as large.
    worth = TYPICAL_POINTS / max(float(each[0].std(axis=0).mean()), 1e-6)
    sampling = training.cohort.sampling(training.rows[examples.rows])
    calibration = calibrate([own * worth for own in each], labels, sampling, worth, handicap=1.0)
    by_class = dict(zip(classes, baseline.tolist(), strict=True))
    kept = file.decision.min_lead, file.decision.head_starts
    learned = Learned(columns, terms, file.fuzzy_rules, calibration, by_class, *kept)
    return learned, TrunkList(file.trunk_rules, columns)


def _halfway(points: Floats, labels: Ints) -> Floats:
    """Return each class's points halfway between their mean in its samples and in the others'."""
    in_class = np.eye(len(points))[labels]
    means = (points @ (in_class / np.maximum(in_class.sum(axis=0), 1))).T
    others = (means.sum(axis=0) - means.diagonal()) / (len(points) - 1)
    return others + (means.diagonal() - others) / 2


def with_evidence(file: RuleFile, values: Floats, labels: Ints) -> RuleFile:
    """Count each rule's samples among (genes, samples) values in the file's unit."""
    engine, classes = Engine(file), np.array(file.classes)[labels]
    evidence, row = {}, {gene.id: g for g, gene in enumerate(file.genes)}
    for trunk, stops in zip(engine.trunks.trunks, engine.trunks.descend(values).stop, strict=True):
        for r, branch in enumerate(trunk):
            measured = ~np.isnan(values[row[branch.if_[0].gene]])
            right = classes == branch.then if branch.then else classes != branch.trunk
            evidence[branch.id] = evidence_of((stops == r) & measured, right)
    firing = zip(file.fuzzy_rules, engine.fuzzy.firing(values), strict=True)
    return file.updated(
        fuzzy_rules=[with_counts(rule, strengths, classes) for rule, strengths in firing],
        trunk_rules=[rule.updated(evidence=evidence[rule.id]) for rule in file.trunk_rules],
    )
