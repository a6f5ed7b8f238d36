"""A workbook that a program wrote may hold formulas without their results.

The reader gives only the results, and would give such cells as empty or as zero.
"""

import io
import re
from xml.etree import ElementTree
from zipfile import ZipFile

_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"[^>]*>\s*<f(?:[^>]*/>|[^>]*>[^<]*</f>)\s*(?:<v>([^<]*)</v>)?'
)


def require_calculated(content: bytes, sheet: str, header_number: int) -> None:
    """Refuse a sheet that asks to be calculated on opening, and whose results are all "" or 0."""
    with ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        if book.find("{*}calcPr[@fullCalcOnLoad]") is None:
            return
        cells = archive.read(_part(archive, book, sheet))
    formulas = _FORMULA.findall(cells) if b"</f>" in cells else []
    below = [(column + row).decode() for column, row, _ in formulas if int(row) > header_number]
    if below and all(result in (b"", b"0") for *_, result in formulas):
        raise ValueError(
            f"Its formulas, such as the one in {below[0]}, have never been calculated. "
            "Open it in a spreadsheet program, and save it again."
        )


def _part(archive: ZipFile, book: ElementTree.Element, sheet: str) -> str:
    """Return the name of the sheet's XML in the archive."""
    entry = next(own for own in book.iterfind("{*}sheets/*") if own.get("name") == sheet)
    identifier = next(value for name, value in entry.items() if name.endswith("}id"))
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(own.attrib["Target"] for own in relations if own.get("Id") == identifier)
    return target[1:] if target.startswith("/") else f"xl/{target}"
