"""The whole way from a sample's values to its status, call and probabilities.

The ONNX export records `Engine.evaluate` as it runs. So that, and all that it calls, never branches
on a sample's values, and keeps to the steps that `export/tracing.py` lists.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from generules.rules.arrays import Bools, Floats, Ints
from generules.rules.evaluation.arithmetic import VALUE_LIMIT, lead_of, look_up, pick, probabilities
from generules.rules.evaluation.checks import CHECKS, CODES, NEEDS
from generules.rules.evaluation.codes import (
    CALLED,
    INDETERMINATE,
    MISSING_GENES,
    NO_MARKERS,
    REJECTED,
    WEAK_EVIDENCE,
)
from generules.rules.evaluation.fuzzy import FuzzyRules, Tally
from generules.rules.evaluation.inspector import Inspector, Outcome
from generules.rules.evaluation.limits import Scores
from generules.rules.evaluation.measures import Layout, scores
from generules.rules.evaluation.samples import WHOLE_LIBRARY, Profiles, total_count
from generules.rules.evaluation.trunks import Descent, TrunkRules
from generules.rules.format.schema import RuleFile
from generules.rules.genes.matching import GeneMatcher

_NO_FAILURES = np.zeros(1, np.int64)
# Tumour contents for every sample. Validation takes each labelled sample as fit for testing.
UNSTATED, PURE = np.full(1, np.nan), np.full(1, 100.0)

MOST_CANDIDATES = 3  # A longer list hardly narrows a diagnosis.
# With a gene missing, the probabilities are the leader's worst case and say little of the others.
_UNFIT = sum(check.mask for check in (*CHECKS, *NEEDS)) + MISSING_GENES.mask


@dataclass(frozen=True)
class Verdict:
    """What the rules say of a batch, before the checks. Each array's last axis is the sample."""

    fuzzy: Tally
    trunk: Descent
    leader: Ints  # the class that the primary rules favour
    points: Floats  # theirs
    probabilities: Floats
    min_probability: Floats  # that the classes which remain must reach together
    called: Bools
    codes: Ints  # a sum of the codes' masks

    def order(self, sample: int) -> list[int]:
        """The classes, from the leader down."""
        points, leader = self.points[:, sample].tolist(), self.leader[sample]
        return sorted(range(len(points)), key=lambda c: (c != leader, -points[c]))


@dataclass(frozen=True)
class Evaluation:
    raw: Floats
    library_size: Floats | None
    values: Floats  # in the declared unit
    verdict: Verdict
    status: Ints
    codes: Ints
    withheld: Ints  # the codes by which the checks withhold a call, even for a rejected sample
    nearest: Ints  # the class that the checks compared each sample with
    scores: Scores  # that the checks compared with their limits
    match_warnings: Sequence[list[str]] = ()  # for each sample, on how its genes were matched
    file_ids: Sequence[Mapping[str, str]] = ()  # and the ids that its file had, if any differed

    @property
    def candidates(self) -> Bools:
        """The (classes, samples) that remain for a sample with no call."""
        return candidates(self.verdict.probabilities, self.codes, self.verdict.min_probability)


