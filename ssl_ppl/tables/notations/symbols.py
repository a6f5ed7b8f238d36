"""Rewrite the digits and signs of any script as those of ASCII."""

import unicodedata
from functools import cache

import polars as pl

#: The signs that stand for each of ASCII's, and those that are dropped.
_SIGNS = {
    "-": "\N{MINUS SIGN}\N{HYPHEN}\N{NON-BREAKING HYPHEN}\N{EN DASH}\N{EM DASH}",
    " ": "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}",
    "'": "\N{RIGHT SINGLE QUOTATION MARK}\N{ARABIC THOUSANDS SEPARATOR}",
    "x": "\N{MULTIPLICATION SIGN}",
    "/": "\N{FRACTION SLASH}",
    ".": "\N{ARABIC DECIMAL SEPARATOR}",
    "%": "\N{ARABIC PERCENT SIGN}",
    "": "\N{ARABIC LETTER MARK}\N{LEFT-TO-RIGHT MARK}\N{RIGHT-TO-LEFT MARK}\N{ZERO WIDTH SPACE}",
}


def in_ascii(text: pl.Series) -> pl.Series:
    if (text.str.len_bytes() == text.str.len_chars()).all():
        return text
    return text.str.replace_many(_replacements()).str.strip_chars()


@cache
def _replacements() -> dict[str, str]:
    found = {sign: plain for plain, signs in _SIGNS.items() for sign in signs}
    for symbol in map(chr, range(0x80, 0x10000)):
        form = unicodedata.decomposition(symbol)
        if symbol.isdecimal():
            found[symbol] = str(int(symbol))
        elif form.startswith("<wide>"):
            found[symbol] = unicodedata.normalize("NFKC", symbol)
        elif form.startswith("<fraction>"):  # The space keeps "1½" from becoming "11/2".
            fraction = unicodedata.normalize("NFKC", symbol)
            found[symbol] = " " + fraction.replace("\N{FRACTION SLASH}", "/")
    return found
