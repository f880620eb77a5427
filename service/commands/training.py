"""The commands that learn from a cohort: train, validate, panel and bridge."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Context, Option

from generules.rules.errors import InputError
from generules.rules.format.writing import check_writable
from generules.rules.text.warnings import FAILS_ACROSS_STUDIES
from generules.service.commands import options as o
from generules.service.readers.source import Options
from generules.service.terminal import say

Flags = dict[str, Any]  # training's parameters

_DESCRIBING = "name", "intended_use", "specimen", "platform", "class_name"
_OF_SCORING = "label_column", "classes", "jobs"
_OF_FUZZY_RULES = "max_genes", "include"
_OF_RULES = "primary", "sensitivity", "prevalence", "rules", "decline", "min_tumour_content"
_NOT_USED_BY = {
    "rules": ("procedure",),
    "trunk": _OF_FUZZY_RULES,
    "original trunk": (*_OF_FUZZY_RULES, *_OF_RULES),
    "forest": ("procedure", *_OF_FUZZY_RULES, *_OF_RULES),
    "frf-fs": ("procedure", "include", *_OF_RULES),
    "damc": ("procedure", *_OF_FUZZY_RULES, *_OF_RULES),
}


@o.with_flags
def train(
    expression: o.Expression,
    out: o.OutFolder,
    labels: o.Labels = None,
    replace: o.Replace = False,
    *,
    parameters: Flags,
    reading: Options,
) -> None:
    """Learn rules from a labelled cohort, and write rules.json, damc.json and validation.json."""
    from generules.service.commands.cohort_files import CohortFiles, train_from_files

    files = CohortFiles(expression, labels, _named(parameters, out), reading)
    train_from_files(files, out, replace)


def _named(parameters: Flags, out: Path) -> Flags:
    return parameters | {"name": parameters["name"] or out.resolve().name}


@partial(o.with_flags, unused=["no_validate"], because="This command always validates")
def validate(
    context: Context,
    expression: o.Expression,
    labels: o.Labels = None,
    method: Annotated[
        Literal["rules", "forest", "frf-fs", "trunk", "damc"],
        Option(help="The classifier to validate."),
    ] = "rules",
    procedure: Annotated[
        Literal["robust", "original"],
        Option(help="With --method trunk: 'original' is the authors', on untransformed values."),
    ] = "robust",
    model: Annotated[
        Path | None,
        Option("--model", metavar="MODEL", help="Score this frozen model instead of training."),
    ] = None,
    save_as: Annotated[
        str | None,
        Option(metavar="NAME", help="With --model: keep the metrics with it, under this name."),
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="With --save-as: replace metrics of that name.")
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
        Option(metavar="DIR", help="Also write a dossier here: a page, samples.tsv and the rules."),
    ] = None,
    as_json: o.AsJson = False,
    *,
    parameters: Flags,
    reading: Options,
) -> None:
    """Measure accuracy on samples that the model has not seen."""
    from generules.learn.dossier import Dossier
    from generules.learn.training import validated
    from generules.learn.validation import cross_validation as cv
    from generules.service.commands.cohort_files import CohortFiles, score_from_files
    from generules.service.summaries import validation_in_words

    if leave_one_out + split + (model is not None) > 1:
        raise InputError("Give only one of --leave-one-out, --split and --model.")
    if leave_one_out or split or model:
        o.refuse_flags(
            context, ["folds", "repeats"], "--leave-one-out, --split and --model draw no folds"
        )
    if out:
        o.refuse_flags(context, ["method"], "A dossier compares the methods")
        check_writable(out, folder=True)
        inputs = [*expression, *(labels or ()), parameters["genes"], parameters["panel"]]
        check_writable(out / "samples.tsv", folder=False, inputs=filter(None, inputs))
    else:
        o.refuse_flags(context, _DESCRIBING, "Without --out, this command writes no model")
    if model:
        unused = "method", "procedure", *(name for name in parameters if name not in _OF_SCORING)
        o.refuse_flags(context, unused, "--model scores the rules as they were saved")
        files = CohortFiles(expression, labels, parameters, reading)
        dossier = score_from_files(model, files, save_as, replace)
        metrics = dossier.held_out.metrics
    else:
        o.refuse_flags(context, ["save_as", "replace"], "Metrics are saved only with a --model")
        original = (method, procedure) == ("trunk", "original")
        chosen = "original trunk" if original else method
        flag = "--procedure original" if original else f"--method {method}"
        o.refuse_flags(context, _NOT_USED_BY[chosen], f"{flag} has no use for some options")
        parameters |= {"primary": "trunk"} if chosen == "trunk" else {}
        if original and parameters["transform"] == "auto" and not parameters["portable"]:
            parameters |= {"transform": "none"}
        files = CohortFiles(expression, labels, parameters, reading)
        run = files.run(tables := files.labelled())
        if split:
            scheme = cv.given_split(run.cohort)
        elif leave_one_out:
            scheme = cv.leave_one_out(run.cohort)
        else:
            scheme = cv.repeated_folds(run.cohort, folds, repeats, run.parameters.seed)
        # As in training, rules make no calls unless their folds find a signal.
        as_trained = chosen in ("rules", "trunk") and not split
        if out:
            dossier = Dossier.cross_validated(run, scheme, tables)
            metrics = dossier.held_out.metrics
        else:
            metrics = validated(run, scheme, chosen).metrics
        if as_trained and run.parameters.portable and metrics.fails_across_studies:
            run.listener.warn(FAILS_ACROSS_STUDIES.message)
    if out:
        from generules.service.reports.dossier import write_dossier

        write_dossier(dossier, out)
    if as_json:
        print(metrics.model_dump_json(indent=2))
    else:
        say(validation_in_words(metrics))


@partial(
    o.with_flags,
    unused=("rules", "no_validate"),
    because="Each size's genes are chosen and validated",
)
def panel(
    context: Context,
    expression: o.Expression,
    sizes: Annotated[
        str, Option(metavar="12,16,32", help="The numbers of genes to measure, all told.")
    ],
    out: o.OutFolder,
    labels: o.Labels = None,
    replace: o.Replace = False,
    *,
    parameters: Flags,
    reading: Options,
) -> None:
    """Show how many genes an assay needs, with a model and a list to order for each size."""
    from generules.service.commands.assays import panels_from_files
    from generules.service.commands.cohort_files import CohortFiles

    files = CohortFiles(expression, labels, _named(parameters, out), reading)
    panels_from_files(files, sizes, out, replace)


@partial(
    o.with_flags,
    unused=(*_OF_FUZZY_RULES, "portable", "primary", "rules", "classes", "scheduler"),
    because="A bridge keeps the model's classes, genes and logic, and needs no cluster",
)
def bridge(
    context: Context,
    model_path: o.ModelPath,
    expression: o.Expression,
    out: o.OutFolder,
    labels: o.Labels = None,
    replace: o.Replace = False,
    originals: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="The same samples, by name, as the model's platform measured them."
        ),
    ] = None,
    *,
    parameters: Flags,
    reading: Options,
) -> None:
    """Move a model to another laboratory or platform, from a few samples measured there."""
    from generules.service.commands.assays import bridge_from_files
    from generules.service.commands.cohort_files import CohortFiles

    if originals and labels:
        raise InputError("Give only one of --labels and --originals.")
    files = CohortFiles(expression, labels, _named(parameters, out), reading)
    bridge_from_files(model_path, files, originals or [], out, replace)
