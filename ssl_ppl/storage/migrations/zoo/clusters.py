"""Migrations of the entries that build on clusters, curves and experts."""

from ssl_ppl.storage.migrations.editing import Arrays, Manifest


def to_version_5(manifest: Manifest, arrays: Arrays) -> None:
    pass
