"""Reading the samples to classify."""

from collections.abc import Sequence

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.describing.reasons import expected_scale
from generules.rules.errors import listing
from generules.rules.evaluation.samples import Profiles
from generules.rules.format.schema import ResultWarning
from generules.rules.ruleset import RuleSet
from generules.service.readers.expression import profiles_of, read_tables, tell_apart
from generules.service.readers.plan import Known
from generules.service.readers.source import Source
from generules.service.readers.table import Table

MIN_BATCH = 5  # Fewer samples may well all have a true 0.
_NOT_MEASURED = (
    "If these genes were not measured, leave their cells empty, because 0 is read as a low value."
)


def read_samples(sources: Sequence[Source], rules: RuleSet) -> list[Profiles]:
    """Read each file for a model. Its origin says what was read."""
    return list(map(profiles_of, tables_for(sources, rules)))


def tables_for(sources: Sequence[Source], rules: RuleSet) -> list[Table]:
    tables = read_tables(sources, Known(rules.engine.transform.needs_library_size, rules))
    tell_apart(tables)
    for table in tables:
        _check_instrument(table, rules)
    raws = [rules.matcher.gather(t.values, rules.matcher.match(t.genes, t.entrez)) for t in tables]
    overall = _always_zero(rules, np.hstack(raws))
    for table, raw in zip(tables, raws, strict=True):
        if own := _always_zero(rules, raw):
            table.warn(f"every sample has 0 for {listing(own)}. {_NOT_MEASURED}")
        elif overall:
            table.warnings.append(f"Every sample has 0 for {listing(overall)}. {_NOT_MEASURED}")
    return tables


def _check_instrument(table: Table, rules: RuleSet) -> None:
    """Ct falls as expression rises, and neither ranks nor housekeepers would show the mix-up."""
    cycles = rules.file.input.transform == "delta-ct"
    if table.run is None or (table.run.transform == "delta-ct") == cycles:
        return
    held = "nCounter counts" if cycles else "Ct values"
    message = (
        f"The file holds {held}, but the model expects {expected_scale(rules.file)}. Use a model "
        f"of {held}, or move this one with `generules bridge`."
    )
    if rules.engine.transform.needs_reference:
        raise table.grid.source.fault(message)
    fault = ResultWarning(code="wrong_units", message=message)
    for row in range(len(table.samples)):
        table.run_warnings[row] = [fault, *table.run_warnings.get(row, ())]


def _always_zero(rules: RuleSet, raw: Floats) -> list[str]:
    """The deciding genes that are 0 throughout a batch, as after a merge that fills gaps."""
    deciding = rules.engine.checks.deciding if raw.shape[1] >= MIN_BATCH else ()
    return [rules.file.genes[g].title for g in deciding if (raw[g] == 0).all()]
