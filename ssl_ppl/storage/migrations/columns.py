"""Migrations of the encodings of a table's columns."""

from ssl_ppl.storage.migrations.editing import Arrays, Manifest


def to_version_3(manifest: Manifest, arrays: Arrays) -> None:
    pass
