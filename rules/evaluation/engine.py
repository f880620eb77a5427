"""The whole way from a sample's values to its status, call and probabilities.

The ONNX export records `Engine.evaluate` as it runs. So that, and all that it calls, never branches
on a sample's values, and keeps to the steps that `export/tracing.py` lists.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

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
from generules.rules.evaluation.measures import Layout
from generules.rules.evaluation.samples import WHOLE_LIBRARY, Profiles, total_count
from generules.rules.evaluation.trunks import Descent, TrunkRules
from generules.rules.format.schema import RuleFile
from generules.rules.genes.matching import GeneMatcher

_NO_FAILURES = np.zeros(1, np.int64)
# Either stands for every sample's tumour content. Validation takes each labelled sample as pure.
UNSTATED, PURE = np.full(1, np.nan), np.full(1, 100.0)

MOST_CANDIDATES = 3  # A longer list hardly narrows a diagnosis.
# A sample with one of these codes gets no candidates. If a gene is missing, the probabilities are
# the leader's worst case, and say little about the other classes.
_UNFIT = sum(code.mask for code in (*CHECKS, *NEEDS, MISSING_GENES))


@dataclass(frozen=True)
class Verdict:
    """What the rules say of a batch, before the checks. Each array's last axis is the sample."""

    fuzzy: Tally
    trunk: Descent
    leader: Ints  # The primary rules, which are those that make the call, favour this class.
    points: Floats  # These are the primary rules' points.
    probabilities: Floats
    min_probability: Floats  # The candidates of a sample with no call must reach this together.
    called: Bools  # It marks the samples that the rules call, unless a check objects.
    codes: Ints

    def order(self, sample: int) -> list[int]:
        """List a sample's classes, from its leader down."""
        points, leader = self.points[:, sample].tolist(), self.leader[sample]
        return sorted(range(len(points)), key=lambda c: (c != leader, -points[c]))


@dataclass(frozen=True)
class Evaluation:
    """The rules' verdict on a batch, and what the checks made of it."""

    raw: Floats  # These are the (genes, samples) values as they were given.
    library_size: Floats | None
    values: Floats  # These are the same in the model's unit.
    verdict: Verdict
    status: Ints
    codes: Ints
    withheld: Ints  # These codes withhold a call. They are kept even if the sample is rejected.
    nearest: Ints  # The checks compared each sample with this class.
    scores: Scores
    match_warnings: Sequence[list[str]] = ()  # They say how each sample's genes were matched.
    file_ids: Sequence[Mapping[str, str]] = ()  # They give each gene's id in the sample's file.

    @property
    def candidates(self) -> Bools:
        """For weak evidence, mark the fewest (classes, samples) that are probable together.

        One alone would read as a call, so there are at least two. None is marked if a check was
        not passed, or if it would take all of the classes.
        """
        shares, most = self.verdict.probabilities, len(self.verdict.probabilities) - 1
        ordered = -np.sort(-shares, axis=0)
        last = (np.cumsum(ordered, axis=0) < self.verdict.min_probability).sum(axis=0)
        marked = shares >= pick(ordered, last.clip(1, most))  # Classes that tie stay together.
        fit = (self.codes & WEAK_EVIDENCE.mask > 0) & (self.codes & _UNFIT == 0)
        return marked & fit & (marked.sum(axis=0) <= min(MOST_CANDIDATES, most))


@dataclass(frozen=True)
class CrossCheck:
    """What each method makes of a batch, as (classes, samples) marks. It never changes a call."""

    backed: dict[str, Bools]  # Each method backs these classes. The one that calls comes first.
    disputing: Bools  # Another method backs these classes in place of the leader.


