"""Columns that act as one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from whybox.arrays import Ints
from whybox.errors import WhyboxError
from whybox.table.table import Table

Feature = str | int
Groups = Mapping[str, Sequence[Feature] | Feature]


@dataclass(frozen=True, eq=False)
class Players:
    """Each group, and each column that is in none, in the order of their first columns."""

    names: tuple[str, ...]
    of_column: Ints  # so coalitions[:, of_column] is a mask over columns

    @classmethod
    def of(cls, table: Table, groups: Groups | None = None) -> Players:
        """Resolve the user's ``groups``."""
        if groups is not None and not isinstance(groups, Mapping):
            raise WhyboxError('groups must map a name to columns, as {"size": ["height", "weight"]}.')
        owner: dict[int, str] = {}
        for name, members in (groups or {}).items():
            if not (positions := table.positions(members)):
                raise WhyboxError(f"Group {name!r} has no columns; list at least one, or drop it.")
            for j in positions:
                if owner.setdefault(j, str(name)) != str(name):
                    raise WhyboxError(
                        f"Column {table.names[j]!r} is in groups {owner[j]!r} and {name!r}; keep it in one."
                    )
        taken = set(owner.values())
        for j, name in enumerate(table.names):
            if j not in owner and name in taken:
                raise WhyboxError(f"Group {name!r} has the name of a column outside it; rename the group.")
        number: dict[str, int] = {}
        of_column = [number.setdefault(owner.get(j, name), len(number)) for j, name in enumerate(table.names)]
        return cls(tuple(number), np.array(of_column))

    def __len__(self) -> int:
        return len(self.names)
