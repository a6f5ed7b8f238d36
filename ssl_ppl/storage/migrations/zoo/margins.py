"""Migrations of the entries with margins and penalties on the pool."""

from ssl_ppl.storage.migrations.editing import Arrays, Manifest


def to_version_5(manifest: Manifest, arrays: Arrays) -> None:
    pass
