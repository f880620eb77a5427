"""A reader who has only the printed sheet. Every number comes from its text, as a fraction."""

import math
import re
from collections import defaultdict
from fractions import Fraction
from itertools import chain

from tests.pages import opened
from tests.support import cli, saved

NUMBER = r"-?\d+(?:\.\d+)?"
_ROWS = "table => [...table.rows].map((row) => [...row.cells].map((cell) => cell.innerText.trim()))"
_TABLES = f"tables => tables.map({_ROWS})"


def number_after(words, text):
    found = re.search(rf"{re.escape(words)}({NUMBER})", text)
    return Fraction(found[1]) if found else None


def id_in(name):
    """From "CDK6 [295985]", or a name alone."""
    return name.split("[")[-1].removesuffix("]")


def class_in(title):
    return title.split("(")[-1].removesuffix(")")


class Sheet:
    def __init__(self, browser, document):
        folder = saved(document)
        cli("review", folder, "--out", folder / "review.html")
        page = opened(browser, folder / "review.html")
        page.emulate_media(media="print")
        self.top = page.inner_text(".preamble")
        self.text = " ".join(page.inner_text(".procedure").split())
        first, *self.sides = page.locator(".procedure table").evaluate_all(_TABLES)
        self.cards = page.locator(".procedure .card h3").all_inner_texts()
        leads = page.locator(".procedure .lead").all_inner_texts()
        page.close()
        self.groups = {}  # each heading's rules
        for row in first[1:]:
            if len(row) == 1:
                rules = self.groups[row[0]] = []
            else:
                rules.append(row)
        headings = (re.match(r"(.*?)(?: needs|\.) ", text) for text in leads or self.groups)
        self.heading = {class_in(found[1]): found.string for found in headings if found}
        self.distance = number_after("that are less than ", self.text)

    def values(self, raw):
        """The sheet's paragraph on values, applied to a sample's measured ones."""
        how = re.search(r"Values: (.*?) Start from ", self.text)[1]
        raw = raw.dropna().to_dict()
        named = re.search(r"(They|housekeepers) are (.*)\.$", how)
        others = [raw[g] for g in map(id_in, named[2].split(", ")) if g in raw] if named else []
        lowest = float(number_after("at least ", how) or 0)

        def value(x):
            if "per million" in how:
                return math.log2(1 + x / sum(raw.values()) * 1e6)
            if "percentage" in how:
                return Fraction(50 * sum((r < x) + (r <= x) for r in others), len(others))
            if "mean Ct" in how:
                return lowest if x == 40 or x >= 45 else max(sum(others) / len(others) - x, lowest)
            if "mean log2 count" in how:
                level = sum(map(math.log2, others)) / len(others)
                return max(math.log2(x) - level, lowest) if x else lowest
            return math.log2(max(x, number_after("under ", how))) if "log2" in how else x

        return {gene: Fraction(str(value(x))) for gene, x in raw.items()}

    def call(self, raw):
        """The class that the sheet calls, or None."""
        if "This model makes no calls" in self.text:
            return None
        values = self.values(raw)
        leads = self._by_trunk(values) if "Go down" in self.text else self._by_lines(values)
        called = [name for name, over in leads.items() if self._suffices(name, over)]
        assert len(called) <= 1
        return called[0] if called else None

    def _suffices(self, name, leads):
        heading = self.heading[name]
        if "never called" in heading:
            return False
        if needed := number_after("a lead of ", heading):
            return min(leads) >= needed
        scale = number_after("exp(", self.text)
        return sum(math.exp(scale * lead) for lead in leads) <= number_after("at most ", heading)

    def _by_trunk(self, values):
        scores = dict.fromkeys(self.heading, 0)
        for rules in self.groups.values():
            for _, test, name, score, *_ in rules:
                gene, side, cut = re.search(rf"[Ii]f (.*) is at (\w+) ({NUMBER})", test).groups()
                if (value := values.get(id_in(gene))) is None:
                    return {}
                if value <= Fraction(cut) if side == "most" else value >= Fraction(cut):
                    scores[name] = Fraction(score)
                    break
            else:
                return {}
        return {
            a: [scores[a] - scores[b] for b in scores if b != a] for a in scores if scores[a] > 0
        }

    def earned(self, rule, values, if_missing):
        shares, zones = [], iter(re.findall(f"({NUMBER}) to ({NUMBER})", rule[2]))
        for gene, sides in re.findall(r"(?:^| and )(.*?) (?:low|medium|high) \((.*?)\)", rule[1]):
            for side in re.findall("over|under", sides):
                start, end = map(Fraction, next(zones))
                if (value := values.get(id_in(gene))) is None:
                    shares.append(if_missing)
                else:
                    under_it = min(max((value - start) / (end - start), 0), 1)
                    shares.append(under_it if side == "over" else 1 - under_it)
        return min(shares) * Fraction(rule[3])

    def _scores(self, values, if_missing):
        """Of the first line by class, and of the cards by class and rival."""

        def score(heading, rules):
            earned = sum(self.earned(rule, values, if_missing) for rule in rules)
            return earned - number_after(" needs ", heading)

        scores = defaultdict(Fraction)
        scores |= {name: score(h, self.groups[h]) for name, h in self.heading.items()}
        sides = iter(self.sides)
        for card in self.cards:
            a, b = map(class_in, card.split(" or "))
            for pair in (a, b), (b, a):
                (heading, *_), *rules = next(sides)
                assert heading.startswith(pair[0])
                scores[pair] = score(heading, rules)
        return scores

    def _by_lines(self, values):
        """Each remaining class's leads."""
        low, high = self._scores(values, 0), self._scores(values, 1)
        rules = chain(*self.groups.values(), *(side[1:] for side in self.sides))
        markers = (re.findall(r"(?:^|\) and )(.*?) (?:low|medium|high) \(", r[1]) for r in rules)
        missing = any(id_in(gene) not in values for genes in markers for gene in genes)
        classes, distance = list(self.heading), self.distance or math.inf
        remaining = [a for a in classes if max(low[b] for b in classes) - high[a] < distance]
        sure = [a for a in classes if all(high[b] - low[a] < distance for b in classes if b != a)]
        leads = {}
        for a in remaining:
            least = number_after("unless it earns ", self.heading[a])
            if least is not None and low[a] + number_after(" needs ", self.heading[a]) < least:
                continue
            first, carded = {b: low[a] - high[b] for b in classes if b != a}, []
            rivals = [b for b in remaining if b != a]
            for b in rivals:
                gain = low[a, b] - high[b, a]
                carded.append(first[b] + (gain if a in sure and b in sure else min(gain, 0)))
            out = [first[b] for b in first if b not in rivals]
            if missing or not rivals:
                leads[a] = carded + out
            elif "as much as the cards lengthened" in self.text:
                longer = max(min(carded) - min(first[b] for b in rivals), 0)
                leads[a] = carded + [lead + longer for lead in out]
            else:
                leads[a] = carded + ([] if self.distance else out)
        return leads
