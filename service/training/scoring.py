"""Scoring a frozen model on a labelled cohort."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from generules.learn.data.classes import chosen_classes, class_key
from generules.learn.data.labels import Labelled, unlabelled
from generules.learn.validation.metrics import Predictions, summarise
from generules.rules.describing.wording import counted
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.codes import REJECTED
from generules.rules.format.validation import FROZEN, Validation
from generules.rules.model import Model
from generules.rules.ruleset import RuleSet
from generules.service.terminal import warn


def score_model(rules: RuleSet, tables: Sequence[Labelled], classes: Sequence[str]) -> Validation:
    assessment, warnings = Model(rules).assess([t.profiles for t in tables]), unlabelled(tables)
    labels = [label.name if label else "" for table in tables for label in table.labels]
    wanted = set(map(class_key, chosen_classes(rules.classes, classes)))
    number = {
        class_key(name): c for c, name in enumerate(rules.classes) if class_key(name) in wanted
    }
    truth = np.array([number.get(class_key(label), -1) for label in labels])
    foreign = [label for label, c in zip(labels, truth, strict=True) if label and c < 0]
    scored, found = truth >= 0, assessment.rules
    if not scored.any():
        raise InputError(
            f"No label is one of the model's classes, {listing(rules.classes)}. "
            f"Found {listing(dict.fromkeys(foreign)) or 'none'}."
        )
    if foreign:
        warnings.append(
            f"Left out as of another class: {counted(len(foreign), 'sample')}, labelled "
            f"{listing(dict.fromkeys(foreign))}."
        )
    rejected = scored & (found.status == REJECTED)
    for code, count in Counter(found.codes[rejected].tolist()).most_common():
        reason = rules.reasons(found, int(np.argmax(found.codes == code)))[0]
        warnings.append(
            f"{count} {'sample is' if count == 1 else 'samples are'} rejected as {reason.code}. "
            f"{reason.message}"
        )
    warn([*Model(rules).warnings, *warnings, *(note for own in found.notes for note in own)])
    predictions = Predictions.of(found, truth).take(scored)
    figures = summarise(predictions, rules.classes, 1, "rules", FROZEN)
    return figures.model_copy(update={"fingerprint": rules.fingerprint})
