"""An example file for any model, made from its per-class summaries."""

import numpy as np

from generules.rules.describing.made_up import as_given, class_medians
from generules.rules.evaluation.samples import Profiles
from generules.rules.evaluation.transforms import USUAL_LIBRARY_SIZE
from generules.rules.ruleset import RuleSet
from generules.service.terminal import tsv


def example_samples(rules: RuleSet) -> Profiles:
    """One made-up sample for each class, with every gene at that class's median."""
    file, counts = rules.file, rules.engine.transform.needs_library_size
    values = as_given(class_medians(file), file).round(0 if counts else 4).T
    sizes = np.full(len(values), USUAL_LIBRARY_SIZE) if counts else None
    return Profiles([f"Made-up {name}" for name in file.classes], rules.genes, values, sizes)


def example_table(rules: RuleSet) -> str:
    own = example_samples(rules)
    rows = [[gene, *row] for gene, row in zip(own.genes, own.values.T.tolist(), strict=True)]
    sizes = [] if own.library_size is None else [["library_size", *own.library_size.tolist()]]
    return tsv([["gene", *own.samples], *sizes, *rows])
