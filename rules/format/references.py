"""What a schema cannot say: that the names in a rule file refer to something."""

from collections.abc import Iterable, Iterator

from generules.rules.errors import listing, quoted
from generules.rules.format.schema import UNITS, RuleFile


def broken_references(file: RuleFile) -> Iterator[str]:
    """Yield each repeated or unknown name, with its JSON path."""
    yield from _repeats((f"$.classes[{i}]", name) for i, name in enumerate(file.classes))
    yield from _repeats((f"$.genes[{i}].id", gene.id) for i, gene in enumerate(file.genes))
    library = enumerate(file.input.library_genes or ())
    yield from _repeats((f"$.input.library_genes[{i}].id", gene.id) for i, gene in library)
    yield from _repeats(
        [(f"$.fuzzy_rules[{i}].id", rule.id) for i, rule in enumerate(file.fuzzy_rules)]
        + [(f"$.trunk_rules[{i}].id", rule.id) for i, rule in enumerate(file.trunk_rules)]
    )
    for path, name in _class_mentions(file):
        if name is not None and name not in file.classes:
            yield f"{path}: unknown class {quoted(name)}; the classes are {listing(file.classes)}"
    for path, keys in _per_class_tables(file):
        if lacking := [name for name in file.classes if name not in keys]:
            yield f"{path}: no entry for the class {listing(lacking)}"
    yield from _gene_mentions(file)
    yield from _second_lines(file)
    yield from _trunks(file)
    yield from _version(file)
    name = file.input.transform
    if UNITS[name].needs_reference != bool(file.reference_genes):
        need = "needs" if UNITS[name].needs_reference else "takes no"
        yield f"$.input.transform: the {name} transform {need} reference genes"


def _repeats(named: Iterable[tuple[str, str]]) -> Iterator[str]:
    seen: set[str] = set()
    for path, name in named:
        if name in seen:
            yield f"{path}: {quoted(name)} is repeated, and must be unique"
        seen.add(name)


def _per_class_tables(file: RuleFile) -> Iterator[tuple[str, list[str]]]:
    yield "$.decision.baseline", list(file.decision.baseline)
    if file.decision.min_points:
        yield "$.decision.min_points", list(file.decision.min_points)
    if file.decision.call_lead is not None:
        yield "$.decision.call_lead", list(file.decision.call_lead)
    if file.about.prevalence is not None:
        yield "$.about.prevalence", list(file.about.prevalence)
    for key, correlation in file.checks.correlation_checks.items():
        yield f"$.checks.{key}.min_correlation", list(correlation.min_correlation)
    for i, gene in enumerate(file.genes):
        yield f"$.genes[{i}].by_class", list(gene.by_class)


def _class_mentions(file: RuleFile) -> Iterator[tuple[str, str | None]]:
    for i, fuzzy in enumerate(file.fuzzy_rules):
        yield f"$.fuzzy_rules[{i}].then", fuzzy.then
        yield from ((f"$.fuzzy_rules[{i}].against", name) for name in fuzzy.against or ())
    for name, rivals in (file.decision.head_starts or {}).items():
        yield from (("$.decision.head_starts", each) for each in (name, *rivals))
    for i, rule in enumerate(file.trunk_rules):
        yield f"$.trunk_rules[{i}].then", rule.then
        yield f"$.trunk_rules[{i}].trunk", rule.trunk
    for i, mixture in enumerate(file.checks.mixtures or ()):
        yield from ((f"$.checks.mixtures[{i}]", name) for name in (mixture.host, mixture.other))
    for path, names in {
        "$.checks.declined": file.checks.declined,
        "$.about.class_names": file.about.class_names,
        "$.about.sensitivity": file.about.sensitivity,
        "$.decision.class_min_probability": file.decision.class_min_probability,
    }.items():
        yield from ((path, name) for name in names or ())
    for path, keys in _per_class_tables(file):
        yield from ((path, key) for key in keys)


