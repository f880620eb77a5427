"""Training a model for each size of panel, and writing them with their curve and their page."""

import re
from dataclasses import replace
from pathlib import Path

from generules.learn.job import Job
from generules.learn.panels.advice import Adviser
from generules.learn.training import fit_model
from generules.rules.errors import InputError, quoted
from generules.rules.format.writing import write_files
from generules.service.commands.options import Saving
from generules.service.reports.panels import Panel, curve_rows, panel_page, summary_rows
from generules.service.terminal import aligned, say, tell, tsv, warn
from generules.service.training.files import CohortFiles

MAX_SIZES = 20  # Each is a whole training run.
LARGEST = 1000


def panels_from_files(files: CohortFiles, listed: str, saving: Saving) -> None:
    sizes, out = _sizes(listed), saving.out
    job = files.job(saving)
    fewest = 4 if job.cohort.transform == "rank" else len(job.cohort.reference) + 1
    if sizes[0] < fewest:
        raise InputError(
            f"--sizes: housekeepers and reference genes count too, so the least is {fewest}."
        )
    adviser = Adviser(job.cohort)
    panels = [_panel(job, size, adviser) for size in sizes]
    written: dict[Path, str | None] = {
        out / "curve.tsv": tsv(curve_rows(panels)),
        out / "panel.html": panel_page(job.about.name, panels, adviser.housekeepers()),
    }
    for panel in panels:
        folder = out / str(panel.size)
        written |= panel.model.files_in(folder)
        written[folder / "genes.txt"] = "".join(f"{gene}\n" for gene in panel.model.rules.genes)
    write_files(written)
    warn(dict.fromkeys(warning for panel in panels for warning in panel.model.warnings))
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
            f"--sizes: expected numbers from 1 to {LARGEST}, such as 8,16,32, not {quoted(listed)}."
        )
    if len(texts) > MAX_SIZES:
        raise InputError(f"--sizes: give at most {MAX_SIZES}.")
    return sorted(set(map(int, texts)))
