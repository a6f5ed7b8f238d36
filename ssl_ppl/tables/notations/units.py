"""What is written around a number: its sign, a currency, a multiple such as "k", or a unit."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

NUMBER = "\0"  #: stands for the number itself among its affixes
PERCENT, ONES, SECONDS = "%", "ones", "s"

_MULTIPLES = {
    **dict.fromkeys(["k", "thousand"], 1e3),
    **dict.fromkeys(["mn", "mio", "million"], 1e6),
    **dict.fromkeys(["bn", "billion"], 1e9),
    **{"trillion": 1e12, "lakh": 1e5, "crore": 1e7, "万": 1e4, "億": 1e8, "亿": 1e8},
}
_DAY = 86_400.0
#: In each of these, the sizes of units that convert to one another.
_DIMENSIONS: list[Mapping[str, float]] = [
    {ONES: 1, "m": 1e6, "b": 1e9, **_MULTIPLES},
    {"mg": 1e-3, "g": 1, "kg": 1e3, "t": 1e6, "oz": 28.349523125, "lb": 453.59237},
    {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    {"w": 1, "kw": 1e3},
    {"mm": 1e-3, "cm": 0.01, "m": 1, "km": 1e3, "in": 0.0254, "ft": 0.3048, "mi": 1609.344},
    {"ml": 1e-3, "cl": 0.01, "dl": 0.1, "l": 1},
    {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30},
    {
        "ms": 1e-3,
        **dict.fromkeys([SECONDS, "sec", "second"], 1),
        **dict.fromkeys(["m", "min", "minute"], 60),
        **dict.fromkeys(["h", "hr", "hour"], 3600),
        **dict.fromkeys(["d", "day"], _DAY),
        **dict.fromkeys(["w", "wk", "week"], 7 * _DAY),
        **dict.fromkeys(["mo", "month"], 365.2425 / 12 * _DAY),
        **dict.fromkeys(["y", "yr", "year"], 365.2425 * _DAY),
    },
]
_SYMBOLS = {
    **{"gram": "g", "kilogram": "kg", "kilo": "kg", "ounce": "oz", "pound": "lb"},
    **{"meter": "m", "metre": "m", "foot": "ft", "feet": "ft", "inch": "in", "inche": "in"},
    **{"mile": "mi", "liter": "l", "litre": "l"},
}
_MONEY = {"m": "million", "b": "billion", "t": "trillion"}
_CURRENCY_WORDS = frozenset(["Rs", "Rp", "RM", "R", "kr", "Fr", "zł", "Kč"])
_ORDINAL_ENDINGS = ("st", "nd", "rd", "th", "º", "ª")


class Affixes(NamedTuple):
    sign: int
    unit: str  #: in lower case and in the singular; empty for none, and for a currency


@lru_cache(4096)
def read_affixes(written: str) -> Affixes | None:
    """Read the sign and the unit around a cell's `NUMBER`, or return None if there is more."""
    text = _without_currency(written)
    parts = re.fullmatch(
        rf"(?:approx\.?|ca\.)?[\s~≈<>≤≥=]*(?P<before>[-+(%\s]*){NUMBER}\.?[\s+]*"
        r"(?P<unit>%|(?<!\.)(?:[^\W\d]|[°/])(?:[^\W\d]|[°/ .])*?)?"
        r"(?P<after>[-)%\s]*)",
        text,
    )
    if parts is None or ("(" in text) != (")" in text):
        return None
    unit, signs = parts["unit"] or "", parts["before"] + parts["after"]
    is_negative = "-" in signs or "(" in signs or unit == "CR"
    if PERCENT in signs:
        unit = PERCENT
    elif unit == "M" or (unit.lower() in _MONEY and text != written):
        unit = _MONEY[unit.lower()]
    elif re.fullmatch("° ?[NESW]", unit):
        unit, is_negative = "°", is_negative or unit[-1] in "SW"
    elif unit in ("CR", "DR", *_ORDINAL_ENDINGS):
        unit = ""
    unit = unit.lower().rstrip(".")
    unit = unit.removesuffix("s") if len(unit) > 2 else unit
    return Affixes(-1 if is_negative else 1, _SYMBOLS.get(unit, unit))


def _without_currency(text: str) -> str:
    marked = "".join("$" if unicodedata.category(own) == "Sc" else own for own in text)
    # Letters before a sign name its country, as in "US$". An "R" that touches digits is a code.
    text = re.sub(r"^([-+(\s]*)[A-Z]{1,3}\$|\$(?:[A-Z]{2}\b)?", r"\1", marked)
    if text.startswith((f"R{NUMBER}", "R-")):
        return text
    return re.sub(r"([^\W\d]+)\.?", lambda word: "" if _is_currency(word[1]) else word[0], text)


def _is_currency(word: str) -> bool:
    return word in _CURRENCY_WORDS or (len(word) == 3 and word.isupper() and word in _iso_codes())


@cache
def _iso_codes() -> set[str]:
    from babel.numbers import list_currencies

    return list_currencies()


def column_unit(counts: Counter[str]) -> str:
    """Return the commonest unit, if most cells have one. A stray word does not make a unit."""
    if any(unit in _MULTIPLES for unit in counts):
        return ONES
    named = Counter({unit: count for unit, count in sorted(counts.items()) if unit})
    return named.most_common(1)[0][0] if named.total() >= max(counts[""], 1) else ""


def size_in(unit: str, target: str) -> float | None:
    """Return how many of `target` make one `unit`, if they convert. No unit means `target`."""
    if unit in ("", target):
        return 1.0
    sizes = next((own for own in _DIMENSIONS if unit in own and target in own), None)
    return None if sizes is None else sizes[unit] / sizes[target]
