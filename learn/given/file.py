"""Reading a rule file that may hold no more than its logic, and finding it in a cohort."""

from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from generules.learn.data.choices import Choices
from generules.learn.data.classes import class_key
from generules.learn.data.cohort import Cohort
from generules.learn.scorecard.operating_point import evened
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.transforms import TRANSFORMS
from generules.rules.format import documents
from generules.rules.format.schema import FORMAT, FORMAT_VERSION, ResultWarning
from generules.rules.genes.matching import GeneNote
from generules.rules.ruleset import MAX_BYTES, RuleSet, rule_file

NOT_IN_FOLDS = ResultWarning(
    code="written_rules",
    message="The rules were written or edited by hand, and not chosen inside the folds. If their "
    "author had seen the training samples, validation and the probabilities are too hopeful.",
)
_UNIT = "floor", "lowest", "duplicates"  # the settings that a threshold's meaning depends on
_ANY = {"low": 0, "high": 0}
_SETTINGS = {"floor": 1, "profile_genes": 1, "lowest": 0, "housekeeping": _ANY}
_CHECKS = dict.fromkeys(("max_missing", "max_one_sided", "max_unusual", "max_distance"), 1)
_KEPT = "declined", "min_tumour_content"  # the checks that are chosen, and not fitted


@dataclass(frozen=True)
class GivenRules:
    rules: RuleSet  # with stand-ins for whatever training fits
    settings: dict[str, Any]  # those that the file itself has
    baseline: dict[str, float] | None  # for equally common classes

    @classmethod
    def load(cls, given: RuleSet | str | PathLike[str]) -> Self:
        if isinstance(given, RuleSet):
            document, source = given.document, "rules"
        else:
            path = rule_file(Path(given))
            document, source = documents.read_document(path, MAX_BYTES), str(path)
        try:
            completed = _completed(document)
        except (AttributeError, KeyError, TypeError):
            raise InputError(
                f"{source}: expected `genes`, a list of objects with an `id` and `terms`, and "
                "`fuzzy_rules`, a list of objects with `if` and `then`."
            ) from None
        rules = RuleSet(completed, source)
        baseline = evened(rules.file.decision, rules.file.about.prevalence).baseline
        has_baseline = "baseline" in document.get("decision", {})
        return cls(rules, document.get("input", {}), baseline if has_baseline else None)

    def __str__(self) -> str:
        return self.rules.fingerprint

    def __reduce__(self) -> tuple[Any, ...]:  # A RuleSet's caches cannot go to a cluster.
        return _rebuilt, (self.rules.document, self.settings, self.baseline)

    def choices(self, choices: Choices) -> Choices:
        """The thresholds are written in the file's unit, so the cohort is put into that."""
        rules, transform = self.rules, self.rules.engine.transform
        choices = replace(choices, classes=choices.classes or rules.classes)
        if "transform" not in self.settings:
            return choices
        name = self.settings["transform"]
        if choices.transform not in ("auto", name) or choices.portable > transform.portable:
            raise InputError(
                f"--rules: its thresholds are for the transform {name}, so leave out --transform "
                "and --portable. To move rules to another unit, use `generules bridge`."
            )
        if transform.portable:
            return replace(choices, portable=True)
        own = [gene.id for gene in rules.file.genes if gene.reference]
        if choices.housekeeping and own and set(choices.housekeeping) != set(own):
            raise InputError(f"--rules: its housekeepers are {listing(own)}. Name no others.")
        return replace(choices, transform=name, housekeeping=own or choices.housekeeping)

    def columns(self, cohort: Cohort) -> dict[str, int]:
        """The cohort's column for each of the file's genes that it has."""
        match = self.rules.matcher.match(cohort.genes)
        ids = (self.rules.genes[position] for position in match.positions)
        return dict(zip(ids, match.columns.tolist(), strict=True))

    def adopt(self, cohort: Cohort) -> Cohort:
        """Give a cohort the file's names for its classes and genes, and the file's unit."""
        rules, columns = self.rules, self.columns(cohort)
        spelled = {class_key(name): name for name in rules.classes}
        if set(spelled) != set(map(class_key, cohort.classes)):
            raise InputError(f"--rules: it is for the classes {listing(rules.classes, 30)}.")
        named, usable = [gene.id for gene in rules.named_genes], set(cohort.eligible.tolist())
        reference = [gene.id for gene in rules.file.genes if gene.reference]
        absent = [gene for gene in named if columns.get(gene) not in usable]
        if absent := absent + [gene for gene in reference if gene not in columns]:
            raise InputError(
                f"--rules: the cohort has no usable values of {listing(absent, 10)}. Remove their "
                "rules, or use the cohort's identifiers."
            )
        genes, notes = list(cohort.genes), dict(cohort.notes)
        for name in (*named, *reference):
            gene, known_as = rules.gene_by_id[name], genes[columns[name]]
            note = notes.get(known_as, GeneNote())
            aliases = dict.fromkeys(
                [*gene.aliases, *note.aliases, *[known_as] * (known_as != name)]
            )
            notes[name] = GeneNote(
                gene.name or note.name, gene.description or note.description, tuple(aliases)
            )
            genes[columns[name]] = name
        return replace(
            cohort,
            genes=genes,
            notes=notes,
            classes=[spelled[class_key(name)] for name in cohort.classes],
            reference=sorted(columns[gene] for gene in reference) or cohort.reference,
            settings={
                key: self.settings[key] for key in _UNIT if self.settings.get(key) is not None
            },
            has_panel=True,
            warnings=[*cohort.warnings, NOT_IN_FOLDS],
        )


def _rebuilt(document: documents.Document, *rest: Any) -> GivenRules:
    return GivenRules(RuleSet(document), *rest)


def _completed(document: documents.Document) -> documents.Document:
    """Fill in whatever training will fit, so that the usual loader can check all the rest."""
    rules = {
        key: [{"id": f"{letter}{k}", "weight": 1} | rule for k, rule in enumerate(own, start=1)]
        for key, letter, own in (
            ("fuzzy_rules", "F", document["fuzzy_rules"]),
            ("trunk_rules", "T", document.get("trunk_rules", [])),
        )
    }
    classes = document.get("classes") or sorted({rule["then"] for rule in rules["fuzzy_rules"]})
    summary = {"expected": _ANY, "possible": _ANY, "spread": 1, "profile_only": None}
    by_class = {"by_class": dict.fromkeys(classes, _ANY | {"median": 0})}
    settings, decision = document.get("input", {}), document.get("decision", {})
    kind = TRANSFORMS.get(settings.get("transform"))
    fitted = {"scale": 1, "doubt": 0.5, "min_probability": 1}
    return (
        {"format": FORMAT, "format_version": FORMAT_VERSION}
        | document
        | rules
        | {
            "about": {"name": "model"} | document.get("about", {}),
            "classes": classes,
            "input": {key: _SETTINGS[key] for key in (kind.required if kind else ())} | settings,
            "decision": {"baseline": dict.fromkeys(classes, 0)} | fitted | decision,
            "checks": _CHECKS | {key: document.get("checks", {}).get(key) for key in _KEPT},
            "genes": [gene | summary | by_class for gene in document["genes"]],
        }
    )
