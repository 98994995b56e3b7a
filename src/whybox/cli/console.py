"""What the command says, and how it ends."""

from __future__ import annotations

import re
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from whybox.errors import WhyboxError, WhyboxWarning

_KEYWORDS = "encoding separator header sheet decimal dates percent missing text numbers drop trust_pickle"
_KEYWORDS += " background background_size budget scale adverse exclude top rows sample_size"
_RENAMED = {"output": "positive", "random_state": "seed", "n_jobs": "jobs"}
# Quoted text is the user's own, and is matched first so that it stays as it is.
_NAMES = "|".join([*_KEYWORDS.split(), *_RENAMED])
_MENTION = re.compile(rf"""(?<!\w)'(?:[^'\\]|\\.)*'|(?<![\w-])({_NAMES})=(True|"[^"]*"|'[^']*'|-?\d+)?""")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def as_options(sentence: str) -> str:
    """Spell the library's keywords as options: ``decimal=","`` becomes ``--decimal ","``."""

    def option(mention: re.Match[str]) -> str:
        keyword, value = mention.groups()
        if keyword is None:
            return mention[0]
        name = "--" + _RENAMED.get(keyword, keyword).replace("_", "-")
        if value in (None, "True"):
            return name
        bare = value.strip("\"'")
        return f"{name} {bare if re.fullmatch('[-a-z0-9_]+', bare) else value}"

    return _MENTION.sub(option, sentence)


def say(text: str, *, result: bool = False) -> None:
    """Print to stderr, or a result to stdout. A file's text cannot steer the terminal."""
    click.echo(_CONTROL.sub("\ufffd", text), err=not result)


def note(sentence: str) -> None:
    """Print a guess or a caution."""
    say(f"Note: {as_options(sentence)}")


@contextmanager
def plain_endings() -> Iterator[None]:
    """Print warnings as notes and errors as sentences, and let a stopped run clear up after itself."""
    told: set[str] = set()

    def show(message: Any, category: type[Warning], *_: Any) -> None:
        if (text := str(message).strip()) not in told:
            told.add(text)
            note(text if issubclass(category, WhyboxWarning) else f"{category.__name__}: {text}")

    with warnings.catch_warnings(), _stoppable():
        warnings.showwarning = show  # type: ignore[assignment]
        warnings.simplefilter("always", WhyboxWarning)
        # Columns are matched here, also for a model that was trained without names.
        warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
        try:
            yield
        except WhyboxError as error:
            say(f"Error: {as_options(str(error))}")
            raise SystemExit(1) from error
        except MemoryError as error:
            say("Error: The memory ran out; use fewer rows, or `whybox shap`, which reads in parts.")
            raise SystemExit(1) from error
        except KeyboardInterrupt as error:
            say("Stopped; no file was changed.")
            raise SystemExit(128 + (error.args[0] if error.args else signal.SIGINT)) from error


@contextmanager
def _stoppable() -> Iterator[None]:
    def stop(number: int, frame: object) -> None:
        raise KeyboardInterrupt(number)

    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    # One that is ignored, as under nohup, stays so.
    before = {n: signal.signal(n, stop) for n in numbers if signal.getsignal(n) == signal.SIG_DFL}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
