"""What `panel` and `bridge` do with their files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from generules.learn.assay.bridge import bridge_of
from generules.learn.assay.panels import Adviser, smallest_panel
from generules.learn.cohort.labels import Label, Labelled
from generules.learn.run import TrainingRun
from generules.learn.training import fit_model
from generules.rules.arrays import Floats
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.codes import REJECTED
from generules.rules.evaluation.engine import PURE
from generules.rules.model import Model, check_replaceable, save_models
from generules.rules.result import batch_warnings, results
from generules.rules.text.warnings import of_batch
from generules.service.commands.cohort_files import (
    CohortFiles,
    Terminal,
    save_and_show,
    tell_what_was_read,
)
from generules.service.readers.expression import read_tables, refuse_unused, tell_apart
from generules.service.readers.labels import SampleNames, as_labelled
from generules.service.readers.source import Hints, Source
from generules.service.readers.table import profiles_of
from generules.service.reports.panels import Panel, curve_rows, panel_page, summary_rows
from generules.service.terminal import aligned, say, tell, tell_read, tsv, warn

MAX_SIZES = 20  # Each is a whole training run.
MAX_GENES = 1000  # in a panel


def panels_from_files(files: CohortFiles, listed: str, out: Path, replacing: bool) -> None:
    sizes = _sizes(listed)
    for size in sizes:
        check_replaceable(out / str(size), replacing)
    run = files.run()
    if sizes[0] < (fewest := smallest_panel(run.cohort)):
        raise InputError(
            f"--sizes: {sizes[0]} genes are too few to check a sample. The smallest safe size is "
            f"{fewest}, with the control genes and any housekeepers."
        )
    adviser = Adviser(run.cohort)
    panels = [_panel(run, size, adviser) for size in sizes]
    written: dict[Path, str] = {
        out / "curve.tsv": tsv(curve_rows(panels)),
        out / "panel.html": panel_page(run.about.name, panels, adviser.housekeepers()),
    }
    models = {out / str(panel.size): panel.model for panel in panels}
    for folder, model in models.items():
        written[folder / "genes.txt"] = "".join(f"{gene}\n" for gene in model.rules.genes)
    save_models(models, replacing, written)
    warn(of_batch((f"size {panel.size}", panel.model.warnings) for panel in panels))
    say(aligned(summary_rows(panels)))
    tell(f"Wrote a model for each size, and {out / 'panel.html'}.")


def _panel(run: TrainingRun, size: int, adviser: Adviser) -> Panel:
    run.listener.tell(f"A panel of up to {size} genes.")
    about = run.about.updated(name=f"{run.about.name[:400]}-{size}")
    model = fit_model(replace(run, about=about, parameters=run.parameters.updated(panel_size=size)))
    return Panel(size, model, adviser.substitutes(model.rules.genes))


def _sizes(listed: str) -> list[int]:
    texts = re.findall(r"[^,;\s]+", listed)
    valid = (re.fullmatch("[0-9]{1,4}", text) and 0 < int(text) <= MAX_GENES for text in texts)
    if not (texts and all(valid)):
        raise InputError(
            f"--sizes: expected numbers from 1 to {MAX_GENES}, such as 12,24, not {quoted(listed)}."
        )
    if len(texts) > MAX_SIZES:
        raise InputError(f"--sizes: give at most {MAX_SIZES}.")
    return sorted(set(map(int, texts)))


def bridge_from_files(
    model_path: Path, files: CohortFiles, originals: list[Path], out: Path, replacing: bool
) -> None:
    parent = Model.load(model_path)
    folder = model_path if model_path.is_dir() else model_path.parent
    if folder.resolve() == out.resolve() and (folder / "rules.json").exists():
        raise InputError(f"{out}: this is the parent's folder. Choose another --out.")
    check_replaceable(out, replacing)
    tables, old = _paired(parent, files, originals) if originals else (files.labelled(), None)
    bridge = bridge_of(parent, tables, files.annotated(tables), Terminal(), old)
    save_and_show(bridge.model(), out, replacing)


def _paired(
    parent: Model, files: CohortFiles, originals: list[Path]
) -> tuple[Sequence[Labelled], Floats]:
    """Pair each new sample with its original, which is the same specimen on the old platform.

    Return the new samples, with the parent's leading class as labels, and the originals' values.
    """
    sources = [Source.at(path, files.reading) for path in originals]
    earlier = tell_apart(read_tables(sources, Hints(parent.rules), all_files=False))
    old = parent.assess(list(map(profiles_of, earlier)), PURE)
    tell_read(old.files)
    warn(batch_warnings(results(parent, old)))
    evaluation, names = old.rules, SampleNames(old.samples)
    hints = Hints(None, files.prefer_counts, lambda new: set(filter(names.find, new)))
    tables = tell_apart(read_tables(files.sources, hints, all_files=False))
    refuse_unused(files.reading, [*earlier, *tables])
    samples = [sample for table in tables for sample in table.samples]
    place = {sample: s for s, sample in enumerate(old.samples)}
    pairs = np.array([place.get(names.find(sample) or "", -1) for sample in samples])
    if (pairs < 0).all():
        raise InputError(
            f"--originals: none is named as a new sample is. They are {listing(old.samples, 4)}; "
            f"the new ones are {listing(samples, 4)}. Use the same names in both files."
        )
    rejected = (pairs >= 0) & (evaluation.status[pairs] == REJECTED)
    causes = {"no original has the name": pairs < 0, "the model rejects the original": rejected}
    left_out = {why: list(compress(samples, these)) for why, these in causes.items() if these.any()}
    warnings = [f"Left out, because {why}: {listing(these)}." for why, these in left_out.items()]
    leaders = np.where((pairs < 0) | rejected, -1, evaluation.verdict.leader[pairs])
    labels = (Label(parent.rules.classes[c]) if c >= 0 else None for c in leaders)
    labelled = [as_labelled(table, [next(labels) for _ in table.samples]) for table in tables]
    tell_what_was_read(labelled, warnings)
    return labelled, evaluation.values[:, pairs]
