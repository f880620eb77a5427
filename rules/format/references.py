"""The checks on a rule file that its schema cannot express, such as that a named gene exists.

The tables here list places in the file, separated by spaces. A * stands for every item.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from generules.rules.errors import listing, quoted
from generules.rules.format.schema import UNITS, RuleFile

_PROFILES = "checks.tissue.genes.* checks.tissue.tumour_genes.* checks.confirmation.genes.*"
# No name may come twice within one of these.
_UNIQUE = "classes.*", "genes.*.id", "input.library_genes.*.id", "fuzzy_rules.*.id trunk_rules.*.id"
# These need an entry for every class.
_PER_CLASS = """decision.baseline decision.min_points decision.call_lead about.prevalence
    checks.tissue.min_correlation checks.confirmation.min_correlation genes.*.by_class"""
# Each of these holds a name, a list of names, or a mapping from names.
_CLASSES = f"""fuzzy_rules.*.then fuzzy_rules.*.against trunk_rules.*.then trunk_rules.*.trunk
    decision.head_starts decision.head_starts.* decision.class_min_probability
    checks.mixtures.*.host checks.mixtures.*.other checks.declined
    about.class_names about.sensitivity {_PER_CLASS}"""
_GENES = f"fuzzy_rules.*.if.*.gene trunk_rules.*.if.*.gene {_PROFILES} checks.mixtures.*.limits"
# An evaluator goes by the file's version, so it would pass over a key that came with a later one.
_NEW_IN_VERSION = {
    2: """checks.tissue checks.confirmation genes.*.profile_only input.housekeeping
        decision.class_min_probability""",
    3: "checks.mixtures checks.declined checks.min_tumour_content decision.min_lead",
    4: """input.measurement input.library_genes about.studies decision.call_lead
        checks.tissue.tumour_genes checks.tissue.tumour_weight genes.*.positive
        selection.screened selection.ranked about.usual_scores about.trained_settings""",
}


def broken_references(file: RuleFile) -> Iterator[str]:
    """Yield each fault, with its JSON path. Those after the first may only follow from it."""
    for places in (*_UNIQUE, *_PROFILES.split()):
        yield from _repeats(_find(file, places))
    for path, name in _names(file, _CLASSES):
        if name not in file.classes:
            yield f"{path}: unknown class {quoted(name)}; the classes are {listing(file.classes)}"
    for path, table in _find(file, _PER_CLASS):
        lacking = [name for name in file.classes if name not in table]
        if lacking and (table or path != "$.decision.min_points"):  # That one may be empty.
            yield f"{path}: no entry for the class {listing(lacking)}"
    yield from _genes(file)
    yield from _second_lines(file)
    yield from _trunks(file)
    for version, places in _NEW_IN_VERSION.items():
        for path, value in _find(file, places) if file.format_version < version else ():
            if value not in (0, {}):
                yield f"{path}: this key needs format_version {version}"


def _find(file: RuleFile, places: str) -> Iterator[tuple[str, Any]]:
    """Yield the JSON path and the value of everything that the file has at some places."""
    for place in places.split():
        found: list[tuple[str, Any]] = [("$", file)]
        for key in place.split("."):
            found = [part for path, value in found for part in _step(path, value, key)]
        yield from found


def _step(path: str, value: Any, key: str) -> list[tuple[str, Any]]:
    if key == "*":
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return [(f"{path}[{index!r}]", item) for index, item in items]
    item = getattr(value, "if_" if key == "if" else key)
    return [] if item is None else [(f"{path}.{key}", item)]


def _names(file: RuleFile, places: str) -> Iterator[tuple[str, str]]:
    for path, value in _find(file, places):
        yield from ((path, name) for name in ([value] if isinstance(value, str) else value))


def _repeats(named: Iterable[tuple[str, str]]) -> Iterator[str]:
    seen: set[str] = set()
    for path, name in named:
        if name in seen:
            yield f"{path}: {quoted(name)} is repeated, and must be unique"
        seen.add(name)


def _genes(file: RuleFile) -> Iterator[str]:
    terms = {gene.id: gene.terms for gene in file.genes}
    for path, gene in _names(file, _GENES):
        if gene not in terms:
            yield f"{path}: unknown gene {quoted(gene)}; it is not in $.genes"
    for path, test in _find(file, "fuzzy_rules.*.if.*"):
        if test.is_ not in terms.get(test.gene, ()):
            yield f"{path}.is: unknown term {quoted(test.is_)} for the gene {quoted(test.gene)}"
    if (check := file.checks.confirmation) and (check.tumour_genes or check.tumour_weight):
        yield "$.checks.confirmation: only the tissue check has tumour_genes and a tumour_weight"
    mixtures = _find(file, "checks.mixtures.*")
    yield from _repeats((path, f"{pair.other} in {pair.host}") for path, pair in mixtures)
    if all(gene.profile_only for gene in file.genes):
        yield "$.genes: the checks on ranges need at least one gene that is not profile_only"
    name = file.input.transform
    if UNITS[name].needs_reference != bool(file.reference_genes):
        need = "needs" if UNITS[name].needs_reference else "takes no"
        yield f"$.input.transform: the {name} transform {need} reference genes"


def _second_lines(file: RuleFile) -> Iterator[str]:
    for i, rule in enumerate(file.fuzzy_rules):
        path, rivals = f"$.fuzzy_rules[{i}].against", rule.against or []
        yield from _repeats((path, name) for name in (rule.then, *rivals))
        if rivals and file.decision.min_lead is None:
            yield f"{path}: a second line needs $.decision.min_lead"


def _trunks(file: RuleFile) -> Iterator[str]:
    if file.decision.primary == "trunk" and not file.trunk_rules:
        yield "$.decision.primary: the trunk is to make the call, but there are no trunk rules"
    for i, rule in enumerate(file.trunk_rules):
        if (rule.trunk is None) != (file.trunk_rules[0].trunk is None):
            yield f"$.trunk_rules[{i}].trunk: either every trunk rule has this key, or none has"
        elif rule.trunk is None and rule.then is None:
            yield f"$.trunk_rules[{i}].then: a class is needed"
        elif rule.trunk is not None and rule.then not in (None, rule.trunk):
            yield f"$.trunk_rules[{i}].then: it must be the trunk's own class, or be left out"
