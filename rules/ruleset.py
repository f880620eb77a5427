"""A loaded rule file, and the results that it gives."""

from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from generules.rules import drift
from generules.rules.arrays import Floats
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.codes import CALLED, REJECTED, STATUSES
from generules.rules.evaluation.engine import Engine
from generules.rules.evaluation.samples import frame_profiles, per_sample
from generules.rules.format import documents
from generules.rules.format.edits import Standing, standings
from generules.rules.format.migration import migrated
from generules.rules.format.references import broken_references
from generules.rules.format.schema import Gene, ResultWarning, RuleFile
from generules.rules.genes.matching import Match
from generules.rules.text import warnings
from generules.rules.text.reasons import Reasons
from generules.rules.vocabulary import names_entrez

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 5_000_000  # This leaves room for 30 classes. A larger file is refused unread.
SAMPLES_AT_ONCE = 1024  # The arrays of this many samples stay in the processor's cache.


def rule_file(model: Path) -> Path:
    """A model is given as its folder, or as its rule file."""
    return model / "rules.json" if model.is_dir() else model


class RuleSet:
    """The rules of one model. They alone decide each call.

    >>> RuleSet.load("model/rules.json").classify(samples_by_genes)  # doctest: +SKIP
    """

    def __init__(self, document: documents.Document, source: str = "rules.json") -> None:
        self.file = documents.loaded(RuleFile, migrated(document), source)
        for error in broken_references(self.file):
            raise InputError(f"{source}: {error}.")
        self.document = document
        self.classes = self.file.classes
        self.gene_by_id = {gene.id: gene for gene in self.file.genes}
        self.genes = list(self.gene_by_id)
        self.engine = Engine(self.file)
        self.matcher = self.engine.matcher
        self.reasons = Reasons(self.engine.layout)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a `rules.json`, or the one in a model folder. An invalid file raises ValueError."""
        file = rule_file(Path(path))
        if file.suffix.lower() in (".tsv", ".csv", ".gct", ".gz", ".xlsx"):
            raise InputError(f"{file}: expected a model here, as its folder or its rules.json.")
        return cls(documents.read_document(file, MAX_BYTES), str(file))

    @cached_property
    def fingerprint(self) -> str:
        """The SHA-256 of the file's canonical JSON."""
        return documents.fingerprint(self.document)

    @cached_property
    def edited(self) -> bool:
        """Whether the rules differ from those that training wrote."""
        return self.file.about.trained_logic != documents.logic_fingerprint(self.document)

    @cached_property
    def standings(self) -> dict[str, Standing]:
        return standings(self.file, self.edited)

    @cached_property
    def warnings(self) -> list[ResultWarning]:
        """What goes with every result of these rules, in every runtime."""
        about = self.file.about
        explained = any(warning.code == "no_signal" for warning in about.warnings or ())
        no_signal = [] if about.signal or explained else [warnings.NO_SIGNAL]
        edited = [warnings.EDITED] if self.edited else []
        return [*no_signal, *(about.warnings or ()), *edited]

    @cached_property
    def deciding_genes(self) -> list[str]:
        """The genes of the rules that make the call."""
        return [self.genes[g] for g in self.engine.layout.deciding]

    @cached_property
    def named_genes(self) -> list[Gene]:
        """The genes that a fuzzy or a trunk rule names."""
        named = self.file.fuzzy_genes | self.file.trunk_genes
        return [gene for gene in self.file.genes if gene.id in named]

    @cached_property
    def typical_strengths(self) -> Floats:
        """Each fuzzy rule's strength in a typical sample of each class, as (rules, classes)."""
        return self.engine.fuzzy.firing(self.engine.layout.centres)

    def rivals(self, name: str) -> list[str]:
        """List the classes with which a class has a second line."""
        lines = self.engine.fuzzy.lines[self.classes.index(name)]
        return [rival for rival, line in zip(self.classes, lines, strict=True) if line >= 0]

    def classify(
        self,
        samples: "pd.DataFrame",
        library_size: ArrayLike | None = None,
        tumour_content: ArrayLike | None = None,
    ) -> "pd.DataFrame":
        """Classify each row of a samples × genes frame, in the units of the training file.

        `library_size` is for a model of counts: one number, or one per sample (a Series is
        matched by name). A column named `library_size` does too. Without either, only whole
        profiles are accepted. `tumour_content`, in percent, is for a model that needs it, and is
        given in the same ways.

        Returns a frame indexed by sample, with `status`, `call` (None unless called), `reasons`
        (a tuple of objects with a `code` and a `message`), `p_<class>` (NaN if rejected) and
        `warnings` (a tuple like `reasons`).
        """
        import pandas as pd  # At the top of the file, this would double the time of `predict`.

        stated = samples.get("tumour_content") if tumour_content is None else tumour_content
        content = per_sample(samples, stated)
        if ((content < 0) | (content > 100)).any():
            raise InputError("tumour_content must be in percent, from 0 to 100.")
        if "tumour_content" in samples:
            samples = samples.drop(columns="tumour_content")
        genes = [str(gene) for gene in samples.columns]
        match = self.matcher.match(genes, names_entrez(str(samples.columns.name)))
        self.require_genes(genes, match)
        if not self.engine.transform.needs_library_size and len(genes) > 4 * len(self.genes):
            needed = np.concatenate([match.columns, *(c for _, c in match.repeated)])
            samples = samples.iloc[:, np.unique(needed)]  # The others are not worth converting.
        n, table = len(samples), frame_profiles(samples, [], library_size)
        assert table.library_size is not None

        # This fills whole columns, because a `Result` takes far longer to make than to evaluate.
        status, leader, reasons = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, object)
        shares, layout, shifts = np.empty((len(self.classes), n)), self.engine.layout, []
        disputing = np.empty(shares.shape, bool)
        for part in (slice(k, k + SAMPLES_AT_ONCE) for k in range(0, n, SAMPLES_AT_ONCE)):
            some = replace(table, values=table.values[part], library_size=table.library_size[part])
            evaluation = self.engine.assess([some], content[part])
            status[part], reasons[part] = evaluation.status, self.reasons.of_batch(evaluation)
            verdict = evaluation.verdict
            leader[part], shares[:, part] = verdict.leader, verdict.probabilities
            disputing[:, part] = self.engine.cross_check(verdict).disputing
            shifts.append(drift.gene_shifts(layout, evaluation, drift.enough_of(n)))
        shares[:, status == REJECTED], called = np.nan, status == CALLED
        of_run = drift.of_run(layout, leader[called], np.hstack(shifts)) if n else []
        shared = [*self.warnings, *of_run, *warnings.of_matching(match.warnings)]
        warned = np.fromiter([tuple(shared)], object).repeat(n)
        for s in np.flatnonzero(called & disputing.any(axis=0)):
            dispute = warnings.disputed(self.file, disputing[:, s])
            warned[s] = tuple(warnings.in_order([*shared, dispute]))
        columns = {
            "status": np.array(STATUSES, object)[status],
            "call": np.array([*self.classes, None], object)[np.where(called, leader, -1)],
            "reasons": reasons,
        }
        return pd.DataFrame(
            {name: pd.Series(column, samples.index, object) for name, column in columns.items()}
            | {f"p_{name}": row for name, row in zip(self.classes, shares, strict=True)}
            | {"warnings": pd.Series(warned, samples.index, object)}
        )

    def require_genes(self, ids: list[str], match: Match) -> None:
        """Refuse a table in which no identifier is one of the model's genes."""
        if not match.column_of:
            raise InputError(
                "No identifier matches the model's genes. "
                f"Expected such as {listing(self.genes, 4)}; found {listing(ids, 4) or 'none'}. "
                "Use the identifiers of the training data."
            )
