"""Training a model for each size of panel, and writing them with their curve and their page."""

import re
from dataclasses import replace
from pathlib import Path

from generules.learn.job import Job
from generules.learn.panels.advice import Adviser
from generules.learn.panels.choosing import smallest_panel
from generules.learn.training import fit_model
from generules.rules.describing.warnings import of_batch
from generules.rules.errors import InputError, quoted
from generules.rules.model import check_replaceable, save_models
from generules.service.commands.options import Saving
from generules.service.reports.panels import Panel, curve_rows, panel_page, summary_rows
from generules.service.terminal import aligned, say, tell, tsv, warn
from generules.service.training.files import CohortFiles

MAX_SIZES = 20  # Each is a whole training run.
LARGEST = 1000


def panels_from_files(files: CohortFiles, listed: str, saving: Saving) -> None:
    sizes, out = _sizes(listed), saving.out
    for size in sizes:
        check_replaceable(out / str(size), saving.replace)
    job = files.job(saving)
    if sizes[0] < (fewest := smallest_panel(job.cohort)):
        raise InputError(
            f"--sizes: {sizes[0]} genes are too few to check a sample. The smallest safe size is "
            f"{fewest}, with the control genes and any housekeepers."
        )
    adviser = Adviser(job.cohort)
    panels = [_panel(job, size, adviser) for size in sizes]
    written: dict[Path, str] = {
        out / "curve.tsv": tsv(curve_rows(panels)),
        out / "panel.html": panel_page(job.about.name, panels, adviser.housekeepers()),
    }
    models = {out / str(panel.size): panel.model for panel in panels}
    for folder, model in models.items():
        written[folder / "genes.txt"] = "".join(f"{gene}\n" for gene in model.rules.genes)
    save_models(models, saving.replace, written)
    warn(of_batch((f"size {panel.size}", panel.model.warnings) for panel in panels))
    say(aligned(summary_rows(panels)))
    tell(f"Wrote a model for each size, and {out / 'panel.html'}.")


def _panel(job: Job, size: int, adviser: Adviser) -> Panel:
    job.listener.tell(f"A panel of up to {size} genes.")
    about = job.about.model_copy(update={"name": f"{job.about.name[:400]}-{size}"})
    model = fit_model(replace(job, about=about, recipe=replace(job.recipe, panel_size=size)))
    return Panel(size, model, adviser.substitutes(model.rules.genes))


def _sizes(listed: str) -> list[int]:
    texts = re.findall(r"[^,;\s]+", listed)
    if not texts or not all(re.fullmatch("[0-9]{1,4}", t) and 0 < int(t) <= LARGEST for t in texts):
        raise InputError(
            f"--sizes: expected numbers from 1 to {LARGEST}, such as 12,24, not {quoted(listed)}."
        )
    if len(texts) > MAX_SIZES:
        raise InputError(f"--sizes: give at most {MAX_SIZES}.")
    return sorted(set(map(int, texts)))
