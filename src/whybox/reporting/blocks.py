"""The pieces that a page is made of. All their text is plain, and the template escapes it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup


@dataclass(frozen=True)
class Words:
    """A paragraph."""

    text: str
    small: bool = False


@dataclass(frozen=True)
class Picture:
    """A plot. A wide one takes the whole line, and scrolls on a phone."""

    svg: Markup
    heading: str
    detail: str
    wide: bool = False


@dataclass(frozen=True)
class Cell:
    """A cell with a bar, whose length is ``share`` of the longest, or with a second line."""

    text: str
    share: float | None = None
    under: str = ""


@dataclass(frozen=True)
class Sheet:
    """A table. Without a header, it lists names and their values."""

    header: Sequence[str | Cell]
    rows: Sequence[Sequence[str | Cell]]


@dataclass(frozen=True)
class Failed:
    """Stands in for a part that could not be made."""

    what: str
    reason: str


@dataclass(frozen=True)
class Group:
    """Blocks under a heading, with the plots among them side by side where there is room."""

    heading: str
    blocks: Sequence[Block]
    style: Literal["plain", "card"] = "plain"


@dataclass(frozen=True)
class Section:
    """A chapter of the page."""

    anchor: str
    title: str
    lead: str
    blocks: Sequence[Block]


class Aside(str):
    """A note for the reviewer, which goes under the provenance and not into the summary."""


def for_reader(note: str) -> str:
    """A result's note without its last clause, if that is advice on calling the library."""
    fact, _, advice = note.rpartition("; ")
    return f"{fact}." if fact and re.search(r"\w=|\w_\w|whybox\.|^pass ", advice) else note


Block = Words | Picture | Sheet | Failed | Group
