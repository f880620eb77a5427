"""A training run that is ready to start."""

from dataclasses import dataclass

from generules.learn.data.cohort import Cohort, Recipe
from generules.learn.listener import Listener
from generules.rules.format.schema import About


@dataclass(frozen=True)
class Job:
    cohort: Cohort
    recipe: Recipe
    about: About
    seed: int
    validate: bool
    n_jobs: int
    scheduler: str | None
    listener: Listener
