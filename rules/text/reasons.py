"""Spelling out reason codes: what is wrong, what to do, and which genes it is about."""

from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from generules.rules.arrays import Bools, Ints
from generules.rules.evaluation.checks import CODES
from generules.rules.evaluation.codes import CLASS, OTHER_CLASS, QUESTIONS, Code
from generules.rules.evaluation.engine import Evaluation
from generules.rules.evaluation.measures import Layout
from generules.rules.evaluation.transforms import HIGHEST_LOG, transform_of
from generules.rules.format.schema import UNITS, Gene, Record, RuleFile

MAX_LISTED = 30  # This many genes in a message are enough to act on, and few enough to read.

# Some messages list a sample's genes, and some name its classes. The rest are the same for all.
_BLAMING = [code for code in CODES.values() if code.blames]
_NAMING_MASK = sum(code.mask for code in CODES.values() if CLASS in code.headline)
_LIBRARY = CODES["library_size_needed"]
_DETAILED_MASK = sum(code.mask for code in _BLAMING) | _NAMING_MASK | _LIBRARY.mask

_WEAK = "The evidence does not favour one class strongly enough."
_NO_SIGNAL = "This model failed on held-out samples of its training cohort, so it makes no calls."
_OTHER_LABORATORY = (
    "For another laboratory's samples, bridge the model, or train one with `portable`."
)
_ZEROS = "If NA or an empty cell stands for a count of 0, write 0."


class Words(NamedTuple):
    """A reason's words, as `Code` describes them."""

    headline: str
    finding: str
    step: str

    @property
    def message(self) -> str:
        return f"{self.finding} {self.step}"


# A library size can be unusable for these causes, among which `_library_causes` chooses.
_LIBRARY_CAUSES = (
    Words(
        "the values look logged, and the model needs raw counts",
        "The values look like logarithms. The model needs raw read counts.",
        "Export the raw counts.",
    ),
    Words(
        "the library size is unknown",
        "The library size is unknown, and the genes that have a count are too small a part of the "
        f"library to add it up. {_ZEROS}",
        _LIBRARY.step,
    ),
    Words(
        "the library is too small",
        "The library has under the {fewest_reads} reads that the model needs.",
        "If the total count is right, sequence the sample again.",
    ),
)


class Reason(Record):
    code: str
    message: str


def by_question(reasons: Iterable[Reason]) -> dict[str, list[Reason]]:
    """Group reasons under the short names of the questions that they answer, in order."""
    grouped: dict[str, list[Reason]] = {question: [] for question in QUESTIONS}
    for reason in reasons:
        grouped[CODES[reason.code].question].append(reason)
    return {question: answers for question, answers in grouped.items() if answers}


def expected_scale(file: RuleFile) -> str:
    """Complete the sentence "The model expects"."""
    if transform_of(file.input).portable and file.checks.min_negative:
        return "log ratios, as in training, since its genes have no usual order to check others by"
    ranged = (gene for gene in file.genes if not gene.profile_only)
    centres = [summary.median for gene in ranged for summary in gene.by_class.values()]
    scale = transform_of(file.input).expects(min(centres), max(centres))
    named = file.input.measurement not in (None, UNITS[file.input.transform].measurement)
    return f"{file.input.measurement} as {scale}" if named else scale


def general_words(code: Code | Words, file: RuleFile) -> Words:
    """Fill in a reason's words from a model. They still lack a sample's classes and genes."""
    transform = transform_of(file.input)
    blanks = {
        "expects": expected_scale(file),
        "fewest_reads": f"{file.input.fewest_reads:,.0f}",
        "zeros": f" {_ZEROS}" if transform.needs_library_size else "",
        "least_tumour": f"{file.checks.min_tumour_content or 0:g}",
        "portable": "" if transform.portable else f" {_OTHER_LABORATORY}",
        "weak": _WEAK if file.about.signal else _NO_SIGNAL,
    }
    texts = code.headline, code.finding, code.step
    return Words(*(text.format(**blanks) for text in texts))


