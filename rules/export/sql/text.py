"""Pieces of SQL that mean the same in SQLite, DuckDB and PostgreSQL.

`least` and `greatest` differ between them in name and in how they treat NULL, so CASE does that.
"""

from collections.abc import Container, Iterable, Mapping, Sequence

# Every sample gets a row of this blank gene, so that no join loses one that has no values. SQLite
# would run a LEFT JOIN of these steps in quadratic time.
BLANK = -1


def num(value: float) -> str:
    """Write a number with an exponent, because DuckDB reads a plain literal as DECIMAL."""
    digits = repr(float(value))
    digits = digits if "e" in digits else f"{digits}e0"
    return f"({digits})" if digits.startswith("-") else digits


def double(expression: str) -> str:
    return f"CAST({expression} AS DOUBLE PRECISION)"


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def case(branches: Iterable[tuple[str, str]], otherwise: str = "NULL") -> str:
    whens = "".join(f" WHEN {test} THEN {value}" for test, value in branches)
    return f"CASE{whens} ELSE {otherwise} END" if whens else otherwise


def best(columns: Sequence[str], comparison: str, outcomes: Sequence[str] | None = None) -> str:
    """Choose the first highest (">=") or lowest ("<=") column, or the outcome that goes with it."""
    outcomes = outcomes or columns
    tests = (
        " AND ".join(f"{c} {comparison} {later}" for later in columns[k + 1 :])
        for k, c in enumerate(columns[:-1])
    )
    return case(zip(tests, outcomes, strict=False), outcomes[-1])


def by_index(index: str, values: Sequence[str]) -> str:
    return f"CASE {index} " + " ".join(f"WHEN {k} THEN {v}" for k, v in enumerate(values)) + " END"


def count_of(test: str) -> str:
    return f"COUNT(CASE WHEN {test} THEN 1 END)"


def number_or_null(value: str, spelled: str) -> str:
    """Cast a value whose trimmed, lower-case text is `spelled`, but only if that is a number.

    SQLite casts any text to a number, and the three share no regular expressions. So take away the
    sign and the digits, and see that no more is left than a decimal point and an exponent's mark.
    """
    digits, unsigned = "'0123456789'", f"LTRIM({spelled}, '+-')"
    rest = f"LTRIM(LTRIM(RTRIM(LTRIM({unsigned}, {digits}), {digits}), '.'), {digits})"
    tests = [
        f"{rest} IN ('', 'e', 'e+', 'e-')",
        f"SUBSTR(LTRIM({unsigned}, '.'), 1, 1) BETWEEN '0' AND '9'",
        f"RTRIM({spelled}, 'e+-') = {spelled}",
        f"SUBSTR({spelled}, 2, 1) NOT IN ('+', '-')",
        f"{spelled} NOT LIKE '%.%.%'",
    ]
    infinite = case([(f"ABS({double(value)}) > 1e300", double(value))])
    number = "\n      AND ".join(tests), double(value)
    return case([number, (f"{spelled} IN ('inf', '-inf', 'infinity', '-infinity')", infinite)])


def _select(columns: Mapping[str, str], source: str) -> str:
    named = (value if name == value else f"{value} AS {name}" for name, value in columns.items())
    return "  SELECT\n    " + ",\n    ".join(named) + f"\n  FROM {source}"


class Query:
    """A chain of steps. Each is materialised, or engines would copy its expressions many times."""

    def __init__(self) -> None:
        self._steps: list[str] = []
        self._columns: list[str] = []  # These are the names of the last step's columns.
        self.last = ""

    def table(self, heading: str, rows: Iterable[Iterable[object]]) -> None:
        """Add a table of constants. Its heading has its name and its columns' names."""
        lines = ",\n".join(f"    ({', '.join(map(str, row))})" for row in rows)
        self._steps.append(f"{heading} AS MATERIALIZED (\n  VALUES\n{lines}\n)")

    def step(self, name: str, columns: Mapping[str, str], source: str) -> None:
        """`columns` maps each name to its expression, and `source` is what follows FROM."""
        self._steps.append(f"{name} AS MATERIALIZED (\n{_select(columns, source)}\n)")
        self.last, self._columns = name, list(columns)

    def extend(self, name: str, columns: Mapping[str, str], dropped: Container[str] = ()) -> None:
        """Add columns to those of the last step. PostgreSQL allows 1,664, so drop spent ones."""
        kept = {column: column for column in self._columns if column not in dropped}
        self.step(name, (kept if dropped else {"*": "*"}) | dict(columns), self.last)
        self._columns = [*kept, *columns]

    def join(self, name: str, samples: str, columns: Mapping[str, str]) -> None:
        """Go back to the step `samples`, and add columns that use the last step's, as `c`."""
        source = f"{samples} d JOIN {self.last} c ON c.sample = d.sample"
        self.step(name, {"d.*": "d.*", **columns}, source)

    def finish(self, columns: Mapping[str, str]) -> str:
        return "WITH " + ",\n".join(self._steps) + "\n" + _select(columns, self.last) + "\n"
