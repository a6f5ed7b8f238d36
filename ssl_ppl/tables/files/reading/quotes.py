"""Rewrite quotes as people type them into those of the CSV standard."""

import re
from functools import cached_property

import polars as pl

_LINE = re.compile(r"[^\r\n]+")


def standard_quotes(text: str, separator: str) -> str:
    """Return the same rows, in which a quote that opens no well-formed cell is plain text.

    A parser would take such a quote to open a cell, and swallow the rows down to the next one.
    """
    if '"' not in text or _is_standard(text, separator):
        return text
    quotes, parts, copied, position = _Quotes(text, separator), [], 0, 0
    while (position := text.find('"', position)) >= 0:
        if run := quotes.standard.match(text, position):
            position = run.end()
            continue
        start, position, cell = quotes.cell_at(position)
        parts += [text[copied:start], cell]
        copied = position
    return "".join([*parts, text[copied:]])


def _is_standard(text: str, separator: str) -> bool:
    """Whether every quote belongs to a quoted cell of one line. Polars tells that much faster."""
    ends = rf"{separator}\r\n"
    cell = rf'(?:[^"{ends}]*|"(?:[^"\r\n]|"")*")'
    return pl.Series([text]).str.contains(rf"\A(?:{cell}[{ends}])*{cell}\z").item()


class _Quotes:
    def __init__(self, text: str, separator: str) -> None:
        self.text, self.separator = text, separator
        inside = rf"[^{re.escape(separator)}\r\n]"
        end = f"(?!{inside})" if separator == " " else f" *(?!{inside})"
        # Quoted cells of one line each, and all that lies between them, many in one step.
        one_line = r'"[^"\r\n]*(?:""[^"\r\n]*)*"'
        self.standard = re.compile(rf'(?:(?<!{inside}){one_line}(?!{inside})[^"]*){{1,1000}}')
        self.doubled = re.compile(rf'("[^"]*(?:""[^"]*)*"){end}')
        self.escaped = re.compile(rf'"([^"\\]*(?:\\.[^"\\]*)*)"{end}')
        self.rest = re.compile(f"{inside}*")

    def cell_at(self, quote: int) -> tuple[int, int, str]:
        """Return the start and the end of the cell with this quote, and its standard form."""
        text, start = self.text, quote
        while start and text[start - 1] == " " != self.separator:
            start -= 1
        rest = self.rest.match(text, quote)
        assert rest is not None
        if start and text[start - 1] not in f"{self.separator}\r\n":
            return quote, rest.end(), rest[0]  # Inside a cell, a quote is only text already.
        if (cell := self.doubled.match(text, quote)) and not self._swallows_rows(cell[1]):
            return start, cell.end(), cell[1]
        if not cell and (cell := self.escaped.match(text, quote)):
            return start, cell.end(), _quoted(cell[1].replace('\\"', '"'))
        return start, rest.end(), _quoted(text[start : rest.end()])

    def _swallows_rows(self, cell: str) -> bool:
        """Whether a quoted cell's lines are whole rows, as when two stray quotes pair up."""
        num_separators, num_breaks = cell.count(self.separator), len(_LINE.findall(cell)) - 1
        return (
            num_breaks > 0 and num_separators > 1 and num_separators == num_breaks * self._per_line
        )

    @cached_property
    def _per_line(self) -> int:
        """Count the separators of each line that has any, or give 0 if the lines differ."""
        counts = filter(None, (line[0].count(self.separator) for line in _LINE.finditer(self.text)))
        first = next(counts)
        return first if all(count == first for count in counts) else 0


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
