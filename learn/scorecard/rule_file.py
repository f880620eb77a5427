"""Freezing what was learned into a rule file."""

import numpy as np

from generules.learn.cohort.cohort import TrainingSet
from generules.learn.parameters import Parameters
from generules.learn.scorecard.calibration import SMOOTHING, at_operating_point, call_leads
from generules.learn.scorecard.learning import Learned, RuleList
from generules.learn.trunks.rules import TrunkList
from generules.rules.format import schema
from generules.rules.format.documents import as_document, logic_fingerprint
from generules.rules.format.edits import rule_digests, setting_digests
from generules.rules.genes.matching import GeneNote
from generules.rules.margins import usual_scores
from generules.rules.ruleset import RuleSet


def freeze(
    training: TrainingSet,
    parameters: Parameters,
    about: schema.About,
    learned: Learned,
    trunks: TrunkList,
    genes: list[schema.Gene],
    checks: schema.Checks,
) -> RuleSet:
    fuzzy, calibration, names = learned.rules, learned.calibration, training.names
    sizes = dict(zip(names.classes, np.diff(training.examples.class_starts).tolist(), strict=True))
    leads = call_leads(calibration.scale, np.array([*sizes.values()])).tolist()
    decision = schema.Decision(
        primary=parameters.primary,
        baseline=fuzzy.baseline,
        min_lead=fuzzy.min_lead,
        head_starts=fuzzy.head_starts,
        call_lead=dict(zip(names.classes, leads, strict=True)) if calibration.signal else None,
        min_points=learned.min_points,
        scale=calibration.scale,
        smoothing=SMOOTHING,
        min_probability=calibration.min_probability,
    )
    file = schema.RuleFile(
        format=schema.FORMAT,
        format_version=schema.FORMAT_VERSION,
        about=about.updated(training_samples=sizes, signal=calibration.signal),
        classes=list(names.classes),
        input=training.transform.settings,
        fuzzy_rules=fuzzy.rules,
        trunk_rules=trunks.rules,
        decision=at_operating_point(decision, about, names.classes, calibration.held_out),
        checks=with_chosen_checks(checks, parameters),
        genes=[_described(gene, training, fuzzy) for gene in genes],
        selection=learned.selection if about.training_run else None,  # A fold has no reviewer.
    )
    return sealed(file)


def with_chosen_checks(checks: schema.Checks, parameters: Parameters) -> schema.Checks:
    """Add the two limits that are chosen, and not fitted."""
    declined, least = parameters.decline or None, parameters.min_tumour_content
    return checks.updated(declined=declined, min_tumour_content=least)


def sealed(file: schema.RuleFile) -> RuleSet:
    """Add the digests by which a later edit is noticed."""
    document = as_document(file)
    if file.about.training_run:  # A fold's rules have none, and are not worth the time.
        document["about"]["trained_logic"] = logic_fingerprint(document)
        document["about"]["trained_rules"] = rule_digests(file)
        document["about"]["trained_settings"] = setting_digests(file)
    return RuleSet(document)


def with_usual_scores(rules: RuleSet, training: TrainingSet) -> RuleSet:
    """Record how the training samples score in the checks, for the plot in a report of no call."""
    evaluation = rules.engine.assess([training.profiles(training.rows, rules.genes)])
    about = rules.file.about.updated(usual_scores=usual_scores(rules, evaluation))
    return sealed(rules.file.updated(about=about))


def without_calls(rules: RuleSet, *why: schema.ResultWarning) -> RuleSet:
    """For rules that failed in validation. No probability reaches 1."""
    warnings = [*why, *(rules.file.about.warnings or ())]
    about = rules.file.about.updated(signal=False, warnings=warnings or None)
    decision = rules.file.decision.updated(min_probability=1.0, call_lead=None)
    return sealed(rules.file.updated(about=about, decision=decision))


def _described(gene: schema.Gene, training: TrainingSet, fuzzy: RuleList) -> schema.Gene:
    """Give a gene its annotation, its terms, and its role as a reference gene."""
    note = training.cohort.notes.get(gene.id, GeneNote())
    return gene.updated(
        name=note.name,
        description=None if gene.profile_only else note.description,  # No page would show it.
        aliases=list(note.aliases),
        terms=fuzzy.terms.get(gene.id, {}),
        reference=gene.id in training.reference_genes or None,
    )
