"""An applicant's own values, in words."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from whybox.arrays import Array, Bools, Floats, Ints
from whybox.errors import WhyboxError, first_line
from whybox.results.attribution import Attribution
from whybox.table import Column, format_value
from whybox.table.column import objects

Sentence = str | Callable[[Any], str]


def resolve_wording(wording: Any, attribution: Attribution) -> dict[int, Sentence]:
    """The user's sentence for each feature, by position."""
    if wording is None:
        return {}
    if not isinstance(wording, Mapping):
        raise WhyboxError('wording must map a feature to its sentence, as {"Debt": "Debts of {value}"}.')
    sentences = {}
    for feature, sentence in wording.items():
        j = attribution._position(feature)
        name, group = attribution.features[j], (attribution._of_column == j).sum() > 1
        if not isinstance(sentence, str) and not callable(sentence):
            raise WhyboxError(
                f"The wording of {name!r} is {sentence!r}; give a sentence, or a function of the value."
            )
        if isinstance(sentence, str) and (
            odd := re.search(r"\{(?!value\})\s*(value\b[^{}]*)?\}", sentence, re.I)
        ):
            raise WhyboxError(
                f"The wording of {name!r} holds {odd[0]}, which would be printed as it stands; "
                "write {value}, or give a function of the value to format it."
            )
        if group and feature != name:
            raise WhyboxError(
                f"{feature!r} is explained as part of the group {name!r}; give wording for the group."
            )
        if group and (callable(sentence) or "{value}" in sentence):
            raise WhyboxError(f"The group {name!r} has no one value; give it a sentence without {{value}}.")
        sentences[j] = sentence
    return sentences


def describe(name: str, column: Column | None, rows: Ints, sentence: Sentence | None) -> tuple[Array, Array]:
    """The value and the reason of some rows. Each distinct value is worded once."""
    if column is None:
        return objects([""]), objects([name if sentence is None else sentence])
    if column.exact is not None:  # an account number must keep its last digits
        column = column.as_labels()
    distinct, place = np.unique(column.numbers[rows], return_inverse=True)
    if column.kind in ("number", "integer"):
        distinct = _as_typed(distinct) if column.kind == "number" else distinct
        values, spoken = _number_texts(distinct)
    else:
        word = format_value if column.timed else str
        values = spoken = objects(list(map(word, column.like(distinct).cells())))
    blank = np.isnan(distinct)
    values[blank] = "missing"
    if callable(sentence):
        reasons = objects([_ask(sentence, cell, name) for cell in column.like(distinct).cells()])
    else:
        first, *others = [f"{name} is ", ""] if sentence is None else sentence.split("{value}")
        reasons = objects([first]).repeat(len(distinct))
        for piece in others:
            reasons += spoken + objects([piece]) if piece else spoken
        reasons[blank] = f"{name} is missing"
    return values[place], reasons[place]


def _as_typed(numbers: Floats) -> Floats:
    """Undo the digits that a float32 gains as a float64: 0.1, not 0.10000000149."""
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    # A fraction such as 1234567.25 that has few binary places is meant as it stands.
    widened = (narrow == numbers) & (np.modf(numbers)[0] * 8 % 1 != 0)
    typed = numbers + 0.0  # never minus zero
    typed[widened] = narrow[widened].astype(str).astype(np.float64)
    return typed


def _number_texts(numbers: Floats) -> tuple[Array, Array]:
    """Each number in full, and as a sentence has it: six digits, but an amount keeps its cents."""
    size = np.abs(numbers)
    whole = (numbers == np.rint(numbers)) & (size < 2.0**63)
    large = (size >= 10_000) & ((size < 1e15) | whole)
    full, spoken = np.empty((2, len(numbers)), object)
    layouts: list[tuple[Array, Bools, Callable[[Any], str], type]] = [
        (full, whole, str, np.int64),
        (full, ~whole, repr, np.float64),
        (spoken, whole & large, "{:,}".format, np.int64),
        (spoken, ~whole & large, "{:,.2f}".format, np.float64),
        (spoken, ~large, "%.6g".__mod__, np.float64),
    ]
    for texts, chosen, layout, dtype in layouts:  # map keeps the loop out of the interpreter
        texts[chosen] = np.fromiter(map(layout, numbers[chosen].astype(dtype).tolist()), object)
    return full, spoken


def _ask(sentence: Callable[[Any], str], value: Any, name: str) -> str:
    try:
        text: object = sentence(value)
    except Exception as error:
        raise WhyboxError(
            f"The wording of {name!r} failed on the value {value!r} ({first_line(error)}); "
            "make it word every value, and None for a missing one."
        ) from error
    if not isinstance(text, str):
        raise WhyboxError(
            f"The wording of {name!r} gave {text!r} for the value {value!r}; make it return text."
        )
    return text