class Engine:
    """Evaluates one rule file. Every result in Python comes from `assess`."""

    def __init__(self, file: RuleFile) -> None:
        self._input, self._decision = file.input, file.decision
        self.layout = Layout(file)
        self.transform, self.inspector = self.layout.transform, Inspector(self.layout)
        aliases = {gene.id: gene.other_names for gene in file.genes}
        self.matcher = GeneMatcher(aliases, file.input.duplicates)
        library = file.input.library_genes or ()
        self._library = GeneMatcher({g.id: [g.name] if g.name else [] for g in library}, "sum")
        self._per_mille = np.array([gene.per_mille for gene in library])
        decision, terms = file.decision, {gene.id: gene.terms for gene in file.genes}
        baseline = {name: decision.baseline[name] for name in file.classes}
        self.fuzzy = FuzzyRules(
            file.fuzzy_rules, terms, baseline, decision.min_lead, decision.head_starts
        )
        self.trunks = TrunkRules(file.trunk_rules, list(terms), file.classes)
        self.min_points = np.array([decision.min_points.get(c, -np.inf) for c in file.classes])
        self.thresholds = np.array(list(map(decision.threshold, file.classes)))
        leads = decision.call_lead
        self.call_leads = np.array([leads[name] for name in file.classes]) if leads else None

    def assess(self, tables: Sequence[Profiles], tumour_content: Floats = UNSTATED) -> Evaluation:
        """Evaluate the samples of several tables. Each table's genes are matched on their own."""
        raw, warnings, file_ids = [], list[list[str]](), list[Mapping[str, str]]()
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
        counts = self.transform.needs_library_size
        sizes = np.concatenate(list(map(self._library_sizes, tables))) if counts else None
        joined = raw[0] if len(raw) == 1 else np.concatenate(raw, axis=1)
        evaluation = self.evaluate(joined, sizes, failures, tumour_content)
        return replace(evaluation, match_warnings=warnings, file_ids=file_ids)

    def _library_sizes(self, table: Profiles) -> Floats:
        """Return each sample's given size, or the sum of its counts if its profile is whole."""
        assert self._input.profile_genes is not None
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
        scores = self.layout.scores(raw, values, nearest) | {
            "called": verdict.called,
            "no_library": np.isnan(self._usable(library_size)),
            "tumour_content": tumour_content,
            "no_tumour_content": np.isnan(tumour_content),
        }
        rejection, withheld = self.inspector.inspect(scores, run_failures)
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
            scores=scores,
        )

    def outcomes(self, evaluation: Evaluation, sample: int) -> list[Outcome]:
        """Say of each check whether a sample passed it, failed it, or was not checked."""
        bits = int(evaluation.codes[sample]) | int(evaluation.withheld[sample])
        called, nearest = evaluation.verdict.called[sample], evaluation.nearest[sample]
        return self.inspector.outcomes(bits, bool(called), int(nearest))

    def to_unit(self, values: Floats, raw: Floats, library_size: Floats | None) -> Floats:
        """Transform any genes' values, given the same samples' `raw` values of the model's genes.

        Counts without a usable library size become missing.
        """
        return self.transform.apply(values, raw[self.layout.reference], self._usable(library_size))

    def _usable(self, library_size: Floats | None) -> Floats:
        """Replace each library size that the model cannot work with by NaN."""
        if not self.transform.needs_library_size:
            return np.ones(1)
        assert library_size is not None
        usable = (library_size >= self._input.fewest_reads) & (library_size <= VALUE_LIMIT)
        return np.where(usable, library_size, np.nan)

    def decide(self, values: Floats) -> Verdict:
        """Apply the rules to (genes, samples) values in the model's unit.

        The evidence is blamed only where the missing genes could not have made up for it.
        """
        tally, descent = self.fuzzy.tally(values), self.trunks.descend(values)
        if self._decision.primary == "fuzzy":
            leader, points = tally.leader, tally.points
            missing = np.isnan(values[self.layout.deciding]).any(axis=0)
            markers_on = pick(points, leader) >= look_up(self.min_points, leader)
            no_markers = pick(tally.best_case, leader) < look_up(self.min_points, leader)
            weak = ~self.suffices(tally.best_case, leader)
        else:
            leader, points = descent.points.argmax(axis=0), descent.points
            missing, markers_on = descent.blocked, descent.answer >= 0
            no_markers, weak = ~markers_on & ~missing, ~self.suffices(points, leader) & ~missing
        shares = probabilities(points, self._decision.scale, self._decision.smoothing)
        needed = look_up(self.thresholds, leader)
        called = self.suffices(points, leader) & markers_on
        codes = weak * WEAK_EVIDENCE.mask + no_markers * NO_MARKERS.mask
        codes = codes + missing * MISSING_GENES.mask
        return Verdict(tally, descent, leader, points, shares, needed, called, codes)

    def suffices(self, points: Floats, leader: Ints) -> Bools:
        """Say whether (classes, samples) points favour each sample's leader enough for a call."""
        if self.call_leads is not None:
            return lead_of(points, leader) >= look_up(self.call_leads, leader)
        shares = probabilities(points, self._decision.scale, self._decision.smoothing)
        return pick(shares, leader) >= look_up(self.thresholds, leader)

    def cross_check(self, verdict: Verdict, damc_majority: Bools | None = None) -> CrossCheck:
        fuzzy = verdict.fuzzy.points
        backed = {"fuzzy": fuzzy == fuzzy.max(axis=0), "trunk": verdict.trunk.points > 0}
        if damc_majority is not None:
            backed["damc"] = damc_majority
        primary: dict[str, Bools] = {self._decision.primary: backed.pop(self._decision.primary)}
        # A method that backs the leader among others, or no class, says little against a call.
        against = [marks & ~pick(marks, verdict.leader) for marks in backed.values()]
        return CrossCheck(primary | backed, np.logical_or.reduce(against))
