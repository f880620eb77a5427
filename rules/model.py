"""A model folder: the rules, with DAMC-MC and the validation figures where they are present."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.describing.edits import Standing, standings
from generules.rules.describing.explanation import Explainer, Explanation
from generules.rules.errors import InputError
from generules.rules.evaluation.damc import DAMC_FORMAT, DamcFile, Neighbours, Support
from generules.rules.evaluation.engine import Evaluation
from generules.rules.evaluation.samples import Origin, Profiles, Remark, remarks_in_words
from generules.rules.format import documents
from generules.rules.format.schema import Evidence, Rule
from generules.rules.format.validation import VALIDATION_FORMAT, VALIDATION_VERSION, Validation
from generules.rules.format.writing import check_writable, write_files
from generules.rules.genes.matching import GeneMatcher
from generules.rules.ruleset import MAX_BYTES, RuleSet

MAX_DAMC_BYTES = 500_000_000  # It holds training rows, so it grows with the cohort.
EVIDENCE = "evidence"  # the folder of the figures from other cohorts
NO_SIGNAL = (
    "No signal: on held-out samples the rules did no better than chance, so this model makes no "
    "calls. Check the labels, or train on more samples."
)
NO_SIGNAL_IN_VALIDATION = (
    "No signal: in validation this model did no better than chance. Do not rely on its calls or "
    "its probabilities."
)


def evidence_file(cohort: str) -> str:
    """Within a model's folder. Any name gives a plain one of its own."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", cohort.lower()).strip("-")[:40]
    digest = hashlib.sha256(cohort.encode()).hexdigest()[:8]
    return f"{EVIDENCE}/{plain if plain == cohort else f'{plain}.{digest}'.lstrip('.')}.json"


@dataclass(frozen=True)
class Assessment:
    """The three opinions on a batch of samples."""

    samples: list[str]
    rules: Evaluation
    damc: Support | None
    origins: Sequence[Origin | None] = ()  # each sample's
    damc_raw: Floats | None = None  # (DAMC-MC's genes, samples), as given
    remarks: Sequence[Sequence[Remark]] = ()  # each sample's

    @property
    def files(self) -> list[Origin]:
        return list(dict.fromkeys(filter(None, self.origins)))

    @property
    def notes(self) -> list[str]:
        """Warnings of how the files were read and the genes were matched, each once."""
        lists = [*(origin.warnings for origin in self.files), *self.rules.notes]
        lists.append(remarks_in_words(zip(self.samples, self.remarks, strict=False)))
        return list(dict.fromkeys(note for own in lists for note in own))


