"""Read which effects the user asked for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from whybox.arrays import check_size
from whybox.errors import WhyboxError
from whybox.table import Feature, Table

Features = Feature | tuple[Feature, Feature] | Sequence[Feature | tuple[Feature, Feature]] | None
Request = tuple[int, ...]  # the positions of one column, or of a pair


def read_requests(table: Table, features: Any, role: str = "features") -> list[Request]:
    """One request per effect, in the order asked for, each once."""
    every: list[Request] = [(j,) for j in range(table.width)]
    requests = every if features is None else _listed(table, features, role)
    columns = len({j for request in requests for j in request})
    check_size(f"The columns in {role}", (len(table), columns), "list fewer, or pass a sample of the rows")
    return requests


def _listed(table: Table, features: Any, role: str) -> list[Request]:
    one = not is_several(features)
    pair = isinstance(features, tuple) and len(features) == 2 and not any(map(_is_group, features))
    requests = [_read(table, entry, role) for entry in ([features] if one or pair else features)]
    if not requests:
        raise WhyboxError(f"{role} is empty; list at least one, or leave it out.")
    return list(dict.fromkeys(requests))


def is_several(given: Any) -> bool:
    """Whether the user gave a collection, and not one name or number."""
    return isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", 1) > 0


def _is_group(entry: Any) -> bool:
    return isinstance(entry, tuple | list)


def _read(table: Table, entry: Any, role: str) -> Request:
    if not _is_group(entry) or (isinstance(entry, tuple) and str(entry) in table.names):
        return (table.position(entry),)
    request = tuple(map(table.position, entry))
    if not 0 < len(set(request)) == len(request) <= 2:
        raise WhyboxError(
            f"{role} holds {entry!r}; make each entry one feature, or a pair of two different ones."
        )
    return request
