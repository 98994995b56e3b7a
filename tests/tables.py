"""Four rows of every column type, in every container."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy import sparse

DAYS = [dt.date(2020, 1, 1), None, dt.date(2020, 3, 1), dt.date(2021, 1, 1)]
WORDS = ["b", None, "a", "b"]
NUMBERS = np.array([[1.5, 0], [0, 0], [-2, 3], [0, 4]])


def _pandas():
    columns = {
        "收入": np.array([1.5, np.nan, 3, 4], np.float32),
        "int8": np.array([1, 2, 3, 4], np.int8),
        "bool": [True, False, True, True],
        "Int64": pd.array([1, None, 3, 4], "Int64"),
        "Float64": pd.array([1.5, None, 3, 4], "Float64"),
        "boolean": pd.array([True, None, False, True], "boolean"),
        "object": pd.Series(WORDS, dtype=object),
        "flags": pd.Series([True, np.nan, False, True], dtype=object),
        "text": pd.Series(WORDS),
        "string": pd.array(WORDS, "string"),
        "arrow": pd.array([1, None, 3, 4], "int32[pyarrow]"),
        "category": pd.Categorical(WORDS, ["z", "b", "a"], ordered=True),
        "bands": pd.cut([1, 5, np.nan, 9], [0, 3, 10]),
        "stamp": pd.to_datetime(DAYS),
        "zoned": pd.to_datetime(DAYS).tz_localize("Asia/Shanghai"),
        "day": DAYS,
        "wait": pd.to_timedelta([1, 2, None, 4], unit="D"),
        "month": pd.to_datetime(DAYS).to_period("M"),
    }
    return pd.DataFrame(columns).set_axis(pd.Index(list("wxyz"), name="id"))


def _polars():
    return pl.DataFrame(
        {
            "f": pl.Series([1.5, None, 3, 4], dtype=pl.Float32),
            "i": pl.Series([1, None, 3, 4], dtype=pl.Int16),
            "b": [True, None, False, True],
            "s": WORDS,
            "c": pl.Series(WORDS, dtype=pl.Categorical),
            "e": pl.Series(WORDS, dtype=pl.Enum(["z", "b", "a"])),
            "d": DAYS,
            "t": pl.Series(DAYS).cast(pl.Datetime("ms")).dt.replace_time_zone("Asia/Shanghai"),
        }
    )


def _arrow():
    return pa.table(
        {
            "f": [1.5, None, 3, 4],
            "i": pa.array([1, None, 3, 4], pa.int16()),
            "b": [True, None, False, True],
            "s": WORDS,
            "c": pa.array(WORDS).dictionary_encode(),
            "d": DAYS,
            "t": pa.array(DAYS).cast(pa.timestamp("ms", "UTC")),
            "money": [Decimal("1.50"), None, Decimal("2.25"), Decimal("3.00")],
        }
    )


CONTAINERS = {
    "pandas": _pandas,
    "polars": _polars,
    "arrow": _arrow,
    "float32": lambda: NUMBERS.astype(np.float32),
    "integers": lambda: NUMBERS.astype(np.int32),
    "objects": lambda: np.array([[1.5, "a"], [np.nan, None], [2.0, "b"], [3.0, "a"]], dtype=object),
    "strings": lambda: np.array([["a", "xx"], ["b", "y"], ["a", "y"], ["c", "y"]]),
    "images": lambda: np.arange(24.0).reshape(4, 1, 2, 3),
    "csr": lambda: sparse.csr_matrix(NUMBERS),
    "csc": lambda: sparse.csc_array(NUMBERS),
}


def dtypes(native):
    if isinstance(native, pd.DataFrame):
        return list(native.dtypes.items())
    return type(native), getattr(native, "schema", None) or (native.dtype, native.shape[1:])
