"""The files that a command learns from or scores."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from generules.learn.data.labels import Labelled
from generules.learn.job import Job
from generules.learn.listener import Advance, Listener
from generules.learn.options import Wishes
from generules.rules.describing.warnings import of_batch
from generules.rules.evaluation.transforms import TRANSFORMS
from generules.rules.model import check_replaceable
from generules.rules.ruleset import RuleSet
from generules.service.commands.options import Learning, Saving
from generules.service.readers.labels import read_labelled
from generules.service.readers.records import read_annotation, read_panel
from generules.service.readers.source import Options, Source
from generules.service.terminal import progress, tell, tell_read, warn


class Terminal(Listener):
    def warn(self, message: str) -> None:
        warn([message])

    def tell(self, message: str) -> None:
        tell(message)

    def step(self, description: str, total: int | None = None) -> AbstractContextManager[Advance]:
        return progress(description, total)


@dataclass(frozen=True)
class CohortFiles:
    expression: Sequence[Path]
    learning: Learning
    reading: Options = field(default_factory=Options)

    def job(
        self,
        saving: Saving | None = None,
        listener: Listener | None = None,
        tables: Sequence[Labelled] = (),
    ) -> Job:
        if saving:
            check_replaceable(saving.out, saving.replace)
        tables = tables or self.labelled()
        return self.wishes(tables, saving).job(tables, listener or Terminal())

    def wishes(self, tables: Sequence[Labelled], saving: Saving | None) -> Wishes:
        """The flags as the keywords of `train`, with their files read."""
        own = self.learning
        wished: dict[str, Any] = asdict(own) | {
            "genes": own.genes and read_annotation(Source.at(own.genes), tables[0].profiles.genes),
            "panel": own.panel and read_panel(Source.at(own.panel)),
        }
        if saving:
            wished |= asdict(saving) | {"name": saving.name or saving.out.resolve().name}
        of_files = "labels", "out", "replace"
        return Wishes(**{key: value for key, value in wished.items() if key not in of_files})

    @property
    def sources(self) -> list[Source]:
        return [Source.at(path, self.reading) for path in self.expression]

    @property
    def prefer_counts(self) -> bool:
        kind = TRANSFORMS.get(self.learning.transform)
        return not self.learning.portable and (
            not kind or kind.needs_library_size or kind.needs_housekeepers
        )

    def labelled(self, rules: RuleSet | None = None) -> list[Labelled]:
        """Read the tables to learn from, or to score some `rules` on."""
        counts = rules.engine.transform.needs_library_size if rules else self.prefer_counts
        labels, column = (
            list(map(Source.at, self.learning.labels or ())),
            self.learning.label_column,
        )
        with progress("Reading the cohort"):
            tables, warnings = read_labelled(self.sources, labels, column, counts, rules)
        tell_of(tables, warnings)
        return tables


def tell_of(tables: Sequence[Labelled], warnings: Sequence[str]) -> None:
    """Say what was read, with every warning."""
    profiles = [table.profiles for table in tables]
    tell_read([own.origin for own in profiles])
    rows = ((table, row) for table in profiles for row in enumerate(table.samples))
    warn([*of_batch((name, table.warnings.get(s, ())) for table, (s, name) in rows), *warnings])
