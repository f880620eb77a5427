"""Training a model on the files of a cohort, or scoring a frozen one on them."""

import dataclasses
import shlex
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from generules.learn.cohort.labels import Labelled
from generules.learn.dossier import Dossier
from generules.learn.listener import Advance, Listener
from generules.learn.parameters import Parameters
from generules.learn.run import TrainingRun
from generules.learn.training import fit_model
from generules.rules.errors import InputError, quoted
from generules.rules.evaluation.transforms import TRANSFORMS
from generules.rules.format.documents import as_document, readable_json
from generules.rules.format.writing import check_writable, write_files
from generules.rules.model import SIGNATURE, Model, check_replaceable, evidence_file
from generules.rules.ruleset import RuleSet, rule_file
from generules.rules.text.warnings import of_batch
from generules.service.readers.labels import read_labelled
from generules.service.readers.records import as_columns, read_panel, text_rows
from generules.service.readers.source import Hints, Options, Source
from generules.service.summaries import model_in_words
from generules.service.terminal import progress, say, tell, tell_read, warn

MAX_NAME = 100  # A longer name for saved metrics would crowd a report's first page.


class Terminal(Listener):
    """Prints the warnings and the progress of a training run."""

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
        """`flags` has training's parameters. Of those, `genes` and `panel` are still paths."""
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
        source = self._genes and Source.at(self._genes)
        genes = source and as_columns(text_rows(source), source, set(tables[0].profiles.genes))
        return self.parameters.updated(genes=genes)

    @property
    def prefer_counts(self) -> bool:
        """Whether to read the counts of a file that has several measurements."""
        kind = TRANSFORMS.get(self.parameters.transform)  # None if training is to choose one
        takes_counts = not kind or kind.needs_library_size or kind.needs_housekeepers
        return takes_counts and not self.parameters.portable

    def labelled(self, rules: RuleSet | None = None) -> list[Labelled]:
        """Read the tables to learn from, or to score some `rules` on."""
        hints = Hints(rules, self.prefer_counts, label_column=self.parameters.label_column)
        with progress("Reading the cohort"):
            tables, warnings = read_labelled(self.sources, self.labels, hints)
        tell_what_was_read(tables, warnings)
        return tables


def tell_what_was_read(tables: Sequence[Labelled], warnings: Sequence[str]) -> None:
    profiles = [table.profiles for table in tables]
    tell_read([table.origin for table in profiles])
    each = ((name, p.warnings.get(s, ())) for p in profiles for s, name in enumerate(p.samples))
    warn([*of_batch(each), *warnings])


def train_from_files(files: CohortFiles, out: Path, replace: bool = False) -> None:
    check_replaceable(out, replace)
    save_and_show(fit_model(files.run()), out, replace)


def save_and_show(model: Model, out: Path, replace: bool) -> None:
    model.save(out, replace)
    say(model_in_words(model))
    tell(f"Wrote the model {model.name!r} to {out}. Fingerprint: {model.rules.fingerprint}")
    command = f"generules review {shlex.quote(str(out))} --out review.html"
    say(f"\nFor the sheet to sign, with every rule and the whole validation, run:\n  {command}")


def score_from_files(
    model_path: Path, files: CohortFiles, save_as: str | None, replace: bool
) -> Dossier:
    """Score a model, and keep the metrics in its folder if they are given a name."""
    in_folder, folder = rule_file(model_path).name == "rules.json", rule_file(model_path).parent
    model, classes = Model.load(folder if in_folder else model_path), files.parameters.classes
    if save_as is None:
        return Dossier.frozen(model, files.labelled(model.rules), classes, Terminal())
    name = save_as.strip()
    if not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise InputError(f"--save-as: a name needs 1 to {MAX_NAME} printable characters.")
    if not in_folder:
        raise InputError(
            "--save-as keeps the metrics in a model's folder, so give that as --model."
        )
    check_writable(out := folder / evidence_file(name), folder=False)
    if out.exists() and not replace:
        raise InputError(
            f"--save-as: the model has metrics named {quoted(name)} already. Choose another name, "
            "or give --replace."
        )
    dossier = Dossier.frozen(model, files.labelled(model.rules), classes, Terminal())
    metrics = dossier.held_out.metrics.updated(cohort=name)
    write_files({out: readable_json(as_document(metrics))})
    tell(f"Saved the metrics as {out}. Reports and the review of {folder} now show them.")
    if (folder / SIGNATURE).exists():
        warn(["The model's signature does not cover these metrics. Sign it again."])
    held_out = dataclasses.replace(dossier.held_out, metrics=metrics)
    return dataclasses.replace(dossier, held_out=held_out)
