"""Training a model on the files of a cohort, or scoring a frozen one on them."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from generules.learn.cohort.labels import Labelled, chosen_classes, class_key, unlabelled
from generules.learn.cohort.patients import by_barcode, number_patients, replicates, sharing
from generules.learn.listener import Advance, Listener
from generules.learn.parameters import Parameters
from generules.learn.run import TrainingRun
from generules.learn.training import fit_model
from generules.learn.validation.cross_validation import HeldOut
from generules.learn.validation.metrics import Predictions, summarise
from generules.learn.validation.seen import seen_by
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.codes import REJECTED
from generules.rules.evaluation.engine import PURE
from generules.rules.evaluation.transforms import TRANSFORMS
from generules.rules.format.documents import as_document, readable_json
from generules.rules.format.validation import FROZEN
from generules.rules.format.writing import check_writable, write_files
from generules.rules.model import SIGNATURE, Model, check_replaceable, evidence_file
from generules.rules.ruleset import RuleSet, rule_file
from generules.rules.text.warnings import of_batch
from generules.rules.text.wording import counted, lost_genes, origin_and_operating_point
from generules.service.readers.labels import read_labelled
from generules.service.readers.records import read_annotation, read_panel
from generules.service.readers.source import Options, Source
from generules.service.reports.study import Study
from generules.service.summaries import rules_in_words, validation_in_words
from generules.service.terminal import progress, say, tell, tell_read, warn

MAX_NAME = 100  # characters; a longer one would crowd a report's first page


class Terminal(Listener):
    def warn(self, message: str) -> None:
        warn([message])

    def tell(self, message: str) -> None:
        tell(message)

    def step(self, description: str, total: int | None = None) -> AbstractContextManager[Advance]:
        return progress(description, total)


class CohortFiles:
    def __init__(
        self,
        expression: Sequence[Path],
        labels: Sequence[Path] | None,
        flags: Mapping[str, Any],
        reading: Options | None = None,
    ) -> None:
        """`flags` has training's parameters, with the names of the files that some are in."""
        self.sources = [Source.at(path, reading) for path in expression]
        self.labels, self.reading = list(map(Source.at, labels or ())), reading or Options()
        self._genes, panel = flags.get("genes"), flags.get("panel")
        read = {"genes": None, "panel": panel and read_panel(Source.at(panel))}
        self.parameters = Parameters.checked(**{**flags, **read})

    def run(self, tables: Sequence[Labelled] = ()) -> TrainingRun:
        tables = tables or self.labelled()
        return TrainingRun.of(tables, self.annotated(tables), Terminal())

    def annotated(self, tables: Sequence[Labelled]) -> Parameters:
        """The table of genes is read last, since the cohort's genes help to find its header."""
        genes = self._genes and read_annotation(Source.at(self._genes), tables[0].profiles.genes)
        return self.parameters.updated(genes=genes)

    @property
    def prefer_counts(self) -> bool:
        kind = TRANSFORMS.get(self.parameters.transform)
        return not self.parameters.portable and (
            not kind or kind.needs_library_size or kind.needs_housekeepers
        )

    def labelled(self, rules: RuleSet | None = None) -> list[Labelled]:
        """Read the tables to learn from, or to score some `rules` on."""
        counts = rules.engine.transform.needs_library_size if rules else self.prefer_counts
        with progress("Reading the cohort"):
            tables, warnings = read_labelled(
                self.sources, self.labels, self.parameters.label_column, counts, rules
            )
        tell_of(tables, warnings)
        return tables


def tell_of(tables: Sequence[Labelled], warnings: Sequence[str]) -> None:
    """Say what was read, with every warning."""
    profiles = [table.profiles for table in tables]
    tell_read([table.origin for table in profiles])
    rows = ((table, row) for table in profiles for row in enumerate(table.samples))
    warn([*of_batch((name, table.warnings.get(s, ())) for table, (s, name) in rows), *warnings])


def train_from_files(files: CohortFiles, out: Path, replace: bool = False) -> None:
    check_replaceable(out, replace)
    save_and_show(fit_model(files.run()), out, replace)


def save_and_show(model: Model, out: Path, replace: bool) -> None:
    model.save(out, replace)
    rules, metrics = model.rules, model.validation
    say(rules_in_words(rules))
    if metrics:
        say("\n" + validation_in_words(metrics))
    for line in [
        *origin_and_operating_point(rules.file),
        *lost_genes(rules.file),
        *(w.message for w in model.warnings),
    ]:
        say("\n" + line)
    tell(f"Wrote the model {model.name!r} to {out}. Fingerprint: {rules.fingerprint}")


def score_from_files(
    model_path: Path, files: CohortFiles, save_as: str | None, replace: bool
) -> Study:
    """Score a model, and keep the metrics in its folder if they are given a name."""
    in_folder, folder = rule_file(model_path).name == "rules.json", rule_file(model_path).parent
    model, classes = Model.load(folder if in_folder else model_path), files.parameters.classes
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
    metrics = study.held_out.metrics.model_copy(update={"cohort": name})
    write_files({out: readable_json(as_document(metrics))})
    tell(f"Saved the figures as {out}. Reports and the review of {folder} now show them.")
    if (folder / SIGNATURE).exists():
        warn(["The model's signature does not cover these figures. Sign it again."])
    return dataclasses.replace(study, held_out=dataclasses.replace(study.held_out, metrics=metrics))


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
    scored, evaluation = truth >= 0, assessment.rules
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
    seen, n_seen = seen_by(model, [t.profiles for t in tables], evaluation), None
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
    rejected = scored & (evaluation.status == REJECTED)
    for code, count in Counter(evaluation.codes[rejected].tolist()).most_common():
        reason = rules.reasons(evaluation, int(np.argmax(evaluation.codes == code)))[0]
        warnings.append(
            f"{count} {'sample is' if count == 1 else 'samples are'} rejected as {reason.code}. "
            f"{reason.message}"
        )
    warn([*(w.message for w in model.warnings), *warnings, *chain.from_iterable(evaluation.notes)])
    predictions = Predictions.of(evaluation, truth).take(scored)
    metrics = summarise(predictions, rules.classes, 1, "rules", FROZEN, rules.file.about.prevalence)
    metrics = metrics.model_copy(update={"fingerprint": rules.fingerprint, "seen": n_seen})
    places, values = np.flatnonzero(scored), evaluation.values.T[scored]
    all_labels = [label for table in tables for label in table.labels]
    patients = sharing(
        label.patient.casefold() or None for label in compress(all_labels, scored) if label
    )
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
        HeldOut(metrics, np.arange(len(places)), predictions),
        unused=dict.fromkeys(known, "having been used to train or bridge the model"),
        replicates=copies,
    )