def _gene_mentions(file: RuleFile) -> Iterator[str]:
    terms = {gene.id: gene.terms for gene in file.genes}
    for i, fuzzy in enumerate(file.fuzzy_rules):
        for j, condition in enumerate(fuzzy.if_):
            path, gene = f"$.fuzzy_rules[{i}].if[{j}]", quoted(condition.gene)
            if condition.gene not in terms:
                yield f"{path}.gene: unknown gene {gene}; it is not in $.genes"
            elif condition.is_ not in terms[condition.gene]:
                yield f"{path}.is: unknown term {quoted(condition.is_)} for the gene {gene}"
    for i, rule in enumerate(file.trunk_rules):
        if rule.if_[0].gene not in terms:
            gene = quoted(rule.if_[0].gene)
            yield f"$.trunk_rules[{i}].if[0].gene: unknown gene {gene}; it is not in $.genes"
    for key, correlation in file.checks.correlation_checks.items():
        if key != "tissue" and (correlation.tumour_genes or correlation.tumour_weight):
            yield f"$.checks.{key}: only the tissue check has tumour_genes and a tumour_weight"
        for part in ("genes", "tumour_genes"):
            ids = enumerate(getattr(correlation, part) or ())
            yield from _repeats(listed := [(f"$.checks.{key}.{part}[{i}]", g) for i, g in ids])
            for path, gene in listed:
                if gene not in terms:
                    yield f"{path}: unknown gene {quoted(gene)}; it is not in $.genes"
    mixtures = {
        f"$.checks.mixtures[{i}]": mixture for i, mixture in enumerate(file.checks.mixtures or ())
    }
    yield from _repeats(
        (path, f"{mixture.other} in {mixture.host}") for path, mixture in mixtures.items()
    )
    for path, mixture in mixtures.items():
        if unknown := [gene for gene in mixture.limits if gene not in terms]:
            yield f"{path}.limits: unknown gene {listing(unknown)}; it is not in $.genes"


def _version(file: RuleFile) -> Iterator[str]:
    """An evaluator goes by the version, so a key of another version would be passed over."""
    profile_only = [
        f"$.genes[{i}].profile_only" for i, g in enumerate(file.genes) if g.profile_only
    ]
    if file.format_version == 1:
        later = [*(f"$.checks.{key}" for key in file.checks.correlation_checks), *profile_only]
        if file.input.housekeeping:
            later.append("$.input.housekeeping")
        if file.decision.class_min_probability:
            later.append("$.decision.class_min_probability")
        for path in later:
            yield f"{path}: this key needs format_version 2"
    for key in ("mixtures", "declined", "min_tumour_content") if file.format_version < 3 else ():
        if getattr(file.checks, key):
            yield f"$.checks.{key}: this key needs format_version 3"
    if file.format_version < 4:
        later = [
            f"$.{path}.{key}"
            for path, record, keys in (
                ("input", file.input, ("measurement", "library_genes")),
                ("about", file.about, ("studies", "usual_scores")),
                ("decision", file.decision, ("call_lead",)),
                ("checks.tissue", file.checks.tissue, ("tumour_genes", "tumour_weight")),
                ("selection", file.selection, ("screened", "ranked")),
            )
            for key in keys
            if record and getattr(record, key) not in (None, 0)
        ]
        later += [f"$.genes[{i}].positive" for i, gene in enumerate(file.genes) if gene.positive]
        yield from (f"{path}: this key needs format_version 4" for path in later)
    if len(profile_only) == len(file.genes):
        yield "$.genes: the checks on ranges need at least one gene that is not profile_only"


def _second_lines(file: RuleFile) -> Iterator[str]:
    for i, rule in enumerate(file.fuzzy_rules):
        path, rivals = f"$.fuzzy_rules[{i}].against", rule.against or []
        yield from _repeats((path, name) for name in (rule.then, *rivals))
        if rivals and file.decision.min_lead is None:
            yield f"{path}: a second line needs $.decision.min_lead"
    if file.format_version < 3 and file.decision.min_lead is not None:
        yield "$.decision.min_lead: this key needs format_version 3"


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
