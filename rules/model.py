"""A model folder: the rules, with DAMC-MC and the validation metrics where they are present."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from generules.rules import drift
from generules.rules.arrays import Bools, Floats
from generules.rules.controls import ControlOutcome, judge_controls
from generules.rules.errors import InputError
from generules.rules.evaluation.codes import CALLED
from generules.rules.evaluation.damc import Neighbours, Support
from generules.rules.evaluation.engine import UNSTATED, CrossCheck, Evaluation
from generules.rules.evaluation.samples import Origin, Profiles
from generules.rules.explanation import Explainer
from generules.rules.format import documents
from generules.rules.format.documents import as_document, readable_json
from generules.rules.format.migration import migrated_validation
from generules.rules.format.private import (
    BridgingFile,
    DamcFile,
    PatientDigests,
    PatientsFile,
    SampleRows,
)
from generules.rules.format.schema import Evidence, ResultWarning, Rule
from generules.rules.format.validation import Validation
from generules.rules.format.writing import check_writable, locked, write_files
from generules.rules.genes.matching import GeneMatcher
from generules.rules.ruleset import MAX_BYTES, RuleSet
from generules.rules.text import warnings

MAX_PRIVATE_BYTES = 500_000_000  # Such a file holds training rows, so it grows with the cohort.
EVIDENCE = "evidence"  # This folder holds the metrics from other cohorts.
PRIVATE = "damc.json", "bridging.json", "patients.json"  # They hold patients' values or digests.
SIGNATURE = "rules.json.sig"


def evidence_file(cohort: str) -> str:
    """Name a cohort's file in a model's folder. A digest keeps apart names that simplify alike."""
    plain = re.sub(r"[^a-z0-9_-]+", "-", cohort.lower()).strip("-")[:40]
    digest = hashlib.sha256(cohort.encode()).hexdigest()[:8]
    return f"{EVIDENCE}/{plain if plain == cohort else f'{plain}.{digest}'.lstrip('.')}.json"


@dataclass(frozen=True)
class Assessment:
    """What a model makes of a batch: the rules' evaluation, DAMC-MC's opinion, and the controls."""

    samples: list[str]
    rules: Evaluation
    damc: Support | None
    cross_check: CrossCheck
    origins: Sequence[Origin | None]  # They say which file each sample came from.
    damc_raw: Floats | None  # These are the raw (genes, samples) values of DAMC-MC's genes.
    warnings: Sequence[Sequence[ResultWarning]]  # Each sample's are about its file and its run.
    controls: Mapping[int, ControlOutcome]  # The key is a control's position among the samples.

    @property
    def files(self) -> list[Origin]:
        return list(dict.fromkeys(filter(None, self.origins)))


class Model:
    """What `train` gives. Its public members are `rules`, `validation` and `save`."""

    def __init__(
        self,
        rules: RuleSet,
        damc: DamcFile | None = None,
        validation: Validation | None = None,
        cohorts: Sequence[Validation] = (),
        bridging: BridgingFile | None = None,
        patients: Sequence[PatientDigests] = (),
    ) -> None:
        self.rules = rules
        self.name = rules.file.about.name
        is_current = validation is not None and validation.fingerprint == rules.fingerprint
        self.validation = validation if is_current else None
        self.warnings = list(rules.warnings)  # These go with every result.
        if validation and not is_current and not rules.edited:
            self.warnings.append(warnings.STALE_VALIDATION)
        if self.validation and rules.file.about.signal and not self.validation.signal:
            # Before version 3, a model that failed its validation still made calls.
            self.warnings.insert(0, warnings.NO_SIGNAL_IN_VALIDATION)
        current = (metrics for metrics in cohorts if metrics.fingerprint == rules.fingerprint)
        self.other_cohorts = sorted(current, key=lambda metrics: (-metrics.samples, metrics.cohort))
        self.stale_cohorts = [f.cohort for f in cohorts if f.fingerprint != rules.fingerprint]
        self.damc, self.bridging = Neighbours(damc) if damc else None, bridging
        self.patients = list(patients) or [PatientDigests()]  # Each cohort that it saw has one.
        self._damc_matcher = damc and self.matcher_of(damc)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a model folder, or a rule file alone."""
        return cls.of(RuleSet.load(path), path, other_files(path) if path.is_dir() else {})

    @classmethod
    def of(cls, rules: RuleSet, path: Path, beside: Mapping[str, documents.Document]) -> Self:
        """Put a model together from its rules, and some of the `other_files` of its folder."""

        def read(name: str, schema: type[documents.Schema]) -> documents.Schema | None:
            if name not in beside:
                return None
            return documents.loaded(schema, beside[name], str(path / name))

        damc, bridging = read("damc.json", DamcFile), read("bridging.json", BridgingFile)
        patients = read("patients.json", PatientsFile)
        for name, file in zip(PRIVATE, (damc, bridging, patients), strict=True):
            if file and file.training_run != rules.file.about.training_run:
                raise InputError(
                    f"{path / name}: $.training_run: it comes from another training run than "
                    "rules.json. Restore the matching file, or remove this one."
                )
        if damc and damc.classes != rules.classes:
            raise InputError(
                f"{path / 'damc.json'}: $.classes: they differ from those in rules.json. "
                "Restore the matching file, or remove this one."
            )
        validation = read("validation.json", Validation)
        evidence = (read(name, Validation) for name in beside if name.startswith(EVIDENCE))
        cohorts = [metrics for metrics in evidence if metrics and metrics.cohort]
        validation = validation and migrated_validation(validation)
        return cls(rules, damc, validation, cohorts, bridging, patients.cohorts if patients else ())

    @property
    def seen_samples(self) -> list[SampleRows]:
        """The samples that it was trained or bridged on, if it has the files that hold them."""
        if self.bridging:
            return self.bridging.samples
        return [self.damc.training_rows] if self.damc else []

    @property
    def knows_ids(self) -> bool:
        return any(cohort.digests for cohort in self.patients)

    @cached_property
    def damc_only(self) -> Bools:
        """A mark for each of DAMC-MC's genes, which is true if the rule file lacks it."""
        genes = self.damc.file.genes if self.damc else []
        return np.array([gene not in self.rules.gene_by_id for gene in genes], bool)

    @cached_property
    def measured_genes(self) -> list[str]:
        """Every gene that any of the three methods reads."""
        further = compress(self.damc.file.genes, self.damc_only) if self.damc else ()
        return [*self.rules.genes, *further]

    def matcher_of(self, file: DamcFile | SampleRows) -> GeneMatcher:
        aliases = {gene: file.aliases.get(gene, []) for gene in file.genes}
        return GeneMatcher(aliases, self.rules.file.input.duplicates)

    def evidence(self, rule: Rule) -> Evidence | None:
        """Return a rule's counts, unless an edit has made them stale."""
        return rule.evidence if self.rules.standings[rule.id] == "trained" else None

    @cached_property
    def explainer(self) -> Explainer:
        return Explainer(self.rules)

    def save(self, folder: str | PathLike[str], replace: bool = False) -> None:
        """Write the model's folder. Its files are replaced together, or not at all.

        A model there that is signed, edited or has saved evidence is kept, unless `replace` is set.
        """
        save_models({Path(folder): self}, replace)

    def files_in(self, out: Path) -> dict[Path, str | None]:
        """Give the text of each file of the model's folder, or None for one to be removed."""
        patients = PatientsFile(
            training_run=str(self.rules.file.about.training_run), cohorts=self.patients
        )
        parts = {
            "damc.json": self.damc.file if self.damc else None,
            "bridging.json": self.bridging,
            "patients.json": patients if self.knows_ids else None,
            "validation.json": self.validation,
        } | {evidence_file(str(scored.cohort)): scored for scored in self.other_cohorts}
        files: dict[Path, str | None] = dict.fromkeys([out / SIGNATURE, *evidence_files(out)])
        for name, part in parts.items():
            files[out / name] = readable_json(as_document(part)) if part else None
        return files | {out / "rules.json": readable_json(self.rules.document)}

    def assess(self, tables: Sequence[Profiles], tumour_content: Floats = UNSTATED) -> Assessment:
        """Evaluate the samples of several tables, with DAMC-MC's opinion if there is one."""
        tables, controls = judge_controls(self.rules, tables, tumour_content)
        engine, damc, raw = self.rules.engine, None, None
        found = engine.assess(tables, tumour_content)
        if self.damc and self._damc_matcher:
            raw = gathered(self._damc_matcher, tables)
            damc = self.damc.support(engine.to_unit(raw, found.raw, found.library_size).T)
        cross_check = engine.cross_check(found.verdict, damc.majority if damc else None)
        samples = [sample for table in tables for sample in table.samples]
        origins = [table.origin for table in tables for _ in table.samples]
        shifts = drift.gene_shifts(engine.layout, found, drift.enough_of(len(samples)))
        of_run = drift.of_run(engine.layout, found.verdict.leader[found.status == CALLED], shifts)
        carried = [[*t.warnings.get(s, ()), *of_run] for t in tables for s in range(len(t.samples))]
        return Assessment(samples, found, damc, cross_check, origins, raw, carried, controls)


