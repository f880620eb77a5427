"""Control samples, whose right result is known. One that fails withholds its plate's calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.errors import InputError, listing, quoted
from generules.rules.evaluation.codes import CALLED, REJECTED
from generules.rules.evaluation.engine import Evaluation
from generules.rules.evaluation.samples import Profiles
from generules.rules.format.schema import ResultWarning, RuleFile
from generules.rules.ruleset import RuleSet

NO_CALL = "none"
IS_CONTROL = ResultWarning(
    code="control_sample", message="This sample is a control. Its result is no patient's."
)


@dataclass(frozen=True)
class ControlOutcome:
    """How one control did. A class of None stands for no call."""

    sample: str
    expected: str | None
    call: str | None
    lead: float | None
    """The expected class's lead, or the leader's if no class is expected. None if rejected."""

    @property
    def passed(self) -> bool:
        return self.call == self.expected

    def in_words(self, file: RuleFile) -> str:
        got, wanted = (
            f"the call {file.full_name(name)}" if name else "no call"
            for name in (self.call, self.expected)
        )
        if self.passed:
            return f"{self.sample} passed, with {got}"
        return f"{self.sample} failed, with {got} where it must get {wanted}"


def judge_controls(
    rules: RuleSet, tables: Sequence[Profiles], tumour_content: Floats
) -> tuple[Sequence[Profiles], dict[int, ControlOutcome]]:
    """Return the tables with what their controls showed, and each control's outcome by position."""
    if not any(table.controls for table in tables):
        return tables, {}
    evaluation = rules.engine.assess(tables, tumour_content)
    starts = np.cumsum([0, *(len(table.samples) for table in tables[:-1])]).tolist()
    by_table = [
        dict(_outcomes(rules.file, table, start, evaluation))
        for table, start in zip(tables, starts, strict=True)
    ]
    # A file that holds only controls applies to the whole batch, as when each sample has a file.
    shared: dict[int, ControlOutcome] = {}
    for table, own in zip(tables, by_table, strict=True):
        shared |= own if len(own) == len(table.samples) else {}
    warned = [
        _warned(rules.file, table, list((shared | own).values()))
        for table, own in zip(tables, by_table, strict=True)
    ]
    return warned, {s: outcome for own in by_table for s, outcome in own.items()}


def _outcomes(
    file: RuleFile, table: Profiles, start: int, evaluation: Evaluation
) -> Iterator[tuple[int, ControlOutcome]]:
    for row, typed in table.controls.items():
        s, expected = start + row, _expected(file, table.samples[row], typed)
        status, leader = evaluation.status[s], evaluation.verdict.leader[s]
        points = evaluation.verdict.points[:, s]
        own = file.classes.index(expected) if expected else leader
        lead = None if status == REJECTED else float(points[own] - np.delete(points, own).max())
        call = file.classes[leader] if status == CALLED else None
        yield s, ControlOutcome(table.samples[row], expected, call, lead)


def _expected(file: RuleFile, sample: str, typed: str) -> str | None:
    """Find the class that a `control` cell names, by its short or full name and in any case."""
    choices = [name for name in file.classes if name not in (file.checks.declined or ())]
    if typed in choices:
        return typed
    if typed.casefold() == NO_CALL:
        return None
    found = [c for c in choices if typed.casefold() in (c.casefold(), file.full_name(c).casefold())]
    if len(found) != 1:
        raise InputError(
            f"control of the sample {quoted(sample)}: write one of {listing(choices, 20)}, or "
            f"'{NO_CALL}' if it must get no call. Leave it empty for a patient's sample."
        )
    return found[0]


def _warned(file: RuleFile, table: Profiles, controls: Sequence[ControlOutcome]) -> Profiles:
    """Tell every sample of a plate how its controls did. A control keeps its own result."""
    if not controls:
        return table
    account = "; ".join(control.in_words(file) for control in controls)
    note, failures = ResultWarning(code="controls", message=f"Controls: {account}."), []
    if failed := [control.sample for control in controls if not control.passed]:
        failures.append(failed_control(f"These controls of the plate failed: {listing(failed)}."))
    warnings = {
        row: [*table.warnings.get(row, ()), note]
        + ([IS_CONTROL] if row in table.controls else failures)
        for row in range(len(table.samples))
    }
    return replace(table, warnings=warnings)


def failed_control(message: str) -> ResultWarning:
    """Make the warning that rejects a sample."""
    return ResultWarning(code="failed_control", message=message)
