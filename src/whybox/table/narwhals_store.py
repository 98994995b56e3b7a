"""Rows in a polars frame or an Arrow table, through narwhals."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from whybox.arrays import Ints
from whybox.errors import WhyboxError, first_line
from whybox.table.column import Column, microseconds
from whybox.table.store import Store


def _read(series: nw.Series[Any], name: str) -> Column:
    dtype = series.dtype
    if dtype.is_nested():
        raise WhyboxError(
            f"Column {name!r} holds lists or other containers; give each cell one number, label or date."
        )
    if dtype.is_numeric() or dtype == nw.Boolean:
        numbers = np.array(series.cast(nw.Float64).to_numpy(), dtype=np.float64)
        if dtype == nw.Boolean:
            return Column(name, "boolean", numbers, (False, True))
        return Column(name, "integer" if dtype.is_integer() else "number", numbers)
    if dtype == nw.Datetime or dtype == nw.Date:
        local = series.dt.replace_time_zone(None) if dtype == nw.Datetime else series
        return Column(name, "date", microseconds(local.to_numpy()))
    cells = series.to_list()
    levels = dtype.categories if isinstance(dtype, nw.Enum) else sorted(set(cells) - {None})
    codes = {None: np.nan, **{level: code for code, level in enumerate(levels)}}
    return Column(name, "category", np.array([codes[cell] for cell in cells], np.float64), tuple(levels))


def _cast(series: nw.Series[Any], like: nw.Series[Any]) -> nw.Series[Any]:
    """Cast to the very dtype of ``like``, of which narwhals knows only the family."""
    native = like.to_native()
    exact = native.type if like.implementation.is_pyarrow() else native.dtype
    cast: nw.Series[Any] = nw.from_native(series.to_native().cast(exact), series_only=True)
    return cast.alias(like.name)


def _write(column: Column, like: nw.Series[Any]) -> nw.Series[Any]:
    # Few distinct values are converted, and then spread over the rows.
    distinct, place = np.unique(column.numbers, return_inverse=True)
    cells = [None if cell != cell else cell for cell in column.like(distinct).values().tolist()]
    if column.kind == "integer":
        cells = [None if cell is None else round(cell) for cell in cells]
    elif like.dtype == nw.Date:
        cells = [cell and cell.date() for cell in cells]
    series = nw.new_series(like.name, cells, backend=like.implementation)
    if isinstance(like.dtype, nw.Datetime) and any(cells):
        series = series.dt.truncate("1" + like.dtype.time_unit).dt.replace_time_zone(like.dtype.time_zone)
    try:
        return _cast(series, like)[place]
    except Exception as error:
        raise WhyboxError(
            f"Column {like.name!r} of type {like.dtype} cannot hold the values asked for "
            f"({first_line(error)}); ask for values of its own type."
        ) from error


class NarwhalsStore(Store):
    """Any other frame that narwhals reads."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self.frame = frame
        self.library = str(frame.implementation)
        self.native = frame.to_native()
        self.shape = frame.shape
        self.labels = tuple(frame.columns)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.native,)

    def _new(self, columns: Iterable[nw.Series[Any]]) -> NarwhalsStore:
        # Wrapped series would pass through Arrow, which turns an Enum into a Categorical.
        named = {name: cells.to_native() for name, cells in zip(self.frame.columns, columns, strict=True)}
        return NarwhalsStore(nw.from_dict(named, backend=self.frame.implementation))

    def column(self, j: int, name: str) -> Column:
        return _read(self.frame.get_column(self.frame.columns[j]), name)

    def take(self, rows: Ints) -> NarwhalsStore:
        return NarwhalsStore(self.frame[rows])

    def select(self, columns: Sequence[int]) -> NarwhalsStore:
        return NarwhalsStore(self.frame[:, list(columns)])

    def unify(self, other: NarwhalsStore) -> tuple[NarwhalsStore, NarwhalsStore]:
        if self.native.schema == other.native.schema:
            return self, other
        pairs = list(map(_unify, self._series(), other._series()))
        return self._new(pair[0] for pair in pairs), self._new(pair[1] for pair in pairs)

    def _series(self) -> Iterable[Any]:
        return self.frame.iter_columns()

    def stack(self, other: NarwhalsStore) -> NarwhalsStore:
        return NarwhalsStore(nw.concat([self.frame, other.frame]))

    def gather(self, sources: Iterable[Ints]) -> NarwhalsStore:
        return self._new(cells[rows] for cells, rows in zip(self._series(), sources, strict=True))

    def replace(self, columns: Mapping[int, Column], rows: Ints) -> NarwhalsStore:
        return self._new(
            _write(columns[j], cells) if j in columns else cells[rows]
            for j, cells in enumerate(self._series())
        )


def _restore(native: Any) -> NarwhalsStore:
    return NarwhalsStore(nw.from_native(native, eager_only=True))


def _unify(mine: nw.Series[Any], theirs: nw.Series[Any]) -> tuple[nw.Series[Any], nw.Series[Any]]:
    if theirs.null_count() == len(theirs):
        return mine, _cast(theirs, mine)
    if mine.null_count() == len(mine):
        return _cast(mine, theirs), theirs
    if mine.dtype != theirs.dtype and mine.dtype.is_numeric() and theirs.dtype.is_numeric():
        wide = nw.Int64 if mine.dtype.is_integer() and theirs.dtype.is_integer() else nw.Float64
        return mine.cast(wide), theirs.cast(wide)
    problem = WhyboxError(
        f"Column {mine.name!r} is {mine.dtype} in one table and {theirs.dtype} in the other; "
        "give it the same type in both."
    )
    if _read(mine.head(1), "").kind != _read(theirs.head(1), "").kind:
        raise problem
    try:
        return mine, _cast(theirs, mine)
    except Exception as error:
        raise problem from error
