"""The commands that learn from a cohort: train, validate, panel and bridge."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

from typer import Context, Option

from generules.rules.errors import InputError
from generules.rules.format.writing import check_writable
from generules.service.commands import options as o
from generules.service.readers.source import Options
from generules.service.terminal import say, warn

_FOR_LEARNING = (
    "method", "folds", "repeats", "panel", "max_genes", "transform", "portable", "primary",
    "housekeeping", "sensitivity", "prevalence", "rules", "accept_confounding", "include",
    "exclude", "decline", "min_tumour_content",
)  # fmt: skip
# The options that shape only the fuzzy rules, or choose between them and the trunk.
_IDLE = {
    "trunk": ["max_genes", "include"],
    "forest": ["max_genes", "include", "primary"],
    "damc": ["max_genes", "include", "primary"],
}


@o.with_flags
def train(
    expression: o.Expression, *, saving: o.Saving, learning: o.Learning, reading: Options
) -> None:
    """Learn rules from a labelled cohort, and write rules.json, damc.json and validation.json."""
    from generules.service.training.files import CohortFiles
    from generules.service.training.runs import train_from_files

    train_from_files(CohortFiles(expression, learning, reading), saving)


@o.with_flags
def validate(
    context: Context,
    expression: o.Expression,
    method: Annotated[
        Literal["rules", "forest", "trunk", "damc"], Option(help="The classifier to validate.")
    ] = "rules",
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="Score this frozen model instead of training."),
    ] = None,
    save_as: Annotated[
        str | None,
        Option(metavar="NAME", help="With --model: keep the figures with it, under this name."),
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="With --save-as: replace figures of that name.")
    ] = False,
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
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Also write a dossier here: validation.html and samples.tsv."),
    ] = None,
    as_json: o.AsJson = False,
    *,
    learning: o.Learning,
    reading: Options,
) -> None:
    """Measure accuracy on samples that the model has not seen."""
    from generules.learn.validation import folds as designs
    from generules.learn.validation.cross_validation import cross_validate
    from generules.learn.validation.methods import method_on_fold
    from generules.service.summaries import validation_in_words
    from generules.service.training.files import CohortFiles
    from generules.service.training.scoring import score_from_files
    from generules.service.training.study import Study

    if leave_one_out + split + (model is not None) > 1:
        raise InputError("Give only one of --leave-one-out, --split and --model.")
    files = CohortFiles(expression, learning, reading)
    if out:
        check_writable(out, folder=True)
        inputs = [
            *expression,
            *(learning.labels or ()),
            *filter(None, [learning.genes, learning.panel]),
        ]
        check_writable(out / "samples.tsv", folder=False, inputs=inputs)
        o.refuse_flags(context, ["method"], "A dossier compares the methods")
    if model:
        o.refuse_flags(context, _FOR_LEARNING, "--model scores the rules as they were saved")
        study = score_from_files(model, files, save_as, replace)
        figures = study.held_out.figures
    else:
        o.refuse_flags(context, ["save_as", "replace"], "Figures are saved only with a --model")
        if method in ("forest", "damc"):
            o.refuse_flags(
                context,
                ["sensitivity", "prevalence", "rules", "decline", "min_tumour_content"],
                f"--method {method} has no rules",
            )
        if method == "trunk":
            files = dataclasses.replace(
                files, learning=dataclasses.replace(learning, primary="trunk")
            )
        if method != "rules" and (flags := o.given_flags(context, _IDLE[method])):
            warn([f"--method {method} does not use {flags}."])
        job = files.job(tables=(tables := files.labelled()))
        if split or leave_one_out:
            design = designs.given_split(job.cohort) if split else designs.leave_one_out(job.cohort)
        else:
            design = designs.repeated_folds(job.cohort, folds, repeats, job.seed)
        if out:
            figures = (study := Study.cross_validated(job, design, tables)).held_out.figures
        else:
            figures = cross_validate(
                job, design, method, method_on_fold(method, job.recipe)
            ).figures
    if out:
        from generules.service.reports.dossier import write_dossier

        write_dossier(study, out)
    if as_json:
        print(figures.model_dump_json(indent=2))
    else:
        say(validation_in_words(figures))


@o.with_flags
def panel(
    context: Context,
    expression: o.Expression,
    sizes: Annotated[
        str, Option(metavar="12,16,32", help="The numbers of genes to measure, all told.")
    ],
    *,
    saving: o.Saving,
    learning: o.Learning,
    reading: Options,
) -> None:
    """Show how many genes an assay needs, with a model and a list to order for each size."""
    from generules.service.training.files import CohortFiles
    from generules.service.training.panels import panels_from_files

    o.refuse_flags(context, ["rules", "no_validate"], "Each size's genes are chosen and validated")
    panels_from_files(CohortFiles(expression, learning, reading), sizes, saving)


@o.with_flags
def bridge(
    context: Context,
    model_path: o.ModelPath,
    expression: o.Expression,
    originals: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="The same samples, by name, as the model's platform measured them."
        ),
    ] = None,
    *,
    saving: o.Saving,
    learning: o.Learning,
    reading: Options,
) -> None:
    """Move a model to another laboratory or platform, from a few samples measured there."""
    from generules.service.training.bridging import bridge_from_files
    from generules.service.training.files import CohortFiles

    kept = ["max_genes", "include", "portable", "primary", "rules"]
    o.refuse_flags(context, kept, "A bridge keeps the model's genes and logic")
    if originals and learning.labels:
        raise InputError("Give only one of --labels and --originals.")
    bridge_from_files(
        model_path, CohortFiles(expression, learning, reading), originals or [], saving
    )
