"""Deciding which of a table's numeric columns hold samples' expression.

A column is a sample only if the file bears that out: by the labels, by a series of headings such as
S1, S2 and S3, or by values like the other samples'. Where two readings remain, the user is asked.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from itertools import islice

import numpy as np

from generules.rules.arrays import Floats
from generules.rules.errors import listing, quoted
from generules.rules.vocabulary import meaning
from generules.service.readers.column_values import Look, look
from generules.service.readers.headings import Heading
from generules.service.readers.source import Known, Question, Source

ROWS_COMPARED, COLUMNS_COMPARED = 2000, 12  # More would not change how a column looks.
FEW_COLUMNS = 12  # Up to this many, a lone numbered heading may be an instrument's, such as F635.
EVERY_COLUMN = "*"


class Fate(Enum):
    SAMPLE = auto()
    LEFT_OUT = auto()
    UNSURE = auto()  # left out with a warning
    UNCLEAR = auto()


@dataclass(frozen=True)
class Choice:
    """Columns are known by their positions among the candidates."""

    names: dict[int, str]  # of the samples; "" where the file names none
    evidence: dict[int, str]  # for every candidate
    measurement: str | None = None
    unsure: list[int] = field(default_factory=list)  # left out, though they could be samples


class Candidates:
    """Numeric columns with their headings. `values` is (rows, columns)."""

    def __init__(self, texts: Sequence[str], values: Floats, source: Source, known: Known) -> None:
        self._headings, self._source, self._known = list(map(Heading, texts)), source, known
        self._values = values[:: 1 + len(values) // ROWS_COMPARED]
        self._all, self._texts = range(len(texts)), Counter(texts)
        self._cores = Counter(Heading(text).core for text in self._texts)
        del self._cores[""]

    @cached_property
    def _pieces(self) -> Counter[str]:
        return Counter(piece for heading in self._headings for piece in heading.shortened)

    def choose(self, *, sure_of_samples: bool = False) -> Choice:
        """`sure_of_samples` is for a table's rows, which are records unless shown not to be."""
        headings, wanted = self._headings, self._source.options.value_column
        if wanted and not sure_of_samples:
            return self._as_told(wanted)
        measured = [k for k in self._all if headings[k].is_value]
        plain = [k for k in self._all if headings[k].is_plain]
        labelled = self._known.labelled([heading.text for heading in headings])
        named = [k for k in self._all if headings[k].text in labelled]
        if len(headings) == 1:
            text = headings[0].text
            name, measurement = ("", text) if meaning(text) == "value" else headings[0].parts
            return Choice(
                {0: name and headings[0].text}, {0: "the only column of values"}, measurement
            )
        numbered = Counter(headings[k].series for k in plain if headings[k].numbers)
        in_series = sum(n for n in numbered.values() if n > 1)
        is_matrix = len(plain) > len(headings) / 2 or in_series > len(headings) / 4
        if measured and not (named or is_matrix or sure_of_samples):
            return self._one_measurement(measured, plain)
        return self._matrix(named, plain, sure_of_samples)

    def question(self, ambiguity: str) -> Question:
        """Offer each measurement, or each series of headings, that could be the one to read."""
        series = Counter(heading.series for heading in self._headings)
        offers = [
            h.parts[1] or (h.series if series[h.series] > 1 else h.text)
            for h in sorted(self._headings, key=lambda h: (h.is_auxiliary, not h.is_value))
        ]
        likely = [offer for offer in offers if not Heading(offer).is_auxiliary] or offers
        legend = "* says that every numeric column is a sample"
        if any("#" in offer for offer in offers):
            legend = f"# stands for any number, and {legend}"
        choices = [*dict.fromkeys(likely + offers[:12]), EVERY_COLUMN]
        return self._source.question(ambiguity, "value_column", choices, legend)

    def _as_told(self, wanted: Sequence[str]) -> Choice:
        names: dict[int, str] = {}
        for name in wanted:
            whole = [
                k
                for k, h in enumerate(self._headings)
                if name == EVERY_COLUMN
                or name.casefold() in (h.text.casefold(), h.series.casefold())
            ]
            rests = {k: rest for k, h in enumerate(self._headings) if (rest := h.without(name))}
            if not whole and not rests:
                raise self.question(f"no column of numbers is headed {quoted(name)}.")
            for k in whole:  # A lone heading that is no sample's number names the measurement.
                heading = self._headings[k]
                lone = len(whole) == len(wanted) == 1 and (
                    heading.is_value or heading.is_auxiliary or not heading.numbers
                )
                names[k] = (
                    "" if lone and not (heading.is_value and heading.parts[0]) else heading.text
                )
            names |= {} if whole else rests
        evidence = {k: f"--value-column {'names' if k in names else 'omits'} it" for k in self._all}
        shown = None if EVERY_COLUMN in wanted else ", ".join(wanted)
        return Choice(dict(sorted(names.items())), evidence, shown)

    def _one_measurement(self, measured: list[int], plain: list[int]) -> Choice:
        """The headings name measurements, of one sample or of several. Pick one of them."""
        headings, groups = self._headings, defaultdict(list)
        for k in measured:
            groups[headings[k].parts[1]].append(k)
        kinds = {name: Heading(name).measurement for name in groups}
        preferred = ([n for n in groups if kinds[n] == kind] for kind in self._known.preferred)
        others = [name for name in groups if kinds[name] != "counts"]
        offered = next(filter(None, preferred), others or list(groups))
        if len(offered) > 1:
            raise self.question(
                f"it has several measurements, {listing(offered)}. Which is to be read?"
            )
        (measurement,) = offered
        # Beside a bare "TPM", a "pme_TPM" is another estimate for the same sample.
        chosen = [k for k in groups[measurement] if not headings[k].parts[0]] or groups[measurement]
        if lacking := self._not_covered(measured, chosen):
            raise self.question(f"it has no {quoted(measurement)} for {listing(lacking)}.")
        unnumbered = [k for k in chosen[1:] if not Heading(headings[k].parts[0]).numbers]
        for k in unnumbered:
            if (seen := self._look(k, chosen[:1])) in (Look.TIED, Look.FOREIGN, Look.SHIFTED):
                raise self.question(
                    f"is {quoted(headings[k].text)} a sample? It seems not: {seen.value}."
                )
        why = "the only measurement" if len(groups) == 1 else "the measurement that suits the model"
        evidence = dict.fromkeys(
            self._all, "an auxiliary column of the measurement, by its heading"
        )
        evidence |= dict.fromkeys(measured, "another measurement")
        for k in plain:
            seen = self._look(k, chosen)
            # An average of the samples follows each of them, as an auxiliary column would.
            averages = Heading(measurement).is_summary and seen is Look.TIED
            if (seen in (Look.ALIKE, Look.UNTOLD) or averages) and len(groups) == 1:
                raise self.question(
                    f"is {quoted(headings[k].text)} a sample, beside {quoted(measurement)}?"
                )
            evidence[k] = (
                seen.value if seen is not Look.ALIKE else "it is in a list of measurements"
            )
        names = {k: headings[k].parts[0] for k in chosen}
        if len(chosen) == 1:  # Only a name that its auxiliary columns share is the sample's.
            name = names[chosen[0]]
            shared = name[:1].isalpha() and sum(h.without(name) is not None for h in headings) > 1
            names = {chosen[0]: name if shared else ""}
        elif len(chosen) == len(headings) and not self._known.labelled(list(names.values())):
            names = {k: headings[k].text for k in chosen}
        return Choice(names, evidence | dict.fromkeys(chosen, why), measurement)

    def _not_covered(self, measured: list[int], chosen: list[int]) -> list[str]:
        """The samples that have some measurement, but not the chosen one."""
        covered = {self._headings[k].parts[0] for k in chosen}
        if len(covered) == 1 and not Heading(*covered).numbers:  # such as "est" in est_counts
            return []
        others = map(Heading, {self._headings[k].parts[0] for k in measured} - covered - {""})
        return sorted(other.text for other in others if other.shortened.isdisjoint(covered))

    def _matrix(self, named: list[int], plain: list[int], sure: bool) -> Choice:
        """The headings name samples. Find some that must be, and hold the others against them."""
        headings, series = self._headings, defaultdict(list)
        for k in self._all:
            alike = headings[k].numbers or self._texts[headings[k].text] > FEW_COLUMNS
            series[headings[k].series if alike else k].append(k)
        numbered = (
            members if headings[members[0]].numbers else members[:1] for members in series.values()
        )
        longest = max(numbered, key=lambda members: (headings[members[0]].is_plain, len(members)))
        if named:
            anchors, why = named, "the labels name it"
        elif len(longest) > 1:
            anchors, why = longest, "it is one of a series of headings"
        else:
            anchors, why = [self._middling(plain or list(self._all))], Look.ALIKE.value
        fates = dict.fromkeys(anchors, (Fate.SAMPLE, why))
        for members in series.values():
            if members := [k for k in members if k not in fates]:
                fates |= dict.fromkeys(members, self._judge(members, anchors, wary=bool(named)))
        unclear = [k for k in self._all if fates[k][0] is Fate.UNCLEAR]
        if unclear and not (named or sure):
            first, sample = headings[unclear[0]].text, headings[anchors[0]].text
            others = listing(headings[k].text for k in unclear[1:])
            more = f" {others} may be either too." if others else ""
            raise self.question(
                f"is {quoted(first)} a sample like {quoted(sample)}, or some other figure? "
                f"{fates[unclear[0]][1].capitalize()}.{more}"
            )
        # A column that the labels do not name is of no use to learn from, so it needs no question.
        kept = (Fate.SAMPLE, Fate.UNCLEAR, Fate.UNSURE) if sure else (Fate.SAMPLE,)
        names = {k: headings[k].text for k in self._all if fates[k][0] in kept}
        unsure = [k for k in self._all if k not in names and fates[k][0] is not Fate.LEFT_OUT]
        return Choice(names, {k: evidence for k, (_, evidence) in fates.items()}, None, unsure)

    def _judge(self, series: list[int], anchors: list[int], wary: bool) -> tuple[Fate, str]:
        """Weigh the evidence on one series of columns, against columns that are samples."""
        heading = self._headings[series[0]]
        twins = {self._headings[k].numbers: k for k in anchors[:500] if self._headings[k].numbers}
        paired = len(series) > 1 and all(self._headings[k].numbers in twins for k in series[:9])
        # Whether it comes once for each sample, as an auxiliary column would.
        attached = (
            paired
            or self._cores[heading.core] > 1
            or not heading.shortened.isdisjoint(self._texts)
            or (
                heading.is_auxiliary and any(self._pieces[piece] > 1 for piece in heading.shortened)
            )
            or self._texts[heading.text] == len(anchors) > 1
        )
        alone = len(anchors) == 1 and len(self._all) <= FEW_COLUMNS
        if heading.numbers and heading.is_plain and not (attached or alone or wary):
            return Fate.SAMPLE, "it is numbered like a sample"
        looks = Counter(
            self._look(k, [twins[self._headings[k].numbers], *anchors] if paired else anchors)
            for k in series[:9]
        )
        seen = looks.most_common(1)[0][0]
        if seen is Look.BLANK and alone and heading.is_plain and self._has_auxiliary(heading):
            return Fate.UNCLEAR, seen.value  # a failed sample, or one more auxiliary column
        fate = _fate(seen, heading, attached, len(anchors) > 1)
        if fate is Fate.UNCLEAR and seen is Look.ALIKE:
            return fate, "its values are like a sample's, but it is headed like an auxiliary column"
        if heading.is_auxiliary and seen is not Look.ALIKE:
            return fate, f"{seen.value}, and its heading agrees"
        return fate, seen.value

    def _has_auxiliary(self, heading: Heading) -> bool:
        auxiliary = (other for other in self._headings if other.is_auxiliary)
        return any(other.shortened & heading.shortened for other in auxiliary)

    def _look(self, k: int, samples: list[int]) -> Look:
        headings, values = self._headings, self._values
        samples = list(dict.fromkeys(samples))
        if len(samples) == 1:  # With no series to go by, the other plain columns may be samples.
            others = (j for j in self._all if j not in (k, *samples) and headings[j].is_plain)
            plain = list(islice(others, COLUMNS_COMPARED))
            samples += plain if len(plain) > 1 else []
        near = [
            j
            for j in (k - 2, k - 1, k + 1, k + 2)
            if j in self._all and not headings[j].is_auxiliary
        ]
        return look(values[:, k], values[:, samples], values[:, near], not headings[k].is_plain)

    def _middling(self, columns: list[int]) -> int:
        """The column of middling size among those that vary most, as a typical sample would be."""
        values = np.nan_to_num(self._values[:, columns])
        variety = np.array([len(np.unique(column)) for column in values.T])
        varied = np.flatnonzero(2 * variety >= variety.max())
        by_size = varied[np.argsort(np.median(values[:, varied], axis=0), kind="stable")]
        return columns[by_size[len(by_size) // 2]]


def _fate(seen: Look, heading: Heading, attached: bool, among_several: bool) -> Fate:
    """A column is left out on two kinds of evidence, and is a sample if none is against it."""
    if heading.is_auxiliary:
        if seen is Look.ALIKE or (seen is Look.UNTOLD and heading.numbers and not attached):
            return Fate.UNCLEAR if attached else Fate.SAMPLE
        return Fate.LEFT_OUT
    if seen is Look.ALIKE:
        return (
            Fate.UNCLEAR if attached and (heading.is_value or not heading.numbers) else Fate.SAMPLE
        )
    if heading.is_value:
        # If it follows the others, they may be the ends of its interval.
        apart = among_several and not attached and seen not in (Look.UNTOLD, Look.TIED)
        return Fate.UNSURE if apart else Fate.UNCLEAR
    if seen is Look.UNTOLD or (seen is Look.BLANK and not attached):
        return Fate.SAMPLE  # A failed sample gets its rejection.
    if seen in (Look.FOREIGN, Look.SUMMARY, Look.BLANK) and among_several:
        return Fate.LEFT_OUT if attached else Fate.UNSURE
    return Fate.UNCLEAR
