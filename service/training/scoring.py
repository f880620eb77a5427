"""Scoring a frozen model on a labelled cohort."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from itertools import chain, compress
from pathlib import Path

import numpy as np

from generules.learn.data.classes import chosen_classes, class_key
from generules.learn.data.labels import Labelled, unlabelled
from generules.learn.data.patients import by_barcode, number_patients, replicates, sharing
from generules.learn.validation.cross_validation import HeldOut
from generules.learn.validation.metrics import Predictions, summarise
from generules.learn.validation.seen import seen_by
from generules.rules.describing.wording import counted
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.codes import REJECTED
from generules.rules.evaluation.engine import PURE
from generules.rules.format.documents import as_document, readable_json
from generules.rules.format.validation import FROZEN
from generules.rules.format.writing import check_writable, write_files
from generules.rules.model import Model, evidence_file
from generules.rules.ruleset import rule_file
from generules.service.signatures import signature_file
from generules.service.terminal import tell, warn
from generules.service.training.files import CohortFiles
from generules.service.training.study import Study

MAX_NAME = 100  # characters; a longer one would crowd a report's first page


def score_from_files(
    model_path: Path, files: CohortFiles, save_as: str | None, replace: bool
) -> Study:
    """Score a model, and keep the figures in its folder if they are given a name."""
    in_folder, folder = rule_file(model_path).name == "rules.json", rule_file(model_path).parent
    model, classes = Model.load(folder if in_folder else model_path), files.learning.classes or ()
    if save_as is None:
        return score_model(model, files.labelled(model.rules), classes)
    name = save_as.strip()
    if not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise InputError(f"--save-as: a name needs 1 to {MAX_NAME} printable characters.")
    if not in_folder:
        raise InputError(
            "--save-as keeps the figures in a model's folder, so give that as --model."
        )
    check_writable(out := folder / evidence_file(name), folder=False)
    if out.exists() and not replace:
        raise InputError(
            f"--save-as: the model has figures named {quoted(name)} already. Choose another name, "
            "or give --replace."
        )
    study = score_model(model, files.labelled(model.rules), classes)
    figures = study.held_out.figures.model_copy(update={"cohort": name})
    write_files({out: readable_json(as_document(figures))})
    tell(f"Saved the figures as {out}. Reports and the review of {folder} now show them.")
    if signature_file(folder).exists():
        warn(["The model's signature does not cover these figures. Sign it again."])
    return dataclasses.replace(study, held_out=dataclasses.replace(study.held_out, figures=figures))


def score_model(model: Model, tables: Sequence[Labelled], classes: Sequence[str]) -> Study:
    rules, warnings = model.rules, unlabelled(tables)
    assessment = model.assess([t.profiles for t in tables], PURE)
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
    seen, n_seen = seen_by(model, [t.profiles for t in tables], found), None
    if seen is None:
        warnings.append(
            "Samples that the model was trained or bridged on cannot be told without its folder's "
            "damc.json or bridging.json. Leave them out yourself."
        )
    else:
        n_seen, names = int(np.sum(seen & scored)), compress(assessment.samples, seen & scored)
        if not (scored := scored & ~seen).any():
            raise InputError(
                f"The model was trained or bridged on all {n_seen} of these samples, so they "
                "cannot test it. Give other samples."
            )
        warnings += [
            f"Left out, because the model was trained or bridged on them: "
            f"{counted(n_seen, 'sample')}, {listing(names, 10)}."
        ] * bool(n_seen)
    rejected = scored & (found.status == REJECTED)
    for code, count in Counter(found.codes[rejected].tolist()).most_common():
        reason = rules.reasons(found, int(np.argmax(found.codes == code)))[0]
        warnings.append(
            f"{count} {'sample is' if count == 1 else 'samples are'} rejected as {reason.code}. "
            f"{reason.message}"
        )
    warn([*(w.message for w in model.warnings), *warnings, *chain.from_iterable(found.notes)])
    predictions = Predictions.of(found, truth).take(scored)
    figures = summarise(predictions, rules.classes, 1, "rules", FROZEN, rules.file.about.prevalence)
    figures = figures.model_copy(update={"fingerprint": rules.fingerprint, "seen": n_seen})
    places, values = np.flatnonzero(scored), found.values.T[scored]
    given = [label for table in tables for label in table.labels]
    patients = sharing(own.patient.casefold() or None for own in compress(given, scored) if own)
    copies = replicates(values, truth[scored])
    barcodes = by_barcode(list(compress(assessment.samples, scored)))
    known = [] if seen is None else np.flatnonzero(seen).tolist()
    return Study(
        model,
        tables,
        places,
        truth[scored],
        number_patients(len(places), [*patients, *barcodes, *copies]),
        values,
        values,
        HeldOut(figures, np.arange(len(places)), predictions),
        unused=dict.fromkeys(known, "having been used to train or bridge the model"),
        replicates=copies,
    )
