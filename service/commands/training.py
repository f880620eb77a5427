"""The commands that learn: train and validate."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from typer import Context, Option

from generules.rules.errors import InputError
from generules.rules.ruleset import RuleSet
from generules.service.commands import options as o
from generules.service.readers.source import Options
from generules.service.terminal import say, warn

_FOR_LEARNING = (
    "method", "folds", "repeats", "panel", "max_genes", "transform", "portable", "primary",
)  # fmt: skip
# The options that shape only the fuzzy rules, or choose between them and the trunk.
_IDLE = {
    "trunk": ["max_genes"],
    "forest": ["max_genes", "primary"],
    "damc": ["max_genes", "primary"],
}

Described = Annotated[str | None, Option(metavar="TEXT", help="Printed on every report.")]


@o.reads_tables
def train(
    expression: o.Expression,
    out: o.OutFolder,
    labels: o.Labels = None,
    label_column: o.LabelColumn = None,
    classes: o.Classes = None,
    genes: o.Genes = None,
    panel: o.Panel = None,
    max_genes: o.MaxGenes = None,
    transform: o.TransformChoice = "auto",
    portable: o.Portable = False,
    primary: o.PrimaryChoice = "fuzzy",
    name: Annotated[str | None, Option(metavar="TEXT", help="Default: the folder's name.")] = None,
    intended_use: Described = None,
    specimen: Described = None,
    platform: Described = None,
    class_name: Annotated[
        list[str] | None,
        Option(metavar="CLASS=TEXT", help="A class's full name, for reports. May be repeated."),
    ] = None,
    no_validate: Annotated[
        bool, Option("--no-validate", help="Skip validation.json. The rules are the same.")
    ] = False,
    seed: o.Seed = 0,
    jobs: o.Jobs = -1,
    scheduler: o.Scheduler = None,
    *,
    reading: Options,
) -> None:
    """Learn rules from a labelled cohort, and write rules.json, damc.json and validation.json."""
    from generules.service.training.files import CohortFiles
    from generules.service.training.runs import train_from_files

    train_from_files(
        CohortFiles(expression, labels or (), label_column, genes, panel, reading),
        out,
        classes=classes,
        max_genes=max_genes,
        transform=transform,
        portable=portable,
        primary=primary,
        name=name or out.resolve().name,
        intended_use=intended_use,
        specimen=specimen,
        platform=platform,
        class_name=class_name,
        no_validate=no_validate,
        seed=seed,
        jobs=jobs,
        scheduler=scheduler,
    )


@o.reads_tables
def validate(
    context: Context,
    expression: o.Expression,
    labels: o.Labels = None,
    method: Annotated[
        Literal["rules", "forest", "trunk", "damc"], Option(help="The classifier to validate.")
    ] = "rules",
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="Score this frozen model instead of training."),
    ] = None,
    folds: Annotated[int, Option(min=2, metavar="N", help="Stratified folds.")] = 5,
    repeats: Annotated[int, Option(min=1, max=100, metavar="N", help="Repeats of the folds.")] = 2,
    leave_one_out: Annotated[
        bool, Option("--leave-one-out", help="Hold out each sample, or patient, in turn.")
    ] = False,
    split: Annotated[
        bool,
        Option(
            "--split", help="Train where the labels' 'split' column says 'train'; test the rest."
        ),
    ] = False,
    as_json: o.AsJson = False,
    label_column: o.LabelColumn = None,
    classes: o.Classes = None,
    genes: o.Genes = None,
    panel: o.Panel = None,
    max_genes: o.MaxGenes = None,
    transform: o.TransformChoice = "auto",
    portable: o.Portable = False,
    primary: o.PrimaryChoice = "fuzzy",
    seed: o.Seed = 0,
    jobs: o.Jobs = -1,
    scheduler: o.Scheduler = None,
    *,
    reading: Options,
) -> None:
    """Measure accuracy on samples that the model has not seen."""
    from generules.learn.data.assembly import Choices, assemble
    from generules.learn.data.cohort import Recipe
    from generules.learn.validation import folds as designs
    from generules.learn.validation.cross_validation import cross_validate
    from generules.learn.validation.methods import method_on_fold
    from generules.service.summaries import validation_in_words
    from generules.service.training.files import CohortFiles
    from generules.service.training.runs import Terminal
    from generules.service.training.scoring import score_model

    if leave_one_out + split + (model is not None) > 1:
        raise InputError("Give only one of --leave-one-out, --split and --model.")
    files = CohortFiles(expression, labels or (), label_column, genes, panel, reading)
    if model:
        if flags := _given(context, _FOR_LEARNING):
            raise InputError(f"--model scores the rules as they were saved, so leave out {flags}.")
        rules = RuleSet.load(model)
        figures = score_model(rules, files.read_for(rules), classes or ())
    else:
        if method != "rules" and (flags := _given(context, _IDLE[method])):
            warn([f"--method {method} does not use {flags}."])
        tables, annotation, listed = files.read(transform, portable)
        choices = Choices(classes or (), annotation, listed, transform, portable)
        cohort = assemble(list(tables), choices, Terminal())
        if split or leave_one_out:
            design = designs.given_split(cohort) if split else designs.leave_one_out(cohort)
        else:
            design = designs.repeated_folds(cohort, folds, repeats, seed)
        on_fold = method_on_fold(method, Recipe(max_genes, primary, seed))
        figures = cross_validate(cohort, design, method, on_fold, jobs or -1, scheduler, Terminal())
    if as_json:
        print(figures.model_dump_json(indent=2))
    else:
        say(validation_in_words(figures))


def _given(context: Context, names: Sequence[str]) -> str:
    """List, as flags, those of the options that do not have their default."""
    changed = {p.name for p in context.command.params if context.params[str(p.name)] != p.default}
    return ", ".join(f"--{name.replace('_', '-')}" for name in names if name in changed)
