"""A test on one column, which reads the same in words, in Python and in SQL."""

from __future__ import annotations

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import numpy as np

from whybox.arrays import Bools, Floats
from whybox.errors import WhyboxError, listing, suggestion
from whybox.table import Column, Table
from whybox.table.column import plain

Dialect = Literal["standard", "mysql"]


@dataclass(frozen=True, kw_only=True)
class Condition:
    """A range or a set of categories, and whether a missing value passes.

    Attributes
    ----------
    feature : str
    kind : {"number", "date", "category"}
    low, high : float or None
        The ends of a range. Dates are whole seconds, given in microseconds since 1970.
    low_included, high_included : bool
    levels : tuple or None
        The categories that pass, or with ``negated`` those that fail. None for a range. With no
        levels, no known value passes, or with ``negated`` every one does.
    missing : bool
        Whether a missing value passes.
    """

    feature: str
    kind: Literal["number", "date", "category"]
    low: float | None = None
    high: float | None = None
    low_included: bool = True
    high_included: bool = False
    levels: tuple[Any, ...] | None = None
    negated: bool = False
    missing: bool = False

    def _holds(self, table: Table) -> Bools:
        if self.feature not in table.names:
            raise WhyboxError(
                f"X lacks the column {self.feature!r}, which a rule tests; "
                f"{suggestion(self.feature, table.names)}"
            )
        column = table.column(table.names.index(self.feature))
        blank = column.missing
        if blank.all():  # an empty column has no type to check
            return np.full(len(blank), self.missing)
        return np.where(
            blank, self.missing, self._in_range(column) if self.levels is None else self._in_set(column)
        )

    def _in_range(self, column: Column) -> Bools:
        numbers = column.numbers
        if self.kind == "number" and column.kind == "category" and not _has_text(column.levels):
            numbers = _per_level(column, [float(level) for level in column.levels])
        elif column.kind == "category" or (column.kind == "date") != (self.kind == "date"):
            raise self._mismatch(column, f"{self.kind}s")
        inside = np.ones(len(numbers), bool)
        if self.low is not None:
            inside &= numbers >= self.low if self.low_included else numbers > self.low
        if self.high is not None:
            inside &= numbers <= self.high if self.high_included else numbers < self.high
        return inside

    def _in_set(self, column: Column) -> Bools:
        if not self.levels:
            return np.full(len(column.numbers), self.negated)
        if not column.discrete:
            distinct, codes = np.unique(column.numbers, return_inverse=True)
            labels = tuple(column.like(distinct).cells())
            column = Column(column.name, "category", np.where(column.missing, np.nan, codes), labels)
        theirs = [portable(level) for level in column.levels]
        known = [level for level in theirs if level is not None]
        # Codes read as text in one table and as numbers in the other would match nothing, in silence.
        if not {isinstance(level, str) for level in known} & {
            isinstance(level, str) for level in self.levels
        }:
            raise self._mismatch(column, f"categories such as {listing(self.levels, 3)}")
        wanted = set(self.levels)
        return np.asarray(_per_level(column, [(level in wanted) != self.negated for level in theirs]) == 1)

    def _mismatch(self, column: Column, expected: str) -> WhyboxError:
        sample = column.like(column.numbers[~column.missing][:3]).cells()
        return WhyboxError(
            f"Column {self.feature!r} holds values such as {listing(sample)}, but the rule tests {expected}; "
            "give it the type that it had when the rule was made."
        )

    def _bound(self, value: float, sql: bool = False) -> str:
        """A cut point with every digit that it has."""
        if self.kind == "date":
            text = str(np.datetime64(round(value / 1e6), "s")).replace("T", " ").removesuffix(" 00:00:00")
            return f"'{text}'" if sql else text
        if value and not 1e-6 <= abs(value) < 1e18:
            return repr(value)
        digits = Decimal(repr(value + 0.0)).normalize()
        return format(digits, ",f" if abs(value) >= 10_000 and not sql else "f")

    def _words(self, most: int | None = None) -> str:
        """The condition for people. Past ``most`` categories, the others are only counted."""
        name = self.feature
        if self.levels is None:
            below = (
                "" if self.high is None else f" {'≤' if self.high_included else '<'} {self._bound(self.high)}"
            )
            if self.low is None:
                text = name + below
            elif self.high is None:
                text = f"{name} {'≥' if self.low_included else '>'} {self._bound(self.low)}"
            else:
                text = f"{self._bound(self.low)} {'≤' if self.low_included else '<'} {name}{below}"
            return text + " or missing" * self.missing
        if not self.levels:
            return f"{name} is {'not ' * self.negated}missing"
        labels = [f"“{level}”" if isinstance(level, str) else str(level) for level in self.levels]
        if most is not None and len(labels) > most + 1:
            labels[most:] = [f"{len(labels) - most} others"]
        if self.negated:
            return f"{name} is {'not' if len(labels) == 1 else 'none of'} {', '.join(labels)}" + (
                ", or is missing" * self.missing
            )
        *first, last = labels + ["missing"] * self.missing
        return f"{name} is {', '.join(first)} or {last}" if first else f"{name} is {last}"

    @property
    def _compound(self) -> bool:
        """Whether the words hold an "or" or a list, and so need brackets beside an "and"."""
        return (1 if self.levels is None else len(self.levels)) + self.missing > 1

    def __str__(self) -> str:
        return self._words()

    def _sql(self, dialect: Dialect) -> str:
        quote = "`" if dialect == "mysql" else '"'
        name = quote + self.feature.replace(quote, quote * 2) + quote
        tests = []
        if self.levels is None:
            if self.low is not None:
                tests.append(f"{name} {'>=' if self.low_included else '>'} {self._bound(self.low, sql=True)}")
            if self.high is not None:
                tests.append(
                    f"{name} {'<=' if self.high_included else '<'} {self._bound(self.high, sql=True)}"
                )
        elif not self.levels:
            return f"{name} IS {'NOT ' * self.negated}NULL"
        elif len(self.levels) == 1:
            tests.append(f"{name} {'<>' if self.negated else '='} {_literal(self.levels[0], dialect)}")
        else:
            literals = ", ".join(_literal(level, dialect) for level in self.levels)
            tests.append(f"{name} {'NOT ' * self.negated}IN ({literals})")
        test = " AND ".join(tests)
        return f"({test} OR {name} IS NULL)" if self.missing else test


def portable(level: Any) -> Any:
    """A category as a value that SQL and a saved file can hold: an interval or a date becomes its text."""
    level = plain(level)
    if isinstance(level, float) and not math.isfinite(level):
        return str(level)
    return level if level is None or isinstance(level, str | int | float) else str(level)


def _has_text(levels: tuple[Any, ...]) -> bool:
    return any(isinstance(portable(level), str) for level in levels)


def _per_level(column: Column, numbers: list[Any]) -> Floats:
    """Give each row the number of its category."""
    codes = np.where(column.missing, len(numbers), column.numbers).astype(np.intp)
    return np.array([*numbers, np.nan], dtype=np.float64)[codes]


def _literal(level: Any, dialect: Dialect) -> str:
    if not isinstance(level, str):
        return str(level).upper() if isinstance(level, bool) else repr(level)
    text = level.replace("\\", "\\\\") if dialect == "mysql" else level
    return "'" + text.replace("'", "''") + "'"