class Reasons:
    """The reasons of one model's results."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._words = cache(partial(general_words, file=layout.file))
        self._plain: dict[int, tuple[Reason, ...]] = {}  # It keeps those that have no details.

    def of_sample(self, evaluation: Evaluation, sample: int) -> tuple[Reason, ...]:
        bits = int(evaluation.codes[sample])
        if bits in self._plain:
            return self._plain[bits]
        reasons, file_ids = [], evaluation.file_ids[sample]
        for name, code in CODES.items():
            if bits & code.mask:
                ids = (gene.id for gene in self.genes(code, evaluation, sample))
                genes = genes_in_words([with_file_id(g, file_ids.get(g, g)) for g in ids])
                message = self.in_words(code, evaluation, sample).message
                reasons.append(Reason(code=name, message=message + genes))
        if not bits & _DETAILED_MASK:
            self._plain[bits] = tuple(reasons)
        return tuple(reasons)

    def of_batch(self, evaluation: Evaluation) -> np.ndarray:
        """Return each sample's reasons. They are spelled out once for samples that are alike."""
        keys = evaluation.codes.copy()
        if len(some := np.flatnonzero(keys & _DETAILED_MASK)):
            # Samples are alike if they have the same codes, and their messages the same details.
            codes, details = keys[some], np.zeros((len(evaluation.raw), len(some)), bool)
            for code in (code for code in _BLAMING if (codes & code.mask).any()):
                details |= self._blamed(code, evaluation, some) & (codes & code.mask > 0)
            classes = np.array([evaluation.nearest[some], evaluation.scores["other_class"][some]])
            parts = [np.packbits(details, axis=0), classes * (codes & _NAMING_MASK > 0)]
            if (codes & _LIBRARY.mask).any():
                parts.append(_library_causes(evaluation, some))
            rows = np.ascontiguousarray(np.vstack(parts).T, np.uint8)
            _, alike = np.unique(rows.view(f"V{rows.shape[1]}"), return_inverse=True)
            keys[some] += alike.ravel() << len(CODES)
        _, first, key_of = np.unique(keys, return_index=True, return_inverse=True)
        return np.fromiter((self.of_sample(evaluation, s) for s in first), object)[key_of]

    def in_words(self, code: Code, evaluation: Evaluation, sample: int) -> Words:
        """Give the words of one of a sample's reasons, without its genes."""
        if code is _LIBRARY:
            return self._words(_LIBRARY_CAUSES[_library_causes(evaluation, np.array([sample]))[0]])
        file, classes = self._layout.file, (evaluation.nearest, evaluation.scores["other_class"])
        nearest, other = (file.full_name(file.classes[each[sample]]) for each in classes)
        texts = self._words(code)
        return Words(*(t.replace(CLASS, nearest).replace(OTHER_CLASS, other) for t in texts))

    def genes(self, code: Code, evaluation: Evaluation, sample: int) -> list[Gene]:
        """List the genes that one of a sample's reasons is about."""
        if not code.blames:
            return []
        rows = np.flatnonzero(self._blamed(code, evaluation, np.array([sample])))
        return [self._layout.file.genes[g] for g in rows]

    def _blamed(self, code: Code, evaluation: Evaluation, samples: Ints) -> Bools:
        assert code.blames is not None
        return code.blames(self._layout, evaluation.raw[:, samples], evaluation.values[:, samples])


def _library_causes(evaluation: Evaluation, samples: Ints) -> Ints:
    assert evaluation.library_size is not None
    raw = np.nan_to_num(evaluation.raw[:, samples], posinf=HIGHEST_LOG, neginf=0.0)
    logged = (raw.max(axis=0) < HIGHEST_LOG) & (raw % 1 != 0).any(axis=0)
    return np.where(logged, 0, np.where(np.isnan(evaluation.library_size[samples]), 1, 2))


def with_file_id(gene: str, file_id: str) -> str:
    """Put a gene's id in the laboratory's file beside its name, where the two differ."""
    return gene if file_id == gene else f"{gene} ({file_id})"


def genes_in_words(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
    return f" Genes: {', '.join(names[:MAX_LISTED])}{more}." if names else ""
