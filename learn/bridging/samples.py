"""From a bridge's tables to its cohort, which has the parent's classes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from generules.learn.bridging.bridge import Bridge
from generules.learn.data.assembly import assemble
from generules.learn.data.choices import Choices, assay_of
from generules.learn.data.classes import MIN_CLASS, class_key
from generules.learn.data.labels import Labelled
from generules.learn.listener import Listener
from generules.learn.options import Wishes
from generules.rules.arrays import Floats
from generules.rules.errors import InputError, listing, quoted
from generules.rules.model import Model
from generules.rules.ruleset import RuleSet


def bridge_of(
    parent: Model,
    tables: Sequence[Labelled],
    wishes: Wishes,
    listener: Listener,
    originals: Floats | None = None,
) -> Bridge:
    """`originals` has a column for each row of the tables, labelled by the parent's leader."""
    rules, known = parent.rules, {class_key(c): k for k, c in enumerate(parent.rules.classes)}
    found = {label.name for table in tables for label in table.labels if label}
    own = sorted(name for name in found if class_key(name) in known)
    if not own:
        raise InputError(f"No label is one of the model's classes, {listing(rules.classes, 30)}.")
    if foreign := sorted(found.difference(own)):
        listener.warn(f"Left out as of another class: the samples labelled {listing(foreign)}.")
    choices = replace(_like_parent(wishes.choices(), tables, rules), classes=own, decline=())
    cohort = assemble(tables, choices, listener, to_learn=False)
    labels = np.array([known[class_key(name)] for name in cohort.classes])[cohort.labels]
    cohort = replace(cohort, labels=labels, classes=rules.classes)

    units = np.arange(len(labels)) if cohort.patients is None else cohort.patients
    groups = {f"the class {quoted(name)}": labels == c for c, name in enumerate(rules.classes)}
    for group, members in (
        groups if originals is None else {"both platforms": labels >= 0}
    ).items():
        if (n := len(np.unique(units[members]))) < MIN_CLASS:
            raise InputError(
                f"Bridging needs samples of at least {MIN_CLASS} patients for {group}, and has {n}."
            )
    match = rules.matcher.match(cohort.genes, tables[0].profiles.entrez)
    usable = np.isin(match.columns, cohort.eligible)
    ids = (rules.genes[position] for position in match.positions[usable])
    columns = dict(zip(ids, match.columns[usable].tolist(), strict=True))
    if not columns:
        raise InputError(
            f"No identifier matches the model's genes. Expected such as {listing(rules.genes, 4)}; "
            f"found {listing(cohort.genes, 4)}."
        )
    # The parent's platform and its sensitivity say nothing of the new laboratory.
    earlier = rules.file.about.model_copy(update={"platform": None, "sensitivity": None})
    recipe = replace(wishes.recipe(), primary=rules.file.decision.primary)
    job = wishes.job_on(cohort, recipe, listener, earlier, rules.file.checks)
    return Bridge(parent, job, columns, None if originals is None else originals[:, cohort.places])


def _like_parent(choices: Choices, tables: Sequence[Labelled], parent: RuleSet) -> Choices:
    """The same kind of assay needs no question, and keeps its housekeepers."""
    name, genes = parent.file.input.transform, tables[0].profiles.genes
    if choices.transform == "auto" and assay_of(tables) == name:
        choices = replace(choices, transform=name)
    own = [gene.id for gene in parent.file.genes if gene.reference]
    fitting = parent.file.input.housekeeping and set(own) <= set(genes)
    if fitting and choices.transform == name and not choices.housekeeping:
        return replace(choices, housekeeping=own)
    return choices