def gathered(matcher: GeneMatcher, tables: Sequence[Profiles]) -> Floats:
    """Collect the raw (genes, samples) values of a matcher's genes from several tables."""
    return np.hstack([matcher.gather(t.values, matcher.match(t.genes, t.entrez)) for t in tables])


def save_models(
    models: Mapping[Path, Model], replace: bool, beside: Mapping[Path, str] | None = None
) -> None:
    """Write models into their folders, with any other files, all together or not at all."""
    files: dict[Path, str | None] = dict(beside or {})
    with ExitStack() as stack:
        for folder in sorted({*models, *(path.parent for path in files)}):
            check_writable(folder, folder=True)
            stack.enter_context(locked(folder))
        for folder, model in models.items():
            check_replaceable(folder, replace)
            files |= model.files_in(folder)
        write_files(files, private=[folder / name for folder in models for name in PRIVATE])


def check_replaceable(folder: Path, replace: bool) -> None:
    check_writable(folder, folder=True)
    if not replace and (why := worth_keeping(folder)):
        raise InputError(
            f"{folder}: the model there {why}. Choose another folder, or give `replace` to delete "
            "it with its signature and evidence."
        )


def worth_keeping(folder: Path) -> str:
    """Say what people have added to a folder's model that training would not bring back."""
    if not (folder / "rules.json").exists():
        return ""
    if (folder / SIGNATURE).exists():
        return "is signed"
    if evidence_files(folder):
        return "has saved evidence"
    try:
        codes = {warning.code for warning in Model.load(folder).warnings}
    except InputError:
        return "was edited, or is of a later release"
    return "" if codes.isdisjoint({"edited_rules", "stale_validation"}) else "was edited"


def evidence_files(folder: Path) -> list[Path]:
    return sorted((folder / EVIDENCE).glob("[!.]*.json"))


def model_files(path: Path) -> list[Path]:
    """List the files that a model's path stands for, so that no output replaces one."""
    names = "rules.json", SIGNATURE, *PRIVATE, "validation.json"
    return [path, Path(f"{path}.sig"), *(path / name for name in names), *evidence_files(path)]


def other_files(folder: Path) -> dict[str, documents.Document]:
    """Read the JSON files beside the rules, each under its name within the model's folder."""
    limits = dict.fromkeys(PRIVATE, MAX_PRIVATE_BYTES) | {"validation.json": MAX_BYTES}
    for file in evidence_files(folder):
        limits[f"{EVIDENCE}/{file.name}"] = MAX_BYTES
    return {
        name: documents.read_document(folder / name, limit)
        for name, limit in limits.items()
        if (folder / name).exists()
    }
