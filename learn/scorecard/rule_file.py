"""Freezing what was learned into a rule file."""

from importlib.metadata import version

import numpy as np

from generules.learn.data.cohort import Cohort, Names, Recipe
from generules.learn.data.splits import Split
from generules.learn.data.training_set import TrainingSet
from generules.learn.fuzzy.frf_fs import frf_fs
from generules.learn.scorecard.calibration import DOUBT
from generules.learn.scorecard.learners import Learned
from generules.learn.scorecard.operating_point import aimed
from generules.learn.scorecard.rule_list import RuleList
from generules.learn.trunks.rules import TrunkList
from generules.rules.describing.edits import rule_digests
from generules.rules.format import schema
from generules.rules.format.documents import as_document, logic_fingerprint
from generules.rules.genes.matching import GeneNote
from generules.rules.ruleset import RuleSet


def freeze(
    training: TrainingSet,
    recipe: Recipe,
    about: schema.About,
    learned: Learned,
    selection: schema.GeneSelection | None,
    trunks: TrunkList,
    genes: list[schema.Gene],
    checks: schema.Checks,
) -> RuleSet:
    fuzzy, calibration, names = learned.rules, learned.calibration, training.names
    sizes = np.diff(training.examples.class_starts).tolist()
    found = {
        "training_samples": dict(zip(names.classes, sizes, strict=True)),
        "signal": calibration.signal,
    }
    decision = schema.Decision(
        primary=recipe.primary,
        baseline=fuzzy.baseline,
        min_lead=fuzzy.min_lead,
        head_starts=fuzzy.head_starts,
        min_points=learned.min_points,
        scale=calibration.scale,
        doubt=DOUBT,
        min_probability=calibration.min_probability,
    )
    file = schema.RuleFile(
        format=schema.FORMAT,
        format_version=schema.FORMAT_VERSION,
        about=about.model_copy(update=provenance(training.cohort, recipe) | found),
        classes=list(names.classes),
        input=training.transform.settings,
        fuzzy_rules=fuzzy.rules,
        trunk_rules=trunks.rules,
        decision=aimed(decision, recipe.aim, names.classes, calibration.held_out),
        checks=checks.model_copy(
            update={"declined": recipe.declined, "min_tumour_content": recipe.min_tumour_content}
        ),
        genes=_described(genes, training, fuzzy),
        selection=selection,
    )
    return sealed(file)


def provenance(cohort: Cohort, recipe: Recipe) -> dict[str, object]:
    return {
        "warnings": list(cohort.warnings) or None,
        "prevalence": recipe.aim.prevalence,
        "sensitivity": recipe.aim.sensitivity,
        "software": f"generules {version('generules')}",
        "seed": recipe.seed,
    }


def sealed(file: schema.RuleFile) -> RuleSet:
    """Add the digests by which a later edit is noticed."""
    document = as_document(file)
    if file.about.training_run:  # A fold's rules have none, and are not worth the time.
        document["about"]["trained_logic"] = logic_fingerprint(document)
        document["about"]["trained_rules"] = rule_digests(file)
    return RuleSet(document)


def without_calls(rules: RuleSet) -> RuleSet:
    """For rules in which validation found no signal. No probability reaches 1."""
    never = {"min_probability": 1.0, "class_min_probability": None}
    about = rules.file.about.model_copy(update={"signal": False})
    decision = rules.file.decision.model_copy(update=never)
    return sealed(rules.file.model_copy(update={"about": about, "decision": decision}))


def _described(
    genes: list[schema.Gene], training: TrainingSet, fuzzy: RuleList
) -> list[schema.Gene]:
    """Give each gene its annotation, its terms, and its role as a reference gene."""
    cohort, described = training.cohort, []
    reference = {cohort.genes[column] for column in training.reference}
    for gene in genes:
        note = cohort.notes.get(gene.id, GeneNote())
        description = None if gene.profile_only else note.description  # No page would show it.
        details = {"name": note.name, "description": description, "aliases": [*note.aliases]}
        roles = {"terms": fuzzy.terms.get(gene.id, {}), "reference": gene.id in reference or None}
        described.append(gene.model_copy(update=details | roles))
    return described


def gene_selection(
    split: Split, rules: RuleList, names: Names, n_jobs: int | None
) -> schema.GeneSelection:
    """FRF-fs's ranking, for a reviewer. It chooses no rule, as that makes them less steady."""
    ranked = frf_fs(split.train, split.moments, np.random.default_rng(split.seed), n_jobs).by_gene
    # A second line may use a screened gene that the forest never saw.
    ranked |= {column: 0.0 for column in rules.columns.tolist() if column not in ranked}
    return schema.GeneSelection(
        offered=len(names.genes),
        importance={str(names.genes[column]): round(own, 2) for column, own in ranked.items()},
        subset=list(rules.terms),
    )
