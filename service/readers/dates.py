"""Dates of birth and of collection, as people type them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from dateutil import parser

from generules.rules.errors import InputError

OLDEST = 110  # years. A birth year of two digits is in doubt if either century gives less.
_ADVICE = "Write it as 2024-03-09, or as 9 March 2024."
_YEAR_FIRST = re.compile(r"\d{4}")
_NUMERIC = re.compile(r"\d\d?\W+\d\d?\W+\d")
_DAY_FIRST, _MONTH_FIRST = (True, False), (False, False)  # dateutil's dayfirst and yearfirst
_ORDERS = _DAY_FIRST, _MONTH_FIRST, (False, True)


class Dates:
    """Reads one column. A 25/03/2024 in it settles the order of those that are spelled alike."""

    def __init__(self, texts: Iterable[str], *, of_birth: bool) -> None:
        self._of_birth = of_birth
        self._seen: dict[str, set[tuple[bool, bool]]] = {}
        for text in set(texts):
            if len(readings := _readings(text)) == 1:
                self._seen.setdefault(_spelling(text), set()).update(readings)

    def iso(self, text: str) -> str:
        """A date or, if a time of collection is given, a date and time."""
        readings = _readings(text)
        if len(usual := self._seen.get(_spelling(text), set())) == 1 and usual <= readings.keys():
            readings = {order: readings[order] for order in usual}
        if not readings:
            raise InputError(f"it is not a whole date. {_ADVICE}")
        if len(set(readings.values())) > 1:
            raise InputError(f"which is the day, and which the month? {_ADVICE}")
        moment, today = next(iter(readings.values())), date.today()
        if not re.search(r"\d{4}", text):
            moment = moment.replace(year=today.year - (today.year - moment.year) % 100)
            if self._of_birth and today.year - moment.year + 100 < OLDEST:
                raise InputError(f"which century is it in? {_ADVICE}")
        if moment.year < 1800 or moment.date() > today + timedelta(days=1):
            raise InputError("it lies in the future, or too long ago. Correct it.")
        timeless = self._of_birth or (moment.time() == time() and not moment.tzinfo)
        return moment.date().isoformat() if timeless else moment.isoformat(timespec="seconds")


def _spelling(text: str) -> str:
    return re.sub(r"\d", "", text[:6])[:1]


def _readings(text: str) -> dict[tuple[bool, bool], datetime]:
    """The moment that it stands for in each order of its parts that is possible."""
    orders: tuple[tuple[bool, bool], ...]
    if _YEAR_FIRST.match(text):
        orders = _ORDERS[2:] if not re.fullmatch(r"\d{4,7}([.,]\d+)?", text) else ()
    elif _NUMERIC.match(text):
        orders = _ORDERS if re.match(r"\d\d-\d\d-\d\d\b", text) else _ORDERS[:2]
    else:  # The month is a word.
        orders = _ORDERS[:1] if re.search(r"[a-z]{3}", text, re.IGNORECASE) else ()
    readings, numbers = {}, [int(digits) for digits in re.findall(r"\d+", text[:60])]
    for order in orders:
        with suppress(ValueError, OverflowError):
            # A part that is absent comes from the default, so two defaults show it.
            moment, again = (_parsed(text, order, datetime(y, y % 9, y % 9)) for y in (2000, 2004))
            month_at = 0 if order == _MONTH_FIRST else 1
            # dateutil swaps the day and the month where the order that was asked for fails.
            in_order = not re.match(r"\d+\W+\d+\W+\d", text) or numbers[month_at] == moment.month
            if moment == again and in_order:
                readings[order] = moment
    return readings


def _parsed(text: str, order: tuple[bool, bool], default: datetime) -> datetime:
    day, year = order
    # As in POSIX, dateutil takes UTC+2 for two hours behind.
    text = re.sub(r"(UTC|GMT) ?(?=[+-])", "", text, flags=re.IGNORECASE)
    return parser.parse(
        text, default=default, dayfirst=day, yearfirst=year, tzinfos=lambda _, offset: offset
    )
