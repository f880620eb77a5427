"""Scoring a frozen model on a labelled cohort."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from generules.learn.data.classes import chosen_classes, class_key
from generules.learn.data.labels import Labelled, unlabelled
from generules.learn.validation.metrics import Predictions, summarise
from generules.rules.describing.wording import counted
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.codes import REJECTED
from generules.rules.format.documents import as_document, readable_json
from generules.rules.format.validation import FROZEN, Validation
from generules.rules.format.writing import check_writable, write_files
from generules.rules.model import Model, evidence_file
from generules.rules.ruleset import RuleSet, rule_file
from generules.service.signatures import signature_file
from generules.service.terminal import tell, warn
from generules.service.training.files import CohortFiles

MAX_NAME = 100  # characters; a longer one would crowd a report's first page


def score_from_files(model_path: Path, files: CohortFiles, save_as: str | None) -> Validation:
    """Score a model, and keep the figures in its folder if they are given a name."""
    if save_as is None:
        rules = RuleSet.load(model_path)
        return score_model(Model(rules), files.labelled(rules), files.learning.classes or ())
    name, folder = save_as.strip(), rule_file(model_path).parent
    if not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise InputError(f"--save-as: a name needs 1 to {MAX_NAME} printable characters.")
    if rule_file(model_path).name != "rules.json":
        raise InputError(
            "--save-as keeps the figures in a model's folder, so give that as --model."
        )
    model, out = Model.load(folder), folder / evidence_file(name)
    check_writable(out, folder=False)
    figures = score_model(model, files.labelled(model.rules), files.learning.classes or ())
    figures = figures.model_copy(update={"cohort": name})
    write_files({out: readable_json(as_document(figures))})
    tell(f"Saved the figures as {out}. Reports and the review of {folder} now show them.")
    if signature_file(folder).exists():
        warn(["The model's signature does not cover these figures. Sign it again."])
    return figures


def score_model(model: Model, tables: Sequence[Labelled], classes: Sequence[str]) -> Validation:
    rules, warnings = model.rules, unlabelled(tables)
    assessment = model.assess([t.profiles for t in tables])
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
    if model.damc and assessment.damc_raw is not None:
        values = rules.engine.to_unit(assessment.damc_raw, found.raw, found.library_size)
        if seen := int(model.damc.has_seen(values.T[scored]).sum()):
            raise InputError(
                f"--save-as: the model was trained on {counted(seen, 'sample')} of these, so they "
                "are no evidence from another cohort. Leave them out."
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
    figures = summarise(predictions, rules.classes, 1, "rules", FROZEN, rules.file.about.prevalence)
    return figures.model_copy(update={"fingerprint": rules.fingerprint})