class Model:
    """What `train` gives. Its public members are `rules`, `validation` and `save`."""

    def __init__(
        self,
        rules: RuleSet,
        damc: DamcFile | None = None,
        validation: Validation | None = None,
        cohorts: Sequence[Validation] = (),
    ) -> None:
        self.rules = rules
        self.name = rules.file.about.name
        own_figures = validation is not None and validation.fingerprint == rules.fingerprint
        self.validation = validation.migrated() if validation and own_figures else None
        self._other_figures = validation is not None and not own_figures
        own = (figures for figures in cohorts if figures.fingerprint == rules.fingerprint)
        self.other_cohorts = sorted(own, key=lambda figures: (-figures.samples, figures.cohort))
        self.stale_cohorts = [f.cohort for f in cohorts if f.fingerprint != rules.fingerprint]
        self.signature_notes: list[str] = []  # what a key does not vouch for, if one was given
        self.damc = Neighbours(damc) if damc else None
        aliases = {gene: damc.aliases.get(gene, []) for gene in damc.genes} if damc else {}
        self._damc_matcher = GeneMatcher(aliases, rules.file.input.duplicates)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model folder, or a rule file alone."""
        return cls.of(RuleSet.load(path), path, companions(path) if path.is_dir() else {})

    @classmethod
    def of(cls, rules: RuleSet, path: Path, beside: Mapping[str, documents.Document]) -> Self:
        """From the rules, and some of their `companions` in the folder `path`."""

        def read(
            name: str, schema: type[documents.Schema], kind: str, newest: int
        ) -> documents.Schema | None:
            if name not in beside:
                return None
            documents.check_format(beside[name], kind, newest, str(path / name))
            return documents.validated(schema, beside[name], str(path / name))

        damc = read("damc.json", DamcFile, DAMC_FORMAT, 1)
        if damc and damc.training_run != rules.file.about.training_run:
            raise InputError(
                f"{path / 'damc.json'}: $.training_run: it comes from another training run than "
                "rules.json. Restore the matching file, or remove this one."
            )
        if damc and damc.classes != rules.classes:
            raise InputError(
                f"{path / 'damc.json'}: $.classes: they differ from those in rules.json. "
                "Restore the matching file, or remove this one."
            )
        validation, *cohorts = (
            read(name, Validation, VALIDATION_FORMAT, VALIDATION_VERSION)
            for name in ("validation.json", *(name for name in beside if name.startswith(EVIDENCE)))
        )
        return cls(rules, damc, validation, [own for own in cohorts if own and own.cohort])

    @property
    def warnings(self) -> list[str]:
        """What training found, which goes with every result."""
        about, found = self.rules.file.about, []
        if not about.signal:
            found.append(NO_SIGNAL)
        elif self.validation and not self.validation.signal:
            found.append(NO_SIGNAL_IN_VALIDATION)
        return [*found, *(about.warnings or ())]

    @property
    def caveat(self) -> str:
        """What has become of the training's evidence, if the rule file was changed afterwards."""
        if self.rules.edited:
            lost = "" if self.validation else " The training's validation does not apply to them."
            return f"The rules were edited after training, so their probabilities may be off.{lost}"
        if self._other_figures:
            return (
                "No validation is shown, because its figures are for a rule file with another "
                "fingerprint. The rules are as trained, so either their description (such as the "
                "intended use) was changed afterwards, or validation.json is another model's. "
                "Training again with the new --intended-use, --specimen or --platform renews both."
            )
        return ""

    @property
    def cautions(self) -> list[str]:
        return [*self.warnings, *filter(None, [self.caveat]), *self.signature_notes]

    @cached_property
    def standings(self) -> dict[str, Standing]:
        return standings(self.rules)

    def evidence(self, rule: Rule) -> Evidence | None:
        """A rule's counts, unless an edit has made them stale."""
        return rule.evidence if self.standings[rule.id] == "trained" else None

    @cached_property
    def explain(self) -> Callable[[Evaluation, int], Explanation]:
        return Explainer(self.rules).explain

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model's folder. Its files are replaced together, or not at all."""
        check_writable(Path(folder), folder=True)
        write_files(self.files_in(Path(folder)))

    def files_in(self, out: Path) -> dict[Path, str | None]:
        """What its folder is to hold. None stands for a file that it must not have."""
        parts = {
            "damc.json": self.damc.file if self.damc else None,
            "validation.json": self.validation,
        } | {evidence_file(str(own.cohort)): own for own in self.other_cohorts}
        return {
            out / name: documents.readable_json(documents.as_document(part)) if part else None
            for name, part in parts.items()
        } | {out / "rules.json": documents.readable_json(self.rules.document)}

    def assess(self, tables: Sequence[Profiles]) -> Assessment:
        """Evaluate the samples of several tables, with DAMC-MC's opinion if there is one."""
        engine, matcher, support = self.rules.engine, self._damc_matcher, None
        found, raw = engine.assess(tables), None
        if self.damc:
            raw = np.hstack(
                [matcher.gather(t.values, matcher.match(t.genes, t.entrez)) for t in tables]
            )
            support = self.damc.support(engine.to_unit(raw, found.raw, found.library_size).T)
        samples = [sample for table in tables for sample in table.samples]
        origins = [table.origin for table in tables for _ in table.samples]
        remarks = [t.remarks.get(row, ()) for t in tables for row in range(len(t.samples))]
        return Assessment(samples, found, support, origins, raw, remarks)


def companions(folder: Path) -> dict[str, documents.Document]:
    """Every file but the rules that a report draws on, by its name within the model's folder."""
    limits = {"damc.json": MAX_DAMC_BYTES, "validation.json": MAX_BYTES}
    for file in sorted((folder / EVIDENCE).glob("[!.]*.json")):
        limits[f"{EVIDENCE}/{file.name}"] = MAX_BYTES
    return {
        name: documents.read_document(folder / name, limit)
        for name, limit in limits.items()
        if (folder / name).exists()
    }
