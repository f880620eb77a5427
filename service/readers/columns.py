"""Deciding which of a table's numeric columns hold samples' expression.

A column is a sample only if the file bears that out: by the labels, by a series of headings such as
S1, S2 and S3, or by values like the other samples'. Where two readings remain, the user is asked.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Literal, Self

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.errors import listing, quoted
from generules.rules.vocabulary import meaning
from generules.service.readers.column_values import Finding, compare
from generules.service.readers.grid import Grid
from generules.service.readers.headings import Heading
from generules.service.readers.source import Hints, Question, Source

ROWS_COMPARED, COLUMNS_COMPARED = 2000, 12  # More would not change how a column looks.
FEW_COLUMNS = 12  # Up to this many, a lone numbered heading may be an instrument's, such as F635.
EVERY_COLUMN = "*"
_COPY = re.compile(r"[._]+(\d+|[xy])$")
_AUXILIARY = "an auxiliary column of the measurement, by its heading"

# A doubtful column is left out too, but with a warning.
Outcome = Literal["sample", "left out", "doubtful", "question"]


@dataclass(frozen=True)
class Choice:
    """The columns to read. Each is known by its position among the candidates."""

    names: dict[int, str]  # of the samples, or "" where the file names none
    evidence: dict[int, str]  # for every candidate
    measurement: str | None = None
    doubtful: list[int] = field(default_factory=list)  # left out, though they could be samples


class Candidates:
    """Numeric columns that may be samples, with their headings. `values` is (rows, columns)."""

    def __init__(self, texts: Sequence[str], values: Floats, source: Source, hints: Hints) -> None:
        self._headings, self._source, self._hints = list(map(Heading, texts)), source, hints
        self._values = values[:: 1 + len(values) // ROWS_COMPARED]
        self._all, self._texts = range(len(texts)), Counter(texts)
        self._codes = Counter(filter(None, (Heading(text).code for text in self._texts)))

    @classmethod
    def of(cls, grid: Grid, columns: list[int], hints: Hints) -> Self:
        return cls([grid.headings[k] for k in columns], grid.numbers(columns), grid.source, hints)

    @cached_property
    def _fragments(self) -> Counter[str]:
        return Counter(fragment for heading in self._headings for fragment in heading.fragments)

    def choose(self, *, are_rows: bool = False) -> Choice:
        """If the candidates `are_rows` of the file, each is a sample unless shown not to be."""
        headings = self._headings
        if wanted := self._source.options.value_column:
            return self._by_option(wanted)
        if len(headings) == 1:
            text, (name, measurement) = headings[0].text, headings[0].parts
            name, measurement = ("", text) if meaning(text) == "value" else (name, measurement)
            return Choice({0: text if name else ""}, {0: "the only column of values"}, measurement)
        measured = [k for k in self._all if headings[k].is_value]
        neutral = [k for k in self._all if headings[k].is_neutral]
        in_labels = self._hints.labelled([heading.text for heading in headings])
        labelled = [k for k in self._all if headings[k].text in in_labels]
        series = Counter(headings[k].series for k in neutral if headings[k].numbers)
        in_series = sum(n for n in series.values() if n > 1)
        name_samples = len(neutral) > len(headings) / 2 or in_series > len(headings) / 4
        if measured and not (labelled or name_samples or are_rows):
            return self._by_measurement(measured, neutral)
        return self._by_comparison(labelled, neutral, are_rows)

    def question(self, ambiguity: str) -> Question:
        """Offer each measurement, or each series of headings, that could be the one to read."""
        series = Counter(heading.series for heading in self._headings)
        offers = [
            h.parts.measurement or (h.series if series[h.series] > 1 else h.text)
            for h in sorted(self._headings, key=lambda h: (h.is_auxiliary, not h.is_value))
        ]
        likely = [offer for offer in offers if not Heading(offer).is_auxiliary] or offers
        legend = "* says that every numeric column is a sample"
        if any("#" in offer for offer in offers):
            legend = f"# stands for any number, and {legend}"
        choices = [*likely, *offers[:12], EVERY_COLUMN]
        return self._source.question(ambiguity, "value_column", choices, legend)

    def _by_option(self, wanted: Sequence[str]) -> Choice:
        """Each wanted name is a whole heading or series, or else one end of some headings."""
        names, headings = dict[int, str](), list(enumerate(self._headings))
        for name in wanted:
            found = {
                k: h.text
                for k, h in headings
                if name.casefold() in (EVERY_COLUMN, h.text.casefold(), h.series.casefold())
            }
            if len(found) == len(wanted) == 1:
                # A lone heading with no sample's name in it gives the sample its file's name.
                heading = self._headings[k := next(iter(found))]
                name_in_it = heading.parts.sample if heading.is_value else heading.numbers
                found[k] = heading.text if name_in_it and not heading.is_auxiliary else ""
            found = found or {k: rest for k, h in headings if (rest := h.without(name))}
            if not found:
                raise self.question(f"no column of numbers is headed {quoted(name)}.")
            names |= found
        evidence = {k: f"--value-column {'names' if k in names else 'omits'} it" for k in self._all}
        measurement = None if EVERY_COLUMN in wanted else ", ".join(wanted)
        return Choice(dict(sorted(names.items())), evidence, measurement)

    def _by_measurement(self, measured: list[int], neutral: list[int]) -> Choice:
        """The headings name measurements, of one sample or of several. Pick one measurement."""
        headings, groups = self._headings, defaultdict(list)
        for k in measured:
            groups[headings[k].parts.measurement].append(k)
        measurement = self._preferred(list(groups))
        group = groups[measurement]
        # Beside a bare "TPM", a "pme_TPM" is another estimate for the same sample.
        chosen = [k for k in group if not headings[k].parts.sample] or group
        names = {k: headings[k].parts.sample for k in chosen}
        # But "TPM.1" and "TPM.x" are what pandas and R make of another sample's repeated heading.
        if copies := [k for k in group if k not in names and _COPY.search(headings[k].text)]:
            copy = quoted(headings[copies[0]].text)
            raise self.question(f"is {copy} a sample, beside {quoted(measurement)}?")
        if lacking := self._other_samples(measured, set(names.values())):
            raise self.question(f"it has no {quoted(measurement)} for {listing(lacking)}.")
        for k in (k for k in chosen[1:] if not Heading(names[k]).numbers):
            finding = self._compare(k, chosen[:1])
            if finding in (Finding.FOLLOWING, Finding.NOT_EXPRESSION, Finding.OTHER_SCALE):
                heading = quoted(headings[k].text)
                raise self.question(f"is {heading} a sample? It seems not: {finding.value}.")
        why = "the only measurement" if len(groups) == 1 else "the measurement that suits the model"
        evidence = dict.fromkeys(self._all, _AUXILIARY)
        evidence |= dict.fromkeys(measured, "another measurement")
        for k in neutral:
            finding, heading = self._compare(k, chosen), quoted(headings[k].text)
            # If the measurement is an average, a column that follows it may be the real sample.
            is_averaged = Heading(measurement).is_summary and finding is Finding.FOLLOWING
            if (finding in (Finding.ALIKE, Finding.TOO_FEW) or is_averaged) and len(groups) == 1:
                raise self.question(f"is {heading} a sample, beside {quoted(measurement)}?")
            alike = finding is Finding.ALIKE
            evidence[k] = "it is in a list of measurements" if alike else finding.value
        if len(chosen) == 1:  # The name is the sample's only if its auxiliary columns share it.
            name = names[chosen[0]]
            shared = name[:1].isalpha() and sum(h.without(name) is not None for h in headings) > 1
            names = {chosen[0]: name if shared else ""}
        elif len(chosen) == len(headings) and not self._hints.labelled(list(names.values())):
            names = {k: headings[k].text for k in chosen}
        return Choice(names, evidence | dict.fromkeys(chosen, why), measurement)

    def _preferred(self, measurements: list[str]) -> str:
        """Choose the one that suits the model, or else the only one that is not counts."""
        kinds = {name: Heading(name).measurement for name in measurements}
        suited = ([name for name in kinds if kinds[name] == k] for k in self._hints.preferred)
        others = [name for name in kinds if kinds[name] != "counts"]
        if len(best := next(filter(None, suited), others or measurements)) > 1:
            ambiguity = f"it has several measurements, {listing(best)}. Which is to be read?"
            raise self.question(ambiguity)
        return best[0]

    def _other_samples(self, measured: list[int], chosen: set[str]) -> list[str]:
        """Return the samples that have some measurement, but not the chosen one."""
        if len(chosen) == 1 and not Heading(*chosen).numbers:  # "est" in est_counts is no sample.
            return []
        others = {self._headings[k].parts.sample for k in measured} - chosen - {""}
        return sorted(name for name in others if Heading(name).fragments.isdisjoint(chosen))

    def _by_comparison(self, labelled: list[int], neutral: list[int], are_rows: bool) -> Choice:
        """The headings name samples. Find some that surely are, and compare the rest with them."""
        headings, series = self._headings, defaultdict(list)
        for k, heading in enumerate(headings):  # A heading that repeats often is a series too.
            in_series = heading.numbers or self._texts[heading.text] > FEW_COLUMNS
            series[heading.series if in_series else k].append(k)
        numbered = (group if headings[group[0]].numbers else group[:1] for group in series.values())
        longest = max(numbered, key=lambda group: (headings[group[0]].is_neutral, len(group)))
        if labelled:
            samples, why = labelled, "the labels name it"
        elif len(longest) > 1:
            samples, why = longest, "it is one of a series of headings"
        else:
            samples, why = [self._most_typical(neutral or list(self._all))], Finding.ALIKE.value
        judged: dict[int, tuple[Outcome, str]] = dict.fromkeys(samples, ("sample", why))
        for group in series.values():
            if group := [k for k in group if k not in judged]:
                judged |= dict.fromkeys(group, self._judge(group, samples, bool(labelled)))
        evidence = {k: why for k, (_, why) in judged.items()}
        unclear = [k for k in self._all if judged[k][0] == "question"]
        # A column that the labels do not name is of no use to learn from, so it needs no question.
        if unclear and not (labelled or are_rows):
            first, *others = (headings[k].text for k in unclear)
            more = f" {listing(others)} may be either too." if others else ""
            raise self.question(
                f"is {quoted(first)} a sample like {quoted(headings[samples[0]].text)}, or some "
                f"other figure? {evidence[unclear[0]].capitalize()}.{more}"
            )
        possible = [k for k in self._all if judged[k][0] != "left out"]
        kept = possible if are_rows else (k for k in possible if judged[k][0] == "sample")
        names = {k: headings[k].text for k in kept}
        return Choice(names, evidence, None, [k for k in possible if k not in names])

    def _judge(self, series: list[int], samples: list[int], labelled: bool) -> tuple[Outcome, str]:
        """Decide what one series of columns is, and give the evidence."""
        headings, heading = self._headings, self._headings[series[0]]
        sample_of = {headings[k].numbers: k for k in samples[:500] if headings[k].numbers}
        paired = len(series) > 1 and all(headings[k].numbers in sample_of for k in series[:9])
        # An auxiliary column comes once for each sample, and mostly shares a part of its heading.
        per_sample = (
            paired
            or self._codes[heading.code] > 1
            or not heading.fragments.isdisjoint(self._texts)
            or (heading.is_auxiliary and any(self._fragments[f] > 1 for f in heading.fragments))
            or self._texts[heading.text] == len(samples) > 1
        )
        one_sample = len(samples) == 1 and len(headings) <= FEW_COLUMNS
        if heading.numbers and heading.is_neutral and not (per_sample or one_sample or labelled):
            return "sample", "it is numbered like a sample"
        findings = Counter(
            self._compare(k, [sample_of[headings[k].numbers], *samples] if paired else samples)
            for k in series[:9]
        )
        finding = findings.most_common(1)[0][0]
        related = (h.is_auxiliary and h.fragments & heading.fragments for h in headings)
        if finding is Finding.BLANK and one_sample and heading.is_neutral and any(related):
            return "question", finding.value  # It is a failed sample, or auxiliary too.
        outcome, why = _outcome(finding, heading, per_sample, len(samples) > 1), finding.value
        if outcome == "question" and finding is Finding.ALIKE:
            why = "its values are like a sample's, but it is headed like an auxiliary column"
        elif heading.is_auxiliary and finding is not Finding.ALIKE:
            why += ", and its heading agrees"
        return outcome, why

    def _compare(self, k: int, samples: list[int]) -> Finding:
        headings, values, samples = self._headings, self._values, list(dict.fromkeys(samples))
        if len(samples) == 1:  # With no series to go by, the other neutral columns may be samples.
            neutral = (j for j in self._all if j not in (k, samples[0]) and headings[j].is_neutral)
            others = list(islice(neutral, COLUMNS_COMPARED))
            samples += others if len(others) > 1 else []
        around, suspect = self._all[max(k - 2, 0) : k + 3], not headings[k].is_neutral
        neighbours = [j for j in around if j != k and not headings[j].is_auxiliary]
        return compare(values[:, k], values[:, samples], values[:, neighbours], suspect)

    def _most_typical(self, columns: list[int]) -> int:
        """Of the columns with many different values, return the one whose median is the middle."""
        values = np.nan_to_num(self._values[:, columns])
        variety = np.array([len(np.unique(column)) for column in values.T])
        varied = np.flatnonzero(2 * variety >= variety.max())
        by_size = varied[np.argsort(np.median(values[:, varied], axis=0), kind="stable")]
        return columns[by_size[len(by_size) // 2]]


def _outcome(finding: Finding, heading: Heading, per_sample: bool, among_several: bool) -> Outcome:
    """A column is left out on two kinds of evidence, and is a sample if none is against it."""
    if finding is Finding.ALIKE:
        suspect = not (heading.is_neutral and heading.numbers)
        return "question" if per_sample and suspect else "sample"
    if heading.is_auxiliary:
        is_name = finding is Finding.TOO_FEW and heading.numbers and not per_sample  # such as SE1
        return "sample" if is_name else "left out"
    if heading.is_value:
        # If it follows the others, it may be the sample and they the ends of its interval.
        unlike = finding not in (Finding.TOO_FEW, Finding.FOLLOWING)
        return "doubtful" if unlike and among_several and not per_sample else "question"
    if finding is Finding.TOO_FEW or (finding is Finding.BLANK and not per_sample):
        return "sample"  # A failed sample is kept, so that the user sees its rejection.
    if finding in (Finding.NOT_EXPRESSION, Finding.SUMMARY, Finding.BLANK) and among_several:
        return "left out" if per_sample else "doubtful"
    return "question"
