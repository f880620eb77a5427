"""What a numeric column's heading suggests. This is weak evidence, so the values count too."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from generules.rules.format.schema import Measurement

_TOKEN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]+")
# The letters in a code, such as CV and SD in TCGA-CV-A0SD, mean nothing.
_CODE = re.compile(r"(?<=-)[A-Z]{2}(?=-)|\b[A-Z]*\d+[A-Z][A-Z0-9]*\b")
_WORD = re.compile(r"[^\s_.:|/-]+")


def _any_of(words: str) -> re.Pattern[str]:
    """Match any of the patterns as whole tokens. In them, _ stands for the space between two."""
    return re.compile(rf"\b({'|'.join(words.split()).replace('_', ' ')})\b")


_COUNTS = _any_of(r"(raw|read|gene|feature)?counts? (num)?reads unstranded stranded_(first|second)")
_DERIVED = _any_of(r"norm(ali[sz]ed)? r?log vst tmm")
# These win over "counts", which people call any matrix. But tximport's "scaledTPM" are counts.
_MEASUREMENTS: dict[Measurement, re.Pattern[str]] = {
    "TPM": _any_of(r"(?<!scaled_)tpms? transcripts_per_million"),
    "FPKM": _any_of(r"[rf]pkms?(?!_uq)"),
    "FPKM-UQ": _any_of(r"fpkm_?uq"),
    "CPM": _any_of(r"[cr]pm (counts|reads)_per_million"),
    "intensity": _any_of(r"intensit(y|ies) signal (gc|f)?rma mas_5"),
}
_NUMBERED = re.compile(r"(tpm|[cr]pm|rma)\d+", re.IGNORECASE)  # a gene such as TPM3, or a sample
_VALUE = _any_of(
    r"""tpm [rf]pkm [cr]pm values? signals? intensit(y|ies) expr(ession|s)? ratio abundance
    normali[sz]ed (raw|read)?counts? (num)?reads unstranded estimate (level|rma)(?!_\d) mas_5
    log_?(2|10)? ^v_\d+$"""
)
_SUMMARY = _any_of(r"(base|row)?means? medians? average avg ave sum total")
_AUXILIARY = _any_of(
    r"""(adj|[pq])_?val(ue)?s? padj fdr ^[pq]$ err(or)?s? [sr]?s[de]m? st_?(dev|err|d) lfc cv ci
    dev(iation)? var(iance)? conf(idence)? lower upper bound min max detection call flags? status
    qual(ity)? bg background noise n?beads? pix(els)? sat(urated)? outlier cov(erage)? len(gth)?
    start end stop ^pos position chr(om(osome)?)? strand(ed)? gc(?!_\d) pct percent rank score
    stat fold fc weight index ids? entrez locus_?link row col(umn)? block spot dia
    pairs probes exons number (bio|gene_)type cyto(band)?"""
)
# With samples in rows, these columns describe the patient and are not genes.
_CLINICAL = _any_of(
    r"""age sex gender stage grade rin purity batch fold split group study cohort subtype diagnosis
    survival os dfs pfs days months years time event status size weight height bmi ids? index"""
)


class Parts(NamedTuple):
    """The two parts of a heading such as "S1.AVG_Signal". Either may be empty."""

    sample: str
    measurement: str


@dataclass(frozen=True)
class Heading:
    text: str

    @cached_property
    def _tokens(self) -> str:
        return " ".join(_TOKEN.findall(_CODE.sub(" ", self.text))).lower()

    @cached_property
    def series(self) -> str:
        """The heading with # for each number, so that S1 and S2 are both of the series S#."""
        return re.sub(r"\d+([.,]\d+)?", "#", self.text)

    @cached_property
    def numbers(self) -> tuple[str, ...]:
        return tuple(re.findall(r"\d+", self.text))

    @cached_property
    def code(self) -> str:
        """The stretch of words with digits, which a sample's columns share: P1 in "P1 error"."""
        coded = [word for word in _WORD.finditer(self.text) if any(map(str.isdigit, word[0]))]
        return self.text[coded[0].start() : coded[-1].end()] if coded else ""

    @property
    def fragments(self) -> set[str]:
        """All that can be left when words are cut from its start, or from its end."""
        words = list(_WORD.finditer(self.text))
        starts = {self.text[: word.end()] for word in words[:-1]}
        return starts | {self.text[word.start() :] for word in words[1:]}

    @property
    def is_neutral(self) -> bool:
        """Whether it has no technical word, as a sample's name would not."""
        return not (self.is_value or self.is_auxiliary)

    @cached_property
    def is_value(self) -> bool:
        """Whether it names a measurement of expression."""
        return bool(_VALUE.search(self._tokens)) and not _AUXILIARY.search(self._tokens)

    @cached_property
    def is_auxiliary(self) -> bool:
        """Whether it names an auxiliary column, such as a p-value, a mean or a gene's length."""
        return bool(_AUXILIARY.search(self._tokens) or self.is_summary) and not self.is_value

    @property
    def is_summary(self) -> bool:
        return bool(_SUMMARY.search(self._tokens))

    @property
    def is_clinical(self) -> bool:
        return bool(_CLINICAL.search(self._tokens))

    @property
    def measurement(self) -> Measurement | None:
        """The one measurement that it names, logged or not."""
        tokens = Heading(_NUMBERED.sub("", self.text))._tokens
        if named := [name for name, pattern in _MEASUREMENTS.items() if pattern.search(tokens)]:
            return named[0] if len(named) == 1 else None
        if not _COUNTS.search(tokens):
            return None
        return "normalised counts" if _DERIVED.search(tokens) else "counts"

    @cached_property
    def parts(self) -> Parts:
        if not self.is_value:
            return Parts(self.text, "")
        words = list(_WORD.finditer(self.text))
        neutral = [Heading(word[0]).is_neutral for word in words]
        if all(neutral) or not any(neutral) or not (neutral[0] or neutral[-1]):
            return Parts("", self.text)
        cut = neutral.index(not neutral[0])  # Here the one part ends, and the other begins.
        first, second = self.text[: words[cut - 1].end()], self.text[words[cut].start() :]
        return Parts(first, second) if neutral[0] else Parts(second, first)

    def without(self, name: str) -> str | None:
        """Return what stands before or after a name, or None if the name is at neither end."""
        name, gap = re.escape(name), r"[\s_.:|/-]+"
        match = re.fullmatch(rf"{name}(?:{gap}(.+))?|(.+?){gap}{name}", self.text, re.IGNORECASE)
        return (match[1] or match[2] or "") if match else None
