"""Training a model from files, with its outcome on the terminal."""

from pathlib import Path

from generules.learn.training import fit_model
from generules.rules.describing.purpose import lost_genes, origin_and_aim
from generules.rules.model import Model
from generules.service.commands.options import Saving
from generules.service.signatures import signature_file
from generules.service.summaries import rules_in_words, validation_in_words
from generules.service.terminal import say, tell, warn
from generules.service.training.files import CohortFiles


def train_from_files(files: CohortFiles, saving: Saving) -> None:
    save_and_show(fit_model(files.job(saving)), saving.out)


def save_and_show(model: Model, out: Path) -> None:
    model.save(out)
    rules, figures = model.rules, model.validation
    if (signature := signature_file(out)).exists():
        warn([f"{signature} was made for the model that this one replaces. Sign it again."])
    say(rules_in_words(rules))
    if figures:
        say("\n" + validation_in_words(figures))
    for line in [*origin_and_aim(rules.file), *lost_genes(rules.file), *model.warnings]:
        say("\n" + line)
    tell(f"Wrote the model {model.name!r} to {out}. Fingerprint: {rules.fingerprint}")
