"""Working cases from the printed scorecard's own text, in exact arithmetic."""

import re
from collections import defaultdict
from fractions import Fraction

import pytest

from generules.learn import train
from tests.pages import opened
from tests.support import cli, predicted, saved, small_document, synthetic

NUMBER = r"-?\d+(?:\.\d+)?"
ROWS = "table => [...table.rows].map((row) => [...row.cells].map((cell) => cell.innerText.trim()))"


def printed(browser, document):
    """The sheet's text, and the cells of each of its tables."""
    folder = saved(document)
    cli("review", folder, "--out", folder / "review.html")
    page = opened(browser, folder / "review.html")
    page.emulate_media(media="print")
    tables = [table.evaluate(ROWS) for table in page.locator(".procedure table").all()]
    return page.inner_text(".procedure"), tables


def share_earned(row, sample):
    gene, term = row[1].split()[:2]
    start, end = map(Fraction, re.findall(NUMBER, row[2]))
    crossed = min(max((Fraction(str(sample[gene])) - start) / (end - start), 0), 1)
    return {"high": crossed, "low": 1 - crossed}[term]


def by_hand(text, tables, sample):
    """The class that the sheet calls, if any, and whether several classes remained."""
    score, second = {}, defaultdict(Fraction)
    for row in tables[0][1:]:
        if heading := re.match(rf"(\w+) needs ({NUMBER})", row[0]):
            score[name := heading[1]] = -Fraction(heading[2])
        else:
            score[name] += share_earned(row, sample) * Fraction(row[5])
    for headings, *rows, needs in tables[1:]:
        name = needs[0].removesuffix(" needs")
        for k, rival in enumerate(headings[5:-1]):
            earned = sum(share_earned(row, sample) * Fraction(row[5 + k] or 0) for row in rows)
            second[name, rival] = earned - Fraction(needs[1 + k])
    distance = Fraction(re.search(rf"less than ({NUMBER}) points? behind", text)[1])
    remaining = [name for name in score if max(score.values()) - score[name] < distance]
    leads = re.search(r"A call needs a lead of (.*)\. A class must", text)[1].split(", and of ")
    for name in remaining:
        (needed,) = (part for part in leads if " for " not in part or name in re.split(r"\W", part))
        if len(remaining) == 1:
            lead = score[name] - sorted(score.values())[-2]
        else:
            rivals = (rival for rival in remaining if rival != name)
            lead = min(score[name] + second[name, c] - score[c] - second[c, name] for c in rivals)
        if lead >= Fraction(needed.split()[0]):
            return name, len(remaining) > 1
    return None, len(remaining) > 1


@pytest.mark.parametrize(
    "aim", [{}, {"prevalence": {"A": 0.05}}, {"sensitivity": {"B": 0.97}}], ids=str
)
def test_the_sheet_gives_predicts_verdict_on_the_evidence(browser, aim):
    values, labels = synthetic("ABCD", per_class=40, shift=1.1)
    document = train(values[:-25], labels[:-25], no_validate=True, **aim).rules.document
    samples = synthetic("ABCD", per_class=100, shift=1.1, seed=1)[0]
    sheet = printed(browser, document)
    worked = [by_hand(*sheet, sample) for _, sample in samples.iterrows()]
    wanted = []
    for result in predicted(document, samples):
        weak = "weak_evidence" in [reason["code"] for reason in result["reasons"]]
        wanted.append(None if weak else result["explanation"]["class"])
    assert [call for call, _ in worked] == wanted
    assert set(wanted) == {*"ABCD", None}
    assert {several for call, several in worked if call} == {True, False}


def test_starting_points_are_shown_as_needs_with_the_same_leads(browser):
    document = small_document() | {"format_version": 3}
    document["fuzzy_rules"][4]["against"] = ["neg"]
    document["decision"] |= {"baseline": {"neg": 1.3, "pos": 0.2}, "min_lead": 2}
    document["decision"] |= {"head_starts": {"pos": {"neg": 0.4}}}
    document["decision"]["min_points"] = {"neg": 2.3, "pos": 2.3}
    text, (_, of_neg, of_pos) = printed(browser, document)
    assert "neg needs 0 of 4, and has no call unless it earns 1 here" in text
    assert "pos needs 1.1 of 3, and has no call unless it earns 2.1 here" in text
    assert (of_neg[-1][:2], of_pos[-1][:2]) == (["neg needs", "0.4"], ["pos needs", "0"])
    assert "A call needs a probability of 80%." in text
