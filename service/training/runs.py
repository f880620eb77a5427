"""Training a model from files, with its outcome on the terminal."""

from generules.learn.training import fit_model
from generules.rules.describing.purpose import lost_genes, origin_and_aim
from generules.rules.model import Model
from generules.service.commands.options import Saving
from generules.service.summaries import rules_in_words, validation_in_words
from generules.service.terminal import say, tell
from generules.service.training.files import CohortFiles


def train_from_files(files: CohortFiles, saving: Saving) -> None:
    save_and_show(fit_model(files.job(saving)), saving)


def save_and_show(model: Model, saving: Saving) -> None:
    model.save(saving.out, saving.replace)
    rules, figures = model.rules, model.validation
    say(rules_in_words(rules))
    if figures:
        say("\n" + validation_in_words(figures))
    for line in [
        *origin_and_aim(rules.file),
        *lost_genes(rules.file),
        *(w.message for w in model.warnings),
    ]:
        say("\n" + line)
    tell(f"Wrote the model {model.name!r} to {saving.out}. Fingerprint: {rules.fingerprint}")
