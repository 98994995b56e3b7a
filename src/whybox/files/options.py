"""What a user may say about a file, and the guesses made where nothing was said."""

from __future__ import annotations

import codecs
from collections.abc import Callable
from dataclasses import dataclass

from whybox.errors import WhyboxError, check_choice, check_count


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of :func:`whybox.read_table`."""

    encoding: str | None = None
    separator: str | None = None
    header: int | None = None
    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    percent: str | None = None
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, (".", ",", None))
        check_choice("dates", self.dates, ("day-first", "month-first", None))
        check_choice("percent", self.percent, ("fraction", "points", None))
        if self.header is not None:
            check_count("header", self.header, 0)
        mark = self.separator
        if mark is not None and not (isinstance(mark, str) and len(mark) == 1 and mark not in '"\r\n'):
            raise WhyboxError(f'The separator {mark!r} cannot be used; pass one character, as separator=";".')
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError, ValueError) as error:
                raise WhyboxError(
                    f'The encoding {self.encoding!r} is not known; pass one such as encoding="gb18030".'
                ) from error


class Notes:
    """Sentences for the user. Each topic is noted once, however many parts of a file raise it."""

    def __init__(self, tell: Callable[[str], object]) -> None:
        self._tell = tell
        self._said: dict[object, str] = {}

    def add(self, sentence: str, topic: object = None) -> None:
        if not self.has(topic or sentence):
            self._said[topic or sentence] = sentence
            self._tell(sentence)

    def has(self, topic: object) -> bool:
        return topic in self._said

    def all(self) -> tuple[str, ...]:
        return tuple(self._said.values())


def quoted(cell: object) -> str:
    """A cell, short enough for a message and with its control characters escaped."""
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")
