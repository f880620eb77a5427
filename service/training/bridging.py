"""Bridging a model from files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from generules.learn.bridging.samples import bridge_of
from generules.learn.data.labels import Label, Labelled
from generules.rules.arrays import Floats
from generules.rules.errors import InputError, listing
from generules.rules.evaluation.codes import REJECTED
from generules.rules.model import Model, check_replaceable
from generules.rules.result import batch_warnings, results
from generules.service.commands.classifying import assess_files
from generules.service.commands.options import Saving
from generules.service.readers.expression import read_tables, tell_apart
from generules.service.readers.labels import SampleNames, as_labelled
from generules.service.readers.source import Known
from generules.service.terminal import warn
from generules.service.training.files import CohortFiles, Terminal, tell_of
from generules.service.training.runs import save_and_show


def bridge_from_files(
    model_path: Path, files: CohortFiles, originals: list[Path], saving: Saving
) -> None:
    parent, folder = (
        Model.load(model_path),
        model_path if model_path.is_dir() else model_path.parent,
    )
    if folder.resolve() == saving.out.resolve() and (folder / "rules.json").exists():
        raise InputError(f"{saving.out}: this is the parent's folder. Choose another --out.")
    check_replaceable(saving.out, saving.replace)
    tables, old = _paired(parent, files, originals) if originals else (files.labelled(), None)
    bridge = bridge_of(parent, tables, files.wishes(tables, saving), Terminal(), old)
    save_and_show(bridge.model(), saving)


def _paired(
    parent: Model, files: CohortFiles, originals: list[Path]
) -> tuple[Sequence[Labelled], Floats]:
    """Label each sample with the parent's leading class for its original, and give that too."""
    old = assess_files(parent, originals, files.reading)
    warn(batch_warnings(results(parent, old)))
    found, names = old.rules, SampleNames(old.samples)
    known = Known(files.prefer_counts, labelled=lambda own: {n for n in own if names.find(n)})
    tell_apart(tables := read_tables(files.sources, known))
    samples = [sample for table in tables for sample in table.samples]
    place = {sample: s for s, sample in enumerate(old.samples)}
    pairs = np.array([place.get(names.find(sample) or "", -1) for sample in samples])
    if (pairs < 0).all():
        raise InputError(
            f"--originals: none is named as a new sample is. They are {listing(old.samples, 4)}; "
            f"the new ones are {listing(samples, 4)}. Use the same names in both files."
        )
    rejected = (pairs >= 0) & (found.status[pairs] == REJECTED)
    warnings = [
        f"Left out, because {why}: {listing(samples[s] for s in np.flatnonzero(left))}."
        for why, left in {
            "no original has the name": pairs < 0,
            "the model rejects the original": rejected,
        }.items()
        if left.any()
    ]
    leaders = np.where((pairs < 0) | rejected, -1, found.verdict.leader[pairs])
    labels = (Label(parent.rules.classes[c]) if c >= 0 else None for c in leaders)
    labelled = [as_labelled(table, [next(labels) for _ in table.samples]) for table in tables]
    tell_of(labelled, warnings)
    return labelled, found.values[:, pairs]
