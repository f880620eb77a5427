"""Dates of birth and of collection, as people type them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from dateutil import parser

from generules.rules.errors import InputError

OLDEST = 110  # A two-digit birth year is in doubt if both centuries give an age under this.
_ADVICE = "Write it as 2024-03-09, or as 9 March 2024."
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = "dmy", "mdy", "ymd"


class Dates:
    """Reads one column. A date such as 25/03/2024 settles the order of all with its separator."""

    def __init__(self, texts: Iterable[str], *, of_birth: bool) -> None:
        self._of_birth, self._orders = of_birth, defaultdict[str, set[str]](set)
        for text in set(texts):
            if len(readings := _readings(text)) == 1:
                self._orders[_separator(text)].update(readings)

    def iso(self, text: str) -> str:
        """Return a date or, if a time of collection is given, a date and time."""
        readings = _readings(text)
        if len(usual := self._orders[_separator(text)]) == 1 and usual <= readings.keys():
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


def _separator(text: str) -> str:
    return re.sub(r"\d", "", text[:6])[:1]


def _possible_orders(text: str) -> list[str]:
    if re.match(r"\d{4}", text):  # A short bare number may be a spreadsheet's count of days.
        return [] if re.fullmatch(r"\d{4,7}([.,]\d+)?", text) else [_YEAR_FIRST]
    if re.match(r"\d\d-\d\d-\d\d\b", text):
        return [_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST]
    if re.match(r"\d\d?\W+\d\d?\W+\d", text):
        return [_DAY_FIRST, _MONTH_FIRST]
    return [_DAY_FIRST] if re.search(r"[a-z]{3}", text, re.IGNORECASE) else []  # a month's name


def _readings(text: str) -> dict[str, datetime]:
    """Return the moment that a text stands for in each possible order of day, month and year."""
    readings, numbers = {}, re.match(r"(\d+)\W+(\d+)\W+\d", text)
    for order in _possible_orders(text):
        with suppress(ValueError, OverflowError):
            # dateutil takes an absent part from the default, so two defaults reveal one.
            moment, again = (_parsed(text, order, datetime(y, y % 9, y % 9)) for y in (2000, 2004))
            # It also swaps the day and the month where the order that was asked for fails.
            in_order = not numbers or int(numbers[order.index("m") + 1]) == moment.month
            if moment == again and in_order:
                readings[order] = moment
    return readings


def _parsed(text: str, order: str, default: datetime) -> datetime:
    # As in POSIX, dateutil would take UTC+2 for two hours behind.
    text = re.sub(r"(UTC|GMT) ?(?=[+-])", "", text, flags=re.IGNORECASE)
    day, year = order == _DAY_FIRST, order == _YEAR_FIRST
    return parser.parse(
        text, default=default, dayfirst=day, yearfirst=year, tzinfos=lambda _, offset: offset
    )
