"""Open a file by the format and the compression that its name shows."""

import bz2
import csv
import gzip
import io
import lzma
import warnings
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
from python_calamine import CalamineError

from ssl_ppl.tables.cells import require_usable_names
from ssl_ppl.tables.files.reading.text import read_text
from ssl_ppl.tables.files.reading.workbook import read_workbook
from ssl_ppl.tables.files.table import Table
from ssl_ppl.tables.lazy_frames import PARQUET, open_parquet

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_LOADED_CELLS = 2**25
_OPENERS: dict[str, Callable[[Path], io.BufferedIOBase]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, "zstd"),
}
_DAMAGE = (
    *(ValueError, LookupError, EOFError, OSError, RuntimeError, csv.Error),
    *(lzma.LZMAError, zipfile.BadZipFile, zlib.error, CalamineError, pl.exceptions.PolarsError),
)


def read_table(
    path: Path,
    expected: Sequence[str],
    encoding: str = "utf-8",
    sheet: str | None = None,
    may_stream: bool = False,
) -> Table:
    """Read the rows under the header that names an `expected` column; warn of skipped rows.

    The cells of a text file stay as they are written. With `may_stream`, a large Parquet table
    stays on disk.
    """
    path.stat()  # A missing file gets the system's own message.
    if path.suffix.lower() == ".npy":
        raise ValueError(f"{path} is an array with no column names. Save it as Parquet or CSV.")
    try:
        if path.is_dir() or path.name.lower().removesuffix(".gzip").endswith(PARQUET):
            table, notes = _read_parquet(path, may_stream), list[str]()
        else:
            table, notes = _read_file(path, expected, encoding, sheet)
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding} text. Give its --encoding, such as cp1252 for Windows or "
            "utf-16 for Excel's Unicode text, or save it as CSV UTF-8."
        ) from None
    except _DAMAGE as error:
        raise ValueError(f"Cannot read {path}. {error}") from error
    if isinstance(table.cells, pl.DataFrame) and table.cells.is_empty():
        raise ValueError(f"{path} has no rows under its header.")
    for note in notes:
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return table


def table_name(path: Path) -> str:
    """Return the file's name without the endings of its format and its compression."""
    is_compressed = path.suffix.lower() in (*_OPENERS, ".zip")
    return Path(path.stem).stem if is_compressed else path.stem


def _read_parquet(path: Path, may_stream: bool) -> Table:
    cells, index = open_parquet(path)
    require_usable_names(names := cells.collect_schema().names())
    is_large = cells.select(pl.len()).collect().item() * len(names) > _LOADED_CELLS
    return Table(cells if may_stream and is_large else cells.collect(), row_names=index)


def _read_file(
    path: Path, expected: Sequence[str], encoding: str, sheet: str | None
) -> tuple[Table, list[str]]:
    suffix, content = _unpacked(path)
    if not content:
        raise ValueError("It is empty.")
    if suffix in _WORKBOOKS:
        return read_workbook(content, suffix, expected, sheet)
    text = content.decode(encoding)
    del content
    table, notes = read_text(text.removeprefix("\ufeff"), expected)
    return table._replace(needs_mark=text.startswith("\ufeff") or encoding != "utf-8"), notes


def _unpacked(path: Path) -> tuple[str, bytes]:
    """Undo any compression, and return the table's own suffix and its bytes."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [own.filename for own in archive.infolist() if not own.is_dir()]
            names = [name for name in names if not Path(name).name.startswith(".")]
            if len(names) != 1:
                raise ValueError(f"It holds {len(names)} files. Unpack it, and name the table.")
            return Path(names[0]).suffix.lower(), archive.read(names[0])
    if suffix in _OPENERS:
        with _OPENERS[suffix](path) as file:
            return Path(path.stem).suffix.lower(), file.read()
    return suffix, path.read_bytes()
