"""The warnings of a result, and of a batch. Their codes are listed in the schema."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import compress
from typing import get_args

from generules.rules.arrays import Bools
from generules.rules.errors import listing
from generules.rules.format.schema import ResultWarning, RuleFile, WarningCode

OF_MODELS = (
    "no_signal", "confounded", "written_rules", "edited_rules", "stale_validation",
    "unsigned_figures",
)  # fmt: skip
OF_MEASUREMENTS = (
    "failed_run_controls", "no_template_signal", "wrong_units", "replicate_wells", "file_reading",
    "gene_matching", "unusual_run", "subjects_table", "failed_control", "controls",
)  # fmt: skip
_ORDER = get_args(WarningCode)

NO_SIGNAL = ResultWarning(
    code="no_signal",
    message="No signal: on held-out samples the rules did no better than chance, so this model "
    "makes no calls. Check the labels, or train on more samples.",
)
NO_SIGNAL_IN_VALIDATION = ResultWarning(
    code="no_signal",
    message="No signal: in validation this model did no better than chance. Do not rely on its "
    "calls or its probabilities, and train it again.",
)
FAILS_ACROSS_STUDIES = ResultWarning(
    code="no_signal",
    message="This portable model failed on the studies that were left out of its training in turn, "
    "so it makes no calls. Train an ordinary model on them, and bridge it to each laboratory.",
)
EDITED = ResultWarning(
    code="edited_rules",
    message="The rules were edited after training, so their probabilities may be off, and the "
    "training's validation does not apply to them.",
)
STALE_VALIDATION = ResultWarning(
    code="stale_validation",
    message="No validation is shown, because its metrics are for a rule file with another "
    "fingerprint. The rules are as trained, so either their description (such as the intended use) "
    "was changed afterwards, or validation.json is another model's. Training again with the new "
    "`intended_use`, `specimen` or `platform` renews both.",
)


class RunWarning(ResultWarning):
    """A warning about a run, whose details name samples. Only the batch's list gives those."""

    in_full: str


def of_matching(messages: Iterable[str]) -> list[ResultWarning]:
    return [ResultWarning(code="gene_matching", message=text) for text in messages]


def disputed(file: RuleFile, disputing: Bools) -> ResultWarning:
    """Warn that another method backs the classes that `disputing` marks, in place of the call."""
    names = list(compress(map(file.full_name, file.classes), disputing))
    return ResultWarning(
        code="disputed_call",
        message=f"A cross-check points to {' and to '.join(names[:3])} instead, so confirm this "
        "call by another method.",
    )


def in_order(warnings: Iterable[ResultWarning]) -> list[ResultWarning]:
    """List each warning once, the gravest first."""
    return sorted(dict.fromkeys(warnings), key=lambda warning: _ORDER.index(warning.code))


def of_batch(samples: Iterable[tuple[str, Iterable[ResultWarning]]]) -> list[str]:
    """Word each warning once, after the names of its samples unless it is about all of them."""
    samples, about = list(samples), defaultdict(list)
    for name, warnings in samples:
        for warning in warnings:
            about[warning].append(name)
    lines = []
    for warning in in_order(about):
        whose = f"{listing(about[warning], 10)}: " if len(about[warning]) < len(samples) else ""
        lines.append(whose + getattr(warning, "in_full", warning.message))
    return lines
