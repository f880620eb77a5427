"""An example file for any model, made from its per-class summaries."""

import numpy as np

from generules.rules.ruleset import RuleSet
from generules.service.terminal import tsv

LIBRARY_SIZE = 20_000_000


def example_table(rules: RuleSet) -> str:
    """One made-up sample for each class, with every gene at that class's median."""
    file = rules.file
    values = np.array(
        [[gene.by_class[name].median for name in file.classes] for gene in file.genes]
    )
    rows: list[list[str | float]] = []
    if file.input.transform == "log2":
        values = np.exp2(values).round(3)
    elif file.input.transform == "log2-cpm":
        values = ((np.exp2(values) - 1) * LIBRARY_SIZE / 1e6).round()
        rows = [["library_size", *[LIBRARY_SIZE] * len(file.classes)]]
    rows += [[gene, *row] for gene, row in zip(rules.genes, values.tolist(), strict=True)]
    return tsv([["gene", *(f"Made-up {name}" for name in file.classes)], *rows])