class Engine:
    """Evaluates one rule file. Every result in Python comes from `assess`."""

    def __init__(self, file: RuleFile) -> None:
        self._input, self._decision = file.input, file.decision
        self.layout = Layout(file)
        self.transform = self.layout.transform
        self.inspector = Inspector(self.layout)
        aliases = {gene.id: gene.other_names for gene in file.genes}
        self.matcher = GeneMatcher(aliases, file.input.duplicates)
        library = file.input.library_genes or ()
        self._library = GeneMatcher({g.id: [g.name] if g.name else [] for g in library}, "sum")
        self._per_mille = np.array([gene.per_mille for gene in library])
        self.fuzzy = FuzzyRules(
            file.fuzzy_rules,
            {gene.id: gene.terms for gene in file.genes},
            {name: file.decision.baseline[name] for name in file.classes},
            file.decision.min_lead,
            file.decision.head_starts,
        )
        self.trunks = TrunkRules(file.trunk_rules, [gene.id for gene in file.genes], file.classes)
        self.min_points = np.array([file.decision.min_points.get(c, -np.inf) for c in file.classes])
        self.thresholds = np.array(list(map(file.decision.threshold, file.classes)))
        leads = file.decision.call_lead
        self.call_leads = np.array([leads[name] for name in file.classes]) if leads else None

    def assess(self, tables: Sequence[Profiles], tumour_content: Floats = UNSTATED) -> Evaluation:
        """Evaluate the samples of several tables. Each table's genes are matched on their own."""
        raw, sizes = [], []
        warnings, file_ids = list[list[str]](), list[Mapping[str, str]]()
        failures = np.zeros(sum(len(table.values) for table in tables), np.int64)
        for table in tables:
            first, n = len(warnings), len(table.values)
            for row in table.warnings:
                failures[first + row] = sum(CODES[name].mask for name in table.failures(row))
            match = self.matcher.match(table.genes, table.entrez)
            raw.append(self.matcher.gather(table.values, match))
            ids = {g: table.genes[c] for g, c in match.column_of.items()} if match.warnings else {}
            file_ids += [ids] * n
            warnings += [match.warnings] * n
            if (size := self.library_sizes(table)) is not None:
                sizes.append(size)
        joined = raw[0] if len(raw) == 1 else np.concatenate(raw, axis=1)
        evaluation = self.evaluate(
            joined, np.concatenate(sizes) if sizes else None, failures, tumour_content
        )
        return replace(evaluation, match_warnings=warnings, file_ids=file_ids)

    def library_sizes(self, table: Profiles) -> Floats | None:
        """For counts: each sample's given size, else its sum if its profile is whole."""
        if self._input.profile_genes is None:
            return None
        values, stated = table.values, table.library_size
        sizes = np.full(len(values), np.nan) if stated is None else stated.copy()
        whole = np.isnan(sizes)
        if whole.any() and self._input.library_genes is not None:
            counts = self._library.gather(values, self._library.match(table.genes, table.entrez))
            whole &= self._per_mille @ ~np.isnan(counts) >= WHOLE_LIBRARY
        for s in np.flatnonzero(whole):
            if np.count_nonzero(~np.isnan(values[s])) >= self._input.profile_genes:
                sizes[s] = total_count(values[s])
        return sizes

    def evaluate(
        self,
        raw: Floats,
        library_size: Floats | None = None,
        run_failures: Ints = _NO_FAILURES,
        tumour_content: Floats = UNSTATED,
    ) -> Evaluation:
        """Evaluate the raw (genes, samples) values of the model's genes, with NaN for missing."""
        values = self.to_unit(raw, raw, library_size)
        verdict = self.decide(values)
        nearest = np.where(verdict.called, verdict.leader, verdict.fuzzy.leader)
        scored = scores(self.layout, raw, values, nearest) | {
            "called": verdict.called,
            "no_library": np.isnan(self._usable(library_size)),
            "tumour_content": tumour_content,
            "no_tumour_content": np.isnan(tumour_content),
        }
        rejection, withheld = self.inspector.inspect(scored, run_failures)
        status = np.where(verdict.called & (withheld == 0), CALLED, INDETERMINATE)
        return Evaluation(
            raw=raw,
            library_size=library_size,
            values=values,
            verdict=verdict,
            status=np.where(rejection, REJECTED, status),
            codes=np.where(rejection, rejection, verdict.codes + withheld),
            withheld=withheld,
            nearest=nearest,
            scores=scored,
        )

    def outcomes(self, evaluation: Evaluation, sample: int) -> list[Outcome]:
        """Say of each check whether a sample passed it, failed it, or was not checked."""
        bits = int(evaluation.codes[sample]) | int(evaluation.withheld[sample])
        return self.inspector.outcomes(bits, bool(evaluation.verdict.called[sample]))

    def to_unit(self, values: Floats, raw: Floats, library_size: Floats | None) -> Floats:
        """Transform any genes' values, given the same samples' `raw` values of the model's genes.

        Counts without a usable library size become missing.
        """
        return self.transform.apply(values, raw[self.layout.reference], self._usable(library_size))

    def _usable(self, library_size: Floats | None) -> Floats:
        if not self.transform.needs_library_size:
            return np.ones(1)
        assert library_size is not None
        usable = (library_size >= self._input.fewest_reads) & (library_size <= VALUE_LIMIT)
        return np.where(usable, library_size, np.nan)

    def decide(self, values: Floats) -> Verdict:
        """Apply the rules to (genes, samples) values in the declared unit."""
        tally, descent = self.fuzzy.tally(values), self.trunks.descend(values)
        decision = self._decision
        if decision.primary == "fuzzy":
            leader, points, best_case = tally.leader, tally.points, tally.best_case
            missing = np.isnan(values[self.layout.deciding]).any(axis=0)
            markers_off = pick(points, leader) < look_up(self.min_points, leader)
            no_markers = pick(best_case, leader) < look_up(self.min_points, leader)
        else:
            leader, points, best_case = (
                descent.points.argmax(axis=0),
                descent.points,
                descent.points,
            )
            missing = descent.blocked
            markers_off = descent.answer < 0
            no_markers = markers_off & ~missing
        shares = probabilities(points, decision.scale, decision.smoothing)
        needed = look_up(self.thresholds, leader)
        called = self.suffices(points, leader) & ~markers_off
        # Blame the evidence only where the missing genes could not have made up for it.
        weak = ~self.suffices(best_case, leader) & (decision.primary == "fuzzy" or ~missing)
        reasons = (
            weak * WEAK_EVIDENCE.mask + no_markers * NO_MARKERS.mask + missing * MISSING_GENES.mask
        )
        return Verdict(tally, descent, leader, points, shares, needed, called, reasons)

    def suffices(self, points: Floats, leader: Ints) -> Bools:
        """Whether (classes, samples) points favour each sample's leader enough for a call."""
        if self.call_leads is not None:
            return lead_of(points, leader) >= look_up(self.call_leads, leader)
        shares = probabilities(points, self._decision.scale, self._decision.smoothing)
        return pick(shares, leader) >= look_up(self.thresholds, leader)


