"""How many rows each part of a report can afford."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np

from whybox.errors import WhyboxError
from whybox.model import Predictor
from whybox.table import Table

# Sizes come in steps, so that small differences in timing seldom change a report.
STEPS = (10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000, 50_000, 100_000, 1_000_000)
PATIENCE = 10  # a part is left out if even its least sample takes this many times its allowance


@dataclass(frozen=True)
class Pace:
    """The model's seconds per row, or the one sample size that the user chose."""

    seconds: float
    fixed: int | None

    @classmethod
    def of(cls, predictor: Predictor, table: Table, fixed: int | None) -> Pace:
        """Time the model on ever larger batches, with the making of their rows."""
        if fixed is not None:
            return cls(0.0, fixed)
        count = 16
        while True:
            start = time.perf_counter()
            predictor(table.take(np.arange(count) % len(table)))
            spent = time.perf_counter() - start
            if spent > 0.25 or count * table.width > 400_000 or count > 10_000:
                return cls(spent / count, None)
            count *= 4

    def rows(self, most: int, calls: float, allowance: float, least: int = 50) -> int:
        """Rows for a job that makes ``calls`` predictions for each, to end within ``allowance`` seconds."""
        return self.rows_at(most, calls * self.seconds, allowance, least)

    def rows_at(self, most: int, seconds: float, allowance: float, least: int) -> int:
        """As :meth:`rows`, for a job whose own seconds per row are known."""
        if self.fixed is not None:
            return self.fixed
        if most * seconds <= allowance:
            return most
        least = min(least, most)
        if least * seconds > PATIENCE * allowance:
            raise WhyboxError(
                f"It would take about {max(1, round(least * seconds / 60)):,} min on only {least} rows; "
                "set the sample size yourself to wait for it."
            )
        return max([least, *(step for step in STEPS if step * seconds <= allowance)])
