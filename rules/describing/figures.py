"""Validation figures as tables of text, so that the terminal and the pages say the same."""

from generules.rules.describing import wording
from generules.rules.format.validation import Validation

Row = tuple[str, ...]


def design(figures: Validation) -> str:
    if figures.frozen:
        return (
            f"The finished model was scored on {figures.samples} samples, with no learning. That "
            "is a fair test only if none of them was used in training."
        )
    return (
        f"By {figures.design}, on {figures.samples} samples. Every learned step was repeated "
        "without the held-out samples."
    )


def overall(figures: Validation) -> list[Row]:
    narrowed = figures.candidates_right
    return [
        ("Accuracy", wording.share(figures.right)),
        ("Balanced accuracy", f"{100 * figures.balanced_accuracy:.1f}%"),
        ("AUC", "n/a" if figures.auc is None else f"{figures.auc:.3f}"),
        ("Calibration error", f"{figures.calibration_error:.3f}"),
        ("Called", wording.share(figures.called)),
        ("Right when called", wording.share(figures.right_when_called)),
        *[("Narrowed rightly", wording.share(narrowed))] * bool(narrowed),
        ("Rejected", str(figures.rejected)),
    ]


def by_class(figures: Validation) -> list[Row]:
    """With a header. The counts behind these shares stand once, in the confusion table."""
    header: Row = ("Class", "Sensitivity", "Specificity", "PPV", "NPV")
    return [header] + [
        (
            name,
            wording.share(own.sensitivity),
            wording.share(own.specificity),
            wording.share(own.positive_predictive_value),
            wording.share(own.negative_predictive_value),
        )
        for name, own in figures.classes.items()
    ]


def confusion(figures: Validation) -> list[Row]:
    """With a header. A list of the errors stays readable with thirty classes, unlike a matrix."""
    rows: list[Row] = [("True class", "Samples", "Led by it", "Led by another")]
    for name, led in figures.confusion.items():
        others = sorted((c for c in led if c != name and led[c]), key=lambda c: -led[c])
        errors = ", ".join(f"{c} {led[c]:g}" for c in others)
        rows.append((name, str(figures.classes[name].samples), f"{led[name]:g}", errors or "none"))
    return rows
