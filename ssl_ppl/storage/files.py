"""Write a file so that it is whole or not there at all."""

import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

type PathLike = str | os.PathLike[str]

_PREFIX = ".ssl-ppl-partial-"
_unfinished: set[Path] = set()


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Give a temporary path with the same folder and suffix, which replaces `path` on success.

    After an error or an interruption, an earlier file is as it was. Its permissions carry over, and
    a symbolic link to it stays a link. What a killed process leaves is removed by the next write to
    that folder.
    """
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Name a file in it.")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise OSError(f"Cannot write {path}: it is a device or a pipe. Name a regular file.")
    _remove_abandoned(target.parent)
    try:
        with _claimed(target.parent, Path(path).name[-50:]) as temporary:
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary)
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
            temporary.replace(target)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else str(error).rstrip(".")
        named = type(error)(f"Cannot write {path}: {reason}.")
        named.errno = error.errno
        raise named from error


def remove_unfinished() -> None:
    """Remove this process's temporary files, if it is about to end without unwinding."""
    for temporary in list(_unfinished):
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def _claimed(folder: Path, ending: str) -> Iterator[Path]:
    """Create a hidden file, on which the system holds a lock until this process leaves or dies."""
    while True:
        temporary = folder / f"{_PREFIX}{secrets.token_hex(6)}.{ending}"
        _unfinished.add(temporary)
        try:
            with temporary.open("xb") as file:
                if sys.platform == "win32":
                    file.close()  # Windows cannot rename an open file.
                else:
                    with suppress(OSError):  # Some network file systems have no locks.
                        fcntl.flock(file, fcntl.LOCK_EX)
                if temporary.exists():  # Another writer may have removed it before the lock.
                    yield temporary
                    return
        finally:
            with suppress(OSError):
                temporary.unlink()
            _unfinished.discard(temporary)


def _remove_abandoned(folder: Path) -> None:
    """Remove the temporary files that are not locked, or on Windows have lain still for a day."""
    for temporary in folder.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if sys.platform == "win32":
                if temporary.stat().st_mtime < time.time() - 86_400:
                    temporary.unlink()
            elif temporary.is_file():
                with temporary.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    temporary.unlink()
