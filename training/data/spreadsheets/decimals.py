"""Numbers in a table, with either decimal mark.

`1.234` is a little over one in London and over a thousand in Berlin, and a spreadsheet in Berlin changes the one into
the other. So three digits after a lone mark are read only where one meaning is possible, and are never written.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np

from firstpose.errors import InputError

THOUSANDS_ADVICE = "a spreadsheet may have taken its decimal point for a thousands separator"
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([., '])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_LAST_MARK = re.compile(r"([.,])[^.,]*$")
_SIGNIFICANT_DIGITS = 7


def decimal_mark(texts: Iterable[str], delimiter: str) -> str:
    """The mark of most of the numbers that can be read in one way only, or else the delimiter's usual one."""
    marks = (_LAST_MARK.search(text) for text in texts if not _AMBIGUOUS.fullmatch(text))
    counts = Counter(mark[1] for mark in marks if mark)
    if counts["."] == counts[","]:
        return "," if delimiter == ";" else "."
    return "," if counts[","] > counts["."] else "."


def read_number(text: str, mark: str, largest_whole: float) -> float:
    """`mark` is the table's decimal mark. A number beyond `largest_whole` that has none has lost it."""
    plain = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").removeprefix("'")
    if ambiguous := _AMBIGUOUS.fullmatch(plain):
        whole = plain.replace(ambiguous[1], "")
        if ambiguous[1] != mark and abs(int(whole)) <= largest_whole:
            fraction = plain.replace(ambiguous[1], mark)
            raise InputError(f"{text!r}, which can be read in two ways; write it as {whole} or as {fraction}0")
    elif grouped := _GROUPED.fullmatch(plain):
        plain = plain.replace(grouped[1], "")
    try:
        number = float(plain.replace(",", "."))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{text!r}, not a number")
    if abs(number) > largest_whole and not _LAST_MARK.search(plain):
        raise InputError(f"{text!r}, which is too large; {THOUSANDS_ADVICE}")
    return number


def written_number(number: float, mark: str) -> str:
    rounded = round(float(number), 9) + 0.0  # the sum turns -0 into 0
    text = np.format_float_positional(rounded, precision=_SIGNIFICANT_DIGITS, fractional=False, trim="0")
    if _AMBIGUOUS.fullmatch(text):
        text += "0"
    return text.replace(".", mark)
