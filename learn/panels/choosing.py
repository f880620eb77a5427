"""Choosing every gene of a panel: the reference genes, then the rules', then the checks'."""

from dataclasses import replace
from itertools import chain, zip_longest

import numpy as np

from generules.learn.data.cohort import Cohort
from generules.learn.data.screening import Moments
from generules.learn.data.training_set import TrainingSet
from generules.learn.scorecard.checks import steady_genes
from generules.learn.scorecard.learners import Learned
from generules.learn.scorecard.likeness import MIN_GENES, tissue_genes
from generules.rules.describing.wording import is_control_probe
from generules.rules.evaluation.transforms import TRANSFORMS

# A shift of every value shows only in genes that no class moves. More would cost accuracy.
CONTROL_GENES = 4


def smallest_panel(cohort: Cohort) -> int:
    """It holds the tissue check's genes, among them a rule for each class and the control genes."""
    reference = (
        CONTROL_GENES + 1 if TRANSFORMS[cohort.transform].portable else len(cohort.reference)
    )
    return max(MIN_GENES, len(cohort.classes) + CONTROL_GENES) + reference


def with_room(training: TrainingSet, size: int) -> TrainingSet:
    """A portable model's reference genes take no more than half of a panel."""
    if not training.transform.portable or len(training.reference) <= size // 2:
        return training
    spaced = np.linspace(0, len(training.reference) - 1, size // 2 + 2)[1:-1].round().astype(int)
    return replace(training, reference=training.reference[spaced])


def places_for_rules(training: TrainingSet, size: int | None) -> int:
    """Those of a panel, or of a short list of genes, that the checks can spare."""
    places = size - len(training.reference) if size else len(training.columns)
    return places - min(CONTROL_GENES, places // 3) * (not training.transform.portable)


def on_panel(
    training: TrainingSet, learned: Learned, moments: Moments, size: int
) -> tuple[TrainingSet, Learned]:
    """Narrow a training set to its panel. Places that the rules leave go to each check in turn."""
    allowed = np.array([not is_control_probe(str(gene)) for gene in training.names.genes])
    allowed[learned.rules.columns] = False
    steady, tissue = steady_genes(moments, allowed), tissue_genes(moments, allowed)
    further = (np.random.default_rng(0).permutation(own).tolist() for own in (tissue, steady))
    controls = [] if training.transform.portable else steady[:CONTROL_GENES].tolist()
    spare = [g for g in chain(controls, *zip_longest(*further)) if g is not None]
    columns = training.columns[[*learned.rules.columns, *spare]].tolist()
    panel = list(dict.fromkeys([*training.reference.tolist(), *columns]))[:size]
    kept = np.flatnonzero(np.isin(training.columns, panel))
    rules = replace(learned.rules, columns=kept.searchsorted(learned.rules.columns))
    return replace(training, columns=training.columns[kept]), replace(learned, rules=rules)
