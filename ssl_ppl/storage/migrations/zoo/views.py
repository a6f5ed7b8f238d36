"""Migrations of the entries with views."""

from ssl_ppl.storage.migrations.editing import Arrays, Manifest


def to_version_5(manifest: Manifest, arrays: Arrays) -> None:
    pass
