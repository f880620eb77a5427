"""Validation metrics as tables of text, so that the terminal and the pages say the same."""

from collections.abc import Callable

from generules.rules.format.schema import RuleFile
from generules.rules.format.validation import BY_STUDY, Estimate, Proportion, Validation
from generules.rules.text import wording

Row = tuple[str, ...]
Share = Callable[[Estimate | None], str]

UNTRIED = (
    "This portable model was never tried in another laboratory, so it has no track record there."
)


def fitting_its_use(metrics: Validation | None, file: RuleFile) -> Validation | None:
    """Choose the metrics from other studies for a portable model, and else its own platform's."""
    if metrics and file.input.transform == "rank":
        return metrics.leave_one_study_out
    return metrics and (metrics.first_study or metrics)


def samples(metrics: Validation) -> str:
    several = metrics.patients and metrics.patients < metrics.samples
    return f"{metrics.samples} samples" + (f" of {metrics.patients} patients" if several else "")


def possibly_seen(metrics: Validation) -> str:
    """Warn that a model may have seen the test's patients. Before version 4 it could not tell."""
    unsure = metrics.samples if metrics.unverified is None else metrics.unverified
    if not (metrics.frozen and unsure):
        return ""
    return (
        f"For {unsure} of the {metrics.samples} samples, it is not known whether the model was "
        "trained or bridged on their patients. The test is fair only if it was not."
    )


def no_signal(metrics: Validation) -> str:
    if metrics.batch_effect:
        return "Within batches, that is not clearly better than chance: it may be a batch effect."
    return "That is not clearly better than chance."


def scheme(metrics: Validation) -> str:
    if metrics.frozen:
        scored = f"The finished model was scored on {samples(metrics)}, with no learning."
        if metrics.seen is not None:
            scored += f" Left out, because it was trained or bridged on them: {metrics.seen}."
        return f"{scored} {possibly_seen(metrics)}".strip()
    repeated = {
        None: "Every learned step was repeated without the held-out samples.",
        "author": "Only the calibration and the checks were repeated without the held-out samples: "
        "the rules were given, and not chosen inside the folds.",
        "parent": "Each was classified by a bridge that was built without it.",
    }
    text = f"By {metrics.design}, on {samples(metrics)}. {repeated[metrics.rules_from]}"
    if metrics.truth:
        text += (
            " Their true classes are not known, so 'right' means that the parent had the same "
            "leading class on its own platform."
        )
    return text


def source(metrics: Validation) -> str:
    """Begin a sentence that quotes the metrics."""
    if metrics.cohort:
        return f"On the cohort “{metrics.cohort}”"
    if metrics.frozen:
        return "On a cohort scored after training"
    if metrics.design.startswith(BY_STUDY):
        return "In studies that were left out of training in turn"
    if metrics.study:
        return "In validation on its own platform"
    return "On held-out bridging samples" if metrics.rules_from == "parent" else "In validation"


def headline(metrics: Validation) -> str:
    called, right = f"{metrics.called.count} of {metrics.samples}", metrics.right_when_called
    verb = "agreed with its parent" if metrics.truth else "was right"
    return f"{source(metrics)} it called {called} samples" + (
        f", and {verb} in {wording.proportion(right)}." if right else "."
    )


def balanced_share(estimate: Estimate | None) -> str:
    return f"{estimate.value:.1%} ({wording.interval(estimate)})" if estimate else "n/a"


def decimal(estimate: Estimate | None) -> str:
    if not estimate:
        return "n/a"
    return f"{estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})"


def overall(metrics: Validation, share: Share = wording.share) -> list[Row]:
    rows: list[Row] = [
        ("Accuracy", share(metrics.right)),
        ("Balanced accuracy", balanced_share(metrics.balanced)),
        ("AUC", decimal(metrics.auc_estimate)),
        ("Calibration error", decimal(metrics.calibration_estimate)),
        ("Called", share(metrics.called)),
        ("Right when called", share(metrics.right_when_called)),
    ]
    if metrics.candidates_right:
        rows.append(("Narrowed rightly", share(metrics.candidates_right)))
    return [*rows, ("Rejected", str(metrics.rejected))]


def by_class(metrics: Validation, share: Share = wording.share) -> list[Row]:
    """Give a header and a row for each class. The confusion table has the counts behind them."""
    weighted = any(of_class.in_population for of_class in metrics.classes.values())
    where = " at its prevalence" if weighted else ""
    rows: list[Row] = [
        ("Class", "Sensitivity", "Specificity", f"PPV{where}", f"NPV{where}", "Called as another")
    ]
    for name, of_class in metrics.classes.items():
        tested = of_class.in_population or of_class
        predictive = tested.positive_predictive_value, tested.negative_predictive_value
        shares = map(share, (of_class.sensitivity, of_class.specificity, *predictive))
        missed = _misses(of_class.missed) if share is wording.share else share(of_class.missed)
        rows.append((name, *shares, missed))
    if any(of_class.missed for of_class in metrics.classes.values()):
        return rows
    return [row[:-1] for row in rows]


BY_STUDY_MEANS = (
    "Each study was left out of training in turn. Unless the model is portable, it was then "
    "bridged on a few of that study’s samples, if there were enough, and tested on the rest. A "
    "bridge that is refused counts as rejecting them all."
)


def by_study(metrics: Validation, share: Share = wording.share) -> list[Row]:
    """Give a header, each study's row, and one for all. Before version 4, only that was saved."""
    counted = "Study", "Bridged on", "Tested", "Rejected"
    rows: list[Row] = [(*counted, "Balanced accuracy", "Called", "Right when called")]
    for each in filter(None, [*(metrics.studies or ()), metrics.leave_one_study_out]):
        bridged = str(each.bridging_samples or "none") if each.study else ""
        counts = bridged, str(each.samples), str(each.rejected)
        balanced = "n/a" if each.balanced_accuracy is None else f"{each.balanced_accuracy:.1%}"
        shares = balanced, share(each.called), share(each.right_when_called)
        rows.append((each.study or "All together", *counts, *shares))
    return rows


def _misses(missed: Proportion | None) -> str:
    if not missed:
        return "n/a"
    return f"{wording.none_or_all(missed) or f'{missed.value:.1%}'} (up to {missed.high:.0%})"


def confusion(metrics: Validation) -> list[Row]:
    """Give a header and list each class's errors, since a matrix of thirty would be unreadable."""
    rows: list[Row] = [("True class", "Samples", "Led by it", "Led by another")]
    for name, led in metrics.confusion.items():
        others = sorted((c for c in led if c != name and led[c]), key=lambda c: -led[c])
        errors = ", ".join(f"{c} {led[c]:g}" for c in others) or "none"
        if (rejected := round(metrics.classes[name].samples - sum(led.values()), 1)) > 0:
            errors += f"; {rejected:g} rejected"
        rows.append((name, str(metrics.classes[name].samples), f"{led[name]:g}", errors))
    return rows
