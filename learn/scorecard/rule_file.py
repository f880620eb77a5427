"""Freezing what was learned into a rule file."""

from generules.learn.cohort.cohort import TrainingSet
from generules.learn.cohort.splits import Splits
from generules.learn.parameters import Parameters
from generules.learn.scorecard.calibration import SMOOTHING, at_operating_point, call_leads
from generules.learn.scorecard.checks import fit_checks
from generules.learn.scorecard.learning import Learned
from generules.learn.trunks.rules import TrunkList
from generules.rules.format import schema
from generules.rules.format.documents import as_document, logic_fingerprint
from generules.rules.format.edits import rule_digests, setting_digests
from generules.rules.format.validation import Validation
from generules.rules.genes.matching import GeneNote
from generules.rules.margins import usual_scores
from generules.rules.ruleset import RuleSet
from generules.rules.text.warnings import FAILS_ACROSS_STUDIES


def freeze(
    training: TrainingSet,
    splits: Splits,
    parameters: Parameters,
    about: schema.About,
    learned: Learned,
    trunks: TrunkList,
) -> RuleSet:
    """Fit the checks for the genes of both rule sets, and put everything into one file."""
    genes, checks = fit_checks(training, splits, learned.columns, trunks.columns)
    calibration, classes = learned.calibration, training.names.classes
    sizes, signal = training.examples.class_sizes, calibration.held_out is not None
    leads = call_leads(calibration.scale, sizes).tolist()
    decision = schema.Decision(
        primary=parameters.primary,
        baseline=learned.baseline,
        min_lead=learned.min_lead,
        head_starts=learned.head_starts,
        call_lead=dict(zip(classes, leads, strict=True)) if signal else None,
        min_points=learned.min_points,
        scale=calibration.scale,
        smoothing=SMOOTHING,
        min_probability=calibration.min_probability,
    )
    n_samples = dict(zip(classes, sizes.tolist(), strict=True))
    file = schema.RuleFile(
        format=schema.FORMAT,
        format_version=schema.FORMAT_VERSION,
        about=about.updated(training_samples=n_samples, signal=signal),
        classes=classes,
        input=training.transform.settings,
        fuzzy_rules=learned.rules,
        trunk_rules=trunks.rules,
        decision=at_operating_point(decision, about, classes, calibration.held_out),
        checks=with_chosen_checks(checks, parameters),
        genes=[_described(gene, training, learned) for gene in genes],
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
    return RuleSet(as_document(rules.file.updated(about=about)))


def as_validated(rules: RuleSet, metrics: Validation) -> tuple[RuleSet, Validation]:
    """Rules make no calls if they have no signal, or if they are portable and fail elsewhere.

    The metrics get the fingerprint of the rules that result.
    """
    if not metrics.signal or (rules.engine.transform.portable and metrics.fails_across_studies):
        why = [FAILS_ACROSS_STUDIES] if metrics.signal else []
        warnings = [*why, *(rules.file.about.warnings or ())]
        about = rules.file.about.updated(signal=False, warnings=warnings or None)
        decision = rules.file.decision.updated(min_probability=1.0, call_lead=None)
        rules = sealed(rules.file.updated(about=about, decision=decision))
    return rules, metrics.updated(fingerprint=rules.fingerprint)


def _described(gene: schema.Gene, training: TrainingSet, learned: Learned) -> schema.Gene:
    """Give a gene its annotation, its terms, and its role as a reference gene."""
    note = training.cohort.notes.get(gene.id, GeneNote())
    return gene.updated(
        name=note.name,
        description=None if gene.profile_only else note.description,  # No page would show it.
        aliases=list(note.aliases),
        terms=learned.terms.get(gene.id, {}),
        reference=gene.id in training.reference_genes or None,
    )