def candidates(shares: Floats, codes: Ints, min_probability: Floats | float) -> Bools:
    """Mark the fewest of (classes, samples) that together reach `min_probability`.

    One alone would read as a call, so there are at least two. None is marked unless the checks
    are passed, or if that takes all of the classes.
    """
    ordered = -np.sort(-shares, axis=0)
    last = (np.cumsum(ordered, axis=0) < min_probability).sum(axis=0).clip(1, len(shares) - 1)
    marked = shares >= ordered[last, np.arange(len(last))]  # Classes that tie stay together.
    fit = (codes & WEAK_EVIDENCE.mask > 0) & (codes & _UNFIT == 0)
    return marked & fit & (marked.sum(axis=0) <= min(MOST_CANDIDATES, len(shares) - 1))


@dataclass(frozen=True)
class CrossCheck:
    """Marks are (classes, samples)."""

    backed: dict[str, Bools]  # by each method; the one that makes the call is first
    leader: Ints

    @classmethod
    def of(cls, verdict: Verdict, primary: str, damc_majority: Bools | None = None) -> Self:
        fuzzy, trunk = verdict.fuzzy.points, verdict.trunk.points
        backed = {"fuzzy": fuzzy == fuzzy.max(axis=0), "trunk": trunk > 0}
        if damc_majority is not None:
            backed["damc"] = damc_majority
        return cls({primary: backed[primary]} | backed, verdict.leader)

    @property
    def rivals(self) -> Bools:
        """What another method backs in place of the leader.

        One that backs the leader among others, or no class, says next to nothing against a call.
        """
        _, *others = self.backed.values()
        each = np.arange(len(self.leader))
        return np.logical_or.reduce([marks & ~marks[self.leader, each] for marks in others])
