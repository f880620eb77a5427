"""What a file says that it holds, and whether a model can use that."""

import re
from pathlib import PurePath

import numpy as np

from generules.rules.evaluation.transforms import HIGHEST_LOG
from generules.rules.format.schema import Measurement, ResultWarning
from generules.rules.ruleset import RuleSet
from generules.service.readers.headings import Heading
from generules.service.readers.table import Table, run_failure

# The rows in which htseq-count, STAR and featureCounts total the reads that they gave to no gene.
COUNTERS_TOTAL = re.compile(
    r"__.*|N_(unmapped|multimapping|noFeature|ambiguous)|Unassigned_\w+"
    r"|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique"
)
# Only these reads missed every gene. Ambiguous and multi-mapped ones may come from genes.
_MISSED = re.compile("no_?feature|unmapped|not_aligned", re.IGNORECASE)
# The wrong strand leaves about a tenth of the reads on genes, and total RNA a fifth or more.
MIN_ASSIGNED = 0.15
SAMPLES_INSPECTED = 20


def reject_missed_reads(table: Table, non_genes: list[int]) -> None:
    """Reject each sample whose reads mostly hit no gene, by the totals among the `non_genes`."""
    grid, counts = table.grid, table.values
    rows = [g for g in non_genes if _MISSED.search(table.genes[g])]
    if grid.format == "GDC STAR" and np.isnan(counts[:, rows]).all():  # Its TPM has no totals.
        counts = grid.numbers([grid.headings.index("unstranded")]).T
    for s, sample in enumerate(counts if rows else ()):
        missed, assigned = np.nansum(sample[rows]), np.nansum(np.delete(sample, non_genes))
        if table.library_size is not None:
            assigned = np.fmax(assigned, table.library_size[s])
        if 0 <= assigned < MIN_ASSIGNED * (assigned + missed):
            message = (
                f"By the counter's totals, {missed / (assigned + missed):.0%} of the reads hit no "
                "gene. Check the strand setting, the genome and its annotation, and count again."
            )
            table.reject(s, run_failure(message))


def measurements_of(table: Table) -> set[Measurement]:
    """Go by the headings, then the format, sheet or layer, the file's name, and its totals."""
    grid, some = table.grid, table.values[:SAMPLES_INSPECTED]
    if grid.assay == "delta-ct":
        return {"Ct"}
    whole = not (some % 1 > 0).any()
    counted = grid.are_counts or "counter's total" in table.rows_left_out or (grid.assay and whole)
    headings = [grid.headings[k] for k, (role, _) in table.roles.items() if role == "sample"]
    for texts in (
        [table.measurement or ""],
        headings or table.samples,
        [grid.format],
        [PurePath(grid.source.name).name],
        ["counts" if counted else ""],
    ):
        if all(named := [Heading(text).measurement for text in texts]):
            # Logarithms are not counts, whatever the file calls them.
            logged = not whole and np.nanmax(some) < HIGHEST_LOG
            return {kind for kind in named if kind and not (logged and kind == "counts")}
    return set()


def reject_other_measurement(table: Table, rules: RuleSet) -> None:
    """FPKM lies only a little under TPM, so the checks on values alone would often pass it."""
    expected = rules.file.input.expected_measurement
    # A model that names no measurement, such as a portable one, takes any but Ct.
    other = table.holds - {expected} if expected else table.holds & {"Ct"}
    if other:
        found = f"By its headings, format or name, the file holds {' and '.join(sorted(other))}"
    elif expected not in (None, "TPM", "CPM") and _are_per_million(table):
        found = "The values add up to a million, as TPM do"
    else:
        return
    message = f"{found}, but the model is for {expected or 'values that rise with expression'}."
    for row in range(len(table.samples)):
        table.reject(row, ResultWarning(code="wrong_units", message=message))


def _are_per_million(table: Table) -> bool:
    some = table.values[:SAMPLES_INSPECTED]
    return bool((some % 1 > 0).any() and np.allclose(np.nansum(some, axis=1), 1e6, rtol=1e-4))
