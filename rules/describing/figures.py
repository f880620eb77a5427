"""Validation figures as tables of text, so that the terminal and the pages say the same."""

from collections.abc import Callable

from generules.rules.describing import wording
from generules.rules.format.validation import Estimate, Proportion, Validation

Row = tuple[str, ...]
Share = Callable[[Estimate | None], str]


def design(figures: Validation) -> str:
    if figures.frozen:
        scored = f"The finished model was scored on {figures.samples} samples, with no learning."
        if figures.seen is None:
            return f"{scored} That is a fair test only if none of them was used in training."
        return f"{scored} Left out, because it was trained or bridged on them: {figures.seen}."
    repeated = {
        None: "Every learned step was repeated without the held-out samples.",
        "author": "Only the calibration and the checks were repeated without the held-out samples: "
        "the rules were given, and not chosen inside the folds.",
        "parent": "Each was classified by a bridge that was built without it.",
    }
    truth = (
        " Their true classes are not known, so 'right' means that the parent had the same leading "
        "class on its own platform."
    )
    return (
        f"By {figures.design}, on {figures.samples} samples. {repeated[figures.rules_from]}"
        + truth * bool(figures.truth)
    )


def source(figures: Validation) -> str:
    """Begins a sentence that quotes the figures."""
    if figures.frozen:
        return (
            f"On the cohort “{figures.cohort}”"
            if figures.cohort
            else "On a cohort scored after training"
        )
    return "On held-out bridging samples" if figures.rules_from == "parent" else "In validation"


def headline(figures: Validation) -> str:
    called, right = f"{figures.called.count} of {figures.samples}", figures.right_when_called
    verb = "agreed with its parent" if figures.truth else "was right"
    return f"{source(figures)} it called {called} samples" + (
        f", and {verb} in {wording.proportion(right)}." if right else "."
    )


def balanced(figures: Validation) -> str:
    return "n/a" if figures.balanced_accuracy is None else f"{figures.balanced_accuracy:.1%}"


def overall(figures: Validation, share: Share = wording.share) -> list[Row]:
    narrowed, error = figures.candidates_right, figures.calibration_error
    return [
        ("Accuracy", share(figures.right)),
        (
            "Balanced accuracy",
            balanced(figures) + f" ({wording.interval(both)})"
            if (both := figures.balanced)
            else "n/a",
        ),
        ("AUC", "n/a" if figures.auc is None else f"{figures.auc:.3f}"),
        ("Calibration error", "n/a" if error is None else f"{error:.3f}"),
        ("Called", share(figures.called)),
        ("Right when called", share(figures.right_when_called)),
        *[("Narrowed rightly", share(narrowed))] * bool(narrowed),
        ("Rejected", str(figures.rejected)),
    ]


def by_class(figures: Validation, share: Share = wording.share) -> list[Row]:
    """With a header. The counts behind these shares stand once, in the confusion table."""
    weighted = any(own.in_population for own in figures.classes.values())
    where, missed = (
        " at its prevalence" * weighted,
        any(own.missed for own in figures.classes.values()),
    )
    header = "Class", "Sensitivity", "Specificity", f"PPV{where}", f"NPV{where}"
    return [header + ("Called as another",) * missed] + [
        (
            name,
            share(own.sensitivity),
            share(own.specificity),
            share((own.in_population or own).positive_predictive_value),
            share((own.in_population or own).negative_predictive_value),
            *[(_misses if share is wording.share else share)(own.missed)] * missed,
        )
        for name, own in figures.classes.items()
    ]


def _misses(missed: Proportion | None) -> str:
    return (
        f"{wording.tally(missed) or f'{missed.value:.1%}'} (up to {missed.high:.0%})"
        if missed
        else "n/a"
    )


def confusion(figures: Validation) -> list[Row]:
    """With a header. A list of the errors stays readable with thirty classes, unlike a matrix."""
    rows: list[Row] = [("True class", "Samples", "Led by it", "Led by another")]
    for name, led in figures.confusion.items():
        others = sorted((c for c in led if c != name and led[c]), key=lambda c: -led[c])
        errors = ", ".join(f"{c} {led[c]:g}" for c in others) or "none"
        if (rejected := round(figures.classes[name].samples - sum(led.values()), 1)) > 0:
            errors += f"; {rejected:g} rejected"
        rows.append((name, str(figures.classes[name].samples), f"{led[name]:g}", errors))
    return rows
