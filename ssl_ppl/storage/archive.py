"""A saved fit is a zip file of one JSON manifest and numbered .npy arrays."""

import io
import json
import zipfile
import zlib

import numpy as np
from numpy.typing import NDArray

from ssl_ppl.storage import migrations
from ssl_ppl.storage.files import PathLike, atomic_path
from ssl_ppl.storage.migrations.editing import Arrays, Manifest
from ssl_ppl.version import __version__

_FORMAT, _MANIFEST = "ssl-ppl", "manifest.json"
_SECTIONS = {"needs", "fit", "behaviour", "objects"}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError)


def write(path: PathLike, contents: Manifest, arrays: Arrays) -> None:
    header = {"format": _FORMAT, "version": migrations.current(), "written_by": __version__}
    manifest = json.dumps({**header, "num_arrays": len(arrays), **contents}, allow_nan=False)
    with (
        atomic_path(path) as temporary,
        zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(_MANIFEST, "w") as member:
            member.write(manifest.encode())
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=array.nbytes > 2**30) as member:
                np.save(member, array, allow_pickle=False)


def read(path: PathLike) -> tuple[Manifest, Arrays]:
    """Read the manifest and the arrays, and bring them up to the current version."""
    with open(path, "rb") as file:
        # The manifest comes first, so that even a cut-off file shows what it was.
        start = file.read(30 + len(_MANIFEST))
        try:
            archive = zipfile.ZipFile(file)
            manifest = json.loads(archive.read(_MANIFEST))
        except _DAMAGE:
            raise (_damaged if start.endswith(_MANIFEST.encode()) else _foreign)(path) from None
        _require_readable(manifest, path)
        try:
            arrays = [_array(archive, number) for number in range(manifest["num_arrays"])]
        except _DAMAGE as error:
            raise _damaged(path) from error
    migrations.upgrade(manifest, arrays)
    return manifest, arrays


def _array(archive: zipfile.ZipFile, number: int) -> NDArray[np.generic]:
    return np.lib.format.read_array(io.BytesIO(archive.read(f"{number}.npy")), allow_pickle=False)


def _require_readable(manifest: object, path: PathLike) -> None:
    if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
        raise _foreign(path)
    version = manifest.get("version")
    if not isinstance(version, int) or version < 1:
        raise _damaged(path)
    if version > migrations.current():
        raise ValueError(
            f"{path} was saved by ssl-ppl {manifest.get('written_by')} in format {version}, and "
            f"ssl-ppl {__version__} reads formats up to {migrations.current()}. Upgrade ssl-ppl."
        )
    if not manifest.keys() >= _SECTIONS:
        raise _damaged(path)


def _damaged(path: PathLike) -> ValueError:
    return ValueError(f"{path} is cut off or damaged. Copy it again, or save the fit again.")


def _foreign(path: PathLike) -> ValueError:
    return ValueError(
        f"{path} is not a fit saved by ssl-ppl. Those come from .save(path), or from --save."
    )
